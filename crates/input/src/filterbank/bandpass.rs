//! The level and the noise of each channel, measured on stretches spread over the observation.

use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::share::share;
use rayon::prelude::*;

use super::jumps::Jumps;
use super::plan::FilterbankPlan;
use crate::jump::Noise;
use crate::median::median;

/// The most probes that are measured. A probe is one stretch of the observation.
const MOST_PROBES: usize = 64;
/// The number of stored samples in a probe.
const PROBE_LEN: usize = 512;

/// What is needed to bring every channel to a mean of 0 and a noise of 1.
pub struct Bandpass {
    /// The inverse of each channel's noise in a stored sample. It is 0 for a channel that is masked
    /// or dead.
    pub weights: Vec<f32>,
    /// How many standard deviations the brightest sample rises in a typical channel.
    pub brightest: f64,
    /// The points between which the levels are interpolated. Each has the number of a stored
    /// sample, and every channel's mean in one spectrum at that time. A channel that is left out
    /// has NaN.
    knots: Vec<(usize, Vec<f32>)>,
}

/// The statistics of one channel during one probe.
#[derive(Clone, Copy)]
struct Moments {
    mean: f32,
    deviation: f32,
    /// The height of the highest sample above the mean.
    peak: f32,
}

/// The ranges of stored samples that are measured. They are spread evenly over a long observation,
/// and cover the whole of a short one.
pub fn probes(nsamples: usize) -> Vec<Range<usize>> {
    let count = (nsamples / PROBE_LEN).clamp(1, MOST_PROBES);
    let stretch = |index: usize| {
        let (start, end) = (
            share(nsamples, index, count),
            share(nsamples, index + 1, count),
        );
        let margin = if count == MOST_PROBES {
            (end - start - PROBE_LEN) / 2
        } else {
            0
        };
        start + margin..end - margin
    };
    (0..count).map(stretch).collect()
}

/// The statistics of each channel during `probe`, with each stored sample taken as the mean of its
/// spectra. They are NaN for a channel that is missing throughout.
#[inline(always)]
fn measure(
    plan: &FilterbankPlan,
    probe: Range<usize>,
    cancel: &CancelFlag,
) -> Result<Vec<Moments>> {
    let nchans = plan.wanted.len();
    let mut reader = plan.reader(probe.clone(), cancel);
    let (mut totals, mut counts) = (vec![0.0_f64; nchans], vec![0.0_f32; nchans]);
    // Welford's method keeps the variance accurate even if the mean is far above the noise.
    let mut running = vec![[0.0, 0.0, 0.0, f64::NEG_INFINITY]; nchans];
    for _ in probe {
        for _ in 0..plan.factor {
            for ((total, count), &x) in totals.iter_mut().zip(&mut counts).zip(reader.spectrum()?) {
                *total += f64::from(if x.is_finite() { x } else { 0.0 });
                *count += if x.is_finite() { 1.0 } else { 0.0 };
            }
        }
        for (([seen, mean, squares, highest], total), count) in
            running.iter_mut().zip(&mut totals).zip(&mut counts)
        {
            if *count > 0.0 {
                let x = *total / f64::from(*count);
                let change = x - *mean;
                *seen += 1.0;
                *mean += change / *seen;
                *squares += change * (x - *mean);
                *highest = highest.max(x);
            }
            (*total, *count) = (0.0, 0.0);
        }
    }
    let moments = |[seen, mean, squares, highest]: [f64; 4]| Moments {
        mean: if seen > 0.0 { mean as f32 } else { f32::NAN },
        deviation: (squares / seen).sqrt() as f32,
        peak: (highest - mean) as f32,
    };
    Ok(running.into_iter().map(moments).collect())
}

