//! The diagnostics, on simulated series and on a made-up record of cleaning.

use std::f64::consts::{LN_2, TAU};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use pulsefold_core::job::{Input, Job, SearchRange, Sifting, ZapBand};
use pulsefold_core::result::TrialResult;
use pulsefold_core::{CheckedJob, Science};
use pulsefold_engine::{Backend, Isa, Search};
use pulsefold_input::{ChannelRecord, Cleaning, Data, MaskMap};
use pulsefold_support::cancel::CancelFlag;

use super::{Graph, Sensitivity, filterbank};
use crate::spectrum::Spectrum;
use crate::testing::Random;
use crate::{Sifted, sift, write_files};

const TSAMP: f64 = 0.004;
const SAMPLES: usize = 1 << 15;

/// White noise of unit variance, and a random walk that has as much power at `knee` Hz.
fn noise(seed: u64, knee: f64) -> Vec<f64> {
    let (mut random, mut walk) = (Random(seed), 0.0);
    let sample = |_| {
        walk += TAU * knee * TSAMP * random.normal();
        walk + random.normal()
    };
    (0..SAMPLES).map(sample).collect()
}

fn add_sine(samples: &mut [f64], hz: f64, amplitude: f64) {
    for (index, sample) in samples.iter_mut().enumerate() {
        *sample += amplitude * libm::sin(TAU * hz * TSAMP * index as f64);
    }
}

/// Adds Gaussian pulses to which a matched filter would give `snr` in the white noise.
fn add_pulsar(samples: &mut [f64], period: f64, ducy: f64, snr: f64) {
    let pulse = |index: usize| {
        let widths = ((index as f64 * TSAMP / period).fract() - 0.5) / ducy;
        libm::exp(-4.0 * LN_2 * widths * widths)
    };
    let pulses: Vec<f64> = (0..SAMPLES).map(pulse).collect();
    let mean = pulses.iter().sum::<f64>() / SAMPLES as f64;
    let power: f64 = pulses.iter().map(|x| (x - mean) * (x - mean)).sum();
    for (sample, pulse) in samples.iter_mut().zip(pulses) {
        *sample += pulse * snr / power.sqrt();
    }
}

fn job_of(input: Input, range: SearchRange, zap: &[(f64, f64)]) -> CheckedJob {
    let mut job = Job::new(input, vec![range]);
    job.science = Science::Two;
    job.zap = (zap.iter().map(|&(low, high)| ZapBand { low, high })).collect();
    CheckedJob::new(job).unwrap()
}

fn series(samples: &[f64], range: SearchRange, zap: &[(f64, f64)]) -> (CheckedJob, Data) {
    let samples: Vec<f32> = samples.iter().map(|&x| x as f32).collect();
    let (input, data) = Data::series_in_memory(&[&samples], TSAMP).unwrap();
    (job_of(input, range, zap), data)
}

/// Sifts a search that found no peak, and writes its report.
fn report(job: &CheckedJob, data: &Data) -> (Sifted, String) {
    let nothing = TrialResult {
        pieces: Vec::new(),
        detections: Vec::new(),
        digest: 0,
        peaks: Vec::new(),
        dropped: 0,
    };
    let settings = Sifting {
        false_alarms: Some(1e-9),
        ..Sifting::default()
    };
    let (out, cancel) = (tempfile::tempdir().unwrap(), CancelFlag::default());
    let sifted = sift(
        job,
        data,
        &[nothing],
        (&settings, &Default::default()),
        &cancel,
    )
    .unwrap();
    write_files(out.path(), job, data, (Some(&sifted), None), &cancel).unwrap();
    let page = std::fs::read_to_string(out.path().join("report.html")).unwrap();
    // The head holds the script and the style sheet, which are the same in every report.
    let (_, body) = page.split_once("</head>").unwrap();
    (sifted, body.to_owned())
}

