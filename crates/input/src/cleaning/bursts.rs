//! What was removed from undispersed bursts.

use std::ops::Range;

/// What was removed from one short stretch of the stored samples. Sample `first + i` of a stored
/// channel lost `heights[i]` times that channel's coupling.
#[derive(Clone, Debug, PartialEq)]
pub struct Burst {
    /// The number of the first stored sample.
    pub first: usize,
    /// The stored counts that were removed from the average channel, sample by sample.
    pub heights: Vec<f32>,
    /// The number of neighbouring stored channels that share a coupling. It is 1 unless the record
    /// had to be made smaller.
    pub(crate) band_channels: usize,
    pub(crate) couplings: Vec<f32>,
}

impl Burst {
    /// The numbers of the stored samples.
    pub fn samples(&self) -> Range<usize> {
        self.first..self.first + self.heights.len()
    }

    /// How strongly the stored channel `channel` had the burst. The mean over the band is about 1.
    pub fn coupling(&self, channel: usize) -> f32 {
        self.couplings[channel / self.band_channels]
    }
}
