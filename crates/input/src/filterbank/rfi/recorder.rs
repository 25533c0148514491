//! Gathering the record of the cleaning, block by block.

use super::finish::Finished;
use super::scale::Scale;
use super::sizes::Sizes;
use super::timeline::Judged;
use crate::cleaning::{BurstList, ChannelRecord, Cleaning, MaskMap};
use crate::filterbank::plan::FilterbankPlan;

/// The most steps and the most bands in the map of the mask.
const MAP_SIDE: usize = 512;
/// The most counts that are kept for the map. With very many channels it has fewer steps.
const MOST_COUNTS: usize = 1 << 22;

/// The record so far.
pub struct Recorder {
    sizes: Sizes,
    /// The number of blocks in a step of the map.
    step_blocks: usize,
    /// For each step, the number of its samples, of those that were limited, and of those that were
    /// masked in each channel.
    lengths: Vec<f64>,
    limited: Vec<f64>,
    masked: Vec<Vec<f64>>,
    bursts: BurstList,
    /// The number of stored samples, over all channels, that were masked as RFI.
    pub rfi: f64,
}

impl Recorder {
    pub fn new(sizes: Sizes, nchans: usize) -> Recorder {
        let step_blocks = sizes.blocks().div_ceil(MAP_SIDE.min(MOST_COUNTS / nchans));
        let steps = sizes.blocks().div_ceil(step_blocks);
        Recorder {
            sizes,
            step_blocks,
            lengths: vec![0.0; steps],
            limited: vec![0.0; steps],
            masked: vec![vec![0.0; nchans]; steps],
            bursts: BurstList::default(),
            rfi: 0.0,
        }
    }

    /// Adds the next block, and takes its bursts.
    pub fn add(&mut self, judged: &Judged, finished: &mut Finished) {
        let (block, verdict) = (&judged.block, &judged.verdict);
        let step = block.samples.start / self.sizes.block / self.step_blocks;
        let length = block.samples.len() as f64;
        let unclipped = length - finished.tally.clipped as f64;
        self.lengths[step] += length;
        self.limited[step] += finished.limited as f64;
        for (channel, masked) in self.masked[step].iter_mut().enumerate() {
            let kept = f32::from(verdict.kept[channel]) * block.present[channel];
            *masked += length - f64::from(kept) * unclipped;
            self.rfi += f64::from(verdict.rfi[channel]) * length;
        }
        for burst in finished.bursts.drain(..) {
            self.bursts.push(burst);
        }
    }

    /// Notes that `channel` was masked throughout. It is the stored channel `stored`, if it is
    /// stored by itself.
    pub fn blank(&mut self, channel: usize, stored: Option<usize>) {
        for (masked, &length) in self.masked.iter_mut().zip(&self.lengths) {
            self.rfi += length - masked[channel];
            masked[channel] = length;
        }
        if let Some(stored) = stored {
            self.bursts.blank(stored);
        }
    }

    /// The finished record.
    pub fn finish(self, plan: &FilterbankPlan, scale: &Scale, automatic: bool) -> Cleaning {
        let (channels, nsamples) = (plan.descending(), self.sizes.nsamples as f64);
        let masked = |channel: usize| self.masked.iter().map(|step| step[channel]).sum::<f64>();
        let record = |&channel: &usize| {
            let (level, weight) = (scale.levels[channel], scale.weights[channel]);
            let noise = 1.0 / weight / (plan.factor as f32).sqrt();
            let (level, noise) = if weight > 0.0 {
                (level, noise)
            } else {
                (0.0, 0.0)
            };
            ChannelRecord {
                freq: plan.freqs()[channel],
                level,
                noise,
                masked_share: (masked(channel) / nsamples) as f32,
            }
        };
        let band_channels = channels.len().div_ceil(MAP_SIDE);
        let shares = |(masked, length): (&Vec<f64>, &f64)| {
            let share = |band: &[usize]| {
                (band.iter().map(|&c| masked[c]).sum::<f64>() / (length * band.len() as f64)) as f32
            };
            channels.chunks(band_channels).map(share).collect()
        };
        let limited = self.limited.iter().zip(&self.lengths);
        let total: f64 = (0..channels.len()).map(masked).sum();
        Cleaning {
            automatic,
            bandpass: channels.iter().map(record).collect(),
            mask: MaskMap {
                step_seconds: (self.step_blocks * self.sizes.block) as f64 * plan.tsamp(),
                band_channels,
                masked: self.masked.iter().zip(&self.lengths).map(shares).collect(),
                limited: limited
                    .map(|(count, length)| (count / length) as f32)
                    .collect(),
            },
            masked_share: total / (nsamples * channels.len() as f64),
            limited_share: self.limited.iter().sum::<f64>() / nsamples,
            bursts: self.bursts.into_vec(),
        }
    }
}
