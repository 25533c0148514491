//! Finding dropouts in a series that are too short or too many to be taken for padding: zeros or
//! some other constant, far from the noise.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::{Encoding, Series};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::text::counted;

use super::flat;
use super::stretches::{self, Stretch};
use super::tails::Bulk;
use crate::median::median;
use crate::quantise::with_values;
use crate::store::Store;

/// A run is noticed if it covers a whole block of this many samples.
const BLOCK: usize = 8;
/// The most runs that are noted in one piece, and the most that are added to a series' padding.
const MOST_RUNS: usize = 1024;
/// A run is a dropout this many standard deviations from the median. A nearer one does no harm.
const FAR: f32 = 2.0;
/// Even a single zero is one this many standard deviations below the median.
const VERY_FAR: f32 = 8.0;

/// The runs of whole blocks of one value in the `values` of a piece.
#[inline(always)]
pub fn look(values: &[f32]) -> Vec<(Range<usize>, f32)> {
    let mut runs: Vec<(Range<usize>, f32)> = Vec::new();
    for (index, block) in values.as_chunks::<BLOCK>().0.iter().enumerate() {
        let (start, value) = (index * BLOCK, block[0]);
        if block.iter().fold(true, |all, &x| all & (x == value)) && value.is_finite() {
            let is_full = runs.len() > MOST_RUNS;
            match runs.last_mut() {
                Some((run, same)) if run.end == start && *same == value => run.end += BLOCK,
                _ if is_full => break,
                _ => runs.push((start..start + BLOCK, value)),
            }
        }
    }
    runs
}

/// Leaves out the dropouts of a noisy `series` that its padding lacks, and returns warnings.
/// `runs` are those from [`look`], and `probes` some of its samples.
pub fn mark(
    series: &mut Series,
    store: &Store,
    mut runs: Vec<(Range<usize>, f32)>,
    (probes, stretches): (&[f32], &[Stretch]),
    cancel: &CancelFlag,
) -> Result<Vec<String>> {
    let ((low, high), nsamples) = (series.levels, series.shape.nsamples);
    let is_suspect = |x: f32| x == low || runs.iter().take(64).any(|&(_, value)| value == x);
    let noise: Vec<f32> = probes.iter().copied().filter(|&x| !is_suspect(x)).collect();
    let Some(bulk) = Bulk::of(&noise) else {
        return Ok(Vec::new());
    };
    runs.retain(|(run, value)| {
        bulk.height(*value).abs() > FAR && !flat::touches_padding(series, run)
    });
    let mut warnings = Vec::new();
    let tops = runs.iter().filter(|(_, value)| *value == high);
    let tops: Vec<Range<usize>> = tops.map(|(run, _)| run.clone()).collect();
    if may_be_pulses(series, store, &tops, bulk)? {
        runs.retain(|&(_, value)| value != high);
        // Long runs have a warning of their own.
        if tops.iter().all(|run| run.len() < flat::ALWAYS_NOTICED) {
            warnings.push(format!(
                "{} at the highest value may be saturated pulses, and are searched as they are; if they are dropouts, they lower every S/N",
                counted(tops.len(), "run", "runs")
            ));
        }
    }
    let length = stretches::length(nsamples);
    let has_zero = |(index, stretch): (usize, &Stretch)| {
        let samples = index * length..(index + 1) * length;
        stretch.lowest == 0.0 && !flat::touches_padding(series, &samples)
    };
    let has_zeros =
        low == 0.0 && bulk.height(low) < -VERY_FAR && stretches.iter().enumerate().any(has_zero);
    let mut total = 0;
    if has_zeros || runs.iter().any(|&(_, value)| value == low) {
        runs.retain(|&(_, value)| value != low);
        let (count, next) = up_to(series, store, low, cancel)?;
        // More than half would be the time between the pulses of a gated signal.
        if 2 * count <= nsamples && next < high {
            (total, series.levels.0) = (count, next);
        }
    }
    if runs.len() > MOST_RUNS {
        warnings.push(format!(
            "over {MOST_RUNS} runs of one value are searched as they are; if they are dropouts, they lower every S/N"
        ));
    } else {
        total += flat::pad(series, store, &runs)?;
    }
    if total > 0 {
        warnings.push(format!(
            "{total} samples are zero or constant far from the noise; they are taken for dropouts and filled in from their neighbours"
        ));
    }
    Ok(warnings)
}

/// Whether there are `runs` at the highest value that may be saturated pulses. They are not if they
/// rise straight from the noise, and do so at irregular times.
fn may_be_pulses(
    series: &Series,
    store: &Store,
    runs: &[Range<usize>],
    bulk: Bulk,
) -> Result<bool> {
    if runs.is_empty() || runs.len() > MOST_RUNS {
        return Ok(!runs.is_empty());
    }
    let high = series.levels.1;
    let (mut starts, mut edges) = (Vec::new(), Vec::new());
    for run in runs {
        let before = flat::read(series, store, run.start.saturating_sub(BLOCK)..run.start)?;
        let after = flat::read(
            series,
            store,
            run.end..series.shape.nsamples.min(run.end + BLOCK),
        )?;
        starts.push(run.start - before.iter().rev().take_while(|&&x| x == high).count());
        edges.extend(before.into_iter().rfind(|&x| x != high));
        edges.extend(after.into_iter().find(|&x| x != high));
    }
    let edge = median(edges.into_iter()).map_or(0.0, |edge| bulk.height(edge));
    let gaps: Vec<f64> = starts
        .windows(2)
        .map(|pair| (pair[1] - pair[0]) as f64)
        .collect();
    let shortest = gaps.iter().copied().fold(f64::INFINITY, f64::min);
    // A few runs fit some short period by chance, unless they must fit it closely.
    let slack = if runs.len() <= 16 { 0.1 } else { 0.5 };
    // A pulsar may miss turns, so even the shortest gap may be several periods.
    let is_regular = (1..=3).any(|turns| {
        let mut periods = gaps.iter().map(|gap| gap / shortest * f64::from(turns));
        periods.all(|x| (x - x.round()).abs() < (0.02 + x / shortest).min(slack))
    });
    Ok(edge > bulk.height(high) / 4.0 || (gaps.len() > 1 && is_regular))
}

/// The number of finite samples up to `limit`, and the lowest of the others.
pub fn up_to(
    series: &Series,
    store: &Store,
    limit: f32,
    cancel: &CancelFlag,
) -> Result<(usize, f32)> {
    let add = |(count, next): (usize, f32), x: f32| match x <= limit {
        true => (count + usize::from(x.is_finite()), next),
        false => (count, next.min(x)),
    };
    let none = (0, f32::INFINITY);
    let piece =
        |bytes: &[u8]| with_values!(series.encoding, bytes, |values| values.fold(none, add));
    let pieces = store.survey(series.stored_bytes(), cancel, piece)?.1;
    Ok((pieces.into_iter()).fold(none, |sum, one| (sum.0 + one.0, sum.1.min(one.1))))
}
