//! Data that are missing in part of the band or of a series, however the file marks them.

use std::ops::Range;

use crate::common::Scratch;
use crate::example::{
    self, MISSING, NCHANS, NSAMPLES, SEARCH, assert_found, fil, fits, search, snr,
};
use crate::fixtures::{Dice, Sigproc, floats, mask, packed};

/// The rows of 64 spectra that are damaged.
const ROWS: [usize; 6] = [17, 58, 101, 130, 187, 233];
const CHANNELS: Range<usize> = 8..16;
/// Both science versions, and science 2 without its cleaning.
const WAYS: [(u32, &str); 3] = [(1, ""), (2, ""), (2, "--no-clean")];

/// `samples` with `fill` in the damaged part.
fn damaged<T: Copy>(samples: &[T], fill: T) -> Vec<T> {
    let is_lost =
        |at: usize| ROWS.contains(&(at / NCHANS / 64)) && CHANNELS.contains(&(at % NCHANS));
    let sample = |(at, &x): (usize, &T)| if is_lost(at) { fill } else { x };
    samples.iter().enumerate().map(sample).collect()
}

/// Asserts that each of `files`, searched with its options, gives the pulsar of `whole`.
#[track_caller]
fn assert_whole(ways: &[(u32, &str)], whole: Vec<u8>, files: &[(Vec<u8>, &str)]) {
    let scratch = Scratch::new();
    scratch.write("whole", whole);
    let mut intervals = vec![Vec::new(); NSAMPLES / 64];
    for row in ROWS {
        intervals[row] = CHANNELS.map(|channel| NCHANS - 1 - channel).collect();
    }
    // The fixture counts an interval in milliseconds.
    scratch.write("a.mask", mask(NCHANS, 128, &[], &[], &intervals));
    for &(science, option) in ways {
        let undamaged = snr(&search(&scratch, science, &format!("whole {option}")));
        for (file, own) in files {
            scratch.write("damaged", file);
            let ran = search(&scratch, science, &format!("damaged {option} {own}"));
            assert_found(
                &ran.says("of the kept channels' samples"),
                undamaged,
                MISSING,
            );
        }
    }
}

#[test]
fn zeros_a_constant_or_saturation_in_part_of_the_band_count_as_missing() {
    let (bytes, header) = (example::bytes(&example::spectra()), fil(NCHANS, 0));
    let files = [0, 170, 255].map(|fill| (header.file(&damaged(&bytes, fill)), ""));
    assert_whole(&WAYS, header.file(&bytes), &files);
}

#[test]
fn so_do_zeros_in_floats_nan_and_what_an_rfifind_mask_covers() {
    let values: Vec<f32> = example::spectra().iter().map(|x| x + 50.0).collect();
    let file = |values: &[f32]| fil(NCHANS, 0).int("nbits", 32).file(&floats(values));
    let loud = values.iter().zip(damaged(&vec![1.0; values.len()], 9.0));
    let loud: Vec<f32> = loud.map(|(x, gain)| x * gain).collect();
    let files = [
        (file(&damaged(&values, 0.0)), ""),
        (file(&damaged(&values, f32::NAN)), ""),
        (file(&loud), "--mask a.mask"),
    ];
    assert_whole(&WAYS[..2], file(&values), &files);
}

#[test]
fn so_do_psrfits_rows_of_zeros_or_with_a_weight_or_a_scale_of_zero() {
    let bytes = example::bytes(&example::spectra());
    let (mut weightless, mut scaleless) = (fits(8, &bytes), fits(8, &bytes));
    for row in ROWS {
        weightless.rows[row].weights[CHANNELS].fill(0.0);
        scaleless.rows[row].scale = 0.0;
    }
    let files = [fits(8, &damaged(&bytes, 0)), weightless, scaleless].map(|x| (x.file(), ""));
    assert_whole(&WAYS[..2], fits(8, &bytes).file(), &files);
}

#[test]
fn so_do_lost_packets_of_any_length_and_alignment() {
    let (bytes, header) = (example::bytes(&example::spectra()), fil(NCHANS, 0));
    let files = [(1500, 8), (100, 300)].map(|(count, longest)| {
        let (mut bytes, mut dice) = (bytes.clone(), Dice(4));
        for _ in 0..count {
            let start = dice.below(bytes.len() - longest);
            bytes[start..=start + dice.below(longest)].fill(0);
        }
        (header.file(&bytes), "")
    });
    assert_whole(&WAYS, header.file(&bytes), &files);
}