#[test]
fn a_search_with_no_candidate_names_its_birdies_and_shows_its_sensitivity() {
    let mut samples = noise(1, 0.5);
    for (hz, amplitude) in [(28.7, 0.2), (50.0, 0.4), (111.0, 0.3)] {
        add_sine(&mut samples, hz, amplitude);
    }
    let range = SearchRange::new(0.2, 10.0, 40, 44);
    let (job, data) = series(&samples, range, &[(110.9, 111.1)]);
    let (sifted, page) = report(&job, &data);
    let birdies = &sifted.spectrum.as_ref().unwrap().birdies;
    let rounded: Vec<f64> = birdies.iter().map(|b| (10.0 * b.hz).round()).collect();
    assert_eq!(rounded, [500.0, 287.0]);
    let [note] = &sifted.notes[..] else {
        panic!("{:?}", sifted.notes)
    };
    let note = note.to_string();
    assert!(note.starts_with("notched 2 birdies at 50.0"), "{note}");
    assert!(note.contains("lower --Pmin"), "{note}");
    for (text, count) in [
        (">Science 2 · ", 1),
        ("would give 1.0e-9 false alarms", 1),
        (">2 birdies notched · 1 band zapped by request<", 1),
        ("<svg", 2),
        // Each layer is drawn once in its graph and once in the legend.
        ("class=\"notched\"", 2),
        ("class=\"zapped\"", 2),
        ("class=\"line wide\"", 2),
        ("<td>50.0", 1),
        ("NaN", 0),
    ] {
        assert_eq!(page.matches(text).count(), count, "{text}");
    }
    assert!(page.len() < 50_000, "{}", page.len());
}

#[test]
fn a_filterbank_is_shown_at_dm_0_even_if_that_was_not_searched() {
    // At DM 300 the two channels are half a turn of the hum apart, so that it cancels.
    let (freqs, delay) = (vec![1400.0, 1381.3], 0.0173);
    let channel = |seed| {
        let mut samples = noise(seed, 0.0);
        add_sine(&mut samples, 0.5 / delay, 0.1);
        samples.into_iter().map(|x| (128.0 + 16.0 * x) as u8)
    };
    let samples = channel(2).chain(channel(3)).collect();
    let (input, data) = Data::filterbank_in_memory(freqs, TSAMP, samples, vec![300.0]).unwrap();
    let job = job_of(input, SearchRange::new(0.2, 10.0, 40, 44), &[]);
    let (_, page) = report(&job, &data);
    assert!(page.contains(">1 birdie notched at DM 0<") && page.contains("<td>28.9"));
}

/// Gives pulsars the S/N that is predicted to score 12, and searches for them. The noise moves a
/// mean of four scores by 0.5, and lifts it a little, since the search takes the best of many.
#[test]
fn pulsars_in_red_noise_score_what_is_predicted() {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    let threads = Arc::new(threads.unwrap());
    let mut means = Vec::new();
    // The last two have too few bins for the pulse, and lose their first harmonic to a zap list.
    for (period, ducy, bins, knee, zap) in [
        (1.3, 0.05, 120, 0.0, &[][..]),
        (0.5, 0.2, 60, 3.0, &[]),
        (2.9, 0.01, 240, 3.0, &[]),
        (2.9, 0.05, 240, 3.0, &[]),
        (2.9, 0.2, 240, 3.0, &[]),
        (9.1, 0.05, 240, 1.0, &[]),
        (1.3, 0.01, 30, 1.0, &[]),
        (1.3, 0.2, 120, 0.0, &[(0.7, 0.85)]),
    ] {
        let range = SearchRange::new(0.95 * period, 1.05 * period, bins, bins + 2);
        let score = |seed: u64| {
            let mut samples = noise(seed + 10 * means.len() as u64, knee);
            let (job, data) = series(&samples, range.clone(), zap);
            let power = power_of(&job, &data);
            let sensitivity = Sensitivity::new(&job, &power, 0.0, 12.0);
            let needed = sensitivity.snr_needed(period..1.001 * period, ducy);
            add_pulsar(&mut samples, period, ducy, needed.unwrap());
            let (job, data) = series(&samples, range.clone(), zap);
            let search = Search {
                backend: &Backend::Cpu(Isa::best()),
                job: &job,
                samples: &data,
                threads: &threads,
            };
            let peaks = search.trial(0).unwrap().peaks;
            peaks.iter().map(|peak| peak.snr()).fold(0.0, f64::max)
        };
        let mean = (0..4).map(score).sum::<f64>() / 4.0;
        means.push(mean);
    }
    println!("{means:.1?}");
    let is_near = |mean: &f64| (10.0..14.0).contains(mean);
    assert!(means.iter().all(is_near), "{means:.1?}");
}

