//! Whether a burst is narrow in frequency, and whether it is dispersed at all.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::PulseFilterbank;
use pulsefold_core::samples::ChannelSource;
use pulsefold_support::share::share;

const SUBBANDS: usize = 32;

/// The channels of each sub-band in which a burst is examined, if there are `channels` in all.
pub fn subbands(channels: usize) -> impl Iterator<Item = Range<usize>> {
    let count = channels.min(SUBBANDS);
    (0..count).map(move |index| share(channels, index, count)..share(channels, index + 1, count))
}

/// A burst and its surroundings, in sub-bands and in up to 64 columns of time.
pub struct Picture {
    /// Each sub-band's columns, less their mean, in standard deviations of one channel's.
    rows: Vec<Vec<f64>>,
    /// Each sub-band's number of channels, and their mean lag.
    subbands: Vec<(f64, f64)>,
}

impl Picture {
    /// Reads around the samples `burst`, of the `len` in each of `channels`. Those have `lags`.
    pub fn read(
        channels: &dyn ChannelSource,
        lags: &[f64],
        burst: &Range<usize>,
        len: usize,
    ) -> Result<Picture> {
        let (wing, column) = (burst.len() / 2 + 1, burst.len().div_ceil(32));
        let first = burst.start.saturating_sub(wing);
        let mut bytes = vec![0; (len.min(burst.end + wing) - first) / column * column];
        let noise = f64::from(PulseFilterbank::NOISE);
        let (mut rows, mut subbands) = (Vec::new(), Vec::new());
        for own in self::subbands(lags.len()) {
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

    /// The sum over the band, and how much of it each sub-band has.
    fn profile_and_strengths(&self) -> (Vec<f64>, Vec<f64>) {
        let sum = |at: usize| self.rows.iter().map(|row| row[at]).sum();
        let profile = Vec::from_iter((0..self.rows[0].len()).map(sum));
        let strengths = self.rows.iter().map(|row| dot(row, &profile)).collect();
        (profile, strengths)
    }

    /// Whether most of the burst lies in a tenth of the band.
    pub fn is_narrow(&self) -> bool {
        is_narrow(&self.profile_and_strengths().1)
    }

    /// By how many standard deviations its lower frequencies come later than its higher ones. It is the
    /// highest of four measures.
    pub fn lag(&self) -> f64 {
        let (profile, strengths) = self.profile_and_strengths();
        let columns = profile.len();
        // A lag moves a burst's weight along a ramp, and its edges along the profile's slope.
        let ramp = Vec::from_iter((0..columns).map(|at| at as f64));
        let reach = columns.div_ceil(8);
        let sum = |from: usize, to: usize| profile[from..to.min(columns)].iter().sum::<f64>();
        let slope = |at: usize| sum(at.saturating_sub(reach), at) - sum(at + 1, at + 1 + reach);
        let slope = Vec::from_iter((0..columns).map(slope));
        let measured = strengths
            .iter()
            .zip(&self.subbands)
            .map(|(all, (count, _))| all.max(0.0) / count);
        let spectra = [vec![1.0; strengths.len()], measured.collect()];
        let shapes = [ramp, slope].map(|shape| apart_from(&shape, &profile));
        let each =
            (shapes.iter()).flat_map(|shape| spectra.iter().map(|own| self.lean(shape, own)));
        each.fold(f64::NAN, f64::max)
    }

    /// How much more the sub-bands lean towards `shape` as their lag grows, in standard deviations,
    /// if the burst has this `spectrum`.
    fn lean(&self, shape: &[f64], spectrum: &[f64]) -> f64 {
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
    (shape
        .iter()
        .zip(profile)
        .map(|(x, own)| x - mean - along * own))
    .collect()
}

/// Whether the brightest tenth of the sub-bands has most of their `strengths`. Fewer than 8 cannot
/// tell.
pub fn is_narrow(strengths: &[f64]) -> bool {
    let mut sorted = strengths.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let brightest: f64 = sorted.iter().take((sorted.len() / 10).max(1)).sum();
    sorted.len() >= 8 && brightest > 0.55 * sorted.iter().sum::<f64>()
}
