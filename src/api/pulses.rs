//! Single pulses as values.

use std::path::PathBuf;

use pulsefold_candidates as inner;
use pulsefold_core::job::Job;

/// One burst: a row of `pulses.csv` or of `pulses_set_aside.csv`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pulse {
    /// The S/N of the best boxcar at the refined DM.
    pub snr: f64,
    /// The time of its peak at the top of the band, in seconds from the input's first sample.
    pub time: f64,
    /// The number of the input's sample at that time.
    pub sample: i64,
    /// That time as an MJD, if the input says when it starts.
    pub mjd: Option<f64>,
    /// The boxcar's width in seconds.
    pub width: f64,
    /// The DM in pc/cm^3, unless the input is a time series that has none.
    pub dm: Option<f64>,
    /// Its standard error, in a filterbank.
    pub dm_error: Option<f64>,
    /// The number of events that noise would give at its S/N in the search, or above.
    pub false_alarms: f64,
    /// The index of its source among [`Pulses::sources`], if it has one.
    pub source: Option<usize>,
    /// Why it was set aside, as the word in the `reason` column.
    pub reason: Option<String>,
}

/// Pulses that have one origin: a row of `sources.csv`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PulseSource {
    /// The indices of its pulses among [`Pulses::events`], strongest first.
    pub pulses: Vec<usize>,
    /// Their mean DM in pc/cm^3.
    pub dm: Option<f64>,
    /// The period in seconds that best divides their spacings, if there are three or more.
    pub period: Option<f64>,
    /// The probability that pulses at random times would fit some period as well.
    pub chance: Option<f64>,
    /// The index of the periodic candidate at whose DM and phase they arrive.
    pub candidate: Option<usize>,
}

/// What a search for single pulses found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pulses {
    /// The pulses that may be from the sky, strongest first.
    pub events: Vec<Pulse>,
    /// Those that are taken for interference, strongest first.
    pub set_aside: Vec<Pulse>,
    /// The sources that have several pulses or a periodic candidate.
    pub sources: Vec<PulseSource>,
    pub(super) inner: inner::Pulses,
}

/// A file of single pulses for another program (`--pulse-files`).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PulseFile {
    /// Heimdall's `pulses.cand`.
    Heimdall,
    /// PRESTO's `.singlepulse` files, in the folder `singlepulse`.
    Presto,
    /// `pulses_your.csv` for `your` and FETCH, which names the first of these files of the observation.
    Your(Vec<PathBuf>),
}

impl Pulses {
    pub(super) fn new(job: &Job, inner: &inner::Pulses) -> Pulses {
        let pulse = |event: &inner::Event| Pulse {
            snr: event.snr,
            time: event.time(),
            sample: event.sample(),
            mjd: event.mjd(job.observation.mjd),
            width: event.width,
            dm: event.dm,
            dm_error: event.dm_error,
            false_alarms: event.false_alarms,
            source: event.source,
            reason: event.reason.map(|reason| reason.to_string()),
        };
        let source = |source: &inner::Source| PulseSource {
            pulses: source.events.clone(),
            dm: source.dm,
            period: source.period.map(|period| period.seconds.value),
            chance: source.period.map(|period| period.chance),
            candidate: source.candidate.map(|(number, _)| number),
        };
        Pulses {
            events: inner.events.iter().map(pulse).collect(),
            set_aside: inner.set_aside.iter().map(pulse).collect(),
            sources: inner.sources.iter().map(source).collect(),
            inner: inner.clone(),
        }
    }
}
