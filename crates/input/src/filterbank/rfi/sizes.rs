//! How the stored samples are cut into blocks and windows. No size depends on the machine.

use std::ops::Range;

/// The number of windows in a block.
pub const WINDOWS: usize = 16;
/// The most values in a block, unless that leaves it fewer than [`SHORTEST_JUDGED`] samples.
const BLOCK_VALUES: usize = 1 << 21;
/// The most values that are read in one round.
const ROUND_VALUES: usize = 1 << 25;
/// Blocks shorter than this have too few samples to tell RFI from noise.
const SHORTEST_JUDGED: usize = 64;
/// The baseline is the median of the data this many seconds before and after.
const REACH_SECONDS: f64 = 2.0;

/// The lengths that cleaning works with.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The number of stored samples.
    pub nsamples: usize,
    /// The number of samples in a block. The last block also takes what is left over.
    pub block: usize,
    /// The number of samples in a window. The last window may have fewer.
    pub window: usize,
    /// The number of windows on each side that decide the baseline.
    pub reach: usize,
    /// The number of blocks that are read at a time.
    pub round: usize,
}

impl Sizes {
    /// The sizes for `nsamples` spectra of `nchans` channels that are `tsamp` seconds apart.
    pub fn new(nsamples: usize, nchans: usize, tsamp: f64) -> Sizes {
        let power_below = |count: usize| 1_usize << count.max(1).ilog2();
        let about_a_second = power_below((std::f64::consts::SQRT_2 / tsamp) as usize);
        let block = about_a_second
            .clamp(256, 1 << 14)
            .min(power_below(BLOCK_VALUES / nchans).max(SHORTEST_JUDGED))
            .min(power_below(nsamples / 8))
            .max(WINDOWS);
        let window = block / WINDOWS;
        // The look-ahead, which is half as long again as the reach, must fit into a round.
        let round = (ROUND_VALUES / (block * nchans)).min(256);
        let reach = ((REACH_SECONDS / (window as f64 * tsamp)) as usize)
            .clamp(WINDOWS, round.min(16) * WINDOWS / 2)
            .min(nsamples / window / 4)
            .max(1);
        Sizes {
            nsamples,
            block,
            window,
            reach,
            round,
        }
    }

    /// Whether there are enough samples to look for RFI.
    pub fn can_judge(self) -> bool {
        self.block >= SHORTEST_JUDGED
    }

    /// The number of blocks.
    pub fn blocks(self) -> usize {
        (self.nsamples / self.block).max(1)
    }

    /// The stored samples of block number `index`.
    pub fn samples(self, index: usize) -> Range<usize> {
        let is_last = index + 1 == self.blocks();
        let start = index * self.block;
        start..if is_last {
            self.nsamples
        } else {
            start + self.block
        }
    }

    /// The number of later blocks that must have been read before a block can be finished.
    pub fn look_ahead(self) -> usize {
        (self.reach * 3 / 2).div_ceil(WINDOWS)
    }
}
