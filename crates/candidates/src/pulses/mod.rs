//! Reduces the detections of a search for single pulses to one event for each burst.
//!
//! 1. `gather` reads the detections into slices of time.
//! 2. `group` takes them strongest first. One that no event explains is measured in the samples
//!    (`cutout`, `measure`), which gives a new event and any reason to set it aside.
//! 3. `sources` joins the events of one DM, and looks for their `period`.

mod band;
mod cutout;
mod event;
mod gather;
mod group;
mod measure;
mod period;
mod sources;

use anyhow::{Context, Result};
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{PulseInput, Sifting};
use pulsefold_core::plan::pulses::PulseSignificance;
use pulsefold_core::result::{SomeResults, TrialResults};
use pulsefold_input::Data;
use pulsefold_support::cancel::CancelFlag;

use self::band::Band;
pub(crate) use self::cutout::{Cutout, Reader};
pub(crate) use self::event::Hit;
pub use self::event::{Event, Reason};
pub use self::period::Period;
pub use self::sources::Source;
use crate::sifting::Candidate;

/// What a search for single pulses found.
#[derive(Clone, Debug, PartialEq)]
pub struct Pulses {
    /// The events that may be from the sky, strongest first.
    pub events: Vec<Event>,
    /// Those that are taken for interference, strongest first.
    pub set_aside: Vec<Event>,
    /// The sources that have several events or a periodic candidate, with the strongest event first.
    pub sources: Vec<Source>,
    /// The S/N at which the events end.
    pub threshold: f64,
    /// The number of events that noise would give above that.
    pub false_alarms: f64,
    /// The most events that get a plot.
    pub(crate) plots: usize,
    /// Every detection that was gathered.
    pub(crate) hits: Vec<Hit>,
    /// The seconds by which a pulse of DM 1 reaches the middle of the band later than the top.
    pub(crate) pivot: f64,
}

/// The number of events that get a plot, unless the user says otherwise.
const PLOTS: usize = 50;

/// Makes the events of `job` from `trials`, which are the results of all its trials in order, and ties
/// them to its periodic `candidates`. It runs on the current rayon pool.
///
/// # Errors
///
/// As for [`sift`](crate::sift).
pub fn sift_pulses(
    job: &CheckedJob,
    data: &Data,
    trials: &(impl TrialResults + ?Sized),
    (settings, candidates): (&Sifting, &[Candidate]),
    cancel: &CancelFlag,
) -> Result<Pulses> {
    settings.check()?;
    let search = job
        .pulses
        .as_ref()
        .context("the job has no single pulses")?;
    let significance = PulseSignificance::new(search, job.observation.band);
    let threshold = significance
        .listed_from(settings, !job.is_periodic())
        .max(search.smin);
    let band = Band::new(search, job.observation.band);
    let own = SomeResults(trials, job.periodic_trials()..usize::MAX);
    let slices = gather::gather(search, &band, &own, cancel)?;
    let mut all = match &search.input {
        PulseInput::Filterbank(filterbank) => {
            let reader = Reader::new(job, data)?;
            let mut all = group::in_filterbank(&slices, &band, &reader, threshold, cancel)?;
            all.extend(
                filterbank
                    .blanks
                    .iter()
                    .map(|blank| Event::of_blank(blank, filterbank)),
            );
            all
        }
        PulseInput::Series(series) => group::in_series(&slices, &band, series, threshold, cancel)?,
    };
    for event in &mut all {
        event.false_alarms = significance.false_alarms(event.snr_search);
    }
    all.sort_by(|a, b| b.snr.total_cmp(&a.snr));
    let (mut events, set_aside): (Vec<_>, _) =
        all.into_iter().partition(|one| one.reason.is_none());
    Ok(Pulses {
        sources: sources::find(job, &band, &mut events, candidates, cancel)?,
        events,
        set_aside,
        threshold,
        false_alarms: significance.false_alarms(threshold),
        plots: settings.fold.unwrap_or(PLOTS),
        pivot: band.pivot,
        hits: slices.all.concat(),
    })
}
