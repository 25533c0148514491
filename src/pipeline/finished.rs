//! A work unit whose trials are all done: its result file, and its candidates.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use pulsefold_candidates::{FollowUp, Pulses, Sifted};
use pulsefold_core::WorkUnit;
use pulsefold_core::job::{Job, Sifting};
use pulsefold_core::result::{self, SomeResults};
use pulsefold_input::Data;
use pulsefold_support::files;
use rayon::ThreadPool;

use super::earlier::{EarlierResult, is_own_checkpoint};
use super::store::Store;
use super::workspace::Workspace;
use crate::deploy::manifest::{JOB, MANIFEST, RESULT};
use crate::error::ErrorKind;
use crate::runner::{Background, Halt, Host, Outcome, TrialRunner};

/// Where the time of a run went.
#[derive(Default)]
pub struct RunRecord {
    /// Each step's name and its wall time in seconds.
    pub laps: Vec<(&'static str, f64)>,
    pub outcomes: Vec<Outcome>,
}

/// What sifting has made of the searches that a job has.
pub struct Found {
    pub periods: Option<Sifted>,
    pub pulses: Option<Pulses>,
}

impl Found {
    /// Logs what the user should know of the candidates of `job`.
    pub fn log_notes(&self, job: &Job) {
        let Some(periods) = &self.periods else {
            return;
        };
        for note in &periods.notes {
            log::log!(note.level(), "{note}");
        }
        if let Some(note) = periods.frame_note(job) {
            log::info!("{note}");
        }
    }
}

/// A finished work unit. If it was run with a checkpoint, dropping it leaves every trial in that
/// file, unless [`Finished::remove_checkpoint`] has been called.
pub struct Finished {
    // Work in the background shares these three, since it may outlive a cancelled call.
    pub unit: Arc<WorkUnit>,
    pub trials: Arc<Store>,
    data: Arc<Data>,
    threads: Arc<ThreadPool>,
    pub record: RunRecord,
    /// The work unit's checkpoint, until it has been removed or left.
    checkpoint: Mutex<Option<PathBuf>>,
    /// A GPU's worker is slow to end, so it is left to do so while the candidates are made.
    runner: Mutex<Option<Box<dyn TrialRunner>>>,
}

impl Finished {
    pub fn new(unit: WorkUnit, data: Data, trials: Store, threads: Arc<ThreadPool>) -> Finished {
        Finished {
            trials: Arc::new(trials),
            unit: Arc::new(unit),
            data: Arc::new(data),
            threads,
            record: RunRecord::default(),
            checkpoint: Mutex::new(None),
            runner: Mutex::new(None),
        }
    }

    pub(super) fn after_run(
        mut self,
        record: RunRecord,
        checkpoint: Option<PathBuf>,
        runner: Box<dyn TrialRunner>,
    ) -> Finished {
        self.record = record;
        self.checkpoint = Mutex::new(checkpoint);
        self.runner = Mutex::new(Some(runner));
        self
    }

    /// Writes the text of the result to `out`, and returns its number of peaks.
    pub fn print_result(&self, out: &mut dyn Write) -> Result<u64> {
        result::write(out, &self.unit.heading(), &*self.trials)
    }

    /// Writes the result file unless it is there already, and returns its number of peaks.
    pub fn write_result(&self, path: &Path) -> Result<u64> {
        let mut peaks = 0;
        files::update_with(path, |out| self.print_result(out).map(|all| peaks = all))?;
        Ok(peaks)
    }

    /// Sifts the peaks of a whole job into candidates, and logs what the user should know of them.
    pub fn sift(
        &self,
        (settings, follow_up): (Sifting, Arc<FollowUp>),
        host: &mut dyn Host,
    ) -> Result<Arc<Found>, Halt> {
        let (unit, data, trials) = (self.unit.clone(), self.data.clone(), self.trials.clone());
        let sifting = Background::cancellable(&self.threads, move |cancel| {
            let (job, own) = (
                &unit.job,
                SomeResults(&*trials, 0..unit.job.periodic_trials()),
            );
            let sift = |job| {
                pulsefold_candidates::sift(&job, &data, &own, (&settings, &follow_up), cancel)
            };
            let periods = job.periodic().map(sift).transpose()?;
            let known = (
                &settings,
                periods.as_ref().map_or(&[][..], |own| &own.candidates),
            );
            let sift = |_| pulsefold_candidates::sift_pulses(job, &data, &*trials, known, cancel);
            let pulses = job.pulses.as_ref().map(sift).transpose()?;
            Ok(Found { periods, pulses })
        });
        let sifted = sifting.finish(host)?;
        sifted.log_notes(&self.unit.job);
        Ok(Arc::new(sifted))
    }

    /// Writes what `folder` lacks of a whole job's result, work unit, tables, plots and report, and then
    /// removes the checkpoint. The result goes first, so that it survives a failure of the rest.
    ///
    /// The folder is locked meanwhile, unless it is that of `workspace`, which is locked already.
    pub fn write(
        &self,
        folder: &Path,
        workspace: Option<&Workspace>,
        settings: (Sifting, Arc<FollowUp>),
        host: &mut dyn Host,
    ) -> Result<Arc<Found>, Halt> {
        let mut other = None;
        if !workspace.is_some_and(|workspace| workspace.is_at(folder)) {
            let locked = Workspace::open(Some(folder));
            other = Some(locked.map_err(|error| ErrorKind::Output.error(error))?);
            EarlierResult::at(&folder.join(RESULT), &self.unit).warn_of_replacing();
        }
        self.write_result(&folder.join(RESULT))?;
        // A split's folder has a job of its own, which `merge` needs.
        if !folder.join(MANIFEST).exists() {
            files::update(&folder.join(JOB), self.unit.to_xml().as_bytes())?;
        }
        let sifted = self.sift(settings, host)?;
        let (unit, data) = (self.unit.clone(), self.data.clone());
        let (folder, shared) = (folder.to_owned(), sifted.clone());
        let writing = Background::cancellable(&self.threads, move |cancel| {
            let found = (shared.periods.as_ref(), shared.pulses.as_ref());
            pulsefold_candidates::write_files(&folder, &unit.job, &data, found, cancel)
        });
        writing.finish(host)?;
        self.remove_checkpoint();
        let needless = other.as_ref().and_then(Workspace::checkpoint);
        if let Some(path) = needless.filter(|path| is_own_checkpoint(path, &self.unit)) {
            files::remove(&path);
        }
        Ok(sifted)
    }

    /// Removes the checkpoint. Call it once the result is safe on disk.
    pub fn remove_checkpoint(&self) {
        if let Some(path) = take(&self.checkpoint) {
            files::remove(&path);
        }
    }

    /// Leaves the checkpoint as it is, for a BOINC client to clear with the rest of the slot.
    pub fn leave_checkpoint(&self) {
        take(&self.checkpoint);
    }

    /// Waits for the workers to end.
    pub fn close_runner(&self) {
        take(&self.runner);
    }
}

impl Drop for Finished {
    fn drop(&mut self) {
        if take(&self.checkpoint).is_some() {
            self.trials.save();
        }
    }
}

fn take<T>(place: &Mutex<Option<T>>) -> Option<T> {
    place.lock().unwrap_or_else(PoisonError::into_inner).take()
}
