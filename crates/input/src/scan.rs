//! The pass over a series that finds its hash, its lowest and highest values, and its faults.

use anyhow::{Result, ensure};
use fearless_simd::{Level, dispatch};
use pulsefold_core::job::{Encoding, Series};
use pulsefold_support::cancel::CancelFlag;

use crate::flat;
use crate::quantise::with_values;
use crate::store::Store;

/// About this many evenly spread samples are used to measure the typical level and scatter.
const PROBES: usize = 4096;

/// The lowest and highest of some finite samples, as keys from [`order`], and the number of samples
/// that are not finite.
struct Extremes {
    low: i32,
    high: i32,
    missing: usize,
}

/// Maps a float's bits to an integer that sorts as the float does. Applied again, it maps them
/// back. Unlike those of floats, the minimum and maximum of integers vectorise.
#[inline(always)]
fn order(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

#[inline(always)]
fn extremes(values: impl Iterator<Item = f32>) -> Extremes {
    let (mut low, mut high, mut missing) = (i32::MAX, i32::MIN, 0_u32);
    for x in values {
        let (key, finite) = (order(x.to_bits() as i32), x.is_finite());
        low = low.min(if finite { key } else { i32::MAX });
        high = high.max(if finite { key } else { i32::MIN });
        missing += u32::from(!finite);
    }
    Extremes {
        low,
        high,
        missing: missing as usize,
    }
}

/// The median of `probes`, and their root-mean-square distance from it, leaving out the most
/// extreme 1%. Returns `None` if there are too few, or if they do not vary.
fn level_and_scatter(mut probes: Vec<f32>) -> Option<(f64, f64)> {
    probes.retain(|x| x.is_finite());
    if probes.len() < 200 {
        return None;
    }
    probes.sort_unstable_by(f32::total_cmp);
    let median = f64::from(probes[probes.len() / 2]);
    let trim = probes.len() / 200;
    let kept = &probes[trim..probes.len() - trim];
    let squares = kept
        .iter()
        .map(|&x| (f64::from(x) - median) * (f64::from(x) - median));
    let scatter = (squares.sum::<f64>() / kept.len() as f64).sqrt();
    (scatter > 0.0).then_some((median, scatter))
}

/// Reads `series` to fill in its hash, its levels and any unmarked padding, and returns warnings.
/// With `clip`, the levels end that many standard deviations from the median.
pub fn complete(
    series: &mut Series,
    store: &Store,
    clip: Option<f64>,
    cancel: &CancelFlag,
) -> Result<Vec<String>> {
    let (encoding, nsamples, level) = (series.encoding, series.shape.nsamples, Level::new());
    let stride = (nsamples / PROBES) | 1;
    let (hash, pieces) = store.survey(series.stored_bytes(), cancel, |bytes| {
        let found =
            dispatch!(level, _simd => with_values!(encoding, bytes, |values| extremes(values)));
        let mut probes = Vec::new();
        for sample in bytes.chunks_exact(encoding.size()).step_by(stride) {
            with_values!(encoding, sample, |values| probes.extend(values));
        }
        (found, (probes, flat::look(encoding, bytes)))
    })?;
    let (found, (probes, flats)): (Vec<_>, (Vec<_>, Vec<_>)) = pieces.into_iter().unzip();
    let missing: usize = found.iter().map(|piece| piece.missing).sum();
    ensure!(
        2 * missing <= nsamples,
        "{missing} of the {nsamples} samples are NaN or infinite, which is too many to search"
    );
    let value = |key: Option<i32>| f32::from_bits(order(key.unwrap_or(0)) as u32);
    let mut low = value(found.iter().map(|piece| piece.low).min());
    let mut high = value(found.iter().map(|piece| piece.high).max());
    ensure!(
        low < high,
        "the series is constant (every sample is {high:?}), so there is nothing to search"
    );

    let mut warnings = Vec::new();
    if missing > 0 {
        warnings.push(format!(
            "NaN or infinity in {missing} of the {nsamples} samples, which are filled in from their neighbours"
        ));
    }
    let runs = flat::runs(encoding, &flats);
    warnings.extend(flat::mark(series, store, &runs, high)?);
    // Padding must not count as noise, nor as an outlier.
    let is_flat = |x: f32| runs.iter().take(64).any(|&(_, value)| value == x);
    let noise = probes
        .into_iter()
        .flatten()
        .filter(|&x| !is_flat(x))
        .collect();
    if let Some((median, scatter)) = level_and_scatter(noise) {
        let distance = |x: f32| {
            if is_flat(x) {
                0.0
            } else {
                (f64::from(x) - median).abs()
            }
        };
        let furthest = distance(low).max(distance(high)) / scatter;
        match clip {
            Some(sigmas) if furthest > sigmas => {
                low = low.max(((median - sigmas * scatter) as f32).next_down());
                high = high.min(((median + sigmas * scatter) as f32).next_up());
                let count = |bytes: &[u8]| {
                    with_values!(encoding, bytes, |values| values.filter(|x| x.is_finite() && !(low..=high).contains(x)).count())
                };
                let clipped: usize = store.survey(series.stored_bytes(), cancel, count)?.1.iter().sum();
                warnings.push(format!("clipped {clipped} of the {nsamples} samples"));
            }
            // Beyond this distance, one sample holds more of the variance than all the noise does.
            None if furthest * furthest > nsamples as f64 => warnings.push(format!(
                "an outlier {furthest:.1e} standard deviations from the rest swamps the series and lowers every S/N; --clip 10 removes it"
            )),
            _ => {}
        }
    }
    (series.hash, series.levels) = (hash, (low, high));
    Ok(warnings)
}
