//! Candidates as values, and the settings that choose them.

use std::fmt;
use std::ops::Deref;

use pulsefold_core::job::{self, Job};

use super::orbit::Orbit;
use super::pulses::Pulses;
use crate::error::ErrorKind;
use crate::pipeline::Found;

/// Which clusters of peaks become candidates. [`Findings::sifting`](crate::Findings::sifting) gives
/// the search's own settings to start from.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sifting {
    /// The lowest S/N of a candidate.
    pub snr_min: Option<f64>,
    /// The lowest DM of a candidate, in pc/cm^3.
    pub dm_min: Option<f64>,
    /// The most candidates to keep, from 1 up.
    pub max_candidates: Option<usize>,
    /// Whether harmonics are listed as candidates of their own.
    pub keep_harmonics: bool,
    /// In science 2, the list ends where noise would give this many candidates.
    pub false_alarms: Option<f64>,
    /// The number of candidates that are folded and get files. `None` means 50.
    pub fold: Option<usize>,
}

impl Sifting {
    pub(super) fn of(settings: &job::Sifting) -> Sifting {
        Sifting {
            snr_min: settings.snr_min,
            dm_min: settings.dm_min,
            max_candidates: settings.max_number,
            keep_harmonics: !settings.remove_harmonics,
            false_alarms: settings.false_alarms,
            fold: settings.fold,
        }
    }

    /// These settings, with `rest` for the tolerances that they do not cover.
    pub(super) fn over(&self, rest: job::Sifting) -> anyhow::Result<job::Sifting> {
        if [self.snr_min, self.dm_min]
            .iter()
            .flatten()
            .any(|least| least.is_nan())
        {
            return Err(ErrorKind::Options.error("snr_min and dm_min must be numbers"));
        }
        if self.max_candidates == Some(0) {
            return Err(ErrorKind::Options.error("max_candidates must be at least 1"));
        }
        let limits = job::FALSE_ALARMS;
        if (self.false_alarms).is_some_and(|limit| !limits.contains(&limit)) {
            let (low, high) = limits.into_inner();
            let rule = format!("false_alarms must be from {low:e} to {high:e}");
            return Err(ErrorKind::Options.error(rule));
        }
        if self.fold.is_some_and(|count| count > job::MAX_FOLDS) {
            let rule = format!("fold must be at most {}", job::MAX_FOLDS);
            return Err(ErrorKind::Options.error(rule));
        }
        Ok(job::Sifting {
            false_alarms: self.false_alarms,
            fold: self.fold,
            snr_min: self.snr_min,
            dm_min: self.dm_min,
            max_number: self.max_candidates,
            remove_harmonics: !self.keep_harmonics,
            ..rest
        })
    }
}

/// One possible pulsar: the best peak of a cluster, with the values of its row in `candidates.csv`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The period in seconds, at mid-observation.
    pub period: f64,
    /// The DM in pc/cm^3, if the time series has one.
    pub dm: Option<f64>,
    /// The acceleration in m/s^2.
    pub acceleration: f64,
    /// Its orbit, which is fitted if it was folded. Its periods and its acceleration are then the means over
    /// the observation.
    pub orbit: Option<Orbit>,
    /// The signal-to-noise ratio, as riptide defines it. In science 2, a bright pulsar has that of
    /// its fold instead.
    pub snr: f64,
    /// The S/N that the search measured, which science 2's cap holds down for a bright pulsar.
    pub snr_search: f64,
    /// In science 2, the number of candidates that noise would give at `snr_search` or above in the
    /// whole search.
    pub false_alarms: Option<f64>,
    /// In science 2, why the candidate is probably RFI, if it is.
    pub flag: Option<Flag>,
    /// In science 2, how evenly the S/N is spread over time and band, from 0 to 1. In a flood, only
    /// the most promising candidates are measured.
    pub persistence: Option<f64>,
    /// The boxcar's width in bins.
    pub width: u32,
    /// The bins in the profile that was searched.
    pub bins: u32,
    /// The boxcar's width as a fraction of the period.
    pub duty_cycle: f64,
    /// The number of clusters that are taken for its harmonics.
    pub harmonics: usize,
    /// What folding it tells. Only the first candidates are folded: see [`Sifting::fold`].
    pub fold: Option<Fold>,
    /// The MJD at which its periods hold, if the header has a date.
    pub epoch: Option<f64>,
    /// The fitted period, or else `period`, at the Solar System's barycentre. Unless the samples were
    /// barycentred, that takes a date and a position.
    pub period_bary: Option<f64>,
    /// The barycentric MJD, in TDB, at which that holds.
    pub epoch_bary: Option<f64>,
    /// The pulsar of [`FollowUp::catalogue`](crate::FollowUp::catalogue) that explains it.
    pub known: Option<KnownPulsar>,
}

