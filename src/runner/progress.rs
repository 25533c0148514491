//! Which trials are done, how far the others have come, and keeping that on disk.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::Hash;
use pulsefold_core::result::TrialResult;
use pulsefold_core::{Science, WorkUnit, plan};
use pulsefold_engine::TrialState;
use pulsefold_engine::audit::Earlier;
use pulsefold_support::files;

use super::checkpoint::Checkpoint;
use super::host::Host;

/// The progress of one work unit. A trial is *open* until its outcome has been entered.
pub struct Progress {
    state: Checkpoint,
    trials: Range<usize>,
    /// For each series, the share of the work unit's operations that one of its trials takes.
    shares: Vec<f64>,
    trials_per_series: usize,
    finished_share: f64,
    /// The highest fraction told so far.
    fraction: f64,
    science: Science,
    /// The checkpoint's path, and the hash of the work unit that it belongs to.
    file: Option<(PathBuf, Hash)>,
    unsaved: bool,
    /// Whether the last attempt to save failed.
    blocked: bool,
    /// The processor time that workers have used in this run, in seconds.
    pub worker_seconds: f64,
}

impl Progress {
    /// The progress of `unit`, resumed from the file `checkpoint` if that is sound.
    pub fn open(unit: &WorkUnit, checkpoint: Option<&Path>) -> Progress {
        let costs = plan::trial_costs(&unit.job);
        let cost = |series: usize| costs[series].operations.max(1.0);
        let trials = unit.trials.clone();
        let total: f64 = trials.clone().map(|t| cost(unit.job.series_of(t))).sum();
        let mut progress = Progress {
            state: Checkpoint::default(),
            trials,
            shares: (0..costs.len()).map(|s| cost(s) / total).collect(),
            trials_per_series: unit.job.accelerations.count,
            finished_share: 0.0,
            fraction: 0.0,
            science: unit.job.science,
            file: checkpoint.map(|path| (path.to_owned(), unit.hash())),
            unsaved: false,
            blocked: false,
            worker_seconds: 0.0,
        };
        if let Err(error) = progress.resume() {
            log::warn!("the checkpoint {error:#}; starting from the beginning");
        }
        progress
    }

    fn resume(&mut self) -> Result<()> {
        let Some((path, work_unit)) = &self.file else {
            return Ok(());
        };
        let bytes = match boinc_api::fs::retry(|| std::fs::read(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            outcome => outcome.context("cannot be read")?,
        };
        let state = Checkpoint::from_bytes(&bytes, self.science, work_unit)?;
        let mut numbers = state.finished.keys().chain(state.begun.keys());
        ensure!(numbers.all(|t| self.trials.contains(t)), "is damaged");
        self.finished_share = state.finished.keys().map(|&t| self.share(t)).sum();
        self.state = state;
        let percent = 100.0 * self.fraction_done();
        if percent > 0.0 {
            log::info!(
                "resuming at {percent:.1}%, with {} of {} trials done",
                self.state.finished.len(),
                self.trials.len()
            );
        }
        Ok(())
    }

    fn share(&self, trial: usize) -> f64 {
        self.shares[trial / self.trials_per_series]
    }

    pub fn is_open(&self, trial: usize) -> bool {
        self.trials.contains(&trial) && !self.state.finished.contains_key(&trial)
    }

    /// The trials that are not finished, in order.
    pub fn open_trials(&self) -> impl Iterator<Item = usize> {
        self.trials.clone().filter(|&trial| self.is_open(trial))
    }

    /// The state from which an open trial carries on.
    pub fn state_of(&self, trial: usize) -> TrialState {
        self.state.begun.get(&trial).cloned().unwrap_or_default()
    }

    /// Enters the new state of a trial, and returns its old one. Returns `None` if nothing changes.
    pub fn advance(&mut self, trial: usize, state: TrialState) -> Option<TrialState> {
        (self.is_open(trial) && state != self.state_of(trial)).then(|| {
            self.unsaved = true;
            self.state.begun.insert(trial, state).unwrap_or_default()
        })
    }

    /// Enters the outcome of a trial, and returns its last state. Returns `None` if it was not open.
    pub fn finish(&mut self, trial: usize, result: TrialResult) -> Option<TrialState> {
        self.is_open(trial).then(|| {
            self.state.finished.insert(trial, result);
            self.finished_share += self.share(trial);
            self.unsaved = true;
            self.state.begun.remove(&trial).unwrap_or_default()
        })
    }

    /// Puts trials back to earlier states after a wrong answer, and rewrites the checkpoint at once.
    pub fn withdraw(&mut self, earlier: Earlier) {
        for (trial, state) in earlier {
            if self.state.finished.remove(&trial).is_some() {
                self.finished_share -= self.share(trial);
            }
            match state == TrialState::default() {
                true => self.state.begun.remove(&trial),
                false => self.state.begun.insert(trial, state),
            };
        }
        if !self.save()
            && let Some((path, _)) = &self.file
        {
            log::warn!("removing the checkpoint, which may hold wrong answers");
            files::remove(path);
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
        self.unsaved && self.file.is_some()
    }

    /// Writes the checkpoint, and returns whether that worked. A failure leaves the old one.
    pub fn save(&mut self) -> bool {
        let Some((path, work_unit)) = &self.file else {
            return false;
        };
        let text = self.state.to_text(self.science, work_unit);
        match text.and_then(|text| files::write_atomic(path, text.as_bytes())) {
            Ok(()) => (self.unsaved, self.blocked) = (false, false),
            Err(_) if self.blocked => {}
            Err(error) => {
                log::warn!("{error:#}; what was saved before is kept");
                self.blocked = true;
            }
        }
        !self.blocked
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

    /// The results of the finished trials, in order.
    pub fn results(&self) -> Vec<TrialResult> {
        self.state.finished.values().cloned().collect()
    }

    /// Removes the checkpoint, once the results are safe elsewhere.
    pub fn remove_checkpoint(self) {
        if let Some((path, _)) = self.file {
            files::remove(&path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pulsefold_core::job::{Job, SearchRange};
    use pulsefold_input::Data;

    #[test]
    fn what_is_withdrawn_leaves_the_checkpoint_at_once() {
        let series: Vec<f32> = (0..4096).map(|i| (i % 17) as f32).collect();
        let (input, _) = Data::series_in_memory(&[&series[..]; 3], 1e-3).unwrap();
        let unit = WorkUnit::whole(
            Job::new(input, vec![SearchRange::new(0.03, 0.1, 24, 27)])
                .try_into()
                .unwrap(),
        );
        let folder = tempfile::tempdir().unwrap();
        let open = || Progress::open(&unit, Some(&folder.path().join("checkpoint")));
        let mut progress = open();
        progress.finish(0, TrialResult::default());
        progress.advance(1, TrialState::at(0, 5));
        let earlier = [1, 2].map(|t| (t, progress.finish(t, TrialResult::default()).unwrap()));
        assert!(progress.save());
        progress.withdraw(earlier.into());
        for progress in [progress, open()] {
            assert!(progress.open_trials().eq([1, 2]));
            assert_eq!(progress.state.begun, [(1, TrialState::at(0, 5))].into());
        }
    }
}
