//! Joining events into sources: by a periodic candidate's DM and phase, and then by DM alone.

use anyhow::Result;
use pulsefold_core::job::{DISPERSION_CONSTANT, Input, Job, PulseInput};
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::band::Band;
use super::event::Event;
use super::period::{self, Period};
use crate::folding::Folded;
use crate::sifting::{Candidate, Flag};

/// Two DMs are the same if they are within this many times their doubts.
const SAME_DM: f64 = 3.0;
/// A bin of a folded profile is on the pulse if it has this S/N.
const ON_PULSE: f32 = 5.0;

/// Events that have one origin.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The indices of its events, strongest first.
    pub events: Vec<usize>,
    /// The mean of their DMs, in which the surest count most.
    pub dm: Option<f64>,
    /// The period that best divides their spacings, if there are three or more.
    pub period: Option<Period>,
    /// The number of the periodic candidate at whose DM and phase they arrive, and its period.
    pub candidate: Option<(usize, f64)>,
}

impl Source {
    /// A period of the spacings is taken as real below this chance.
    pub const SIGNIFICANT: f64 = 0.01;

    /// The period of its candidate, or else that of its spacings if chance would hardly give it.
    pub fn likely_period(&self) -> Option<f64> {
        let own = self.period.filter(|own| own.chance < Source::SIGNIFICANT);
        (self.candidate.map(|(_, period)| period)).or(own.map(|own| own.seconds.value))
    }
}

/// The sources of `events`, which are strongest first. Each event is told its source.
pub fn find(
    job: &Job,
    band: &Band,
    events: &mut [Event],
    candidates: &[Candidate],
    cancel: &CancelFlag,
) -> Result<Vec<Source>> {
    let mut left = Vec::from_iter(0..events.len());
    let mut groups = Vec::new();
    for (number, candidate) in candidates.iter().enumerate() {
        let Some(folded) = &candidate.folded else {
            continue;
        };
        let (pulsar, at_dm) = (Pulsar::new(job, band, folded), left.iter().copied());
        let at_dm = Vec::from_iter(at_dm.filter(|&index| pulsar.has_dm_of(&events[index])));
        let in_phase = at_dm
            .iter()
            .copied()
            .filter(|&index| pulsar.has_phase_of(&events[index]));
        let in_phase = Vec::from_iter(in_phase);
        // A few bright pulses give a transient candidate at almost any period.
        let is_tied = match candidate.flag {
            None => !in_phase.is_empty() && 3 * in_phase.len() >= at_dm.len(),
            Some(Flag::Transient) => in_phase.len() >= 5 && 5 * in_phase.len() >= 4 * at_dm.len(),
            Some(_) => false,
        };
        if is_tied {
            left.retain(|index| in_phase.binary_search(index).is_err());
            groups.push((in_phase, Some((number, folded.period.value))));
        }
    }
    let by_dm = by_dm(band, events, left).into_iter();
    groups.extend(by_dm.filter(|own| own.len() > 1).map(|own| (own, None)));
    groups.sort_by_key(|(own, _)| own[0]);

    let describe = |(own, candidate): (Vec<usize>, _)| {
        cancel.check()?;
        let each = || own.iter().map(|&index| &events[index]);
        let dm = mean_dm(band, each());
        // An error in DM leaves the time in the middle of the band as it is.
        let times =
            Vec::from_iter(each().map(|event| event.time() + event.dm_or_zero() * band.pivot));
        let mut widths = Vec::from_iter(each().map(|event| event.width));
        widths.sort_by(f64::total_cmp);
        Ok(Source {
            dm: events[own[0]].dm.map(|_| dm),
            period: period::find(&times, widths[widths.len() / 2]),
            events: own,
            candidate,
        })
    };
    let sources: Vec<Source> = groups
        .into_par_iter()
        .map(describe)
        .collect::<Result<_>>()?;
    for (number, source) in sources.iter().enumerate() {
        (source.events.iter()).for_each(|&index| events[index].source = Some(number));
    }
    Ok(sources)
}

/// How far the DM of `event` may be from its source's. Without a band, that is a guess.
fn doubt(band: &Band, event: &Event) -> f64 {
    match band.sweep > 0.0 {
        true => band.dm_doubt(event),
        false => 1.0 + 0.03 * event.dm_or_zero().abs(),
    }
}

fn mean_dm<'a>(band: &Band, events: impl Iterator<Item = &'a Event>) -> f64 {
    let add = |(sum, weights): (f64, f64), event: &Event| {
        let weight = 1.0 / (doubt(band, event) * doubt(band, event));
        (sum + weight * event.dm_or_zero(), weights + weight)
    };
    let (sum, weights) = events.fold((0.0, 0.0), add);
    sum / weights
}

/// Groups the events `indices`. Each joins the nearest group whose first event has its DM.
fn by_dm(band: &Band, events: &[Event], indices: Vec<usize>) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for index in indices {
        let distance = |group: &Vec<usize>| {
            let (first, own) = (&events[group[0]], &events[index]);
            (first.dm_or_zero() - own.dm_or_zero()).abs()
                / libm::hypot(doubt(band, first), doubt(band, own))
        };
        let near = groups.iter_mut().map(|group| (distance(group), group));
        match near
            .filter(|(far, _)| *far <= SAME_DM)
            .min_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((_, group)) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    groups
}

/// A folded candidate, as events are compared with it.
struct Pulsar<'a> {
    band: &'a Band,
    folded: &'a Folded,
    profile: Vec<f32>,
    /// The DM of the folded series, and the seconds by which its times are later than the events'.
    dm: f64,
    later: f64,
}

impl<'a> Pulsar<'a> {
    fn new(job: &Job, band: &'a Band, folded: &'a Folded) -> Pulsar<'a> {
        let dm = job.dm(folded.series).unwrap_or(0.0);
        let lag = match (&job.input, job.pulses.as_ref().map(|search| &search.input)) {
            (Input::Filterbank(periodic), Some(PulseInput::Filterbank(own))) => {
                let top = periodic.freqs[0];
                DISPERSION_CONSTANT * (1.0 / (top * top) - 1.0 / (own.top * own.top))
            }
            _ => 0.0,
        };
        Pulsar {
            band,
            folded,
            profile: folded.profile(),
            dm,
            later: dm * lag,
        }
    }

    fn has_dm_of(&self, event: &Event) -> bool {
        let (dm, error) = (self.folded.dm).map_or((self.dm, 0.0), |fit| (fit.value, fit.error));
        let shape = Some(self.folded.width() / 4.0 / self.band.sweep).filter(|own| own.is_finite());
        let own = error.max(shape.unwrap_or(0.0));
        (event.dm_or_zero() - dm).abs() <= SAME_DM * libm::hypot(own, doubt(self.band, event))
    }

    fn has_phase_of(&self, event: &Event) -> bool {
        let Folded {
            spin, off_pulse, ..
        } = self.folded;
        let time = event.peak + (event.dm_or_zero() - self.dm) * self.band.pivot;
        let (bins, pulse) = (self.profile.len() as f64, off_pulse.pulse);
        let bin = (spin.phase(time + self.later) * bins).rem_euclid(bins);
        let apart =
            (bin - pulse.start as f64 - pulse.width as f64 / 2.0 + bins / 2.0).rem_euclid(bins);
        let reach = 1.5 * pulse.width as f64 + event.width / 2.0 / spin.period * bins;
        let is_on = self.profile[bin as usize % self.profile.len()] > ON_PULSE;
        event.width < spin.period / 2.0 && ((apart - bins / 2.0).abs() <= reach || is_on)
    }
}
