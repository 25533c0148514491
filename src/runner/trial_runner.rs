//! The trait through which the pipeline has its trials computed.

use std::path::Path;

use anyhow::Result;
use pulsefold_core::CheckedJob;
use pulsefold_engine::Timings;
use pulsefold_input::Data;

use super::host::{Halt, Host};
use super::progress::Progress;

/// What a runner is to compute.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub job: &'a CheckedJob,
    pub data: &'a Data,
    /// Where to write the first trial's periodogram, if anywhere. Only workers do this.
    pub periodogram: Option<&'a Path>,
}

/// A way to compute trials: in this process, or in supervised workers.
pub trait TrialRunner: Send {
    /// Gets ready while the samples are still being read. `resumed` is the progress of a task's
    /// earlier runs, where the work unit is known by then.
    fn prepare(&mut self, _resumed: Option<&Progress>) -> Result<()> {
        Ok(())
    }

    /// Gets readier still, for a `job` that lacks only what reading its samples will tell.
    fn rehearse(&mut self, _job: &CheckedJob) -> Result<()> {
        Ok(())
    }

    /// Finishes the open trials of `progress`, and writes the checkpoint whenever one is due.
    fn run(
        &mut self,
        work: Work,
        progress: &mut Progress,
        host: &mut dyn Host,
    ) -> Result<Vec<Outcome>, Halt>;
}

/// What was done on one target.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub name: String,
    pub trials: usize,
    /// Seconds from the start of the last worker until its engine was open.
    pub start_seconds: f64,
    pub timings: Timings,
}

/// Adds each stage's seconds in `more` to those in `totals`.
pub fn add_timings(totals: &mut Timings, more: Timings) {
    for (stage, seconds) in more {
        match totals.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, total)) => *total += seconds,
            None => totals.push((stage, seconds)),
        }
    }
}

/// How long a chunk of trial periods should take. The chunk in hand is all that a quit loses.
pub fn chunk_seconds(host: &dyn Host) -> f64 {
    (host.checkpoint_period() / 4.0).clamp(0.001, 1.0)
}
