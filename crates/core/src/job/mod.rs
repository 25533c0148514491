//! A search as plain data. It holds everything that decides the numbers, and names no path or
//! device.

mod check;
mod filterbank;
mod orbit;
mod packing;
mod pulses;
mod series;
mod settings;
mod templates;
mod units;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::science::Science;

pub use check::*;
pub use filterbank::{DmStretch, Filterbank};
pub use orbit::*;
pub use packing::Packing;
pub use pulses::*;
pub use series::*;
pub use settings::*;
pub use units::*;

/// One search, which is a list of trials.
///
/// The *periodic* trials come first, series after series. Each is one time series at one template,
/// or at a run of them if the series are packed. The trials of `pulses` follow. A search for single
/// pulses alone has no series and no ranges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The version of the rules by which the search is computed.
    pub science: Science,
    pub observation: Observation,
    /// A description of the samples, which are themselves stored elsewhere.
    pub input: Input,
    /// The trial accelerations in m/s^2, positive away from us.
    pub accelerations: Grid,
    /// The orbits that are tried in place of accelerations. Their series are always packed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orbits: Option<Bank>,
    /// Science 1 never packs its series.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packing: Option<Packing>,
    pub dereddening: Dereddening,
    /// The frequencies that are removed from every series.
    pub zap: Vec<ZapBand>,
    /// The ranges of periods over which every trial is searched.
    pub ranges: Vec<SearchRange>,
    /// The most peaks that a trial keeps. They are its strongest.
    pub max_peaks: usize,
    pub sifting: Sifting,
    /// The search for single pulses. Science 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pulses: Option<PulseSearch>,
}

impl Job {
    /// A search of `input` over `ranges`, with the command line's defaults for the rest.
    pub fn new(input: Input, ranges: Vec<SearchRange>) -> Job {
        Job {
            science: Science::One,
            observation: Observation::default(),
            input,
            accelerations: Grid::ZERO,
            orbits: None,
            packing: None,
            dereddening: Dereddening::default(),
            zap: Vec::new(),
            ranges,
            max_peaks: Science::One.default_max_peaks(),
            sifting: Sifting::default(),
            pulses: None,
        }
    }

    /// A search for single pulses alone.
    pub fn of_pulses(pulses: PulseSearch) -> Job {
        Job {
            science: Science::Two,
            max_peaks: Science::Two.default_max_peaks(),
            pulses: Some(pulses),
            ..Job::new(Input::Series(Vec::new()), Vec::new())
        }
    }

    /// Whether its samples are those of a filterbank.
    pub fn is_of_filterbank(&self) -> bool {
        let pulses = self.pulses.as_ref().map(|search| &search.input);
        matches!(self.input, Input::Filterbank(_))
            || matches!(pulses, Some(PulseInput::Filterbank(_)))
    }

    /// Whether it is `other`, apart from whether their series have been packed yet.
    pub fn is_same_search(&self, other: &Job) -> bool {
        let unpacked = |mut job: Job| {
            job.packing
                .iter_mut()
                .for_each(|packing| packing.hashes.clear());
            job
        };
        unpacked(self.clone()) == unpacked(other.clone())
    }

    /// Whether it searches for periods.
    pub fn is_periodic(&self) -> bool {
        self.series_count() > 0
    }

    /// The number of time series: those that are stored, or one for each DM of a filterbank.
    pub fn series_count(&self) -> usize {
        match &self.input {
            Input::Series(all) => all.len(),
            Input::Filterbank(filterbank) => filterbank.dms.len(),
        }
    }

    /// The number of series, and after them the stored pieces of `pulses`. A task's data hold a run
    /// of these.
    pub fn stored_count(&self) -> usize {
        self.series_count() + self.pulses.as_ref().map_or(0, PulseSearch::stored_count)
    }

    /// The number of periodic trials.
    pub fn periodic_trials(&self) -> usize {
        self.series_count() * self.trials_per_series()
    }

    /// The series that the periodic `trial` searches.
    pub fn series_of(&self, trial: usize) -> usize {
        trial / self.trials_per_series()
    }

    /// The filterbank that its periodic trials dedisperse, unless they read time series.
    pub fn to_dedisperse(&self) -> Option<&Filterbank> {
        match (&self.input, &self.packing) {
            (Input::Filterbank(filterbank), None) => Some(filterbank),
            _ => None,
        }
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