/// A catalogue's pulsar that a candidate is, or is a harmonic of.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KnownPulsar {
    /// Its name.
    pub name: String,
    /// The candidate's frequency divided by the pulsar's, as numerator and denominator.
    pub ratio: (u32, u32),
}

/// Why a candidate is probably RFI. Flagged candidates are listed last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flag {
    /// Its DM is 0, as far as the data can tell.
    Undispersed,
    /// It is periodic but not like a pulsar: it keeps time like a clock, or has a dip as deep as its
    /// pulse.
    Birdie,
    /// Its S/N comes from a few events, or from a small part of the observation or of the band.
    Transient,
}

/// What folding the samples at a candidate's period tells.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fold {
    /// The S/N with the noise measured off the pulse.
    pub snr: f64,
    /// The fitted period in seconds.
    pub period: Estimate,
    /// The fitted DM in pc/cm^3, where the data allow a fit.
    pub dm: Option<Estimate>,
    /// The fitted acceleration in m/s^2, where accelerations were searched.
    pub acceleration: Option<Estimate>,
    /// The pulse profile over one period, scaled so that the bins off the pulse have a mean of 0 and a
    /// noise of 1. The number of bins suits the pulse's width.
    pub profile: Vec<f32>,
}

/// A fitted value.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The best value.
    pub value: f64,
    /// Its standard error.
    pub error: f64,
}

/// The candidates of a search, best first, as a slice. `Display` gives the command line's table.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidates {
    all: Vec<Candidate>,
    pulses: Option<Pulses>,
    table: String,
}

impl Candidates {
    /// The single pulses, if they were searched for.
    pub fn pulses(&self) -> Option<&Pulses> {
        self.pulses.as_ref()
    }

    pub(super) fn new(job: &Job, found: &Found) -> Candidates {
        let estimate = |fit: pulsefold_candidates::Estimate| Estimate {
            value: fit.value,
            error: fit.error,
        };
        let all = found.periods.iter().flat_map(|sifted| &sifted.candidates);
        let all = all.map(|candidate| Candidate {
            period: candidate.period,
            dm: candidate.dm,
            acceleration: candidate.acceleration,
            orbit: candidate.orbit.map(Orbit::of),
            snr: candidate.snr,
            snr_search: candidate.snr_search,
            false_alarms: candidate.false_alarms,
            flag: candidate.flag.map(|flag| match flag {
                pulsefold_candidates::Flag::Undispersed => Flag::Undispersed,
                pulsefold_candidates::Flag::Birdie => Flag::Birdie,
                pulsefold_candidates::Flag::Transient => Flag::Transient,
            }),
            persistence: candidate.persistence,
            width: candidate.width,
            bins: candidate.bins,
            duty_cycle: candidate.ducy,
            harmonics: candidate.harmonics,
            epoch: candidate.epoch,
            period_bary: candidate.barycentric.map(|timing| timing.period),
            epoch_bary: candidate.barycentric.and_then(|timing| timing.epoch),
            known: candidate.known.clone().map(|known| KnownPulsar {
                name: known.name,
                ratio: known.ratio,
            }),
            fold: candidate.folded.as_ref().map(|folded| Fold {
                snr: folded.snr,
                period: estimate(folded.period),
                dm: folded.dm.map(estimate),
                acceleration: folded.acceleration.map(estimate),
                profile: folded.profile(),
            }),
        });
        let periods = (found.periods.iter()).map(|sifted| pulsefold_candidates::table(job, sifted));
        let tables = periods.chain(found.pulses.iter().map(pulsefold_candidates::pulse_table));
        Candidates {
            all: all.collect(),
            pulses: found.pulses.as_ref().map(|own| Pulses::new(job, own)),
            table: Vec::from_iter(tables).join("\n"),
        }
    }
}

impl Deref for Candidates {
    type Target = [Candidate];

    fn deref(&self) -> &[Candidate] {
        &self.all
    }
}

impl fmt::Display for Candidates {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.table)
    }
}
