//! Samples in memory, and cancelling a load.

use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::CheckedJob;
use pulsefold_support::cancel::{CancelFlag, Cancelled};

use super::fixtures::{Dice, Sigproc, floats};
use super::{Folder, samples};
use crate::{Data, InMemory, MemoryFilterbank, MemorySeries, Outline, Request, UsageError};

/// Noise with one NaN in it.
fn noise(seed: u64, length: usize) -> Arc<[f32]> {
    let mut dice = Dice(seed);
    (0..length)
        .map(|index| if index == 77 { f32::NAN } else { dice.noise() })
        .collect()
}

/// The header without what samples in memory cannot have.
fn anonymous(header: Sigproc) -> Sigproc {
    ["source_name", "src_raj", "src_dej", "tstart"]
        .into_iter()
        .fold(header, Sigproc::without)
}

fn series(samples: Arc<[f32]>, dm: Option<f64>) -> MemorySeries {
    MemorySeries {
        samples,
        tsamp: 1e-3,
        dm,
    }
}

/// Spectra with the sampling and the band of `Sigproc::fil(8)`.
fn filterbank(spectra: Arc<[f32]>) -> MemoryFilterbank {
    MemoryFilterbank {
        spectra,
        nchans: 8,
        tsamp: 1e-3,
        fch1: 1500.0,
        foff: -8.0,
    }
}

fn load(folder: &Folder, samples: InMemory) -> Result<(CheckedJob, Data)> {
    let outline = Outline::of_memory(&folder.request(&[]), samples)?;
    outline.load(&folder.path("memory spool"), &CancelFlag::default())
}

#[test]
fn series_in_memory_give_the_job_and_the_samples_of_files() {
    let folder = Folder::new();
    let given =
        [(1, 20.0), (2, 99.0), (3, 0.0)].map(|(seed, dm)| series(noise(seed, 40_000), Some(dm)));
    let files = given.each_ref().map(|one| {
        let header = anonymous(Sigproc::tim(1e-3)).real("refdm", one.dm.unwrap());
        header.file(&floats(&one.samples))
    });
    let (expected, stored) = folder.load(&folder.request(&files)).unwrap();
    let (job, held) = load(&folder, InMemory::Series(given.to_vec())).unwrap();
    assert_eq!((&job, job.series_count()), (&expected, 2));
    assert!(held.is_in_memory() && !stored.is_in_memory());
    assert_eq!(
        Arc::strong_count(&given[0].samples),
        2,
        "the samples were copied"
    );
    assert!(format!("{given:?} {held:?}").len() < 500);

    held.write_task(&job, 0..2, &folder.path("data")).unwrap();
    let written = Data::open_task(&job, &folder.path("data")).unwrap();
    for index in 0..2 {
        let expected = samples(&job, &stored, index);
        assert!(
            samples(&job, &held, index) == expected && samples(&job, &written, index) == expected
        );
    }
}

#[test]
fn a_filterbank_in_memory_gives_the_job_and_the_spool_of_a_file() {
    let (folder, spectra) = (Folder::new(), noise(4, 8 * 5000));
    for nchans in [1, 8] {
        let file = anonymous(Sigproc::fil(nchans))
            .int("nbits", 32)
            .file(&floats(&spectra));
        let (expected, _) = folder.load(&folder.request(&[file])).unwrap();
        let given = MemoryFilterbank {
            nchans,
            ..filterbank(spectra.clone())
        };
        let (job, data) = load(&folder, InMemory::Filterbank(given)).unwrap();
        assert_eq!((job, data.is_in_memory()), (expected, nchans == 1));
    }
    let read = |name| std::fs::read(folder.path(name)).unwrap();
    assert!(read("spool") == read("memory spool"));
}

#[test]
fn unusable_samples_are_refused_with_the_cause() {
    let (folder, good) = (Folder::new(), noise(5, 8000));
    let one = |change: fn(&mut MemorySeries)| {
        let mut given = series(good.clone(), None);
        change(&mut given);
        InMemory::Series(vec![given])
    };
    let spectra = |change: fn(&mut MemoryFilterbank)| {
        let mut given = filterbank(good.clone());
        change(&mut given);
        InMemory::Filterbank(given)
    };
    let cases = [
        (InMemory::Series(Vec::new()), "no time series"),
        (
            one(|s| s.samples = [].into()),
            "time series 0: the number of samples is 0",
        ),
        (one(|s| s.samples = [f32::NAN; 8000].into()), "NaN"),
        (one(|s| s.samples = [1.0; 8000].into()), "constant"),
        (one(|s| s.tsamp = 0.0), "tsamp"),
        (one(|s| s.dm = Some(f64::NAN)), "the DM is NaN"),
        (spectra(|f| f.spectra = [].into()), "no samples"),
        (spectra(|f| f.spectra = [f32::NAN; 8000].into()), "NaN"),
        (spectra(|f| f.nchans = 7), "not a whole number of spectra"),
        (spectra(|f| f.nchans = 0), "number of channels"),
        (spectra(|f| f.nchans = usize::MAX), "number of channels"),
        (spectra(|f| f.tsamp = f64::NAN), "tsamp"),
        (spectra(|f| f.fch1 = f64::NAN), "frequency"),
        (spectra(|f| f.foff = 0.0), "foff"),
    ];
    for (given, cause) in cases {
        let error = format!("{:#}", load(&folder, given).expect_err(cause));
        assert!(error.contains(cause), "{cause}: {error}");
    }
    let request = Request {
        files: vec!["a.tim".into()],
        ..Request::default()
    };
    assert!(
        Outline::of_memory(&request, one(|_| {}))
            .unwrap_err()
            .is::<UsageError>()
    );
}

#[test]
fn reading_a_series_looks_at_the_flag() {
    let given = crate::series::SeriesFile::in_memory(0, series(noise(6, 1000), None)).unwrap();
    let cancel = CancelFlag::default();
    cancel.raise();
    assert!(
        crate::series::load(vec![given], Default::default(), &cancel)
            .unwrap_err()
            .is::<Cancelled>()
    );
}

#[test]
fn a_cancelled_load_leaves_no_spool() {
    let (folder, cancel) = (Folder::new(), CancelFlag::default());
    let given = InMemory::Filterbank(filterbank(noise(7, 8000)));
    let outline = Outline::of_memory(&folder.request(&[]), given).unwrap();
    cancel.raise();
    // This stands for the part that was written before the flag was raised.
    let spool = folder.write("spool", "half of a spool");
    let error = outline.load(&spool, &cancel).unwrap_err();
    assert!(
        error.is::<Cancelled>() && error.chain().count() == 1,
        "{error:#}"
    );
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 0);
}
