//! A share of a job, and `workunit.xml`, which stores it.

mod element;
#[cfg(test)]
mod tests;
mod xml;
mod xml_orbits;
mod xml_pulses;
mod xml_series;

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::checked::CheckedJob;
use crate::job::{Hash, MAX_SERIES};
use crate::result::Heading;

/// No larger file is read as a work unit.
pub const MAX_WORK_UNIT_BYTES: u64 = 64 << 20;

/// Consecutive trials of a job. `search` runs the work unit that holds them all.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkUnit {
    /// The job, cut down to the series or DMs, and the orbits, that `trials` touch.
    pub job: CheckedJob,
    /// The trials to run, as `job` numbers them.
    pub trials: Range<usize>,
    /// The number of `job`'s first series in the whole job. If it has only single pulses, this is
    /// the number that its first trial has there.
    pub first_series: usize,
}

impl WorkUnit {
    /// The work unit that runs every trial of `job`.
    pub fn whole(job: CheckedJob) -> WorkUnit {
        WorkUnit {
            trials: 0..job.trial_count(),
            first_series: 0,
            job,
        }
    }

    /// The work unit that runs `trials` of the whole job `job`.
    pub fn part(job: &CheckedJob, trials: Range<usize>) -> WorkUnit {
        let stored = job.stored_for(&trials);
        let (skipped, first_series) = match stored.start.checked_sub(job.series_count()) {
            None => (stored.start * job.trials_per_series(), stored.start),
            Some(own) => (job.periodic_trials() + own, job.periodic_trials() + own),
        };
        let orbits = (trials.end <= job.periodic_trials()).then(|| job.templates_for(&trials));
        WorkUnit {
            trials: trials.start - skipped..trials.end - skipped,
            first_series,
            job: job.keeping(stored, orbits),
        }
    }

    /// The number that `trial` has in the whole job.
    pub fn whole_job_trial(&self, trial: usize) -> usize {
        self.first_series * self.job.trials_per_series() + trial
    }

    /// The heading of this work unit's result.
    pub fn heading(&self) -> Heading {
        Heading {
            science_version: self.job.science.number(),
            work_unit: self.hash(),
            first_trial: self.whole_job_trial(self.trials.start),
            trials: self.trials.len(),
        }
    }

    /// The text of `workunit.xml`, which is the same for equal work units.
    pub fn to_xml(&self) -> String {
        xml::write(&self.job, &self.trials, self.first_series)
    }

    /// Reads a `workunit.xml` and checks it.
    pub fn from_xml(bytes: &[u8]) -> Result<WorkUnit> {
        ensure!(!bytes.is_empty(), "the work unit is empty");
        ensure!(
            bytes.len() as u64 <= MAX_WORK_UNIT_BYTES,
            "the work unit is past the limit of {} MiB",
            MAX_WORK_UNIT_BYTES >> 20
        );
        let (job, trials, first_series) = xml::read(bytes)?;
        let job = CheckedJob::new(job)?;
        let (Range { start, end }, count) = (&trials, job.trial_count());
        ensure!(
            start < end && *end <= count,
            "trials {start} to {end} are not among the {count} that the work unit describes"
        );
        let periodic = *start..job.periodic_trials().min(*end);
        if let Some(bank) = job.orbits.as_ref().filter(|_| !periodic.is_empty()) {
            let needed = job.templates_for(&periodic);
            ensure!(
                bank.first <= needed.start && needed.end <= bank.first + bank.held.len(),
                "trials {start} to {end} need orbits that the work unit lacks"
            );
        }
        ensure!(
            (job.packing.as_ref()).is_none_or(|packing| !packing.hashes.is_empty()),
            "the packed series have no hashes"
        );
        let most = match job.is_periodic() {
            true => MAX_SERIES,
            false => usize::MAX / 2,
        };
        ensure!(
            first_series <= most,
            "first_series is past the limit of {most}"
        );
        Ok(WorkUnit {
            job,
            trials,
            first_series,
        })
    }

    /// The hash of [`WorkUnit::to_xml`]. It identifies the work unit, however a stored copy has
    /// been laid out or encoded since.
    pub fn hash(&self) -> Hash {
        blake3::hash(self.to_xml().as_bytes()).into()
    }
}
