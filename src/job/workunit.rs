//! A share of a job, and `workunit.xml`, which stores it.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Filterbank, Hash, Input, Job, MAX_SERIES, xml};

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
        let per_series = job.accelerations.count;
        let series = trials.start / per_series..trials.end.div_ceil(per_series);
        let skipped = series.start * per_series;
        let input = match &job.input {
            Input::Series(all) => Input::Series(all[series.clone()].to_vec()),
            Input::Filterbank(bank) => Input::Filterbank(Filterbank {
                freqs: bank.freqs.clone(),
                dms: bank.dms[series.clone()].to_vec(),
                ..*bank
            }),
        };
        WorkUnit {
            job: Job {
                observation: job.observation.clone(),
                input,
                zap: job.zap.clone(),
                ranges: job.ranges.clone(),
                ..*job
            },
            trials: trials.start - skipped..trials.end - skipped,
            first_series: series.start,
        }
    }

    /// The number that `trial` has in the whole job.
    pub fn whole_job_trial(&self, trial: usize) -> usize {
        self.first_series * self.job.accelerations.count + trial
    }

    /// The canonical `workunit.xml`.
    pub fn to_xml(&self) -> String {
        xml::write(self)
    }

    /// Reads a `workunit.xml` and checks its values. Whether the plan is within its limits is for
    /// `plan::check` to say.
    pub fn from_xml(bytes: &[u8]) -> Result<WorkUnit> {
        let unit = xml::read(bytes)?;
        unit.job.check_values()?;
        let (Range { start, end }, count) = (&unit.trials, unit.job.trial_count());
        ensure!(
            start < end && *end <= count,
            "trials {start} to {end} are not among the {count} that the work unit describes"
        );
        ensure!(
            unit.first_series <= MAX_SERIES,
            "first_series is past the limit of {MAX_SERIES}"
        );
        Ok(unit)
    }

    /// Of the canonical text, so the layout of a stored copy does not matter.
    pub fn hash(&self) -> Hash {
        blake3::hash(self.to_xml().as_bytes()).into()
    }
}
