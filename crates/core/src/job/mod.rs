//! A search as plain data. It holds everything that decides the numbers, and names no path or
//! device.

mod check;
mod filterbank;
mod settings;
mod units;

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::science::Science;

pub use check::*;
pub use filterbank::{DmStretch, Filterbank};
pub use settings::*;
pub use units::{DISPERSION_CONSTANT, Hash, SPEED_OF_LIGHT};

/// The most samples that a searched series may have.
pub const MAX_SAMPLES: usize = 1 << 28;

/// One search, which is a list of trials. A trial is one time series at one acceleration.
///
/// Trial `i` is series `i / accelerations.count` at acceleration `i % accelerations.count`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The version of the rules by which the search is computed.
    pub science: Science,
    pub observation: Observation,
    /// A description of the samples, which are themselves stored elsewhere.
    pub input: Input,
    /// The trial accelerations in m/s^2, positive away from us.
    pub accelerations: Grid,
    pub dereddening: Dereddening,
    /// The frequencies that are removed from every series.
    pub zap: Vec<ZapBand>,
    /// The ranges of periods over which every trial is searched.
    pub ranges: Vec<SearchRange>,
    /// The most peaks that a trial keeps. They are its strongest.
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
            max_peaks: Science::One.default_max_peaks(),
            sifting: Sifting::default(),
        }
    }

    /// The number of time series: those that are stored, or one for each DM of a filterbank.
    pub fn series_count(&self) -> usize {
        match &self.input {
            Input::Series(all) => all.len(),
            Input::Filterbank(filterbank) => filterbank.dms.len(),
        }
    }

    /// The number of trials: each series at each acceleration.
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

    /// The DM of `series` in pc/cm^3. A stored series may have none.
    pub fn dm(&self, series: usize) -> Option<f64> {
        match &self.input {
            Input::Series(all) => all[series].dm,
            Input::Filterbank(filterbank) => Some(filterbank.dms[series]),
        }
    }

    /// The distinct shapes of the job's series, in order of first appearance.
    pub fn shapes(&self) -> impl Iterator<Item = Shape> {
        let mut seen = HashSet::new();
        (0..self.series_count())
            .map(|series| self.shape(series))
            .filter(move |shape| seen.insert(shape.key()))
    }

    /// The shape of `series`. Those in one stretch of a filterbank's DMs have the same.
    pub fn shape(&self, series: usize) -> Shape {
        match &self.input {
            Input::Series(all) => all[series].shape,
            Input::Filterbank(filterbank) => Shape {
                nsamples: filterbank.len_at(filterbank.dms[series]),
                tsamp: filterbank.tsamp,
            },
        }
    }
}

/// The length and sampling of a time series.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub nsamples: usize,
    /// The time between samples, in seconds.
    pub tsamp: f64,
}

impl Shape {
    /// The shape in a form that can be hashed.
    pub(crate) fn key(self) -> (usize, u64) {
        (self.nsamples, self.tsamp.to_bits())
    }

    /// The length of the series in seconds.
    pub fn duration(self) -> f64 {
        self.nsamples as f64 * self.tsamp
    }
}

/// What was observed. It is used to label and sift the candidates, and changes no score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub source_name: Option<String>,
    pub telescope: Option<String>,
    /// The MJD of the first sample.
    pub mjd: Option<f64>,
    /// J2000 right ascension and declination in degrees.
    pub position: Option<(f64, f64)>,
    /// The lowest and the highest observing frequency, in MHz.
    pub band: Option<(f64, f64)>,
}

/// The kind of samples that a job searches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// Series that are already dedispersed, by increasing DM.
    Series(Vec<Series>),
    /// Channels that the engine dedisperses at each trial DM.
    Filterbank(Filterbank),
}

/// One stored time series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// The DM at which the series was dedispersed, if its header says.
    pub dm: Option<f64>,
    pub shape: Shape,
    pub encoding: Encoding,
    /// The hash of the stored samples.
    pub hash: Hash,
    /// The lowest and the highest value that is searched. They set the scale on which samples
    /// become integers. A sample outside them, or a NaN, is filled in from its neighbours.
    pub levels: (f32, f32),
    /// Stretches of samples that are not real data, in order. They too are filled in.
    pub padding: Vec<Range<usize>>,
    /// The parts between jumps in level or gain, in order. Science 1 has none, and neither has a
    /// series that does not jump.
    pub parts: Vec<Part>,
}

/// The most parts in a series.
pub const MAX_PARTS: usize = 256;

/// Samples of a series that are searched as `(sample - level) * gain`. They end where the next part
/// starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The number of the first sample. It is 0 for the first part.
    pub start: usize,
    pub level: f32,
    /// From 0 to 1.
    pub gain: f32,
}

impl Series {
    /// A series of which only the header is known. Its hash and its levels are placeholders.
    pub fn unread(dm: Option<f64>, shape: Shape, encoding: Encoding) -> Series {
        Series {
            dm,
            shape,
            encoding,
            hash: [0; 32],
            levels: (0.0, 1.0),
            padding: Vec::new(),
            parts: Vec::new(),
        }
    }

    /// The size of the stored samples.
    pub fn stored_bytes(&self) -> u64 {
        self.shape.nsamples as u64 * self.encoding.size() as u64
    }
}

/// The type of a series' stored samples, which are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    U8,
    I8,
    U16,
    I16,
    F32,
}

impl Encoding {
    /// The size of a sample in bytes.
    pub fn size(self) -> usize {
        match self {
            Encoding::U8 | Encoding::I8 => 1,
            Encoding::U16 | Encoding::I16 => 2,
            Encoding::F32 => 4,
        }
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

    /// The value number `index`, counted from 0.
    pub fn value(self, index: usize) -> f64 {
        self.first + self.step * index as f64
    }
}

/// A band of fluctuation frequencies to remove, in Hz. The plan widens it to at least one Fourier
/// bin.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZapBand {
    pub low: f64,
    pub high: f64,
}
