//! The pass over a series that finds its hash, its lowest and highest values, and its faults.

mod dropouts;
mod flat;
mod jumps;
mod stretches;
mod tails;

use std::borrow::Cow;

use anyhow::{Result, ensure};
use fearless_simd::{Level, dispatch};
use pulsefold_core::Science;
use pulsefold_core::job::{Encoding, Job, Series};
use pulsefold_support::cancel::CancelFlag;

use self::stretches::Stretch;
use crate::jump;
use crate::quantise::with_values;
use crate::store::{PIECE, Store};

/// About this many evenly spread samples are used to measure the typical level and scatter.
const PROBES: usize = 4096;
/// Cleaning clips a series at this many standard deviations, if that takes at most the second number
/// of samples. More may be a pulsar's pulses.
const OUTLIER: f64 = 10.0;
const MOST_OUTLIERS: usize = 3;

/// What a search asks of the scan.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// The levels end this many standard deviations from the median.
    pub clip: Option<f64>,
    /// Whether jumps, dips and outliers are removed, and not only reported.
    pub cleans: bool,
    /// The longest period that is searched, in seconds.
    pub longest_period: f64,
    /// Whether outliers are what is searched for. Only padding and dropouts are then faults.
    pub keeps_pulses: bool,
}

impl Rules {
    pub fn new(job: &Job, clip: Option<f64>) -> Rules {
        let periods = job.ranges.iter().map(|range| range.ffa.period_max);
        Rules {
            clip,
            cleans: job.science != Science::One,
            longest_period: periods.fold(0.0, f64::max),
            keeps_pulses: false,
        }
    }
}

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
fn extremes(values: &[f32]) -> Extremes {
    let (mut low, mut high, mut missing) = (i32::MAX, i32::MIN, 0_i32);
    for &bits in bytemuck::cast_slice::<f32, i32>(values) {
        // All its bits are set unless the sample is finite.
        let lacks = (f32::MAX.to_bits() as i32).wrapping_sub(bits & i32::MAX) >> 31;
        let key = order(bits) & !lacks;
        low = low.min(key | lacks & i32::MAX);
        high = high.max(key | lacks & i32::MIN);
        missing = missing.wrapping_sub(lacks);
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

/// Reads `series` to fill in its hash, its levels, its parts and any unmarked padding, and returns
/// warnings.
pub fn complete(
    series: &mut Series,
    store: &Store,
    rules: Rules,
    cancel: &CancelFlag,
) -> Result<Vec<String>> {
    let (encoding, nsamples, level) = (series.encoding, series.shape.nsamples, Level::new());
    let (stride, length) = ((nsamples / PROBES) | 1, stretches::length(nsamples));
    let (hash, pieces) = store.survey(series.stored_bytes(), cancel, |bytes| {
        dispatch!(level, simd => {
            let values: Cow<[f32]> = match (encoding, bytemuck::try_cast_slice(bytes)) {
                (Encoding::F32, Ok(values)) => values.into(),
                _ => with_values!(encoding, bytes, |values| values.collect()),
            };
            let probes: Vec<f32> = values.iter().copied().step_by(stride).collect();
            let runs = (flat::look(encoding, bytes), dropouts::look(&values));
            let stretches = stretches::measure(simd, &values, length);
            ((extremes(&values), probes), (runs, stretches))
        })
    })?;
    type Lists<A, B> = (Vec<A>, Vec<B>);
    let ((found, probes), ((flats, short), stretches)): (Lists<_, _>, (Lists<_, _>, Vec<_>)) =
        pieces.into_iter().unzip();
    let (mut probes, mut stretches) = (probes.concat(), stretches.concat());
    let missing: usize = found.iter().map(|piece| piece.missing).sum();
    ensure!(
        2 * missing <= nsamples,
        "{missing} of the {nsamples} samples are NaN or infinite, which is too many to search"
    );
    let value = |key: Option<i32>| f32::from_bits(order(key.unwrap_or(0)) as u32);
    let low = value(found.iter().map(|piece| piece.low).min());
    let high = value(found.iter().map(|piece| piece.high).max());
    ensure!(
        low < high,
        "the series is constant (every sample is {high:?}), so there is nothing to search"
    );
    (series.hash, series.levels) = (hash, (low, high));

    let mut warnings = Vec::new();
    if missing > 0 {
        warnings.push(format!(
            "NaN or infinity in {missing} of the {nsamples} samples, which are filled in from their neighbours"
        ));
    }
    let (runs, is_noisy) = (flat::runs(encoding, &flats), flat::is_noisy(&flats));
    warnings.extend(flat::mark(series, store, &runs)?);
    if is_noisy {
        let starts = (0..).step_by(PIECE / encoding.size());
        let short = starts
            .zip(short)
            .flat_map(|(start, runs): (usize, Vec<_>)| {
                let runs = runs.into_iter();
                runs.map(move |(run, value)| (start + run.start..start + run.end, value))
            });
        let seen = (&probes[..], &stretches[..]);
        warnings.extend(dropouts::mark(
            series,
            store,
            short.collect(),
            seen,
            cancel,
        )?);
    }
    warnings.extend(flat::remaining(series, &runs));

    // Padding and dropouts must not count as noise, nor as outliers.
    let is_flat = |x: f32| runs.iter().take(64).any(|&(_, value)| value == x);
    probes.retain(|&x| x.is_finite() && x >= series.levels.0 && !is_flat(x));
    let counts = tails::counts(&probes, nsamples, series.levels.0);
    if rules.keeps_pulses {
        warnings.extend(counts);
        return Ok(warnings);
    }
    let outliers = outliers(series, store, (&probes, &is_flat), rules, cancel)?;
    stretches::blank_holes(series, &mut stretches);
    let spikes = tails::spikes(&stretches, nsamples).filter(|_| is_noisy && counts.is_none());
    // Many spikes are not one outlier, and `--clip` has dealt with them.
    let (outliers, spikes) = match rules.clip {
        None => (outliers.filter(|_| spikes.is_none()), spikes),
        Some(_) => (outliers, None),
    };
    warnings.extend(counts.into_iter().chain(outliers));
    if is_noisy {
        // Each of these would be mistaken for those after it.
        let mut warning = even_out(series, store, &stretches, rules)?.or(spikes);
        if warning.is_none() {
            warning = fill_dips(series, store, &probes, rules, cancel)?;
        }
        warnings.extend(warning);
    }
    Ok(warnings)
}

/// Ends the levels of `series` where `rules` clip it, measured from the median of `probes`. Without
/// that, it looks for a sample that swamps the rest. Returns a warning.
fn outliers(
    series: &mut Series,
    store: &Store,
    (probes, is_flat): (&[f32], &dyn Fn(f32) -> bool),
    rules: Rules,
    cancel: &CancelFlag,
) -> Result<Option<String>> {
    let Some((median, scatter)) = level_and_scatter(probes.to_vec()) else {
        return Ok(None);
    };
    let distance = |x: f32| match is_flat(x) {
        true => 0.0,
        false => (f64::from(x) - median).abs(),
    };
    let ((low, high), nsamples) = (series.levels, series.shape.nsamples);
    let furthest = distance(low).max(distance(high)) / scatter;
    // Beyond this distance, one sample holds more of the variance than all the noise does.
    let swamping = (nsamples as f64).sqrt();
    let harms = rules.cleans && furthest > swamping / 4.0;
    let sigmas = rules.clip.or(harms.then_some(OUTLIER));
    if let Some(sigmas) = sigmas.filter(|&sigmas| furthest > sigmas) {
        let low = low.max(((median - sigmas * scatter) as f32).next_down());
        let high = high.min(((median + sigmas * scatter) as f32).next_up());
        let is_clipped = |x: &f32| x.is_finite() && !(low..=high).contains(x);
        let count = |bytes: &[u8]| {
            with_values!(series.encoding, bytes, |values| values
                .filter(is_clipped)
                .count())
        };
        let counts = store.survey(series.stored_bytes(), cancel, count)?.1;
        let clipped: usize = counts.iter().sum();
        if rules.clip.is_some() || clipped <= MOST_OUTLIERS {
            series.levels = (low, high);
            let why = match rules.clip {
                Some(_) => String::new(),
                None => format!(", up to {furthest:.1e} standard deviations from the rest"),
            };
            return Ok(Some(format!(
                "clipped {clipped} of the {nsamples} samples{why}"
            )));
        }
    }
    Ok((rules.clip.is_none() && furthest > swamping).then(|| format!(
        "an outlier {furthest:.1e} standard deviations from the rest swamps the series and lowers every S/N; --clip 10 removes it"
    )))
}

/// Looks for jumps in a noisy `series`, and removes them if `rules` say so. Returns a warning.
fn even_out(
    series: &mut Series,
    store: &Store,
    stretches: &[Stretch],
    rules: Rules,
) -> Result<Option<String>> {
    let parts = jumps::parts(series, store, stretches, rules.longest_period)?;
    let Some(second) = parts.get(1) else {
        return Ok(None);
    };
    let jumps = jump::describe(parts.len() - 1, second.start as f64 * series.shape.tsamp);
    if !rules.cleans {
        return Ok(Some(format!(
            "{jumps}, which may lower a pulsar's S/N; science 2 removes jumps"
        )));
    }
    series.parts = parts;
    Ok(Some(format!("{jumps}; the parts are evened out")))
}

/// Looks for dips among the `probes` of a noisy `series`, and leaves them out if `rules` say so.
/// Returns a warning.
fn fill_dips(
    series: &mut Series,
    store: &Store,
    probes: &[f32],
    rules: Rules,
    cancel: &CancelFlag,
) -> Result<Option<String>> {
    let Some(floor) = tails::dips(probes).filter(|&floor| floor > series.levels.0) else {
        return Ok(None);
    };
    let (count, next) = dropouts::up_to(series, store, floor, cancel)?;
    let dips =
        format!("{count} samples lie far below the noise, as where part of the band was lost");
    if !rules.cleans || next >= series.levels.1 {
        return Ok(Some(format!(
            "{dips}, and lower every S/N; science 2 fills them in"
        )));
    }
    series.levels.0 = next;
    Ok(Some(format!(
        "{dips}; they are filled in from their neighbours"
    )))
}