#[test]
fn masking_costs_its_square_root_and_periods_not_searched_have_no_prediction() {
    let range = SearchRange::new(0.5, 2.0, 120, 130);
    let (job, data) = series(&noise(4, 0.0), range, &[]);
    let power = power_of(&job, &data);
    let needed = |masked, period: f64| {
        Sensitivity::new(&job, &power, masked, 7.0).snr_needed(period..1.01 * period, 0.05)
    };
    let whole = needed(0.0, 1.0).unwrap();
    // A boxcar gets at most 94% of a Gaussian pulse's S/N.
    assert!((7.0 / 0.95..7.0 / 0.88).contains(&whole), "{whole}");
    assert!((needed(0.75, 1.0).unwrap() / whole - 2.0).abs() < 1e-9);
    assert_eq!(needed(0.0, 3.0), None);
}

#[test]
fn the_mask_shows_one_band_among_many_at_its_time_and_frequency() {
    // Of 1024 channels from 1500 MHz down, the last 24 lie beyond a gap.
    let channel = |index: u32| ChannelRecord {
        freq: f64::from(1500 - index - if index < 1000 { 0 } else { 256 }),
        level: 0.0,
        noise: 1.0,
        masked_share: 0.0,
    };
    let mut masked = vec![vec![0.0; 512]; 10];
    masked[2][100] = 1.0;
    let mut cleaning = Cleaning {
        bandpass: (0..1024).map(channel).collect(),
        mask: MaskMap {
            step_seconds: 10.0,
            band_channels: 2,
            masked,
            limited: vec![0.0; 10],
        },
        ..Cleaning::default()
    };
    let graphs = filterbank::graphs(&cleaning, 100.0).unwrap();
    let file = BASE64_STANDARD.decode(graphs[0].image.as_ref().unwrap());
    let decoder = png::Decoder::new(std::io::Cursor::new(file.unwrap()));
    let (width, mut reader) = (Graph::WIDTH as usize, decoder.read_info().unwrap());
    let mut pixels = vec![0; 320 * width];
    reader.next_frame(&mut pixels).unwrap();
    for (index, &pixel) in pixels.iter().enumerate() {
        // A line is 4 MHz, and a step is 118 columns.
        let expected = match (index / width, index % width) {
            (50, 236..354) => 8,
            (250..314, _) => 9,
            _ => 0,
        };
        assert_eq!(pixel, expected, "{index}");
    }
    let names = |graph: &Graph| graph.legend.iter().map(|key| key.name.clone()).collect();
    assert_eq!((graphs.len(), names(&graphs[1])), (2, vec!["noise".into()]));

    cleaning.mask.limited[9] = 0.01;
    let graphs = filterbank::graphs(&cleaning, 100.0).unwrap();
    assert_eq!(graphs[1].layers[0].path, "M1142.0 150V35.7H1260.0V150Z");
}

fn power_of(job: &Job, data: &Data) -> pulsefold_engine::PowerSpectrum {
    use crate::folding::{raw::RawReader, samples::Samples};
    let cancel = Default::default();
    let samples = Samples::new(job, data, Default::default(), &cancel);
    Spectrum::measure(&RawReader::new(&samples))
        .unwrap()
        .unwrap()
        .power
}
