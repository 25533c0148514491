//! Reading a prepared filterbank as it was before its bursts were limited.

use anyhow::Result;

use super::bursts::Burst;
use crate::channels::Channels;

/// An open prepared filterbank with its bursts put back, which threads can share. What was masked
/// stays masked.
pub struct RestoredChannels<'a> {
    channels: Channels,
    bursts: &'a [Burst],
}

impl<'a> RestoredChannels<'a> {
    pub(crate) fn new(channels: Channels, bursts: &'a [Burst]) -> RestoredChannels<'a> {
        RestoredChannels { channels, bursts }
    }

    /// Fills `out` with the samples of `channel` from number `first` on, in stored counts.
    pub fn read(&self, channel: usize, first: usize, out: &mut [f32]) -> Result<()> {
        let mut stored = vec![0; out.len()];
        self.channels.read(channel, first, &mut stored)?;
        for (out, &count) in out.iter_mut().zip(&stored) {
            *out = f32::from(count);
        }
        let end = first + out.len();
        let passed = self
            .bursts
            .partition_point(|burst| burst.samples().end <= first);
        for burst in &self.bursts[passed..] {
            if burst.first >= end {
                break;
            }
            let (coupling, start) = (burst.coupling(channel), burst.first.max(first));
            let heights = &burst.heights[start - burst.first..];
            for (out, height) in out[start - first..].iter_mut().zip(heights) {
                *out += coupling * height;
            }
        }
        Ok(())
    }
}
