//! The delays of a tier, in two stages.
//!
//! Each *group* of consecutive DMs adds the channels of each sub-band once, at the DM in its middle.
//! Each DM then adds the sub-bands of its group. That takes about a tenth of the additions.

use std::ops::Range;

use crate::job::{PulseFilterbank, Tier};

/// Where each stage reads, in the tier's samples. A *row* holds one channel of a block.
pub struct Delays {
    /// The number of channels in a sub-band, and that of DMs in a group.
    pub subband: usize,
    pub group: usize,
    /// For each channel, how much later than the block's margin its row starts.
    pub rows: Vec<i64>,
    /// For each group and then each channel, the sample of the row at which its sum starts.
    pub starts: Vec<u32>,
    /// For each DM and then each sub-band, the sample of that sum at which the series starts.
    pub offsets: Vec<u32>,
    /// The most of any start and of any offset.
    pub latest_start: usize,
    pub latest_offset: usize,
}

impl Delays {
    /// The number of channels in a sub-band, if there are `channels` in all. It is at most 256, so
    /// that their sum has 16 bits.
    pub fn subband_of(channels: usize) -> usize {
        1 << channels.next_power_of_two().ilog2().div_ceil(2)
    }

    pub fn new(filterbank: &PulseFilterbank, tier: &Tier) -> Delays {
        let lags = Vec::from_iter((filterbank.lags().iter()).map(|lag| lag / tier.factor as f64));
        let subband = Delays::subband_of(lags.len());
        let (mut starts, mut offsets) = (Vec::new(), Vec::new());
        for dms in tier.dms.chunks(tier.group) {
            let middle = (dms[0] + dms[dms.len() - 1]) / 2.0;
            let mut own = vec![Vec::new(); dms.len()];
            for lags in lags.chunks(subband) {
                let inner = || lags.iter().map(|lag| libm::round(middle * lag));
                let (total, taken): (f64, f64) = (lags.iter().sum(), inner().sum());
                let outer = |dm: f64| libm::round((dm * total - taken) / lags.len() as f64) as i64;
                starts.extend(inner().map(|delay| delay as i64 + outer(dms[0])));
                for (own, &dm) in own.iter_mut().zip(dms) {
                    own.push((outer(dm) - outer(dms[0])) as u32);
                }
            }
            offsets.extend(own.concat());
        }
        let mut rows = starts[..lags.len()].to_vec();
        for group in starts.chunks(lags.len()) {
            (rows.iter_mut().zip(group)).for_each(|(row, start)| *row = (*row).min(*start));
        }
        let starts = starts.iter().zip(rows.iter().cycle());
        let starts = Vec::from_iter(starts.map(|(start, row)| (start - row) as u32));
        let latest = |all: &[u32]| all.iter().copied().max().unwrap_or(0) as usize;
        Delays {
            subband,
            group: tier.group,
            latest_start: latest(&starts),
            latest_offset: latest(&offsets),
            rows,
            starts,
            offsets,
        }
    }

    /// The number of sub-bands.
    pub fn subbands(&self) -> usize {
        self.rows.len().div_ceil(self.subband)
    }

    /// The starts of group number `group`.
    pub fn starts_of(&self, group: usize) -> &[u32] {
        &self.starts[group * self.rows.len()..][..self.rows.len()]
    }

    /// The offsets of DM number `dm`.
    pub fn offsets_of(&self, dm: usize) -> &[u32] {
        &self.offsets[dm * self.subbands()..][..self.subbands()]
    }

    /// The groups that hold `dms`.
    pub fn groups_of(&self, dms: &Range<usize>) -> Range<usize> {
        dms.start / self.group..dms.end.div_ceil(self.group)
    }
}