impl Bandpass {
    /// Reads the probes and measures every channel, on the current rayon pool. Warns of jumps.
    pub fn measure(plan: &FilterbankPlan, cancel: &CancelFlag) -> Result<Bandpass> {
        let (probes, level) = (probes(plan.nsamples()), Level::new());
        let measured: Vec<Vec<Moments>> = probes
            .par_iter()
            .map(|probe| dispatch!(level, _simd => measure(plan, probe.clone(), cancel)))
            .collect::<Result<_>>()?;
        let noise = |moments: &Moments| Noise {
            level: moments.mean,
            deviation: moments.deviation,
        };
        let noises = measured.iter().map(|all| all.iter().map(noise).collect());
        Jumps::find(plan, &probes, &noises.collect::<Vec<_>>(), cancel)?.warn();
        let of = |channel: usize| measured.iter().map(move |probe| probe[channel]);
        // A channel's noise is the median over the probes, so that bursts do not raise it. Probes
        // in which the channel is stuck at one value are left out.
        let weight = |(channel, &wanted): (usize, &bool)| {
            let noise = median(
                of(channel)
                    .map(|moments| moments.deviation)
                    .filter(|&x| x > 0.0),
            );
            let weight = noise.map(|noise| 1.0 / (noise * plan.factor as f32));
            weight
                .filter(|weight| wanted && weight.is_finite())
                .unwrap_or(0.0)
        };
        let weights: Vec<f32> = plan.wanted.iter().enumerate().map(weight).collect();
        let live = || (0..weights.len()).filter(|&channel| weights[channel] > 0.0);
        let peak = |channel: usize| {
            of(channel).map(|moments| moments.peak).fold(0.0, f32::max)
                * weights[channel]
                * plan.factor as f32
        };

        // The knots are kept so far apart that they follow only drifts which the search's running
        // median would remove anyway.
        let spans = plan.nsamples() as f64 * plan.tsamp() / plan.level_seconds;
        let count = (spans as usize).clamp(1, probes.len());
        let groups: Vec<Range<usize>> = (0..count)
            .map(|knot| probes.len() * knot / count..probes.len() * (knot + 1) / count)
            .collect();
        let mut knots: Vec<(usize, Vec<f32>)> = groups
            .iter()
            .map(|group| {
                (
                    (probes[group.start].start + probes[group.end - 1].end) / 2,
                    vec![f32::NAN; weights.len()],
                )
            })
            .collect();
        for channel in live() {
            cancel.check()?;
            let means: Vec<f32> = of(channel).map(|moments| moments.mean).collect();
            for ((_, levels), level) in knots.iter_mut().zip(knot_levels(&means, &groups)) {
                levels[channel] = level;
            }
        }
        Ok(Bandpass {
            brightest: median(live().map(peak)).unwrap_or(0.0).into(),
            weights,
            knots,
        })
    }

    /// Fills `out` with each channel's mean in one spectrum, at the time of stored sample `sample`.
    #[inline(always)]
    pub fn levels(&self, sample: usize, out: &mut [f32]) {
        let next = self.knots.partition_point(|&(at, _)| at <= sample);
        let (start, before) = &self.knots[next.saturating_sub(1)];
        let (end, after) = &self.knots[next.min(self.knots.len() - 1)];
        let share = if end > start {
            (sample - start) as f32 / (end - start) as f32
        } else {
            0.0
        };
        for ((out, before), after) in out.iter_mut().zip(before).zip(after) {
            *out = before + (after - before) * share;
        }
    }
}

/// One channel's level at each knot, from its `means` in the probes, of which at least one is
/// finite. `groups` has the probes of each knot.
///
/// A knot with no finite mean takes the level of the nearest that has one. Each level is then the
/// median of itself and its two neighbours, which removes a burst but keeps a drift.
fn knot_levels(means: &[f32], groups: &[Range<usize>]) -> Vec<f32> {
    let own: Vec<Option<f32>> = groups
        .iter()
        .map(|group| median(means[group.clone()].iter().copied()))
        .collect();
    let nearest = |knot: usize| {
        let known = own
            .iter()
            .enumerate()
            .filter_map(|(other, level)| Some((other.abs_diff(knot), (*level)?)));
        own[knot].or_else(|| Some(known.min_by_key(|&(distance, _)| distance)?.1))
    };
    let filled: Vec<f32> = (0..own.len()).filter_map(nearest).collect();
    let smooth = |knot: usize| match filled.get(knot.wrapping_sub(1)..knot + 2) {
        Some(&[a, b, c]) => a.max(b).min(a.min(b).max(c)),
        _ => filled[knot],
    };
    (0..filled.len()).map(smooth).collect()
}
