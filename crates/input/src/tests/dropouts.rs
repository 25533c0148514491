//! Which samples of a filterbank are taken for dropouts, and that no others are.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulsefold_support::cancel::CancelFlag;

use super::Folder;
use super::fixtures::{Dice, Fits, Sigproc};
use crate::filterbank::{Reader, Recording, measure_dropouts};
use crate::inputs::Inputs;
use crate::warnings::Warnings;

const NCHANS: usize = 24;
const SPECTRA: usize = 2048;

/// Whether each sample of `file` is missing, when it is read `step` spectra at a time.
fn missing(file: Vec<u8>, step: usize) -> Vec<bool> {
    let (folder, cancel) = (Folder::new(), CancelFlag::default());
    let inputs = Inputs::of_files(&folder.request(&[file]), &mut Warnings::default());
    let Ok(Inputs::Spectra(files)) = inputs else {
        panic!("not a filterbank");
    };
    let mut recording = Recording::new(files).unwrap();
    recording.dropouts = measure_dropouts(&recording, true).unwrap();
    let mut missing = Vec::new();
    for start in (0..SPECTRA).step_by(step) {
        let spectra = start..SPECTRA.min(start + step);
        let mut reader = Reader::new(&recording, None, spectra.clone(), &cancel);
        for _ in spectra {
            missing.extend(reader.spectrum().unwrap().iter().map(|x| x.is_nan()));
        }
    }
    missing
}

fn noise(seed: u64, value: impl Fn(usize, f32) -> f32) -> Vec<u8> {
    let mut dice = Dice(seed);
    let sample = |at| value(at / NCHANS, dice.noise()).round() as u8;
    (0..SPECTRA * NCHANS).map(sample).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn just_the_filled_samples_are_missing_wherever_reading_starts(
        seed in 1..1000_u64,
        fill in prop::sample::select(vec![0, 9, 200, 255]),
        (first, length) in (0..1600_usize, 40..400_usize),
        (channel, width) in (0..14_usize, 4..10_usize),
        step in 7..300_usize,
        is_table: bool,
    ) {
        let is_filled = |at: usize| {
            (first..first + length).contains(&(at / NCHANS)) && (channel..channel + width).contains(&(at % NCHANS))
        };
        let expected: Vec<bool> = (0..SPECTRA * NCHANS).map(is_filled).collect();
        let samples = noise(seed, |_, x| 100.0 + 8.0 * x).into_iter().zip(&expected);
        let samples: Vec<u8> = samples.map(|(x, &is_filled)| if is_filled { fill } else { x }).collect();
        let file = match is_table {
            true => Fits::new(NCHANS, (1, "AA+BB"), 8, &samples).file(),
            false => Sigproc::fil(NCHANS).file(&samples),
        };
        prop_assert!(missing(file, step) == expected);
    }
}

#[test]
fn what_a_telescope_can_measure_is_never_missing() {
    let kinds: [fn(usize, f32) -> f32; 6] = [
        // Noise that is cut off at zero, and noise of under one count between bright pulses.
        |_, x| 5.0 + 10.0 * x,
        |t, x| 3.0 + x * if t % 450 < 90 { 3.0 } else { 0.1 } + 20.0 * f32::from(t % 450 < 90),
        // Pulses without noise, and pulses that saturate the whole band.
        |t, _| 50.0 + 100.0 * libm::sinf(t as f32 / 30.0).max(0.0),
        |t, x| 100.0 + 8.0 * x + 300.0 * f32::from(t % 300 < 40),
        // Rare photons, and noise that falls silent at its own level.
        |_, x| f32::from(x > 2.0),
        |t, x| 100.0 + 8.0 * x * f32::from(t < 1500),
    ];
    for (index, kind) in kinds.into_iter().enumerate() {
        let file = Sigproc::fil(NCHANS)
            .raw("signed", &[0])
            .file(&noise(5, kind));
        assert!(!missing(file, 500).contains(&true), "{index}");
    }
}
