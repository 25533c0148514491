//! Candidates at periods and DMs that the user gives.

use anyhow::{Context, Result, ensure};
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{self, Job, SPEED_OF_LIGHT};
use pulsefold_formats::ephemeris::{Ephemeris, Orbit};
use pulsefold_input::{Data, FEWEST_SAMPLES, orbits};
use pulsefold_support::cancel::CancelFlag;

use super::Sifted;
use super::label::label;
use super::note::Note;
use super::science2::given::{self, Target};
use crate::cluster::span;
use crate::folding::profile::highest;
use crate::folding::raw::RawReader;
use crate::folding::samples::{Samples, SeriesCache};
use crate::follow_up::{DAY, FollowUp, Frame, Timing, spin_at};

/// A constant acceleration follows an orbit over this share of it.
const SHARE_OF_AN_ORBIT: f64 = 0.1;

/// An orbit counts as circular if its eccentricity moves the pulse by under this share of a turn.
const CIRCULAR: f64 = 0.01;
/// An orbit's phase holds for data whose middle lies within this share of their length of its epoch.
const SAME_DATA: f64 = 0.05;

/// A signal to fold.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// In pc cm^-3. A single time series needs none.
    pub dm: Option<f64>,
    /// How it spins.
    pub spin: Spun,
    /// The orbit in which it was seen, if any. Its period is then the mean over that observation.
    pub orbit: Option<job::Orbit>,
}

/// What is known of a signal's spin.
#[derive(Clone, Debug)]
pub enum Spun {
    /// How it was seen, in these data or others, and its period at the barycentre if that is known.
    Seen(Timing, Option<f64>),
    /// Its timing model.
    Modelled(Box<Ephemeris>),
}

impl Wanted {
    /// Its period in seconds, apart from any Doppler shift.
    pub fn rough_period(&self) -> f64 {
        match &self.spin {
            Spun::Seen(timing, _) => timing.period,
            Spun::Modelled(pulsar) => 1.0 / pulsar.spin[0],
        }
    }

    /// Its mean period in the first series of `job`, and the circular orbit to fold it with, if it needs one.
    fn orbit_in(&self, job: &Job, frame: &Frame) -> Option<(f64, job::Orbit)> {
        let seconds = span(job, 0);
        match &self.spin {
            Spun::Seen(seen, _) => {
                let apart = seen
                    .epoch
                    .zip(frame.epoch(seconds / 2.0))
                    .map(|(a, b)| (a - b).abs() * DAY);
                let is_same = apart.is_none_or(|apart| apart < SAME_DATA * seconds);
                Some(seen.period).zip(self.orbit).filter(|_| is_same)
            }
            Spun::Modelled(pulsar) => {
                let orbit = pulsar.orbit.filter(|orbit| {
                    orbit.radius * orbit.eccentricity * pulsar.spin[0] < CIRCULAR
                })?;
                let (start, doppler) = frame.clock(seconds)?;
                let start = start - frame.dispersion_delay(job, self.dm.unwrap_or(0.0)) / DAY;
                let orbit = orbits::circular(orbit, start, doppler).ok()?;
                let alone = Ephemeris {
                    orbit: None,
                    ..*pulsar.clone()
                };
                let own = frame
                    .seen(seconds / 2.0, |mjd| spin_at(&alone, mjd))?
                    .period;
                Some((own * orbit.over(seconds).doppler_factor(), orbit))
            }
        }
    }

