//! Real files, against values that other programs read from them.

use std::io::Write;
use std::path::{Path, PathBuf};

use pulsefold_core::job::Job;
use pulsefold_formats::sigproc;
use pulsefold_support::cancel::CancelFlag;

use super::{Folder, filterbank_of, samples};
use crate::Request;
use crate::detect::{self, Opened};
use crate::filterbank::{Reader, Recording};

/// The folder of pulsar data. Without it a test is skipped visibly, and fails in CI.
fn data() -> Option<PathBuf> {
    let folder =
        std::env::var_os("PULSEFOLD_TEST_DATA").map(|root| Path::new(&root).join("pulsar"));
    let folder = folder.filter(|folder| folder.exists());
    if folder.is_none() {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI lacks PULSEFOLD_TEST_DATA"
        );
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED a reader test: needs PULSEFOLD_TEST_DATA"
        );
    }
    folder
}

fn open(path: &Path) -> anyhow::Result<Opened> {
    detect::open(path, &Request::default(), &mut Vec::new())
}

/// The number of spectra and of channels in a file, and every value.
fn spectra(path: &Path) -> (usize, usize, Vec<f32>) {
    let Opened::Spectra(file) = open(path).unwrap() else {
        panic!("{path:?} is not a filterbank")
    };
    let recording = Recording::new(vec![file]).unwrap();
    let cancel = CancelFlag::default();
    let mut reader = Reader::new(&recording, None, 0..recording.nspectra, &cancel);
    let values = (0..recording.nspectra)
        .flat_map(|_| reader.spectrum().unwrap().to_vec())
        .collect();
    (recording.nspectra, recording.freqs().len(), values)
}

fn sum(values: &[f32]) -> f64 {
    values.iter().map(|&x| f64::from(x)).sum()
}

#[test]
fn filterbanks_hold_the_listed_values() {
    let Some(data) = data() else { return };
    let header = |name| sigproc::parse(&std::fs::read(data.join(name)).unwrap()).unwrap();
    let table: [(_, _, _, &[f32], f64); 9] = [
        (
            "real/parkes_1bit.fil",
            351,
            (4096, 832),
            &[0., 1., 1., 0.],
            1707422.,
        ),
        (
            "real/parkes_2bit.fil",
            351,
            (4096, 832),
            &[1., 2., 2., 0.],
            5150964.,
        ),
        (
            "real/parkes_4bit.fil",
            351,
            (4096, 832),
            &[7., 8., 8., 5.],
            25658391.,
        ),
        (
            "real/parkes_8bit_1.fil",
            351,
            (4096, 832),
            &[113., 136., 142., 92.],
            436194585.,
        ),
        (
            "real/28.fil",
            327,
            (5120, 336),
            &[165., 106., 109., 121.],
            219206550.,
        ),
        (
            "real/B0329+54_6s_8bit.fil",
            396,
            (4096, 128),
            &[5., 4., 4., 5.],
            3489342.,
        ),
        (
            "simulated/tutorial.fil",
            244,
            (187520, 64),
            &[2., 2., 1., 2.],
            19638770.,
        ),
        (
            "formats/ascending_8bit.fil",
            386,
            (512, 32),
            &[65., 72., 69., 69.],
            1209261.,
        ),
        (
            "formats/gbt_spectra_32bit.fil",
            394,
            (32, 1024),
            &[688935.5, 346375.78],
            15865294499.3,
        ),
    ];
    for (name, header_bytes, shape, first, total) in table {
        let (nspectra, nchans, values) = spectra(&data.join(name));
        assert_eq!(
            (header(name).length, (nspectra, nchans)),
            (header_bytes, shape),
            "{name}"
        );
        assert_eq!(&values[..first.len()], first, "{name}");
        assert!(
            (sum(&values) - total).abs() < 0.06,
            "{name}: {}",
            sum(&values)
        );
    }
    let empty = "formats/header_only_16bit.fil";
    assert_eq!(
        (header(empty).length, header(empty).nchans),
        (241, Some(128))
    );
    assert!(
        open(&data.join(empty))
            .err()
            .unwrap()
            .to_string()
            .contains("no samples")
    );
}

#[test]
fn psrfits_is_scaled_and_its_polarisations_summed() {
    let Some(data) = data() else { return };
    let (nspectra, nchans, values) = spectra(&data.join("real/parkes_4bit.sf"));
    assert_eq!((nspectra, nchans), (4096, 416));
    let found = [
        values[0].into(),
        values[1].into(),
        values[2].into(),
        sum(&values) / values.len() as f64,
    ];
    for (found, listed) in found
        .into_iter()
        .zip([381615.94, 586630.22, 684802.98, 15659917.8])
    {
        assert!((found / listed - 1.0).abs() < 3e-7, "{found} for {listed}");
    }
}

#[test]
fn the_two_copies_of_a_burst_agree_and_show_it_at_its_dm() {
    let Some(data) = data() else { return };
    let folder = Folder::new();
    let load = |name| {
        let mut request = Request {
            files: vec![data.join(name)],
            science: Some(pulsefold_core::Science::One),
            dm: Some("474.8".parse().unwrap()),
            ..Request::default()
        };
        request.preparation.downsample = Some(1);
        folder.load(&request).unwrap()
    };
    assert!(spectra(&data.join("real/28.fits")) == spectra(&data.join("real/28.fil")));
    let (from_fits, _) = load("real/28.fits");
    let (job, data) = load("real/28.fil");
    assert_eq!(from_fits.input, job.input);
    assert!((from_fits.observation.mjd.unwrap() - job.observation.mjd.unwrap()).abs() < 1e-8);

    let (filterbank, channels) = (filterbank_of(&job), data.channels(&job).unwrap());
    let (mut series, mut channel) = (
        vec![0; filterbank.series_len],
        vec![0; filterbank.series_len],
    );
    for index in 0..filterbank.freqs.len() {
        channels
            .read(index, filterbank.delay(474.8, index), &mut channel)
            .unwrap();
        series
            .iter_mut()
            .zip(&channel)
            .for_each(|(sum, &x)| *sum += u32::from(x));
    }
    assert_eq!(
        (0..series.len()).max_by_key(|&sample| series[sample]),
        Some(1602)
    );
}

#[test]
fn each_layout_of_a_series_holds_0_to_15() {
    let Some(data) = data() else { return };
    let names = [
        "presto_radio.inf",
        "presto_radio_breaks.dat",
        "presto_xray.inf",
        "sigproc_float32.tim",
        "sigproc_int8.tim",
        "sigproc_uint8.tim",
        "sigproc_uint8_nosignedkey.tim",
    ];
    for name in names {
        let Opened::Series(file) = open(&data.join(format!("formats/fake_{name}"))).unwrap() else {
            panic!("{name}")
        };
        let (series, places, _) =
            crate::series::load(vec![file], Default::default(), &CancelFlag::default()).unwrap();
        // The on/off pairs mark the last sample as padding.
        let length = if name.contains("breaks") { 15 } else { 16 };
        assert_eq!(
            (series[0].levels, series[0].shape.tsamp),
            ((0.0, (length - 1) as f32), 64e-6),
            "{name}"
        );
        let data = crate::Data::at(places);
        let job = Job::new(pulsefold_core::job::Input::Series(series), Vec::new());
        let expected: Vec<i32> = (0..length).map(|x| (2 * x + 1 - length) << 19).collect();
        assert_eq!(samples(&job, &data, 0), expected, "{name}");
    }
}
