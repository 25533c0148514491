//! A search as plain data: everything that decides the numbers, and no path or device.

mod check;
mod settings;

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::science::Science;

pub use check::*;
pub use settings::*;

/// The longest series that can be searched.
pub const MAX_SAMPLES: usize = 1 << 28;

/// Seconds of delay for DM 1 at 1 MHz, in the convention of pulsar timing.
pub const DISPERSION_CONSTANT: f64 = 1.0 / 2.41e-4;

/// m/s.
pub const SPEED_OF_LIGHT: f64 = 299_792_458.0;

/// Peaks that a trial keeps unless the user says otherwise.
pub const DEFAULT_MAX_PEAKS: usize = 5000;

/// A BLAKE3 hash.
pub type Hash = [u8; 32];

/// One search. Trial `i` is series `i / accelerations.count` at acceleration
/// `i % accelerations.count`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub science: Science,
    pub observation: Observation,
    pub input: Input,
    /// In m/s^2, positive away from us.
    pub accelerations: Grid,
    pub dereddening: Dereddening,
    /// Frequencies removed from every series.
    pub zap: Vec<ZapBand>,
    pub ranges: Vec<SearchRange>,
    /// A trial keeps this many peaks at most, the strongest.
    pub max_peaks: usize,
    pub sifting: Sifting,
}

impl Job {
    /// A search of `input` over `ranges`, with the command line's defaults for the rest.
    pub fn new(input: Input, ranges: Vec<SearchRange>) -> Job {
        Job {
            science: Science::One,
            observation: Observation::default(),
            input,
            accelerations: Grid::ZERO,
            dereddening: Dereddening::default(),
            zap: Vec::new(),
            ranges,
            max_peaks: DEFAULT_MAX_PEAKS,
            sifting: Sifting::default(),
        }
    }

    /// The number of time series: files, or DMs of a filterbank.
    pub fn series_count(&self) -> usize {
        match &self.input {
            Input::Series(all) => all.len(),
            Input::Filterbank(bank) => bank.dms.len(),
        }
    }

    pub fn trial_count(&self) -> usize {
        self.series_count() * self.accelerations.count
    }

    /// The series that `trial` searches.
    pub fn series_of(&self, trial: usize) -> usize {
        trial / self.accelerations.count
    }

    /// The acceleration of `trial` in m/s^2.
    pub fn acceleration_of(&self, trial: usize) -> f64 {
        self.accelerations.value(trial % self.accelerations.count)
    }

    pub fn dm(&self, series: usize) -> Option<f64> {
        match &self.input {
            Input::Series(all) => all[series].dm,
            Input::Filterbank(bank) => Some(bank.dms[series]),
        }
    }

    /// The shapes of the job's series, each once.
    pub fn shapes(&self) -> impl Iterator<Item = Shape> {
        let mut seen = HashSet::new();
        (0..self.series_count())
            .map(|series| self.shape(series))
            .filter(move |shape| seen.insert(shape.key()))
    }

    pub fn shape(&self, series: usize) -> Shape {
        match &self.input {
            Input::Series(all) => all[series].shape,
            Input::Filterbank(bank) => Shape {
                nsamples: bank.series_len,
                tsamp: bank.tsamp,
            },
        }
    }
}

/// The length and sampling of a time series.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub nsamples: usize,
    /// Seconds.
    pub tsamp: f64,
}

impl Shape {
    /// The shape in a form that can be hashed.
    pub(crate) fn key(self) -> (usize, u64) {
        (self.nsamples, self.tsamp.to_bits())
    }

    /// Seconds.
    pub fn duration(self) -> f64 {
        self.nsamples as f64 * self.tsamp
    }
}

/// What was observed. It labels and sifts the candidates, and changes no score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub source_name: Option<String>,
    pub telescope: Option<String>,
    /// MJD of the first sample.
    pub mjd: Option<f64>,
    /// J2000 right ascension and declination in degrees.
    pub position: Option<(f64, f64)>,
    /// Lowest and highest frequency in MHz.
    pub band: Option<(f64, f64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// Dedispersed series, by increasing DM.
    Series(Vec<Series>),
    Filterbank(Filterbank),
}

/// One stored time series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub dm: Option<f64>,
    pub shape: Shape,
    pub encoding: Encoding,
    /// Of the stored samples.
    pub hash: Hash,
    /// The lowest and highest value that counts. They set the quantisation; any other sample,
    /// such as a NaN, is filled in from its neighbours.
    pub levels: (f32, f32),
    /// Stretches that are filled in whatever they hold, in order.
    pub padding: Vec<Range<usize>>,
}

impl Series {
    /// A series of which only the header is known.
    pub fn unread(dm: Option<f64>, shape: Shape, encoding: Encoding) -> Series {
        Series {
            dm,
            shape,
            encoding,
            hash: [0; 32],
            levels: (0.0, 1.0),
            padding: Vec::new(),
        }
    }

    pub fn stored_bytes(&self) -> u64 {
        self.shape.nsamples as u64 * self.encoding.size() as u64
    }
}

/// How a series' samples are stored; little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    U8,
    I8,
    U16,
    I16,
    F32,
}

impl Encoding {
    /// Bytes in a sample.
    pub fn size(self) -> usize {
        match self {
            Encoding::U8 | Encoding::I8 => 1,
            Encoding::U16 | Encoding::I16 => 2,
            Encoding::F32 => 4,
        }
    }
}

/// A prepared filterbank: levelled, cleaned, and stored channel after channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filterbank {
    /// Centres of the stored channels in MHz, highest first. Dead channels are not stored.
    pub freqs: Vec<f64>,
    /// Seconds.
    pub tsamp: f64,
    /// Stored samples in each channel.
    pub nsamples: usize,
    /// Bits in a stored sample: 1, 2, 4 or 8.
    pub nbits: u32,
    /// Of the stored samples.
    pub hash: Hash,
    /// Increasing, and none negative.
    pub dms: Vec<f64>,
    /// Samples in every dedispersed series: with the largest delay, at most `nsamples`.
    pub series_len: usize,
}

impl Filterbank {
    /// Bytes that one channel takes.
    pub fn channel_bytes(&self) -> u64 {
        (self.nsamples as u64 * u64::from(self.nbits)).div_ceil(8)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.freqs.len() as u64 * self.channel_bytes()
    }

    /// Samples by which `channel` lags the first at `dm`.
    pub fn delay(&self, dm: f64, channel: usize) -> usize {
        let inverse_square = |mhz: f64| 1.0 / (mhz * mhz);
        let sweep = inverse_square(self.freqs[channel]) - inverse_square(self.freqs[0]);
        libm::round(DISPERSION_CONSTANT * dm * sweep / self.tsamp) as usize
    }
}

/// Evenly spaced trial values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub first: f64,
    pub step: f64,
    pub count: usize,
}

impl Grid {
    /// The single value 0.
    pub const ZERO: Grid = Grid {
        first: 0.0,
        step: 0.0,
        count: 1,
    };

    pub fn value(self, index: usize) -> f64 {
        self.first + self.step * index as f64
    }
}

/// Fluctuation frequencies to remove, in Hz. The plan widens a band to one Fourier bin at least.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZapBand {
    pub low: f64,
    pub high: f64,
}