    /// Its period and acceleration in the middle of that series.
    fn spin_in(&self, job: &Job, frame: &Frame, notes: &mut Vec<Note>) -> (f64, f64) {
        let (seconds, middle) = (span(job, 0), span(job, 0) / 2.0);
        match &self.spin {
            Spun::Seen(seen, at_barycentre) => {
                notes.extend(self.orbit.map(|_| Note::OrbitNotFollowed));
                // Another beam of the same observation has the same period, if it is in the same frame.
                let was_barycentric = *at_barycentre == Some(seen.period);
                let same_time = || {
                    let since = (frame.epoch(middle)? - seen.epoch?) * DAY;
                    let change = seen.acceleration * since / SPEED_OF_LIGHT;
                    (since.abs() < seconds && frame.is_barycentric == Some(was_barycentric))
                        .then_some(seen.period * (1.0 + change))
                };
                let converted = |period| Some(frame.seen(middle, |_| (period, 0.0))?.period);
                let period = same_time().or_else(|| at_barycentre.and_then(converted));
                (period.unwrap_or(seen.period), seen.acceleration)
            }
            Spun::Modelled(pulsar) => {
                let is_followed = |orbit: &Orbit| {
                    orbit.epoch.is_some() && seconds < SHARE_OF_AN_ORBIT * orbit.period
                };
                if pulsar.is_binary && !pulsar.orbit.as_ref().is_some_and(is_followed) {
                    notes.push(Note::OrbitNotFollowed);
                }
                let late = frame.dispersion_delay(job, self.dm.unwrap_or(0.0)) / DAY;
                match frame.seen(middle, |mjd| spin_at(pulsar, mjd.map(|mjd| mjd - late))) {
                    Some(timing) => (timing.period, timing.acceleration),
                    None => spin_at(pulsar, frame.start),
                }
            }
        }
    }

    /// The series of `job` that is nearest to its DM.
    fn series_in(&self, job: &Job) -> Result<usize> {
        let count = job.series_count();
        let dm = self.dm.or((count == 1).then_some(0.0));
        let dm = dm.context("there are several time series, so a DM must say which to fold")?;
        let nearness = |series| job.dm(series).map_or(f64::MIN, |own| -(own - dm).abs());
        Ok(highest((0..count).map(nearness)).0)
    }
}

/// Folds the data of the science 2 `job` at each of `wanted`. The candidates are in that order, less
/// those whose period does not fit the data. It runs on the current rayon pool.
///
/// # Errors
///
/// It fails if none fits or the data cannot be read, and soon after `cancel` is raised.
pub fn fold_given(
    job: &CheckedJob,
    data: &Data,
    wanted: &[Wanted],
    follow_up: &FollowUp,
    cancel: &CancelFlag,
) -> Result<Sifted> {
    let (frame, seconds) = (Frame::new(job, follow_up), span(job, 0));
    let (mut targets, mut notes) = (Vec::new(), Vec::new());
    for one in wanted {
        let (series, in_orbit) = (one.series_in(job)?, one.orbit_in(job, &frame));
        let (period, acceleration) = match in_orbit {
            Some((period, orbit)) => (period, orbit.over(seconds).mean_acceleration()),
            None => one.spin_in(job, &frame, &mut notes),
        };
        let shape = job.shape(series);
        ensure!(
            acceleration.abs() * seconds < 0.01 * SPEED_OF_LIGHT,
            "an acceleration of {acceleration} m/s^2 would change the period by over 1% within the data"
        );
        match (FEWEST_SAMPLES * shape.tsamp..=shape.duration() / 2.0).contains(&period) {
            true => targets.push(Target {
                period,
                acceleration,
                orbit: in_orbit.unzip().1,
                series,
            }),
            false => notes.push(Note::Unfoldable { period }),
        }
    }
    ensure!(
        !targets.is_empty(),
        "no period both spans {FEWEST_SAMPLES} samples and fits twice into the data"
    );
    let samples = Samples::new(job, data, SeriesCache::new(), cancel);
    let (clusters, mut candidates) = given::candidates(&RawReader::new(&samples), &targets)?;
    Ok(Sifted {
        frame: label(job, follow_up, &clusters, &mut candidates),
        candidates,
        notes,
        files: follow_up.files.clone(),
        settings: job.sifting,
        peaks: Vec::new(),
        clusters,
        series: SeriesCache::new(),
        spectrum: None,
    })
}
