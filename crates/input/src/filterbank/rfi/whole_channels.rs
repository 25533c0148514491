//! Finding channels whose RFI is too weak to show in one cell, or is there nearly all the time.

use super::cells::Verdict;
use super::robust::{THRESHOLD, across_band, sigma};

/// A channel is masked throughout if more than this share of its cells held RFI.
const MOSTLY: f64 = 0.75;
/// A weak excess of variance is masked only if it spans at most this part of the band, or two
/// channels. A wider one may be a scintillating pulsar.
const NARROW: usize = 32;
/// An excess is weak if the variance of single samples is less than this many times the usual one.
const STRONG: f32 = 1.25;

/// Each channel's statistics, summed over the blocks so far.
pub struct ChannelTotals {
    /// The number of its cells that were kept, and of those that were masked as RFI.
    kept: Vec<f64>,
    rfi: Vec<f64>,
    /// The sums of [`Verdict::relative`] over its kept cells.
    relative: Vec<Vec<f64>>,
}

impl ChannelTotals {
    pub fn new(nchans: usize) -> ChannelTotals {
        ChannelTotals {
            kept: vec![0.0; nchans],
            rfi: vec![0.0; nchans],
            relative: Vec::new(),
        }
    }

    /// Adds the next block.
    pub fn add(&mut self, verdict: &Verdict) {
        let nchans = self.kept.len();
        self.relative
            .resize_with(verdict.relative.len(), || vec![0.0; nchans]);
        for channel in 0..nchans {
            self.kept[channel] += f64::from(verdict.kept[channel]);
            self.rfi[channel] += f64::from(verdict.rfi[channel]);
        }
        for (totals, values) in self.relative.iter_mut().zip(&verdict.relative) {
            for ((total, &value), &kept) in totals.iter_mut().zip(values).zip(&verdict.kept) {
                *total += if kept { f64::from(value) } else { 0.0 };
            }
        }
    }

    /// Those of the `live` channels that should be masked throughout, given blocks of `block`
    /// samples. At least one channel is left.
    pub fn bad_channels(&self, live: &[usize], block: usize) -> Vec<usize> {
        let Some((differences, variances)) = self.relative.split_last() else {
            return Vec::new();
        };
        let is_spoilt = |&c: &usize| self.rfi[c] > MOSTLY * (self.rfi[c] + self.kept[c]);
        let (mut bad, mut rest): (Vec<usize>, Vec<usize>) =
            live.iter().copied().partition(is_spoilt);
        rest.retain(|&channel| differences[channel] > 0.0);
        let (mut raised, mut strong) = (vec![false; rest.len()], vec![false; rest.len()]);
        for (level, totals) in variances.iter().enumerate() {
            // Dividing by the first differences cancels the error in the channel's weight.
            let root = |&c: &usize| libm::cbrt(totals[c] / differences[c]) as f32;
            let roots: Vec<f32> = rest.iter().map(root).collect();
            let around = across_band(&roots);
            let scatter = sigma(roots.iter().zip(&around).map(|(own, around)| own - around));
            let freedom = (block >> (2 * level)) as f64 - 1.0;
            for (i, &channel) in rest.iter().enumerate() {
                let theory = ((2.0 / freedom + 3.0 / block as f64) / self.kept[channel]).sqrt();
                raised[i] |= roots[i] - around[i] > THRESHOLD * scatter.max(theory as f32 / 3.0);
                strong[i] |= level == 0 && roots[i] > libm::cbrtf(STRONG) * around[i];
            }
        }
        let places: Vec<usize> = (0..rest.len()).collect();
        for run in places.chunk_by(|&a, &b| raised[a] == raised[b]) {
            let is_narrow = run.len() <= (live.len() / NARROW).max(2);
            let masked = run
                .iter()
                .filter(|&&i| raised[i] && (is_narrow || strong[i]));
            bad.extend(masked.map(|&i| rest[i]));
        }
        if bad.len() == live.len() {
            bad.clear();
        }
        bad
    }
}
