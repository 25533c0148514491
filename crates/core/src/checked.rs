//! A job that has passed every check.

use std::ops::{Deref, Range};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::job::{Bank, Filterbank, Grid, Input, Job, Packing, PulseInput, PulseSearch};
use crate::plan;
use crate::plan::pulses::PulseTrials;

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

    /// The number of trials of both kinds.
    pub fn trial_count(&self) -> usize {
        let pulses = self.pulses.as_ref().map(PulseTrials::new);
        self.periodic_trials() + pulses.map_or(0, |trials| trials.count())
    }

    /// The run of [`Job::stored_count`] that `trials` read. There is at least one trial.
    pub fn stored_for(&self, trials: &Range<usize>) -> Range<usize> {
        let piece = |trial: usize| match trial.checked_sub(self.periodic_trials()) {
            None => self.series_of(trial),
            Some(own) => (self.series_count() + own).min(self.stored_count() - 1),
        };
        piece(trials.start)..piece(trials.end - 1) + 1
    }

    /// The same job without its search for single pulses, if it has periodic trials.
    pub fn periodic(&self) -> Option<CheckedJob> {
        (self.is_periodic()).then(|| self.keeping(0..self.series_count(), None))
    }

    /// The same job with only the run `stored` of [`Job::stored_count`], which is not empty, and with
    /// only the `orbits` that are named, if any are. Leaving those out cannot make a check fail.
    pub(crate) fn keeping(&self, stored: Range<usize>, orbits: Option<Range<usize>>) -> CheckedJob {
        let count = self.series_count();
        let pulses = (self.pulses.as_ref().filter(|_| stored.end > count)).map(|search| {
            let own = stored.start.saturating_sub(count)..stored.end - count;
            let input = match &search.input {
                PulseInput::Series(all) => PulseInput::Series(all[own].to_vec()),
                whole => whole.clone(),
            };
            PulseSearch { input, ..*search }
        });
        let series = stored.start..stored.end.min(count);
        if series.is_empty() {
            return CheckedJob(Job {
                observation: self.observation.clone(),
                input: Input::Series(Vec::new()),
                accelerations: Grid::ZERO,
                orbits: None,
                packing: None,
                zap: Vec::new(),
                ranges: Vec::new(),
                pulses,
                ..self.0
            });
        }
        let packing = self.packing.as_ref().map(|packing| Packing {
            bits: packing.bits,
            hashes: (packing.hashes.get(series.clone()).unwrap_or_default()).to_vec(),
        });
        let orbits = self.orbits.as_ref().map(|bank| match orbits {
            None => bank.clone(),
            Some(own) => Bank {
                count: bank.count,
                first: own.start,
                held: bank.held[own.start - bank.first..own.end - bank.first].to_vec(),
            },
        });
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
            orbits,
            packing,
            zap: self.zap.clone(),
            ranges: self.ranges.clone(),
            pulses,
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
