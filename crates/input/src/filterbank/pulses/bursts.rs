//! Finding the bright undispersed bursts, which would hide any pulse whose sweep crosses them.
//!
//! A dispersed burst shows in the sum over the band too. So a stretch of time is blanked only if its
//! excess is broad, and arrives no later at the bottom of the band than at the top.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::{Blank, MAX_BLANKS, PulseFilterbank};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::share::share;
use rangemap::RangeSet;
use rayon::prelude::*;

use crate::channels::Channels;
use crate::median::median_in;

/// The lowest S/N of a burst in the sum over the band. A fainter one is left to the search.
const BRIGHT: f32 = 12.0;
/// The baseline is the median of three chunks of this many values, and the noise that of a segment.
const CHUNK: usize = 16;
const SEGMENT: usize = 1024;
/// A burst that lags by this many standard deviations is left alone.
const LAGS: f64 = 2.0;
/// The sub-bands in which it is examined.
const SUBBANDS: usize = 32;

/// A boxcar that stands out in the sum over the band.
struct Excess {
    snr: f32,
    samples: Range<usize>,
    baseline: f32,
    /// The noise of one sample that would give this boxcar its noise.
    noise: f32,
}

/// The blanks of `filterbank`, whose `channels` add up to `sums`. Boxcars reach `widest` samples.
pub fn find(
    filterbank: &PulseFilterbank,
    channels: &Channels,
    sums: Vec<u32>,
    widest: usize,
    cancel: &CancelFlag,
) -> Result<Vec<Blank>> {
    let count = filterbank.freqs.len();
    if count < 8 {
        return Ok(Vec::new());
    }
    let centre = (PulseFilterbank::LEVEL * count as u32) as f32;
    let sums = Vec::from_iter(sums.into_iter().map(|sum| sum as f32 - centre));
    let white = PulseFilterbank::NOISE as f32 * (count as f32).sqrt();
    let (mut all, mut means, mut step) = (excesses(&sums, 1, white), halved(&sums), 2);
    while step <= widest && means.len() >= 3 * CHUNK {
        cancel.check()?;
        all.extend(excesses(&means, step, white));
        (means, step) = (halved(&means), 2 * step);
    }
    all.sort_by(|a, b| b.snr.total_cmp(&a.snr));

    let (mut taken, mut bursts) = (RangeSet::new(), Vec::new());
    for excess in all {
        if bursts.len() < MAX_BLANKS && !taken.overlaps(&excess.samples) {
            let samples = grown(&sums, &excess, &taken, 4 * widest);
            taken.insert(samples.clone());
            bursts.push(Blank {
                samples,
                level: (256.0 * (centre + excess.baseline) / count as f32).round() as u32,
                snr: (10.0 * f64::from(excess.snr)).round() / 10.0,
            });
        }
    }
    let lags = filterbank.lags();
    let judge = |burst: Blank| {
        cancel.check()?;
        let is_blanked = burst.samples.len() <= 4 * widest
            && Picture::read(channels, &lags, &burst.samples, sums.len())?.is_undispersed();
        Ok(is_blanked.then_some(burst))
    };
    let judged: Result<Vec<_>> = bursts.into_par_iter().map(judge).collect();
    let mut blanks = Vec::from_iter(judged?.into_iter().flatten());
    blanks.sort_by_key(|blank| blank.samples.start);
    Ok(blanks)
}

fn halved(values: &[f32]) -> Vec<f32> {
    (values.as_chunks().0.iter().map(|[a, b]| (a + b) / 2.0)).collect()
}

/// The bright boxcars of two `means`, each of `step` samples whose `white` noise is known.
fn excesses(means: &[f32], step: usize, white: f32) -> Vec<Excess> {
    let middle = |room: &mut Vec<f32>, values: &[f32]| median_in(room, values.iter().copied()).unwrap_or(0.0);
    let chunks: Vec<f32> = means.par_chunks(CHUNK).map_init(Vec::new, middle).collect();
    let near = |at: usize| &chunks[at.saturating_sub(1).min(chunks.len().saturating_sub(3))..];
    let baselines = (0..chunks.len()).into_par_iter().map(|at| &near(at)[..chunks.len().min(3)]);
    let baselines: Vec<f32> = baselines.map_init(Vec::new, middle).collect();
    let (len, segments) = (means.len() - 1, (means.len() / SEGMENT).max(1));
    let of_segment = |segment: usize| {
        let places = share(len, segment, segments)..share(len, segment + 1, segments);
        let boxcar = |at: usize| means[at] + means[at + 1] - 2.0 * baselines[at / CHUNK];
        let scale = (2.0 / step as f32).sqrt();
        let sizes = Vec::from_iter(places.clone().step_by(2).map(|at| boxcar(at).abs()));
        let noise = (1.4826 * middle(&mut Vec::new(), &sizes) / scale).max(white);
        let bright = places.filter(|&at| boxcar(at) >= BRIGHT * noise * scale);
        let excess = |at: usize| Excess {
            snr: boxcar(at) / (noise * scale),
            samples: at * step..(at + 2) * step,
            baseline: baselines[at / CHUNK],
            noise,
        };
        Vec::from_iter(bright.map(excess))
    };
    (0..segments).into_par_iter().flat_map_iter(of_segment).collect()
}

