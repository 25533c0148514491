//! The integer parameters of conditioning, and the rounding that each step uses.

use crate::job::{Dereddening, Shape};

/// The baseline that is subtracted from a series: the running median of the means of blocks of
/// samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Baseline {
    /// Samples in a block. Those after the last whole block are in none.
    pub block: usize,
    pub blocks: usize,
    /// Blocks in the median's window; odd.
    pub window: usize,
    /// `2^32 / (2 block)`, rounded down.
    pub reciprocal: u32,
}

impl Baseline {
    /// The blocks and the window that `settings` give for series of `shape`.
    pub fn new(settings: Dereddening, shape: Shape) -> Baseline {
        let width = (libm::rint(settings.rmed_width / shape.tsamp) as usize).min(shape.nsamples);
        let block = (width / settings.rmed_minpts).max(1);
        let blocks = shape.nsamples / block;
        let wanted = if block == 1 {
            width
        } else {
            settings.rmed_minpts
        };
        Baseline {
            block,
            blocks,
            window: (wanted | 1).min((blocks - 1) | 1),
            reciprocal: ((1 << 31) / block as u64) as u32,
        }
    }

    /// The mean of a block whose samples add up to `sum`, rounded towards zero.
    pub fn mean(self, sum: i64) -> i32 {
        (sum / self.block as i64) as i32
    }

    /// The last block centre at or before `sample`, and the half samples from there to it.
    /// Outside the centres, the nearest one and 0.
    pub fn locate(self, sample: usize) -> (usize, u32) {
        let halves = (2 * sample).saturating_sub(self.block - 1);
        match halves / (2 * self.block) {
            index if index + 1 < self.blocks => (index, (halves % (2 * self.block)) as u32),
            _ => (self.blocks - 1, 0),
        }
    }

    /// The baseline `halves` half samples along the line from `left` to `right`.
    #[inline(always)]
    pub fn between(self, left: i32, right: i32, halves: u32) -> i32 {
        let weight = (halves.wrapping_mul(self.reciprocal) >> 1) as i32;
        left + ((i64::from(right - left) * i64::from(weight)) >> 31) as i32
    }
}

/// The integer that stands for one standard deviation in a normalised series of `len` samples. No
/// sum over part of such a series can exceed `len / 2` standard deviations, so none overflows.
pub(super) fn counts_per_sigma(len: usize) -> f64 {
    2_147_483_648.0 / len.max(SHORT_SERIES) as f64
}

/// Shorter series share this one's scale, which keeps the score factors precise.
const SHORT_SERIES: usize = 1 << 15;

/// Scales a series to zero mean and unit variance as it is summed. Both numbers have 32
/// fractional bits and wrap, since only 32 whole bits of the sum are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Normalisation {
    pub gain: u64,
    /// The mean times `gain`.
    pub offset: u64,
}

impl Normalisation {
    /// For `len` samples with this sum and sum of squares. A constant series becomes zero.
    pub fn new(len: usize, sum: i64, squares: u128) -> Normalisation {
        let n = len as u128;
        let n_squared_variance =
            (n * squares).saturating_sub(u128::from(sum.unsigned_abs()).pow(2));
        // 8 fractional bits keep the root precise for a series of a few small counts.
        let n_sigma = (n_squared_variance << 16).isqrt();
        let gain = ((n << 71) / len.max(SHORT_SERIES) as u128)
            .checked_div(n_sigma)
            .unwrap_or(0);
        let offset = i128::from(sum) * gain as i128 / n as i128;
        Normalisation {
            gain: gain as u64,
            offset: offset as u64,
        }
    }

    /// The running sum, in fixed point, of `count` samples that add up to `sum`.
    #[inline(always)]
    pub fn scale(self, sum: i64, count: usize) -> u64 {
        (sum as u64)
            .wrapping_mul(self.gain)
            .wrapping_sub((count as u64).wrapping_mul(self.offset))
    }

    /// Rounds what `scale` gives to the 32 bits that are kept.
    #[inline(always)]
    pub fn round(fixed: u64) -> i32 {
        (fixed.wrapping_add(1 << 31) >> 32) as i32
    }
}

/// The left shift that brings a sum of one byte from each of `channels` channels up to 24 bits.
pub fn dedispersed_shift(channels: usize) -> u32 {
    (channels as u32 * 255).leading_zeros().saturating_sub(8)
}
