//! Folding, screening and scoring the transforms of science 2.

use std::cell::RefCell;
use std::ops::Range;

use pulsefold_core::plan::{Downsampling, ScoredRange, Screen};
use pulsefold_kernels::padded::{self, MARGIN, Passed, Requantiser, Task};
use pulsefold_kernels::tree::padded_shift;
use pulsefold_support::pages::aligned_room;
use rayon::prelude::*;

use super::context::Context;
use super::downsample;
use super::isa::vectorised;
use crate::boxcars::Boxcars;
use crate::screened::{Screened, score_bundle, size_of};

/// A downsampled series in 16 bits.
#[derive(Clone, Copy)]
pub struct Quantised<'a> {
    /// The samples, and a margin.
    samples: &'a [i16],
    total: i64,
}

/// Makes the downsampled series with these `numbers` in `buffer`, on the current rayon pool.
pub fn quantise<'a>(
    context: Context,
    sum: &[i32],
    plan: &ScoredRange,
    numbers: Range<usize>,
    buffer: &'a mut Vec<i16>,
) -> Vec<Quantised<'a>> {
    let (downsamplings, quantisers) = (
        &plan.downsamplings[numbers.clone()],
        &plan.screen().quantisers[numbers],
    );
    let converter = |index: usize| {
        let quantiser = &quantisers[index];
        move |sample| quantiser.sample(sample)
    };
    let all = downsample::all(context, sum, downsamplings, MARGIN, converter, buffer);
    let with_total = |(samples, downsampling): (&'a [i16], &Downsampling)| Quantised {
        samples,
        total: total(context, &samples[..downsampling.len]),
    };
    all.into_par_iter()
        .zip(downsamplings)
        .map(with_total)
        .collect()
}

fn total(context: Context, samples: &[i16]) -> i64 {
    let piece = |piece: &[i16]| {
        vectorised!(
            context,
            piece
                .iter()
                .fold(0_i32, |sum, &x| sum.wrapping_add(x.into()))
        )
    };
    samples.chunks(1 << 15).map(piece).map(i64::from).sum()
}

/// Runs `work` with this thread's scratch memory, which stays for its next transform.
pub fn with_scratch<T>(work: impl FnOnce(&mut Vec<i16>) -> T) -> T {
    thread_local!(static SCRATCH: RefCell<Vec<i16>> = const { RefCell::new(Vec::new()) });
    SCRATCH.with_borrow_mut(work)
}

/// Folds transform number `index` of `series`, and returns its digest.
fn fold(
    context: Context,
    (plan, index): (&ScoredRange, usize),
    series: Quantised,
    thresholds: &[i32],
    passed: &mut Passed,
    scratch: &mut Vec<i16>,
) -> u32 {
    (context.pause)();
    let transform = &plan.transforms[index];
    let requantisers = plan.screen().quantisers[transform.downsampling]
        .requantisers
        .iter();
    let requantisers = requantisers.map(|one| Requantiser {
        shift: one.shift,
        limit: one.limit as i16,
    });
    let mut task = Task {
        size: size_of(transform),
        samples: series.samples,
        requantisers: &requantisers.collect::<Vec<_>>(),
        thresholds,
        passed,
    };
    let scratch = aligned_room(scratch, padded::room(task.size));
    padded::fold(context.isa.level, &mut task, scratch, context.pause)
}

/// What transform number `index` of `plan` finds in `series`.
pub fn screen(
    context: Context,
    plan: &ScoredRange,
    index: usize,
    series: Quantised,
    scratch: &mut Vec<i16>,
) -> Screened {
    let transform = &plan.transforms[index];
    let (bins, widths) = (transform.bins, plan.widths_of(transform));
    let unused =
        &series.samples[transform.filled * bins..plan.downsamplings[transform.downsampling].len];
    let quantiser = &plan.screen().quantisers[transform.downsampling];
    let mean = Screen::mean(quantiser, bins, series.total - total(context, unused));
    let tried = widths
        .iter()
        .zip(plan.levels_of(index))
        .filter(|(width, _)| width.is_power_of_two());
    let thresholds: Vec<i32> = tried
        .map(|(&width, &level)| Screen::threshold(level, width, mean))
        .collect();

    let (mut keys, mut boxcars) = (Vec::new(), Boxcars::default());
    let mut passed = |bundle: usize, rows: &[i16]| {
        let measure = |row: usize, sums: &mut [i32]| {
            vectorised!(
                context,
                boxcars.measure(&rows[row * bins..][..bins], widths, sums)
            )
        };
        keys.push((bundle, score_bundle(plan, (index, bundle), mean, measure)));
    };
    let digest = fold(
        context,
        (plan, index),
        series,
        &thresholds,
        &mut passed,
        scratch,
    );
    Screened::new(plan, transform, digest, keys)
}

/// Every score of transform number `index`, a row at a time, with no screen. A
/// width that the transform lacks repeats its last one.
pub fn score_all(
    context: Context,
    plan: &ScoredRange,
    index: usize,
    series: Quantised,
) -> Vec<i32> {
    let (transform, factors) = (&plan.transforms[index], plan.factors_of(index));
    let (widths, mut boxcars) = (plan.widths_of(transform), Boxcars::default());
    let mut scores = vec![0; transform.scored * factors.len()];
    let mut passed = |bundle: usize, rows: &[i16]| {
        let places = scores
            .chunks_mut(factors.len())
            .skip(bundle * transform.bundle_rows());
        for (row, scores) in rows.chunks(transform.bins).zip(places) {
            let total = vectorised!(context, boxcars.measure(row, widths, scores));
            let widest = scores[widths.len() - 1];
            scores[widths.len()..].fill(widest);
            for (score, factor) in scores.iter_mut().zip(factors) {
                *score = factor.score(*score, total) << Screen::COARSER;
            }
        }
    };
    with_scratch(|scratch| {
        fold(
            context,
            (plan, index),
            series,
            &[i32::MIN],
            &mut passed,
            scratch,
        )
    });
    scores
}

/// The trial periods `rows`, which share a transform, folded in 32 bits one after another.
pub fn wide_profiles(
    context: Context,
    plan: &ScoredRange,
    sum: &[i32],
    rows: Range<usize>,
) -> Vec<i32> {
    let transform = &plan.transforms[plan.transform_of(rows.start)];
    let (size, step) = (
        size_of(transform),
        plan.downsamplings[transform.downsampling].step,
    );
    let (mut profiles, bins) = (vec![0_i32; rows.len() * size.bins], size.bins);
    let slab = (1_usize << 14).div_ceil(bins);
    let mut samples = vec![0; slab * bins];
    for first in (0..size.filled).step_by(slab) {
        (context.pause)();
        let samples = &mut samples[..slab.min(size.filled - first) * bins];
        downsample::stretch(context, sum, step, first * bins, samples);
        for (row, profile) in transform.rows_within(&rows).zip(profiles.chunks_mut(bins)) {
            for (input, values) in (first..).zip(samples.chunks(bins)) {
                let (start, rest) = values
                    .split_at(padded_shift(size.bundles, size.bundle_rows, row, input) % bins);
                let (left, right) = profile.split_at_mut(rest.len());
                for (sums, terms) in [(left, rest), (right, start)] {
                    (sums.iter_mut().zip(terms))
                        .for_each(|(sum, &term)| *sum = sum.wrapping_add(term));
                }
            }
        }
    }
    profiles
}
