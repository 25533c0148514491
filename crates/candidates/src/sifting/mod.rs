//! Reduces the many peaks of a search to one candidate for each signal.
//!
//! 1. `gather` reads the peaks, and `clustering` groups those that have the same frequency.
//! 2. `harmonics` finds the clusters that are harmonics of stronger ones, from the peaks alone.
//! 3. `subtract` finds more harmonics, by subtracting the strongest signals from the data.
//! 4. `hidden` finds pulsars that share a cluster with another pulsar's harmonic. If there are any,
//!    steps 2 and 3 run again.
//! 5. `select` applies the filters and folds the strongest clusters.
//!
//! Those are the steps of science 1. After the first, science 2 goes its own way, in `science2`.
//! In both, `label` comes last. `given` makes candidates without a search.
//!
//! Throughout, a harmonic is any cluster that a stronger signal causes: at a multiple or a rational
//! fraction of its frequency, or in a side lobe of one of those.

mod candidate;
mod clustering;
mod gather;
mod given;
mod harmonics;
mod hidden;
mod label;
mod note;
mod science2;
mod select;
mod subtract;
#[cfg(test)]
mod tests;
mod threshold;

use std::fmt;

use anyhow::Result;
use pulsefold_core::job::{Job, MAX_SIFTED_PEAKS, Sifting, check_settings};
use pulsefold_core::result::TrialResults;
use pulsefold_core::{CheckedJob, Science};
use pulsefold_input::Data;
use pulsefold_support::cancel::CancelFlag;

pub use self::candidate::{Candidate, Flag};
pub use self::given::{Spun, Wanted, fold_given};
pub use self::note::Note;
pub use self::threshold::threshold;
use crate::cluster::{Cluster, Detection, span};
use crate::folding::raw::RawReader;
use crate::folding::samples::{Samples, SeriesCache};
use crate::follow_up::{FollowUp, Frame, HandOver};
use crate::spectrum::Spectrum;

/// The candidates of a search, with all that is needed to write their files.
///
/// It keeps the time series of the folded candidates, up to 192 MiB, so that writing need not
/// dedisperse them again. Move `candidates` out of it to keep only those.
#[derive(Clone)]
pub struct Sifted {
    /// The candidates, with the best first.
    pub candidates: Vec<Candidate>,
    /// Warnings and hints for the user, which have not been logged.
    pub notes: Vec<Note>,
    /// The frame that the periods are in.
    pub frame: Frame,
    /// The files for other programs that are wanted.
    pub(crate) files: Vec<HandOver>,
    /// The settings with which the peaks were sifted.
    pub(crate) settings: Sifting,
    /// The peaks that were sifted, by increasing period.
    pub(crate) peaks: Vec<Detection>,
    /// Every cluster, with the strongest first. A cluster's index here is its rank.
    pub(crate) clusters: Vec<Cluster>,
    /// The series that the JSON files are folded from, as far as they fitted in the cache.
    pub(crate) series: SeriesCache,
    /// In science 2, the spectrum at DM 0.
    pub(crate) spectrum: Option<Spectrum>,
}

/// Leaves out the peaks, clusters and series, which can be millions of numbers.
impl fmt::Debug for Sifted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Sifted")
            .field("candidates", &self.candidates)
            .field("notes", &self.notes)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

impl Sifted {
    /// Whether the candidates' periods were given, and not searched for.
    pub(crate) fn is_given(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.is_given)
    }

    /// A sentence on the frame and the epoch of the periods, unless there is no candidate.
    pub fn frame_note(&self, job: &Job) -> Option<String> {
        let middle = span(job, 0) / 2.0;
        (!self.candidates.is_empty()).then(|| self.frame.describe(middle))
    }
}

/// Sifts the peaks in `trials`, which are the results of all the job's trials in order, and folds
/// the strongest candidates.
///
/// It follows `settings` and not the job's own, so a finished search can be sifted again. It logs
/// nothing, writes nothing, and runs on the current rayon pool.
///
/// # Errors
///
/// It fails if a setting is out of range or the data cannot be read, and with
/// [`Cancelled`](pulsefold_support::cancel::Cancelled) soon after `cancel` is raised.
pub fn sift(
    job: &CheckedJob,
    data: &Data,
    trials: &(impl TrialResults + ?Sized),
    (settings, follow_up): (&Sifting, &FollowUp),
    cancel: &CancelFlag,
) -> Result<Sifted> {
    check_settings(&job.dereddening, &job.ranges, settings)?;
    cancel.check()?;
    let samples = Samples::new(job, data, SeriesCache::new(), cancel);
    let gathered = gather::gather(job, settings, trials, MAX_SIFTED_PEAKS, cancel)?;
    let mut clusters = clustering::clusters(job, settings, &gathered.peaks, cancel)?;
    let reader = RawReader::new(&samples);
    let candidates = || match job.science {
        Science::One => by_strength(&samples, (settings, follow_up), &mut clusters),
        Science::Two => science2::candidates(&reader, (settings, follow_up), &mut clusters),
    };
    let (candidates, spectrum) = rayon::join(candidates, || Spectrum::measure(&reader));
    drop(reader);
    let (mut candidates, spectrum) = (candidates?, spectrum?);
    let frame = label::label(job, follow_up, &clusters, &mut candidates);

    let mut series = samples.into_cache();
    let folds = || candidates.iter().filter_map(|c| c.folded.as_ref());
    series.retain(|&index, _| folds().any(|folded| folded.series == index));
    cancel.check()?;
    let mut notes = note::notes(job, &gathered, &clusters, &candidates);
    notes.retain(|note| settings.fold.is_none() || !matches!(note, Note::NotAllFolded { .. }));
    if let Some(spectrum) = &spectrum {
        notes.extend(note::of_science_2(job, &gathered, spectrum));
    }
    Ok(Sifted {
        notes,
        frame,
        files: follow_up.files.clone(),
        spectrum,
        candidates,
        settings: *settings,
        peaks: gathered.peaks,
        clusters,
        series,
    })
}

/// Marks the harmonics among `clusters` as science 1 does, and returns the candidates with the
/// strongest first.
fn by_strength(
    samples: &Samples,
    (settings, follow_up): (&Sifting, &FollowUp),
    clusters: &mut Vec<Cluster>,
) -> Result<Vec<Candidate>> {
    let mark_harmonics = |clusters: &mut [Cluster]| {
        harmonics::mark(samples.job, settings, clusters, samples.cancel)?;
        subtract::mark(samples, settings, clusters)
    };
    mark_harmonics(clusters)?;
    if hidden::uncover(samples, clusters)? {
        mark_harmonics(clusters)?;
    }
    select::candidates(samples, (settings, follow_up), clusters)
}
