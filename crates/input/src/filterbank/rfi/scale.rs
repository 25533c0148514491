//! One level and one noise for each channel, measured on stretches spread over the observation.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::parts::Parts;
use super::robust::median;
use super::summer::{Summer, white_variance};
use crate::filterbank::bandpass::probes;
use crate::filterbank::jumps::Jumps;
use crate::filterbank::plan::FilterbankPlan;
use crate::jump::Noise;

/// What brings every channel to a mean of about 0 and a white noise of 1.
#[derive(Clone)]
pub struct Scale {
    /// Each channel's usual value in one spectrum. It is NaN for a channel that is masked or dead.
    pub levels: Vec<f32>,
    /// The inverse of each channel's noise in a stored sample, or 0 if it is masked or dead.
    pub weights: Vec<f32>,
    /// The other channels, from the highest frequency down.
    pub live: Vec<usize>,
    /// How many standard deviations the brightest sample rises in a typical channel.
    pub brightest: f64,
    /// The standard error of a level, in units of the noise.
    pub level_error: f32,
    /// What undoes the recording's jumps before all else, if it has any.
    pub parts: Option<Arc<Parts>>,
}

/// The statistics of one channel's stored samples during one probe.
#[derive(Clone, Copy)]
struct Reading {
    mean: f32,
    noise: f32,
    /// The height of the highest sample above the mean.
    peak: f32,
}

/// The reading of each channel during `probe`, unless it is constant or missing.
#[inline(always)]
fn read(
    plan: &FilterbankPlan,
    parts: Option<&Parts>,
    probe: Range<usize>,
    cancel: &CancelFlag,
) -> Result<Vec<Option<Reading>>> {
    let (nchans, length) = (plan.wanted.len(), probe.len());
    let zeros = vec![0.0; nchans];
    let mut summer = Summer::new(plan, parts, &zeros, probe, cancel);
    let (mut row, mut previous) = (vec![0.0; nchans], vec![f32::NAN; nchans]);
    let (mut totals, mut counts) = (vec![0.0_f64; nchans], vec![0.0_f64; nchans]);
    let mut highest = vec![f32::MIN; nchans];
    let mut squares: [_; 4] = std::array::from_fn(|_| vec![0.0_f64; nchans]);
    let mut pairs = squares.clone();
    for sample in 0..length {
        summer.next(&mut row)?;
        let quarter = 4 * sample / length;
        let sums = totals.iter_mut().zip(&mut counts).zip(&mut highest);
        for (((total, count), highest), &x) in sums.zip(&row) {
            *total += f64::from(if x.is_finite() { x } else { 0.0 });
            *count += f64::from(x.is_finite());
            *highest = if x > *highest { x } else { *highest };
        }
        let sums = squares[quarter].iter_mut().zip(&mut pairs[quarter]);
        for ((square, pair), (&x, before)) in sums.zip(row.iter().zip(&mut previous)) {
            let change = f64::from(x) - f64::from(*before);
            *square += if change.is_finite() {
                change * change / 2.0
            } else {
                0.0
            };
            *pair += f64::from(change.is_finite());
            *before = if x.is_finite() { x } else { *before };
        }
    }
    let reading = |channel: usize| {
        let total = |parts: &[Vec<f64>; 4]| parts.iter().map(|part| part[channel]).sum::<f64>();
        let quarters = [0, 1, 2, 3].map(|i| squares[i][channel] / pairs[i][channel].max(1.0));
        // Sparse counts, gaps and very short files can leave a quarter without any change.
        let variance = if length >= 64 && quarters.iter().all(|&variance| variance > 0.0) {
            white_variance(quarters, length / 4)
        } else {
            total(&squares) / total(&pairs)
        };
        let (mean, noise) = (totals[channel] / counts[channel], variance.sqrt() as f32);
        (noise.is_normal() && plan.wanted[channel]).then_some(Reading {
            mean: mean as f32,
            noise,
            peak: highest[channel] - mean as f32,
        })
    };
    Ok((0..nchans).map(reading).collect())
}

impl Scale {
    /// Reads the probes and measures every channel, on the current rayon pool. Jumps are undone if
    /// `automatic`, and otherwise only reported.
    pub fn measure(plan: &FilterbankPlan, automatic: bool, cancel: &CancelFlag) -> Result<Scale> {
        let (probes, simd) = (probes(plan.nsamples()), Level::new());
        let read_all = |parts: Option<&Parts>| -> Result<Vec<Vec<Option<Reading>>>> {
            (probes.par_iter())
                .map(|probe| dispatch!(simd, _simd => read(plan, parts, probe.clone(), cancel)))
                .collect()
        };
        let (mut measured, mut parts) = (read_all(None)?, None);
        let noise = |reading: &Option<Reading>| Noise {
            level: reading.map_or(f32::NAN, |reading| reading.mean),
            deviation: reading.map_or(f32::NAN, |reading| reading.noise),
        };
        let noises = measured.iter().map(|all| all.iter().map(noise).collect());
        let jumps = Jumps::find(plan, &probes, &noises.collect::<Vec<_>>(), cancel)?;
        if automatic && !jumps.is_empty() {
            log::info!("{jumps}; the parts are evened out");
            parts = Some(Arc::new(Parts::new(plan, jumps, cancel)?));
            measured = read_all(parts.as_deref())?;
        } else {
            jumps.warn();
        }
        let of = |channel: usize| measured.iter().filter_map(move |probe| probe[channel]);
        let usual = |value: fn(Reading) -> f32| -> Vec<f32> {
            let channels = 0..plan.wanted.len();
            channels.map(|c| median(of(c).map(value))).collect()
        };
        let (noises, means) = (usual(|probe| probe.noise), usual(|probe| probe.mean));
        let live = plan.descending().iter().copied();
        let live: Vec<usize> = live.filter(|&channel| noises[channel] > 0.0).collect();

        // With the drift that all channels share taken out, every probe helps to find a channel's
        // level, and not only the one in the middle of the drift.
        let drift = |probe: &Vec<Option<Reading>>| {
            let offset = |&c: &usize| Some((probe[c]?.mean - means[c]) / noises[c]);
            median(live.iter().filter_map(offset).filter(|x| x.is_finite()))
        };
        let drifts: Vec<f32> = measured.iter().map(drift).collect();
        let mut levels = vec![f32::NAN; noises.len()];
        let mut weights = vec![0.0; noises.len()];
        for &channel in &live {
            let steady = measured.iter().zip(&drifts).filter_map(|(probe, drift)| {
                Some(probe[channel]?.mean - drift * noises[channel]).filter(|x| x.is_finite())
            });
            levels[channel] = median(steady) / plan.factor as f32;
            weights[channel] = 1.0 / noises[channel];
        }
        let peak = |&c: &usize| of(c).map(|probe| probe.peak).fold(0.0, f32::max) * weights[c];
        let seen: usize = probes.iter().map(Range::len).sum();
        Ok(Scale {
            brightest: median(live.iter().map(peak)).into(),
            level_error: 1.25 / (seen as f32).sqrt(),
            levels,
            weights,
            live,
            parts,
        })
    }

    /// The same scale with `channels` left out.
    pub fn without(&self, channels: &[usize]) -> Scale {
        let mut scale = self.clone();
        for &channel in channels {
            (scale.levels[channel], scale.weights[channel]) = (f32::NAN, 0.0);
        }
        scale.live.retain(|&channel| scale.weights[channel] > 0.0);
        scale
    }
}
