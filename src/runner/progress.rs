//! Which trials are done, how far the others have come, and keeping that on disk.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use pulsefold_core::WorkUnit;
use pulsefold_core::plan::Costs;
use pulsefold_core::result::{TrialResult, TrialResults};
use pulsefold_engine::TrialState;
use pulsefold_engine::audit::Earlier;
use rangemap::RangeSet;

use super::checkpoint::{Checkpoint, State};
use super::host::Host;

/// While the checkpoint cannot be written, memory holds this many entries of finished trials.
const MOST_ENTRIES_WAITING: usize = 8;

/// The progress of one work unit. A trial is *open* until its outcome has been entered.
pub struct Progress {
    open: RangeSet<usize>,
    state: State,
    checkpoint: Checkpoint,
    /// The operations of each trial, and of all that the work unit has.
    costs: Costs,
    total: f64,
    finished_share: f64,
    /// The highest fraction told so far.
    fraction: f64,
    unsaved: bool,
    /// If the last attempt to write failed, the entries that were waiting then.
    blocked: Option<usize>,
    /// The processor time that workers have used in this run, in seconds.
    pub worker_seconds: f64,
}

impl Progress {
    /// The progress of `unit`, resumed from the file `checkpoint` as far as that is sound.
    pub fn open(unit: &WorkUnit, checkpoint: Option<&Path>) -> Progress {
        let costs = Costs::new(&unit.job);
        let mut progress = Progress {
            open: RangeSet::from([unit.trials.clone()]),
            state: State::default(),
            checkpoint: Checkpoint::new(checkpoint, unit.job.science, unit.hash()),
            total: costs.operations(&unit.trials),
            costs,
            finished_share: 0.0,
            fraction: 0.0,
            unsaved: false,
            blocked: None,
            worker_seconds: 0.0,
        };
        if let Err(error) = progress.resume(&unit.trials) {
            log::warn!("the checkpoint {error:#}; starting from the beginning");
        }
        progress
    }

    /// The progress of a work unit whose result exists already. It holds no outcomes.
    pub fn of_finished(unit: &WorkUnit) -> Progress {
        Progress {
            open: RangeSet::new(),
            finished_share: 1.0,
            ..Progress::open(unit, None)
        }
    }

    fn resume(&mut self, trials: &Range<usize>) -> Result<()> {
        self.state = self.checkpoint.resume(trials)?;
        let mut done = 0;
        for finished in self.checkpoint.trials() {
            done += finished.len();
            self.finished_share += self.share_of(&finished);
            self.open.remove(finished);
        }
        let percent = 100.0 * self.fraction_done();
        if percent > 0.0 {
            let all = trials.len();
            log::info!("resuming at {percent:.1}%, with {done} of {all} trials done");
        }
        Ok(())
    }

    fn share(&self, trial: usize) -> f64 {
        self.share_of(&(trial..trial + 1))
    }

    fn share_of(&self, trials: &Range<usize>) -> f64 {
        self.costs.operations(trials) / self.total
    }

    pub fn is_open(&self, trial: usize) -> bool {
        self.open.contains(&trial)
    }

    /// The trials that are not finished.
    pub fn open_trials(&self) -> &RangeSet<usize> {
        &self.open
    }

    /// Those of `trials` that have begun, each with the state from which it carries on.
    pub fn begun(&self, trials: Range<usize>) -> impl Iterator<Item = (usize, TrialState)> {
        let begun = self.state.begun.range(trials);
        begun.map(|(&trial, state)| (trial, state.clone()))
    }

    /// Enters the new state of a trial, and returns its old one. Returns `None` if nothing changes.
    pub fn advance(&mut self, trial: usize, state: TrialState) -> Option<TrialState> {
        let fresh = TrialState::default();
        let is_new = state != *self.state.begun.get(&trial).unwrap_or(&fresh);
        (self.is_open(trial) && is_new).then(|| {
            self.unsaved = true;
            self.state.begun.insert(trial, state).unwrap_or_default()
        })
    }

    /// Enters the outcome of a trial, and returns its last state. Returns `None` if it was not open.
    pub fn finish(&mut self, trial: usize, result: TrialResult) -> Option<TrialState> {
        self.is_open(trial).then(|| {
            self.open.remove(trial..trial + 1);
            self.checkpoint.add(trial, result);
            self.finished_share += self.share(trial);
            self.unsaved = true;
            self.state.begun.remove(&trial).unwrap_or_default()
        })
    }

    /// Puts trials back to earlier states after a wrong answer, and rewrites the checkpoint at once.
    pub fn withdraw(&mut self, earlier: Earlier) {
        for (trial, state) in earlier {
            self.checkpoint.withdraw(trial);
            if !self.is_open(trial) {
                self.open.insert(trial..trial + 1);
                self.finished_share -= self.share(trial);
            }
            match state == TrialState::default() {
                true => self.state.begun.remove(&trial),
                false => self.state.begun.insert(trial, state),
            };
        }
        if !self.save() && self.checkpoint.path().is_some() {
            log::warn!("removing the checkpoint, which may hold wrong answers");
            self.checkpoint.remove();
        }
        // The host has not been told of this checkpoint, so the next one that is due must be written.
        self.unsaved = true;
    }

