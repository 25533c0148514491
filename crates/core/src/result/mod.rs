//! What a search found, and the `result` file that stores it.

mod text;

use serde::{Deserialize, Serialize};

use crate::job::Hash;

pub use text::MAX_RESULT_BYTES;

/// A score is an S/N times this.
pub const SCORE_ONE: i32 = 1 << 14;

/// The S/N that a score stands for.
pub fn snr_of(score: i32) -> f64 {
    f64::from(score) / f64::from(SCORE_ONE)
}

/// A local best of the periodogram at one width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    /// Index into the job's ranges.
    pub range: u32,
    /// Index of the trial period in that range.
    pub row: u32,
    /// Boxcar width in bins.
    pub width: u32,
    /// Bins in the folded profile.
    pub bins: u32,
    /// Seconds, at mid-observation.
    pub period: f64,
    pub score: i32,
}

impl Peak {
    pub fn snr(&self) -> f64 {
        snr_of(self.score)
    }
}

/// The outcome of one trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialResult {
    /// Depends on every score of the trial.
    pub digest: u64,
    /// Ordered by range, then width, then row.
    pub peaks: Vec<Peak>,
    /// Peaks left out because the trial had more than the job's `max_peaks`.
    pub dropped: u64,
}

/// The outcome of a work unit.
#[derive(Clone, Debug, PartialEq)]
pub struct SearchResult {
    pub science_version: u32,
    pub work_unit: Hash,
    /// The number of the first trial in the whole job; the rest follow in order.
    pub first_trial: usize,
    pub trials: Vec<TrialResult>,
}
