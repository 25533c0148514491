//! A job's filterbank, and the series that it gives at each DM.

use serde::{Deserialize, Serialize};

use super::units::{DISPERSION_CONSTANT, Hash};

/// A prepared filterbank. Each channel has been brought to a common mean and noise level, cleaned
/// and requantised, and the channels are stored one after another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filterbank {
    /// The centres of the stored channels in MHz, highest first. Dead channels are not stored.
    pub freqs: Vec<f64>,
    /// The time between stored samples, in seconds.
    pub tsamp: f64,
    /// The number of stored samples in each channel.
    pub nsamples: usize,
    /// The number of bits in a stored sample: 1, 2, 4 or 8.
    pub nbits: u32,
    /// The hash of the stored samples.
    pub hash: Hash,
    /// The hash of the record of how it was cleaned, which only sifting and the report read.
    /// Science 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleaning: Option<Hash>,
    /// The trial DMs, which increase and are not negative.
    pub dms: Vec<f64>,
    /// The number of samples in a dedispersed series that lies in no stretch. It leaves room in
    /// `nsamples` for the delay at the highest DM.
    pub series_len: usize,
    /// The stretches of DM, from the lowest up. Science 1 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stretches: Vec<DmStretch>,
}

/// DMs whose series share a length and a resolution. They end where the next stretch starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DmStretch {
    /// The lowest DM.
    pub from: f64,
    /// The number of samples in a series, which is less than in the stretch before.
    pub len: usize,
    /// The fewest of those in a bin of a profile.
    pub factor: usize,
}

impl Filterbank {
    /// The size of one stored channel. Each starts on a whole byte.
    pub fn channel_bytes(&self) -> u64 {
        (self.nsamples as u64 * u64::from(self.nbits)).div_ceil(8)
    }

    /// The size of all the stored channels.
    pub fn stored_bytes(&self) -> u64 {
        self.freqs.len() as u64 * self.channel_bytes()
    }

    /// The number of samples in the series at `dm`.
    pub fn len_at(&self, dm: f64) -> usize {
        let begun = &self.stretches[..self.stretches.partition_point(|one| one.from <= dm)];
        begun.last().map_or(self.series_len, |stretch| stretch.len)
    }

    /// The fewest samples in a bin, for a series of `len`.
    pub fn least_factor(&self, len: usize) -> usize {
        let stretch = self.stretches.iter().find(|one| one.len == len);
        stretch.map_or(1, |stretch| stretch.factor)
    }

    /// The number of samples by which a pulse at `dm` arrives later in `channel` than in the first.
    pub fn delay(&self, dm: f64, channel: usize) -> usize {
        let inverse_square = |mhz: f64| 1.0 / (mhz * mhz);
        let sweep = inverse_square(self.freqs[channel]) - inverse_square(self.freqs[0]);
        libm::round(DISPERSION_CONSTANT * dm * sweep / self.tsamp) as usize
    }
}
