//! Predicts the S/N that a pulsar needs to be listed.
//!
//! The pulsar has Gaussian pulses, and its S/N is that of a matched filter in the white noise
//! alone. The prediction follows each of its harmonics through whitening, the notches, sampling and
//! folding, and adds them up as the best boxcar does.

use std::f64::consts::{LN_2, PI};
use std::ops::Range;

use pulsefold_core::job::{Job, Shape};
use pulsefold_core::plan::{RangePlan, range_plans};
use pulsefold_engine::PowerSpectrum;

/// Harmonics below this share of the first one's amplitude are left out.
const FAINTEST: f64 = 1e-3;

/// What a search does to any pulsar in one series.
pub struct Sensitivity<'a> {
    power: &'a PowerSpectrum,
    plans: Vec<RangePlan>,
    removed: Removed,
    /// The share of the samples that were not masked.
    unmasked: f64,
    threshold: f64,
}

impl<'a> Sensitivity<'a> {
    /// For the job's first series, whose spectrum is `power`, with the share `masked` of its data
    /// left out, and a list that ends at an S/N of `threshold`.
    pub fn new(
        job: &Job,
        power: &'a PowerSpectrum,
        masked: f64,
        threshold: f64,
    ) -> Sensitivity<'a> {
        let bands = zapped(job).chain(power.notched.iter().cloned());
        Sensitivity {
            power,
            plans: range_plans(job, job.shape(0)),
            removed: Removed::new(bands.collect()),
            unmasked: 1.0 - masked,
            threshold,
        }
    }

    /// The S/N at which a pulsar scores the threshold, if its pulses are `ducy` of a turn wide at
    /// half their height. Notches count by their mean effect over `periods`, which should be close
    /// together. It is `None` if those were not searched, and infinite if nothing of them is left.
    pub fn snr_needed(&self, periods: Range<f64>, ducy: f64) -> Option<f64> {
        let period = (periods.start * periods.end).sqrt();
        let amplitude = |k: f64| libm::exp(-(PI * ducy * k) * (PI * ducy * k) / (4.0 * LN_2));
        let numbers = (1..).map(f64::from);
        let numbers = || numbers.clone().take_while(|&k| amplitude(k) > FAINTEST);
        let whitened = |k: f64| {
            let kept = 1.0 - self.removed.share(k / periods.end..k / periods.start);
            // Whatever made a dip in the continuum has lowered the pulsar as much as the noise.
            amplitude(k) * kept / self.power.continuum(k / period).max(1.0).sqrt()
        };
        let harmonics: Vec<f64> = numbers().map(whitened).collect();
        let power: f64 = numbers().map(|k| amplitude(k) * amplitude(k)).sum();

        let has_period =
            |plan: &&RangePlan| (plan.search.period_min..=plan.search.period_max).contains(&period);
        let needed = |plan: &RangePlan| {
            let share = score(plan, period, &harmonics) * (self.unmasked / (2.0 * power)).sqrt();
            self.threshold.max(plan.peaks.smin) / share
        };
        let plans = self.plans.iter().filter(has_period);
        plans.map(needed).reduce(f64::min)
    }
}

/// The bands that the user's lists remove, each at least one Fourier bin wide as in the search.
pub fn zapped(job: &Job) -> impl Iterator<Item = Range<f64>> {
    let bin = 1.0 / job.shape(0).duration();
    job.zap.iter().map(move |band| {
        let grow = (bin - (band.high - band.low)).max(0.0) / 2.0;
        band.low - grow..band.high + grow
    })
}

/// The S/N of the best boxcar of `plan`, for a profile whose harmonics have these amplitudes in
/// units of the noise.
fn score(plan: &RangePlan, period: f64, harmonics: &[f64]) -> f64 {
    let Shape { nsamples, tsamp } = plan.shape;
    let bins = (plan.search.bins_min + plan.search.bins_max) as f64 / 2.0;
    // A stretch of high DMs may have fewer bins, and then fewer widths.
    let coarse = (plan.transforms.first()).filter(|first| first.bins < plan.search.bins_min);
    let most = coarse.map_or(bins, |_| period / plan.downsamplings[0].tau);
    let (bins, sample) = (bins.min(most), tsamp / period);
    let widest = (plan.search.ducy_max * bins).max(1.0);
    // The FFA shifts by whole bins. Each of its levels adds a variance of 1/48 of a bin squared.
    let levels = libm::log2(nsamples as f64 * sample).max(0.0);
    let variance = levels / (48.0 * bins * bins);
    // A sample is a mean over its length, and is then shared out between bins as if it were flat.
    // The best boxcar starts up to half a bin from where it should.
    let smeared = |(k, amplitude): (f64, &f64)| {
        let steps = sinc(k * sample) * sinc(k * sample) * sinc(k / bins);
        amplitude * steps * libm::exp(-2.0 * PI * PI * k * k * variance)
    };
    let numbers = || (1..).map(f64::from);
    let harmonics: Vec<f64> = numbers().zip(harmonics).map(smeared).collect();
    let boxcar = |&width: &u32| {
        let turns = f64::from(width) / bins;
        let heights = numbers().zip(&harmonics).map(|(k, a)| a * sinc(k * turns));
        // The samples that the boxcar's edges cut add a third of a sample less than their share of
        // the variance.
        let variance = turns * (1.0 - turns) - sample.min(turns) / 3.0;
        2.0 * heights.sum::<f64>() * turns / variance.max(f64::MIN_POSITIVE).sqrt()
    };
    let widths = plan
        .widths
        .iter()
        .filter(|&&width| f64::from(width) <= widest);
    widths.map(boxcar).fold(0.0, f64::max)
}

fn sinc(x: f64) -> f64 {
    libm::sin(PI * x) / (PI * x)
}

/// Bands of frequency, in order and apart, each with the Hz in all the bands before it.
struct Removed(Vec<(Range<f64>, f64)>);

impl Removed {
    fn new(mut bands: Vec<Range<f64>>) -> Removed {
        bands.sort_by(|a, b| a.start.total_cmp(&b.start));
        let (mut apart, mut reached, mut total) = (Vec::new(), 0.0, 0.0);
        for band in bands {
            let new = band.start.max(reached)..band.end;
            if !new.is_empty() {
                apart.push((new.clone(), total));
                (reached, total) = (new.end, total + new.end - new.start);
            }
        }
        Removed(apart)
    }

    /// The share of `band` that is removed.
    fn share(&self, band: Range<f64>) -> f64 {
        let below = |hz: f64| {
            let begun = &self.0[..self.0.partition_point(|(band, _)| band.start < hz)];
            (begun.last()).map_or(0.0, |(last, before)| before + last.end.min(hz) - last.start)
        };
        ((below(band.end) - below(band.start)) / (band.end - band.start)).clamp(0.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Removed;

    #[test]
    fn bands_that_overlap_are_removed_once() {
        let removed = Removed::new(vec![6.0..7.0, 1.0..3.0, 2.0..4.0, 2.5..3.5]);
        assert_eq!(removed.share(0.0..8.0), 0.5);
        assert_eq!(removed.share(3.0..5.0), 0.5);
        assert_eq!(removed.share(6.25..6.5), 1.0);
        assert_eq!(removed.share(7.0..9.0), 0.0);
    }
}