    /// The share of the operations that is done. It never falls, even when work is withdrawn.
    pub fn fraction_done(&mut self) -> f64 {
        let begun = self.state.begun.iter();
        let partial: f64 = begun.map(|(&t, s)| self.share(t) * s.fraction_done()).sum();
        self.fraction = self.fraction.max(self.finished_share + partial).min(1.0);
        self.fraction
    }

    /// Device failures since the last progress, over all the runs of a BOINC task.
    pub fn failures(&self) -> u32 {
        self.state.failures
    }

    pub fn set_failures(&mut self, failures: u32) {
        self.state.failures = failures;
    }

    /// Whether there is progress that the checkpoint lacks.
    pub fn has_unsaved(&self) -> bool {
        self.unsaved && self.checkpoint.path().is_some()
    }

    /// Writes the checkpoint, and returns whether that worked. A failure leaves what it held.
    pub fn save(&mut self) -> bool {
        let is_saved = self.checkpoint.path().is_some() && self.write(true).is_ok();
        self.unsaved &= !is_saved;
        is_saved
    }

    /// Moves finished trials from memory to the disk, once there are enough. It fails only if the
    /// disk has refused them for so long that memory is full too.
    pub fn spill(&mut self) -> Result<()> {
        let waiting = self.checkpoint.entries_waiting();
        if waiting <= self.blocked.unwrap_or(0) {
            return Ok(());
        }
        match self.write(false) {
            Err(error) if waiting >= MOST_ENTRIES_WAITING => {
                Err(error.context("there is no room for more finished trials"))
            }
            _ => Ok(()),
        }
    }

    /// Writes to the checkpoint, and warns of the first failure in a row.
    fn write(&mut self, is_save: bool) -> Result<()> {
        let outcome = self.checkpoint.write(&self.state, is_save);
        if let (Err(error), None) = (&outcome, self.blocked) {
            log::warn!("{error:#}; what was saved before is kept");
        }
        self.blocked = outcome.is_err().then(|| self.checkpoint.entries_waiting());
        outcome
    }

    /// Writes the checkpoint, and tells the host if it holds new work. A BOINC client forgives a
    /// task's earlier exits when it hears of a checkpoint, so it must not hear of one that only counts
    /// a failure.
    pub fn save_and_tell(&mut self, host: &mut dyn Host) {
        let progressed = self.has_unsaved();
        if self.save() && progressed {
            host.checkpointed();
        }
    }
}

/// The finished trials.
impl TrialResults for Progress {
    fn for_each(&self, visit: &mut dyn FnMut(&TrialResult) -> Result<()>) -> Result<()> {
        self.checkpoint.for_each(&mut |_, result| visit(result))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pulsefold_core::job::{Job, SearchRange};
    use pulsefold_input::Data;
    use pulsefold_support::files::CannotWrite;

    /// Three series at 100,000 accelerations.
    fn unit() -> WorkUnit {
        let series: Vec<f32> = (0..4096).map(|i| (i % 17) as f32).collect();
        let (input, _) = Data::series_in_memory(&[&series[..]; 3], 1e-3).unwrap();
        let mut job = Job::new(input, vec![SearchRange::new(0.03, 0.1, 24, 27)]);
        (job.accelerations.step, job.accelerations.count) = (1.0, 100_000);
        WorkUnit::whole(job.try_into().unwrap())
    }

    #[test]
    fn finished_trials_leave_memory_or_end_the_run() {
        let folder = tempfile::tempdir().unwrap();
        let fill = |checkpoint: Option<&Path>| {
            let mut progress = Progress::open(&unit(), checkpoint);
            for trial in 0..70_000 {
                progress.finish(trial, TrialResult::default());
                progress.spill()?;
                assert!(progress.blocked.is_some() || progress.checkpoint.entries_waiting() == 0);
            }
            anyhow::Ok(progress.fraction_done())
        };
        assert!((fill(None).unwrap() - 7.0 / 30.0).abs() < 1e-9);
        let error = fill(Some(&folder.path().join("absent/checkpoint"))).unwrap_err();
        assert!(error.is::<CannotWrite>(), "{error:#}");
    }

    #[test]
    fn what_is_withdrawn_leaves_the_checkpoint_at_once() {
        let unit = WorkUnit::part(&unit().job, 0..3);
        let folder = tempfile::tempdir().unwrap();
        let open = || Progress::open(&unit, Some(&folder.path().join("checkpoint")));
        let mut progress = open();
        progress.finish(0, TrialResult::default());
        progress.advance(1, TrialState::at(0, 5));
        let earlier = [1, 2].map(|t| (t, progress.finish(t, TrialResult::default()).unwrap()));
        assert!(progress.save());
        progress.withdraw(earlier.into());
        for progress in [progress, open()] {
            assert!(progress.open_trials().iter().cloned().flatten().eq([1, 2]));
            assert_eq!(progress.state.begun, [(1, TrialState::at(0, 5))].into());
        }
    }
}
