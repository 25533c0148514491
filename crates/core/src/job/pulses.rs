//! The search for single pulses, which has samples and trials of its own.

use std::ops::{Range, RangeInclusive};

use anyhow::{Result, ensure};
use pulsefold_support::bounds::within;
use serde::{Deserialize, Serialize};

use super::series::{Series, Shape};
use super::units::{DISPERSION_CONSTANT, FREQUENCIES, Hash, MAX_CHANNELS, MAX_DM, MAX_SERIES};

/// The widest boxcar of any search, in stored samples.
pub const MAX_BOXCAR: usize = 17 << 14;
/// The most stretches of time that are blanked in a filterbank.
pub const MAX_BLANKS: usize = 4096;
/// The most DMs in a tier, and the most delays that its groups of DMs have in all channels together.
pub const MAX_TIER_DMS: usize = 4096;
pub const MAX_TIER_DELAYS: usize = 1 << 22;
/// The most by which a channel's delays differ within a tier, in the tier's samples.
pub const MAX_TIER_SPREAD: usize = 1 << 17;
const MAX_TIERS: usize = 1024;

/// What is searched for single pulses, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PulseSearch {
    pub input: PulseInput,
    /// No boxcar is wider, in seconds.
    pub max_width: f64,
    /// The lowest S/N of a detection.
    pub smin: f64,
}

/// The samples that are searched for single pulses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PulseInput {
    /// Series that are already dedispersed, by increasing DM. None of their samples is clipped.
    Series(Vec<Series>),
    Filterbank(PulseFilterbank),
}

/// A filterbank that was prepared for single pulses. Its channels are stored one after another, with
/// a byte for each sample.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PulseFilterbank {
    /// The centres of the stored channels in MHz, highest first.
    pub freqs: Vec<f64>,
    /// The centre of the files' highest channel, stored or not. Times are those at this frequency.
    pub top: f64,
    /// The width of a stored channel in MHz.
    pub channel_width: f64,
    /// The length and sampling of a stored channel.
    pub shape: Shape,
    /// The number of the files' spectra in a stored sample.
    pub spectra: usize,
    /// The hash of the stored samples.
    pub hash: Hash,
    pub tiers: Vec<Tier>,
    /// Undispersed bursts, in order of time. Whoever reads the channels sees noise in their place.
    pub blanks: Vec<Blank>,
}

/// DMs that are searched at one resolution, with one range of boxcars.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tier {
    /// The number of stored samples that are summed into one of the tier's. It is a power of two.
    pub factor: usize,
    /// The bounds on the boxcars' widths, in the tier's samples.
    pub widths: RangeInclusive<usize>,
    /// The number of consecutive DMs that share their sums over sub-bands. It is a power of two.
    pub group: usize,
    /// The trial DMs, which increase.
    pub dms: Vec<f64>,
}

/// An undispersed burst that the search does not see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blank {
    /// The stored samples that it was taken from.
    pub samples: Range<usize>,
    /// Its S/N in the sum over the band.
    pub snr: f64,
}

impl PulseSearch {
    /// The number of stored pieces: each time series, or the one filterbank.
    pub fn stored_count(&self) -> usize {
        match &self.input {
            PulseInput::Series(all) => all.len(),
            PulseInput::Filterbank(_) => 1,
        }
    }

    /// The shape of stored piece number `index`.
    pub fn shape(&self, index: usize) -> Shape {
        match &self.input {
            PulseInput::Series(all) => all[index].shape,
            PulseInput::Filterbank(filterbank) => filterbank.shape,
        }
    }

    /// The most samples of `shape` in a boxcar.
    pub fn widest(&self, shape: Shape) -> usize {
        // The slack lets a width that is typed as a whole number of samples keep them all.
        ((self.max_width / shape.tsamp + 1e-6) as usize).clamp(1, MAX_BOXCAR)
    }

    /// Refuses any value that is out of bounds, with a message that names it.
    pub(super) fn check(&self) -> Result<()> {
        within("the widest pulse (--max-width)", self.max_width, 1e-9..=1e9)?;
        within("the lowest S/N of a single pulse", self.smin, 3.0..=1e4)?;
        match &self.input {
            PulseInput::Series(all) => {
                within("the number of time series", all.len(), 1..=MAX_SERIES)?;
                all.iter().try_for_each(Series::check)
            }
            PulseInput::Filterbank(filterbank) => filterbank.check(),
        }
    }
}

