//! A share of a job, and `workunit.xml`, which stores it.

use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Hash, Job};

/// Consecutive trials of a job. `search` runs the unit that holds them all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkUnit {
    /// The job, cut down to the series or DMs that `trials` touch.
    pub job: Job,
    /// The trials to run, as `job` numbers them.
    pub trials: Range<usize>,
    /// The number of `job`'s first series in the whole job.
    pub first_series: usize,
}

impl WorkUnit {
    pub fn whole(job: Job) -> WorkUnit {
        WorkUnit {
            trials: 0..job.trial_count(),
            first_series: 0,
            job,
        }
    }

    /// The unit that runs `trials` of the whole job `job`.
    pub fn part(job: &Job, trials: Range<usize>) -> WorkUnit {
        todo!()
    }

    /// The number that `trial` has in the whole job.
    pub fn whole_job_trial(&self, trial: usize) -> usize {
        self.first_series * self.job.accelerations.count + trial
    }

    /// The canonical `workunit.xml`.
    pub fn to_xml(&self) -> String {
        todo!()
    }

    /// Reads and checks a `workunit.xml`.
    pub fn from_xml(bytes: &[u8]) -> Result<WorkUnit> {
        todo!()
    }

    /// Of the canonical text, so the layout of a stored copy does not matter.
    pub fn hash(&self) -> Hash {
        blake3::hash(self.to_xml().as_bytes()).into()
    }
}