/// The samples of `excess` with its wings, short of those that are `taken`. They stop growing once they
/// are over `longest`.
fn grown(sums: &[f32], excess: &Excess, taken: &RangeSet<usize>, longest: usize) -> Range<usize> {
    let (mut samples, step) = (excess.samples.clone(), excess.samples.len().div_ceil(4));
    let is_high = |wing: &Range<usize>| {
        let sum: f32 = sums[wing.clone()].iter().map(|sum| sum - excess.baseline).sum();
        !wing.is_empty() && sum > 2.5 * excess.noise * (step as f32).sqrt() && !taken.overlaps(wing)
    };
    while samples.len() <= longest {
        let before = samples.start.saturating_sub(step)..samples.start;
        let after = samples.end..sums.len().min(samples.end + step);
        match (is_high(&before), is_high(&after)) {
            (true, _) => samples.start = before.start,
            (_, true) => samples.end = after.end,
            _ => break,
        }
    }
    samples
}

/// A burst and its surroundings, in sub-bands and in up to 64 columns of time.
struct Picture {
    /// Each sub-band's columns, less their mean, in standard deviations of one channel's.
    rows: Vec<Vec<f64>>,
    /// Each sub-band's number of channels, and their mean lag.
    subbands: Vec<(f64, f64)>,
}

impl Picture {
    fn read(channels: &Channels, lags: &[f64], burst: &Range<usize>, len: usize) -> Result<Picture> {
        let (wing, column) = (burst.len() / 2 + 1, burst.len().div_ceil(32));
        let first = burst.start.saturating_sub(wing);
        let mut bytes = vec![0; (len.min(burst.end + wing) - first) / column * column];
        let (count, noise) = (lags.len().min(SUBBANDS), f64::from(PulseFilterbank::NOISE));
        let (mut rows, mut subbands) = (Vec::new(), Vec::new());
        for index in 0..count {
            let own = share(lags.len(), index, count)..share(lags.len(), index + 1, count);
            let mut row = vec![0.0; bytes.len() / column];
            for channel in own.clone() {
                channels.read(channel, first, &mut bytes)?;
                for (sum, run) in row.iter_mut().zip(bytes.chunks(column)) {
                    *sum += f64::from(run.iter().map(|&byte| u32::from(byte)).sum::<u32>());
                }
            }
            let (mean, scale) = (mean(&row), noise * (column as f64).sqrt());
            rows.push(row.iter().map(|sum| (sum - mean) / scale).collect());
            subbands.push((own.len() as f64, self::mean(&lags[own])));
        }
        Ok(Picture { rows, subbands })
    }

    /// Whether the burst is broad, and its lower frequencies come no later than its higher ones.
    fn is_undispersed(&self) -> bool {
        let columns = self.rows[0].len();
        let profile = Vec::from_iter((0..columns).map(|at| self.rows.iter().map(|row| row[at]).sum()));
        let strengths = Vec::from_iter(self.rows.iter().map(|row| dot(row, &profile)));
        if is_narrow(&strengths) {
            return false;
        }
        // A lag moves a burst's weight along a ramp, and its edges along the profile's slope.
        let ramp = Vec::from_iter((0..columns).map(|at| at as f64));
        let reach = columns.div_ceil(8);
        let sum = |from: usize, to: usize| profile[from..to.min(columns)].iter().sum::<f64>();
        let slope = |at: usize| sum(at.saturating_sub(reach), at) - sum(at + 1, at + 1 + reach);
        let slope = Vec::from_iter((0..columns).map(slope));
        let measured = strengths.iter().zip(&self.subbands).map(|(all, (count, _))| all.max(0.0) / count);
        let spectra = [vec![1.0; strengths.len()], measured.collect()];
        [ramp, slope].iter().all(|shape| {
            let shape = apart_from(shape, &profile);
            spectra.iter().all(|spectrum| self.lag(&shape, spectrum) < LAGS)
        })
    }

    /// How much more the sub-bands lean towards `shape` as their lag grows, in standard deviations,
    /// if the burst has this `spectrum`.
    fn lag(&self, shape: &[f64], spectrum: &[f64]) -> f64 {
        let each = || spectrum.iter().zip(&self.subbands);
        let powers = Vec::from_iter(each().map(|(height, (count, _))| height * height * count));
        let lags = Vec::from_iter(self.subbands.iter().map(|(_, lag)| *lag));
        let middle = dot(&powers, &lags) / powers.iter().sum::<f64>();
        let (mut sum, mut variance) = (0.0, 0.0);
        for ((height, (count, lag)), row) in each().zip(&self.rows) {
            let weight = height * (lag - middle);
            sum += weight * dot(row, shape);
            variance += weight * weight * count;
        }
        sum / (variance * dot(shape, shape)).sqrt()
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

/// What is left of `shape` without its mean and without its part along `profile`, whose mean is 0.
fn apart_from(shape: &[f64], profile: &[f64]) -> Vec<f64> {
    let (mean, along) = (mean(shape), dot(shape, profile) / dot(profile, profile));
    (shape.iter().zip(profile).map(|(x, own)| x - mean - along * own)).collect()
}

/// Whether the brightest tenth of the sub-bands has most of their `strengths`. Fewer than 8 cannot
/// tell.
pub fn is_narrow(strengths: &[f64]) -> bool {
    let mut sorted = strengths.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let brightest: f64 = sorted.iter().take((sorted.len() / 10).max(1)).sum();
    sorted.len() >= 8 && brightest > 0.55 * sorted.iter().sum::<f64>()
}
