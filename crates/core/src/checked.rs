//! A job that has passed every check.

use std::ops::{Deref, Range};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::job::{Filterbank, Input, Job};
use crate::plan;

/// A job whose values make sense and whose plan is within the limits. Only [`CheckedJob::new`] makes
/// one, and it cannot be changed, so code that takes one need not check anything again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Job")]
pub struct CheckedJob(Job);

impl CheckedJob {
    /// Checks `job`. An error names the setting at fault, and comes quickly whatever the numbers.
    pub fn new(job: Job) -> Result<CheckedJob> {
        job.check_values()?;
        plan::check(&job)?;
        Ok(CheckedJob(job))
    }

    /// The same job with only the time series or DMs `series`, of which there is at least one.
    /// Leaving series out cannot make a check fail.
    pub(crate) fn keeping(&self, series: Range<usize>) -> CheckedJob {
        let input = match &self.input {
            Input::Series(all) => Input::Series(all[series].to_vec()),
            Input::Filterbank(filterbank) => Input::Filterbank(Filterbank {
                freqs: filterbank.freqs.clone(),
                dms: filterbank.dms[series].to_vec(),
                stretches: filterbank.stretches.clone(),
                ..*filterbank
            }),
        };
        CheckedJob(Job {
            observation: self.observation.clone(),
            input,
            zap: self.zap.clone(),
            ranges: self.ranges.clone(),
            ..self.0
        })
    }
}

impl TryFrom<Job> for CheckedJob {
    type Error = anyhow::Error;

    fn try_from(job: Job) -> Result<CheckedJob> {
        CheckedJob::new(job)
    }
}

impl Deref for CheckedJob {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.0
    }
}
