//! Telling from a series' samples that its noise is not normal, in a way that matters to a search.
//!
//! An S/N is turned into a chance as if the sum in a boxcar were normal. That fails where few
//! samples decide the sum: few photons, or a few spikes.

use super::stretches::Stretch;
use crate::median::median;

/// The narrowest boxcar holds about this part of the samples.
const BINS: f64 = 256.0;
/// Noise passes an S/N of 7 several times too often if the sum in that boxcar has this skewness, or
/// this excess kurtosis.
const SKEWNESS: f64 = 0.04;
const KURTOSIS: f64 = 0.02;
/// The least share of the samples that is empty where photons are counted.
const EMPTY: f64 = 0.1;
/// A spike or a dip lies this many standard deviations out.
const FAR: f32 = 6.0;
/// Dips matter if they add this share to the variance.
const DIPS: f32 = 0.1;

/// The median of some samples, and the standard deviation that their median deviation implies.
#[derive(Clone, Copy)]
pub struct Bulk {
    level: f32,
    deviation: f32,
}

impl Bulk {
    /// Returns `None` if there are too few `samples`, or if half of them are equal.
    pub fn of(samples: &[f32]) -> Option<Bulk> {
        let level = median(samples.iter().copied())?;
        let deviation = 1.4826 * median(samples.iter().map(|x| (x - level).abs()))?;
        (samples.len() >= 200 && deviation > 0.0).then_some(Bulk { level, deviation })
    }

    /// How many standard deviations `value` lies above the median.
    pub fn height(self, value: f32) -> f32 {
        (value - self.level) / self.deviation
    }
}

/// A warning if `probes`, from a series of `nsamples` whose lowest is `low`, are counts of few
/// photons. Those lie on their floor often, and are skewed.
pub fn counts(probes: &[f32], nsamples: usize, low: f32) -> Option<String> {
    let mean = |value: &dyn Fn(f64) -> f64| {
        probes.iter().map(|&x| value(x.into())).sum::<f64>() / probes.len() as f64
    };
    let (empty, level) = (mean(&|x| f64::from(x == f64::from(low))), mean(&|x| x));
    let variance = mean(&|x| (x - level) * (x - level));
    let third = mean(&|x| (x - level) * (x - level) * (x - level));
    let least = SKEWNESS * (nsamples as f64 / BINS).sqrt();
    // The probes may have met no photon at all.
    let is_skewed = variance == 0.0 || third > least.max(0.5) * variance * variance.sqrt();
    (probes.len() >= 200 && empty >= EMPTY && is_skewed).then(|| {
        format!(
            "about {:.1}% of the samples are empty, as where photons are counted; photon noise is not normal and reaches a high S/N by chance, so S/Ns overstate the significance, most of all for narrow pulses",
            100.0 * empty
        )
    })
}

/// A warning if single samples stand out so far and so often that they outweigh the noise's own
/// tail. The series has `nsamples`.
pub fn spikes(stretches: &[Stretch], nsamples: usize) -> Option<String> {
    let deviation = median(stretches.iter().map(|stretch| stretch.deviation))?;
    let height = |stretch: &Stretch| stretch.spike / deviation.max(stretch.deviation / 4.0);
    let heights = stretches.iter().map(height);
    let heights: Vec<f32> = heights
        .filter(|x| x.is_finite() && *x > FAR + 1.0)
        .collect();
    let fourth = |&x: &f32| f64::from(x * x) * f64::from(x * x);
    let kurtosis = heights.iter().map(fourth).sum::<f64>() / nsamples as f64;
    (deviation > 0.0 && heights.len() >= 3 && kurtosis > KURTOSIS * nsamples as f64 / BINS).then(|| {
        format!(
            "the noise is not normal: at least {} single samples stand far above their neighbours, and reach a high S/N by chance; unless they are photons or a pulsar's pulses, --clip 5 removes them",
            heights.len()
        )
    })
}

/// The value below which samples are dips, if there are enough in `probes` to matter. A pulse is
/// never negative, but part of the band dropping out before dedispersion is.
pub fn dips(probes: &[f32]) -> Option<f32> {
    let bulk = Bulk::of(probes)?;
    let depths = probes.iter().map(|&x| bulk.height(x)).filter(|&x| x < -FAR);
    let (count, squares) = depths.fold((0, 0.0), |(count, sum), x| (count + 1, sum + x * x));
    (count >= 8 && squares > DIPS * probes.len() as f32)
        .then_some(bulk.level - FAR * bulk.deviation)
}
