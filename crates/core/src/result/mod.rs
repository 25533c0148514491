//! What a search found, and the `result` file that stores it.

mod lines;
mod templates;
mod text;

use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::job::{Hash, Job};

pub use lines::{LINE_BYTES, Lines, write_trial};
pub use text::{MAX_RESULT_BYTES, Reader, write};

/// The score of an S/N of 1. Scores are S/N values in fixed point.
pub const SCORE_ONE: i32 = 1 << 14;

/// The S/N that a score stands for.
pub fn snr_of(score: i32) -> f64 {
    f64::from(score) / f64::from(SCORE_ONE)
}

/// A trial period that stands out from its neighbours in the periodogram, at one boxcar width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    /// The index of its range of periods in the job.
    pub range: u32,
    /// The index of the trial period in that range.
    pub row: u32,
    /// The boxcar's width, in bins.
    pub width: u32,
    /// The number of bins in the folded profile.
    pub bins: u32,
    /// The period in seconds, at the middle of the observation. In an orbit it is the mean period.
    pub period: f64,
    /// The S/N times [`SCORE_ONE`].
    pub score: i32,
    /// In a trial of a packed series, the number of the template that gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<u32>,
}

impl Peak {
    /// The number of its template in `job`, of whose `trial` it is a peak.
    pub fn template_in(&self, job: &Job, trial: usize) -> usize {
        (self.template).map_or_else(|| job.templates_of(trial).start, |own| own as usize)
    }

    /// The score as an S/N.
    pub fn snr(&self) -> f64 {
        snr_of(self.score)
    }
}

/// A boxcar that stands out in a search for single pulses. They are ordered by their fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Detection {
    /// The index of its DM in the trial.
    pub dm: u32,
    /// Its first stored sample at the top of the band. That may lie before the data.
    pub start: i32,
    /// Its width, in stored samples.
    pub width: u32,
    /// The S/N times [`SCORE_ONE`].
    pub score: i32,
}

impl Detection {
    /// The highest S/N that a pulse of `snr` and `width` may give, with noise, to a boxcar of `other`
    /// width that holds the share `overlap` of it.
    pub fn most_from(snr: f64, width: f64, other: f64, overlap: f64) -> f64 {
        1.5 * snr * overlap * (width / other).sqrt() + 4.0
    }
}

/// The outcome of one trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialResult {
    /// A checksum of every score in the trial's periodograms, so that two results agree only if all
    /// the work behind them does.
    pub digest: u64,
    /// The peaks, ordered by range, then width, then row.
    pub peaks: Vec<Peak>,
    /// The number of peaks or detections left out because the trial had more than it may keep.
    pub dropped: u64,
    /// What a trial for single pulses has in place of peaks, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub detections: Vec<Detection>,
    /// In a trial of a packed series, the digest of each piece. They add up to `digest`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pieces: Vec<u64>,
}

/// The outcomes of consecutive trials. They may be too many for memory, so they are shown one at a
/// time.
pub trait TrialResults {
    /// Shows each to `visit`, in order, until that or the reading fails. Damage may come to light
    /// only at the end, so nothing that was shown counts after an error.
    fn for_each(&self, visit: &mut dyn FnMut(&TrialResult) -> Result<()>) -> Result<()>;
}

impl<T: AsRef<[TrialResult]> + ?Sized> TrialResults for T {
    fn for_each(&self, visit: &mut dyn FnMut(&TrialResult) -> Result<()>) -> Result<()> {
        self.as_ref().iter().try_for_each(visit)
    }
}

/// The outcomes from one number up to another, among those of a whole job.
pub struct SomeResults<'a, T: ?Sized>(pub &'a T, pub Range<usize>);

impl<T: TrialResults + ?Sized> TrialResults for SomeResults<'_, T> {
    fn for_each(&self, visit: &mut dyn FnMut(&TrialResult) -> Result<()>) -> Result<()> {
        let mut numbers = 0..;
        self.0.for_each(&mut |result| match numbers.next() {
            Some(number) if self.1.contains(&number) => visit(result),
            _ => Ok(()),
        })
    }
}

/// The first lines of a result, which say what it answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Heading {
    /// The number of the science version that computed it.
    pub science_version: u32,
    /// The hash of the work unit.
    pub work_unit: Hash,
    /// The number of the first trial in the whole job; the rest follow in order.
    pub first_trial: usize,
    /// The number of trials.
    pub trials: usize,
}
