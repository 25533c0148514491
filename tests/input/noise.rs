//! Noise that is not normal: the user is told.

use crate::assert_first;
use crate::common::{Ran, Scratch};
use crate::example::{self, NCHANS, NSAMPLES, PERIOD, SEARCH, TSAMP, fil};
use crate::fixtures::{Dice, Sigproc, floats};

/// A number of photons whose mean is `rate`, which is well below 1.
fn photons(dice: &mut Dice, rate: f64) -> u8 {
    (0..4)
        .map(|_| u8::from((dice.below(1 << 24) as f64) < rate * f64::from(1 << 22)))
        .sum()
}

/// Searches 60,000 samples from `sample`.
fn search(science: u32, mut sample: impl FnMut(&mut Dice) -> f32) -> Ran {
    let (scratch, mut dice) = (Scratch::new(), Dice(11));
    let values: Vec<f32> = (0..60_000).map(|_| sample(&mut dice)).collect();
    scratch.write("a.tim", Sigproc::tim(TSAMP).file(&floats(&values)));
    scratch
        .run(&format!("{SEARCH} --science {science} a.tim"))
        .ok()
}

#[test]
fn counts_of_few_photons_are_named_in_any_unit() {
    for (science, rate, unit, background) in [
        (1, 0.002, 1.0, 0.0),
        (2, 0.002, 1.0, 0.0),
        (2, 0.3, 500.0, 150.0),
        (2, 5e-5, 1.0, 0.0),
    ] {
        let counts = |dice: &mut Dice| unit * f32::from(photons(dice, rate)) - background;
        search(science, counts).says("photon noise is not normal");
    }
}

#[test]
fn heavy_tails_are_named_and_normal_noise_is_not() {
    let spiky = |dice: &mut Dice| dice.noise() + 30.0 * f32::from(photons(dice, 4e-4));
    let student = |dice: &mut Dice| {
        let squares: f32 = (0..3).map(|_| dice.noise().powi(2)).sum();
        dice.noise() / squares.sqrt()
    };
    search(1, spiky).says("the noise is not normal");
    search(2, student).says("the noise is not normal");
    let kinds: [fn(f32) -> f32; 3] = [
        |x| x,
        |x| x.floor().clamp(-2.0, 1.0),
        |x| f32::from(x > 0.0),
    ];
    for digitise in kinds {
        let ran = search(2, |dice| digitise(dice.noise()));
        assert!(!ran.stderr.contains("warning"), "{ran:?}");
    }
}

#[test]
fn the_photons_of_a_sparse_filterbank_are_neither_masked_nor_lost() {
    let (scratch, mut dice) = (Scratch::new(), Dice(12));
    let is_on = |at: usize| ((at / NCHANS) as f64 * TSAMP / PERIOD).fract() < 0.05;
    let counts =
        (0..NSAMPLES * NCHANS).map(|at| photons(&mut dice, [0.002, 0.01][usize::from(is_on(at))]));
    scratch.write("a.fil", fil(NCHANS, 0).file(&counts.collect::<Vec<_>>()));
    for science in [1, 2] {
        let ran = example::search(&scratch, science, "a.fil").says("photon noise is not normal");
        assert!(!ran.stderr.contains("masked"), "{ran:?}");
        assert_first(&ran, "period", PERIOD, 3e-3);
    }
}

#[test]
fn science_2_clips_a_lone_spike_in_a_series_unasked() {
    let (scratch, mut values) = (Scratch::new(), example::series());
    let search = |values: &[f32]| {
        let header = Sigproc::tim(TSAMP).real("refdm", example::DM);
        scratch.write("a.tim", header.file(&floats(values)));
        scratch.run(&format!("{SEARCH} --science 2 a.tim")).ok()
    };
    let undamaged = example::snr(&search(&values));
    for height in [50.0, 3e4] {
        values[5000] = height;
        example::assert_found(
            &search(&values).says("clipped 1 of"),
            undamaged,
            example::WHOLE,
        );
    }
}
