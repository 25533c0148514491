//! Cutting a series into the parts between its jumps in level or gain.

use anyhow::Result;
use pulsefold_core::job::{MAX_PARTS, Part, Series};

use super::flat;
use super::stretches::{self, Stretch};
use crate::jump::{self, LEAST_GAIN, Noise, Rule, Sides};
use crate::median::median;
use crate::store::Store;

/// The number of stretches on each side that give the height of a jump in level.
const NEAR: usize = 8;
/// The fewest samples in which the noise is measured to find a jump in gain.
const GAIN_SAMPLES: usize = 1024;
/// A jump must last for this share of the longest period searched. No pulse does.
const LASTING: f64 = 0.75;

/// The median level and deviation of `stretches`.
fn noise_in(stretches: &[Stretch]) -> Noise {
    let of = |value: fn(&Stretch) -> f32| median(stretches.iter().map(value)).unwrap_or(f32::NAN);
    Noise {
        level: of(|stretch| stretch.level),
        deviation: of(|stretch| stretch.deviation),
    }
}

/// The parts of a noisy `series`, or none if it does not jump. `stretches` are its own, and
/// `longest_period` is in seconds.
pub fn parts(
    series: &Series,
    store: &Store,
    stretches: &[Stretch],
    longest_period: f64,
) -> Result<Vec<Part>> {
    let length = stretches::length(series.shape.nsamples);
    let lasting = (LASTING * longest_period / series.shape.tsamp) as usize / length;
    let starts = starts(series, store, stretches, lasting)?;
    if starts.is_empty() || starts.len() >= MAX_PARTS {
        return Ok(Vec::new());
    }
    let ends = starts.iter().copied().chain([stretches.len() * length]);
    let (mut parts, mut last_end) = (Vec::new(), None);
    for (start, end) in [0].into_iter().chain(starts.iter().copied()).zip(ends) {
        let own = &stretches[start.div_ceil(length).min(end / length)..end / length];
        let own: Vec<Stretch> = own
            .iter()
            .filter(|x| x.level.is_finite())
            .copied()
            .collect();
        // The parts are joined where they meet, since their mean levels may differ by a drift.
        let near = own.len().min(2 * NEAR);
        let (first, last) = (noise_in(&own[..near]), noise_in(&own[own.len() - near..]));
        let gain = 1.0 / noise_in(&own).deviation;
        let level = first.level - last_end.unwrap_or(0.0) / gain;
        if level.is_finite() && gain.is_normal() {
            last_end = Some((last.level - level) * gain);
            let start = if parts.is_empty() { 0 } else { start };
            parts.push(Part { start, level, gain });
        }
    }
    let highest = parts.iter().map(|part| part.gain).fold(0.0, f32::max);
    parts.iter_mut().for_each(|part| part.gain /= highest);
    Ok(if parts.len() > 1 { parts } else { Vec::new() })
}

/// The first sample after each jump, in order. A jump lasts for `lasting` stretches.
fn starts(
    series: &Series,
    store: &Store,
    stretches: &[Stretch],
    lasting: usize,
) -> Result<Vec<usize>> {
    let length = stretches::length(series.shape.nsamples);
    let deviation = noise_in(stretches).deviation;
    let levels: Vec<f32> = stretches.iter().map(|x| x.level / deviation).collect();
    let of_level = Rule {
        near: NEAR,
        lasting,
        least: 1.0,
        error: 1.0 / (length as f32).sqrt(),
    };
    let group = GAIN_SAMPLES.div_ceil(length);
    let gain = |some: &[Stretch]| libm::logf(noise_in(some).deviation);
    let gains: Vec<f32> = stretches.chunks_exact(group).map(gain).collect();
    let of_gain = Rule {
        near: 3,
        lasting: lasting / group,
        least: LEAST_GAIN,
        error: 1.0 / ((length * group) as f32).sqrt(),
    };
    // A pulse at either end of the series would seem to last.
    let is_inside = |&at: &usize| NEAR <= at && at + NEAR < levels.len();
    let in_level = of_level
        .find(&levels)
        .into_iter()
        .filter(is_inside)
        .map(|at| (at, 1));
    let in_gain = of_gain
        .find(&gains)
        .into_iter()
        .map(|at| (at * group, group));
    let mut starts: Vec<usize> = Vec::new();
    for (at, width) in in_level.chain(in_gain).take(MAX_PARTS) {
        let is_known = |stretch: &Stretch| stretch.level.is_finite();
        // The jump may lie anywhere up to the next stretch that could be measured.
        let unknown = stretches[at + width..].iter().take_while(|x| !is_known(x));
        let end = stretches.len().min(at + 2 * width + unknown.count());
        let between = (at - width) * length..end * length;
        if starts.iter().any(|start| between.contains(start)) {
            continue;
        }
        let reach = NEAR.max(width);
        let before = noise_in(&stretches[at.saturating_sub(reach)..at]);
        let after = noise_in(&stretches[end - width..stretches.len().min(end + reach)]);
        let sides = Sides::new(before, after);
        let samples = flat::read(series, store, between.clone())?;
        let evidence = samples.into_iter().zip(between.clone()).map(|(x, number)| {
            let is_hole =
                x < series.levels.0 || flat::touches_padding(series, &(number..number + 1));
            if is_hole { 0.0 } else { sides.evidence(x) }
        });
        starts.push(between.start + jump::place(evidence));
    }
    starts.sort_unstable();
    starts.dedup();
    Ok(starts)
}