impl PulseFilterbank {
    /// A channel's level is stored as this count, and its noise has a standard deviation of `NOISE`
    /// counts. That leaves room for a pulse of 74 standard deviations in one sample of one channel.
    pub const LEVEL: u32 = 32;
    pub const NOISE: u32 = 3;

    /// The size of all the stored channels.
    pub fn stored_bytes(&self) -> u64 {
        self.freqs.len() as u64 * self.shape.nsamples as u64
    }

    /// The stored samples by which a pulse of DM 1 arrives later at `mhz` than at the top.
    pub fn lag_at(&self, mhz: f64) -> f64 {
        DISPERSION_CONSTANT * (1.0 / (mhz * mhz) - 1.0 / (self.top * self.top)) / self.shape.tsamp
    }

    /// That lag in each stored channel.
    pub fn lags(&self) -> Vec<f64> {
        self.freqs.iter().map(|&mhz| self.lag_at(mhz)).collect()
    }

    /// That lag in the lowest channel.
    pub fn sweep(&self) -> f64 {
        self.lag_at(self.freqs[self.freqs.len() - 1])
    }

    /// The mean of that lag over the stored channels. There a pulse has the same time at any DM.
    pub fn pivot(&self) -> f64 {
        self.lags().iter().sum::<f64>() / self.freqs.len() as f64
    }

    fn check(&self) -> Result<()> {
        self.shape.check()?;
        within("the number of channels", self.freqs.len(), 1..=MAX_CHANNELS)?;
        within("the top of the band in MHz", self.top, FREQUENCIES)?;
        within("the width of a channel", self.channel_width, 0.0..=1e7)?;
        within("the spectra in a sample", self.spectra, 1..=1 << 24)?;
        let mut highest = self.top;
        for &freq in &self.freqs {
            within("a channel's frequency in MHz", freq, 1.0..=highest)?;
            highest = freq;
        }
        within("the number of tiers", self.tiers.len(), 1..=MAX_TIERS)?;
        self.tiers
            .iter()
            .try_for_each(|tier| self.check_tier(tier))?;
        within("the number of blanks", self.blanks.len(), 0..=MAX_BLANKS)?;
        let (mut reached, len) = (0, self.shape.nsamples);
        for blank in &self.blanks {
            let Range { start, end } = blank.samples;
            within("the start of a blank", start, reached..=len - 1)?;
            within("the end of a blank", end, start + 1..=len)?;
            within("the S/N of a blank", blank.snr, 0.0..=1e12)?;
            reached = end;
        }
        Ok(())
    }

    fn check_tier(&self, tier: &Tier) -> Result<()> {
        within("the factor of a tier", tier.factor, 1..=1 << 14)?;
        within("the group of a tier", tier.group, 1..=32)?;
        ensure!(
            tier.factor.is_power_of_two() && tier.group.is_power_of_two(),
            "the factor and the group of a tier must be powers of two"
        );
        let (narrowest, widest) = tier.widths.clone().into_inner();
        within("the narrowest boxcar of a tier", narrowest, 1..=10)?;
        within("the widest boxcar of a tier", widest, narrowest..=17 << 4)?;
        let most = MAX_TIER_DMS.min(MAX_TIER_DELAYS / self.freqs.len() * tier.group);
        within("the number of DMs in a tier", tier.dms.len(), 1..=most)?;
        for &dm in &tier.dms {
            within("a DM", dm, 0.0..=MAX_DM)?;
        }
        ensure!(tier.dms.is_sorted_by(|a, b| a < b), "the DMs must increase");
        let (low, high) = (tier.dms[0], tier.dms[tier.dms.len() - 1]);
        ensure!(
            high * self.sweep() <= 2.0 * self.shape.nsamples as f64,
            "the delay at DM {high} is far longer than the data"
        );
        ensure!(
            (high - low) * self.sweep() <= (MAX_TIER_SPREAD * tier.factor) as f64,
            "the DMs {low} and {high} are too far apart for one tier"
        );
        Ok(())
    }
}
