//! The bandpass, the mask and the bursts of a cleaned filterbank.

use super::bursts::Burst;

/// What was measured in a filterbank and removed from it. Its size is bounded, however long or
/// dirty the observation is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cleaning {
    /// Whether RFI was looked for. If not, only what the user masked or the files lack is masked.
    pub automatic: bool,
    /// Every channel of the files, from the highest frequency down.
    pub bandpass: Vec<ChannelRecord>,
    /// Where in time and frequency the data were masked or limited.
    pub mask: MaskMap,
    /// The share of all the files' samples that was masked, for whatever reason, from 0 to 1.
    pub masked_share: f64,
    /// The share of the stored spectra from which part of a burst was removed, from 0 to 1.
    pub limited_share: f64,
    /// What was removed from bursts, in order of time. No two overlap.
    pub bursts: Vec<Burst>,
}

/// One channel of the files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChannelRecord {
    /// Its centre, in MHz.
    pub freq: f64,
    /// Its usual value in one spectrum, in the files' units. It is 0 if it was not measured.
    pub level: f32,
    /// Its standard deviation in one spectrum, in the files' units. It is 0 if the channel was not
    /// measured, because it is dead or the user masked it.
    pub noise: f32,
    /// The share of its samples that was masked, from 0 to 1.
    pub masked_share: f32,
}

/// The masked share of the data on a grid of at most 512 steps in time by 512 bands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MaskMap {
    /// The length of a step, in seconds. The last step ends with the data, and may be shorter or
    /// longer.
    pub step_seconds: f64,
    /// The number of neighbouring channels of [`Cleaning::bandpass`] in a band. The last band may
    /// have fewer.
    pub band_channels: usize,
    /// For each step, the masked share of each band from the highest frequency down, from 0 to 1.
    pub masked: Vec<Vec<f32>>,
    /// For each step, the share of its spectra from which part of a burst was removed.
    pub limited: Vec<f32>,
}

impl Cleaning {
    /// Each stored sample from which anything was removed, in order, with the stored counts that
    /// were removed from the average channel. They are negative where a dip was filled.
    pub fn removed(&self) -> impl Iterator<Item = (usize, f32)> + '_ {
        let samples = self.bursts.iter();
        samples
            .flat_map(|burst| (burst.first..).zip(burst.heights.iter().copied()))
            .filter(|&(_, height)| height != 0.0)
    }
}