#[test]
fn so_do_zeros_of_few_bits_and_their_highest_value_is_cleaned_or_named() {
    for (bits, gain) in [(1, 1.0), (2, 1.0), (4, 3.0)] {
        let top = (1_u8 << bits) - 1;
        let digitise = |x: &f32| ((x * gain + f32::from(top / 2 + 1)) as u8).min(top);
        let samples: Vec<u8> = example::spectra().iter().map(digitise).collect();
        let header = fil(NCHANS, 0).int("nbits", bits as i32);
        let file = |samples: &[u8]| header.file(&packed(samples, bits, false));
        assert_whole(
            &WAYS[1..2],
            file(&samples),
            &[(file(&damaged(&samples, 0)), "")],
        );
        let scratch = Scratch::new();
        scratch.write("whole", file(&samples));
        scratch.write("damaged", file(&damaged(&samples, top)));
        assert_found(
            &search(&scratch, 2, "damaged"),
            snr(&search(&scratch, 2, "whole")),
            MISSING,
        );
        search(&scratch, 1, "damaged").says("top of their range");
    }
}

#[test]
fn channels_that_are_zero_for_most_of_the_time_count_as_missing_then() {
    let (scratch, mut bytes) = (Scratch::new(), example::bytes(&example::spectra()));
    for spectrum in bytes.chunks_mut(NCHANS).take(15_000) {
        spectrum[CHANNELS].fill(0);
    }
    scratch.write("a.fil", fil(NCHANS, 0).file(&bytes));
    for science in [1, 2] {
        let masked = snr(&search(&scratch, science, "a.fil --mask-channels 8:15"));
        assert_found(&search(&scratch, science, "a.fil"), masked, MISSING);
    }
}

#[test]
fn a_pulsar_that_saturates_is_not_taken_for_missing_data() {
    let (scratch, mut dice) = (Scratch::new(), Dice(3));
    let value = |at: usize| {
        let delay = 0.57 * (at % NCHANS) as f64;
        let phase = ((at / NCHANS) as f64 - delay) * example::TSAMP / example::PERIOD;
        dice.noise() + 40.0 * f32::from((phase + 0.5).fract() < 0.05)
    };
    let bytes = example::bytes(&(0..NSAMPLES * NCHANS).map(value).collect::<Vec<_>>());
    scratch.write("a.fil", fil(NCHANS, 0).file(&bytes));
    let ran = search(&scratch, 1, "a.fil").says("top of their range");
    assert!(
        snr(&ran) > 80.0 && crate::column(&ran, "snr_off")[0] > 2000.0,
        "{ran:?}"
    );
    assert!(!ran.stderr.contains("masked"), "{ran:?}");
}

/// Searches a series of `values`.
fn search_series(science: u32, values: &[f32]) -> crate::Ran {
    let (scratch, header) = (Scratch::new(), Sigproc::tim(example::TSAMP));
    scratch.write(
        "a.tim",
        header.real("refdm", example::DM).file(&floats(values)),
    );
    scratch
        .run(&format!("{SEARCH} --science {science} a.tim"))
        .ok()
}

#[test]
fn dropouts_of_any_length_in_a_series_are_filled_in() {
    let whole: Vec<f32> = example::series().iter().map(|x| x + 100.0).collect();
    for science in [1, 2] {
        let undamaged = snr(&search_series(science, &whole));
        let kinds = [
            (0.0, 64, 6),
            (0.0, 1, 200),
            (0.0, 30, 25),
            (104.0, 40, 9),
            (130.0, 64, 6),
        ];
        for (fill, length, count) in kinds {
            let (mut values, mut dice) = (whole.clone(), Dice(5));
            values[9] = 110.0;
            for _ in 0..count {
                values[dice.below(NSAMPLES - length)..][..length].fill(fill);
            }
            let ran = search_series(science, &values).says("taken for dropouts");
            assert_found(&ran, undamaged, MISSING);
        }
    }
}

#[test]
fn the_dips_that_a_lost_sub_band_leaves_in_a_series_are_filled_in_by_science_2() {
    let mut values = example::series();
    let undamaged = snr(&search_series(2, &values));
    for row in ROWS {
        values[64 * row..][..64].iter_mut().for_each(|x| *x -= 14.0);
    }
    assert_found(
        &search_series(2, &values).says("384 samples lie far below"),
        undamaged,
        MISSING,
    );
    search_series(1, &values).says("science 2 fills them in");
}

#[test]
fn saturated_pulses_in_a_series_stay() {
    let mut values = example::series();
    for (sample, x) in values.iter_mut().enumerate() {
        let turns = sample as f64 * example::TSAMP / example::PERIOD;
        if turns.fract() < 0.05 && turns as usize % 5 != 2 {
            *x = 20.0;
        }
    }
    assert!(snr(&search_series(1, &values).says("may be saturated pulses")) > 80.0);
}
