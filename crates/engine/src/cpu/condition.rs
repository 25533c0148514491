//! Removing the baseline, resampling, normalising and summing.

use pulsefold_core::plan::{Baseline, Normalisation, Resampling, Wave};
use rayon::prelude::*;

use super::context::Context;
use super::isa::vectorised;

/// Samples that a thread takes at a time. Their squares add up within 64 bits.
const PIECE: usize = 1 << 15;

/// Subtracts the running median of the block means, interpolated between the blocks' centres.
pub fn remove_baseline(context: Context, series: &mut [i32], baseline: Baseline) {
    let medians = running_median(
        context,
        &block_means(context, series, baseline),
        baseline.window,
    );
    series
        .par_chunks_mut(PIECE)
        .enumerate()
        .for_each(|(index, piece)| {
            (context.pause)();
            vectorised!(context, subtract(piece, index * PIECE, &medians, baseline));
        });
}

fn block_means(context: Context, series: &[i32], baseline: Baseline) -> Vec<i32> {
    let mut means = vec![0; baseline.blocks];
    let at_once = PIECE.div_ceil(baseline.block);
    let chunks = series.par_chunks(at_once * baseline.block);
    means
        .par_chunks_mut(at_once)
        .zip(chunks)
        .for_each(|(means, piece)| {
            vectorised!(context, {
                for (mean, block) in means.iter_mut().zip(piece.chunks(baseline.block)) {
                    *mean = baseline.mean(total(block));
                }
            });
        });
    means
}

#[inline(always)]
fn total(samples: &[i32]) -> i64 {
    let mut sum = 0_i64;
    for &sample in samples {
        sum = sum.wrapping_add(i64::from(sample));
    }
    sum
}

/// The running median of `values`, whose ends are repeated. Each thread slides a sorted window
/// along its part.
fn running_median(context: Context, values: &[i32], window: usize) -> Vec<i32> {
    let padded = |place: usize| values[place.saturating_sub(window / 2).min(values.len() - 1)];
    let part = 1024.max(window);
    let mut medians = vec![0; values.len()];
    medians
        .par_chunks_mut(part)
        .enumerate()
        .for_each(|(index, medians)| {
            (context.pause)();
            let first = index * part;
            let mut sorted: Vec<i32> = (first..first + window).map(padded).collect();
            sorted.sort_unstable();
            for (place, median) in (first..).zip(medians) {
                *median = sorted[window / 2];
                let (old, new) = (padded(place), padded(place + window));
                let [from, to] = [old, new].map(|value| sorted.partition_point(|&x| x < value));
                if to > from {
                    sorted.copy_within(from + 1..to, from);
                    sorted[to - 1] = new;
                } else {
                    sorted.copy_within(to..from, to + 1);
                    sorted[to] = new;
                }
            }
        });
    medians
}

/// Subtracts the baseline from the samples from number `first` on, a straight piece at a time.
#[inline(always)]
fn subtract(mut samples: &mut [i32], mut first: usize, medians: &[i32], baseline: Baseline) {
    while !samples.is_empty() {
        let (index, halves) = baseline.locate(first);
        let (left, before_centres) = (medians[index], (baseline.block / 2).saturating_sub(first));
        let (right, len) = match medians.get(index + 1) {
            None => (left, samples.len()),
            Some(_) if before_centres > 0 => (left, before_centres),
            Some(&right) => (right, baseline.block - halves as usize / 2),
        };
        let (piece, rest) = samples.split_at_mut(len.min(samples.len()));
        let mut halves = halves;
        for sample in piece.iter_mut() {
            *sample -= baseline.between(left, right, halves);
            halves = halves.wrapping_add(2);
        }
        first += piece.len();
        samples = rest;
    }
}

/// Resamples and normalises `series`, and writes its running sum to `sum`, which is one longer and
/// starts with 0.
pub fn running_sum(context: Context, series: &[i32], resampling: Resampling, sum: &mut [i32]) {
    sum[0] = 0;
    let sum = &mut sum[1..];
    let unmoved = resampling == Resampling::default();
    if !unmoved {
        resample(context, series, resampling, sum);
    }
    let (before, total, squares) = moments(context, if unmoved { series } else { sum });
    let normalisation = Normalisation::new(series.len(), total, squares);
    sum.par_chunks_mut(PIECE)
        .enumerate()
        .for_each(|(index, piece)| {
            (context.pause)();
            if unmoved {
                piece.copy_from_slice(&series[index * PIECE..][..piece.len()]);
            }
            let mut fixed = normalisation.scale(before[index], index * PIECE);
            for value in piece {
                fixed = fixed.wrapping_add(normalisation.scale(i64::from(*value), 1));
                *value = Normalisation::round(fixed);
            }
        });
}

/// The series with zero mean and unit variance.
pub fn normalised(context: Context, mut series: Vec<i32>) -> Vec<f32> {
    let (_, total, squares) = moments(context, &series);
    let mean = total as f64 / series.len() as f64;
    let sigma = libm::sqrt(squares as f64 / series.len() as f64 - mean * mean);
    let (mean, gain) = (
        mean as f32,
        if sigma > 0.0 {
            (1.0 / sigma) as f32
        } else {
            0.0
        },
    );
    series.par_chunks_mut(PIECE).for_each(|piece| {
        for sample in piece {
            *sample = ((*sample as f32 - mean) * gain).to_bits() as i32;
        }
    });
    bytemuck::allocation::cast_vec(series)
}

fn resample(context: Context, series: &[i32], resampling: Resampling, out: &mut [i32]) {
    const { assert!(PIECE.is_multiple_of(Wave::BLOCK)) };
    out.par_chunks_mut(PIECE)
        .enumerate()
        .for_each(|(index, piece)| {
            (context.pause)();
            let starts = (index * PIECE..).step_by(Wave::BLOCK);
            for (start, block) in starts.zip(piece.chunks_mut(Wave::BLOCK)) {
                // An orbit moves a block as a whole, except where that would pass an end of the series.
                let moved = || {
                    let first = start as i64 + resampling.wave.delay(start / Wave::BLOCK);
                    series
                        .get(usize::try_from(first).ok()?..)?
                        .get(..block.len())
                };
                match (resampling.wave.amplitude != 0).then(moved).flatten() {
                    Some(samples) => block.copy_from_slice(samples),
                    None => (start..).zip(block).for_each(|(place, sample)| {
                        *sample = series[resampling.source(place, series.len())];
                    }),
                }
            }
        });
}

/// The sum of the samples before each piece, the sum of all, and the sum of their squares.
fn moments(context: Context, series: &[i32]) -> (Vec<i64>, i64, u128) {
    let chunks = series.par_chunks(PIECE).map(|piece| {
        (context.pause)();
        vectorised!(context, {
            let mut squares = 0_u64;
            for &sample in piece {
                squares = squares.wrapping_add((i64::from(sample) * i64::from(sample)) as u64);
            }
            (total(piece), squares)
        })
    });
    let (mut before, mut total, mut squares) = (Vec::new(), 0, 0);
    for (piece_total, piece_squares) in chunks.collect::<Vec<(i64, u64)>>() {
        before.push(total);
        total += piece_total;
        squares += u128::from(piece_squares);
    }
    (before, total, squares)
}
