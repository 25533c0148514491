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
use crate::picture::Picture;

/// The lowest S/N of a burst in the sum over the band. A fainter one is left to the search.
const BRIGHT: f32 = 12.0;
/// The baseline is the median of three chunks of this many values, and the noise that of a segment.
const CHUNK: usize = 16;
const SEGMENT: usize = 1024;
/// A burst that lags by this many standard deviations is left alone.
const LAGS: f64 = 2.0;
/// A bright one must also lag by this share of its S/N, which a sweep of a tenth of its width gives.
/// A faint pulse that crosses it would otherwise save it.
const LAG_SHARE: f64 = 0.05;

/// A boxcar that stands out in the sum over the band.
struct Excess {
    snr: f32,
    samples: Range<usize>,
    baseline: f32,
    /// The noise of one sample that would give this boxcar its noise.
    noise: f32,
}

/// A burst in the sum over the band.
pub struct Burst {
    pub blank: Blank,
    /// The mean of the stored samples around it.
    pub level: f32,
    pub is_undispersed: bool,
}

/// The bursts of `filterbank`, in order. Its `channels` add up to `sums`, and boxcars reach `widest`
/// samples.
pub fn find(
    filterbank: &PulseFilterbank,
    channels: &Channels,
    sums: &[u32],
    widest: usize,
    cancel: &CancelFlag,
) -> Result<Vec<Burst>> {
    let count = filterbank.freqs.len();
    if count < 8 {
        return Ok(Vec::new());
    }
    let centre = (PulseFilterbank::LEVEL * count as u32) as f32;
    let sums = Vec::from_iter(sums.iter().map(|&sum| sum as f32 - centre));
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
            let snr = (10.0 * f64::from(excess.snr)).round() / 10.0;
            bursts.push((
                Blank { samples, snr },
                (centre + excess.baseline) / count as f32,
            ));
        }
    }
    let lags = filterbank.lags();
    let judge = |(blank, level): (Blank, f32)| {
        cancel.check()?;
        let Blank { samples, snr } = &blank;
        let is_undispersed = samples.len() <= 4 * widest && {
            let picture = Picture::read(channels, &lags, samples, sums.len())?;
            !picture.is_narrow() && picture.lag() < LAGS.max(LAG_SHARE * snr)
        };
        Ok(Burst {
            blank,
            level,
            is_undispersed,
        })
    };
    bursts.sort_by_key(|(blank, _)| blank.samples.start);
    bursts.into_par_iter().map(judge).collect()
}

fn halved(values: &[f32]) -> Vec<f32> {
    (values.as_chunks().0.iter().map(|[a, b]| (a + b) / 2.0)).collect()
}

/// The bright boxcars of two `means`, each of `step` samples whose `white` noise is known.
fn excesses(means: &[f32], step: usize, white: f32) -> Vec<Excess> {
    let middle = |room: &mut Vec<f32>, values: &[f32]| {
        median_in(room, values.iter().copied()).unwrap_or(0.0)
    };
    let chunks: Vec<f32> = means.par_chunks(CHUNK).map_init(Vec::new, middle).collect();
    let near = |at: usize| &chunks[at.saturating_sub(1).min(chunks.len().saturating_sub(3))..];
    let baselines = (0..chunks.len())
        .into_par_iter()
        .map(|at| &near(at)[..chunks.len().min(3)]);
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
    (0..segments)
        .into_par_iter()
        .flat_map_iter(of_segment)
        .collect()
}

/// The samples of `excess` with its wings, short of those that are `taken`. They stop growing once they
/// are over `longest`.
fn grown(sums: &[f32], excess: &Excess, taken: &RangeSet<usize>, longest: usize) -> Range<usize> {
    let (mut samples, step) = (excess.samples.clone(), excess.samples.len().div_ceil(4));
    let is_high = |wing: &Range<usize>| {
        let sum: f32 = sums[wing.clone()]
            .iter()
            .map(|sum| sum - excess.baseline)
            .sum();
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
