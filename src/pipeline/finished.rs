//! A work unit whose trials are all done: its result file, and its candidates.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use pulsefold_candidates::Sifted;
use pulsefold_core::WorkUnit;
use pulsefold_core::job::Sifting;
use pulsefold_core::result::{SearchResult, TrialResult};
use pulsefold_input::Data;
use pulsefold_support::files;
use rayon::ThreadPool;

use crate::error::ErrorKind;
use crate::runner::{Background, Halt, Host, Outcome, Progress, TrialRunner};

/// Where the time of a run went.
#[derive(Default)]
pub struct RunRecord {
    /// Each step's name and its wall time in seconds.
    pub laps: Vec<(&'static str, f64)>,
    pub outcomes: Vec<Outcome>,
}

/// A finished work unit. If it was run with a checkpoint, dropping it leaves every trial in that
/// file, unless [`Finished::remove_checkpoint`] has been called.
pub struct Finished {
    // Work in the background shares these three, since it may outlive a cancelled call.
    pub unit: Arc<WorkUnit>,
    pub result: Arc<SearchResult>,
    data: Arc<Data>,
    threads: Arc<ThreadPool>,
    pub record: RunRecord,
    progress: Mutex<Option<Progress>>,
    /// A GPU's worker is slow to end, so it is left to do so while the candidates are made.
    runner: Mutex<Option<Box<dyn TrialRunner>>>,
}

impl Finished {
    /// `trials` are the outcomes of the work unit's trials, in order, wherever they were computed.
    pub fn new(
        unit: WorkUnit,
        data: Data,
        trials: Vec<TrialResult>,
        threads: Arc<ThreadPool>,
    ) -> Finished {
        Finished {
            result: Arc::new(unit.result(trials)),
            unit: Arc::new(unit),
            data: Arc::new(data),
            threads,
            record: RunRecord::default(),
            progress: Mutex::new(None),
            runner: Mutex::new(None),
        }
    }

    pub(super) fn after_run(
        mut self,
        record: RunRecord,
        progress: Progress,
        runner: Box<dyn TrialRunner>,
    ) -> Finished {
        self.record = record;
        self.progress = Mutex::new(Some(progress));
        self.runner = Mutex::new(Some(runner));
        self
    }

    /// Writes the result file.
    pub fn write_result(&self, path: &Path) -> Result<()> {
        files::write_atomic(path, &self.result.to_bytes())
    }

    /// Sifts the peaks of a whole job into candidates, and logs what the user should know of them.
    pub fn sift(&self, settings: Sifting, host: &mut dyn Host) -> Result<Arc<Sifted>, Halt> {
        let (unit, data, result) = (self.unit.clone(), self.data.clone(), self.result.clone());
        let sifting = Background::cancellable(&self.threads, move |cancel| {
            pulsefold_candidates::sift(&unit.job, &data, &result.trials, &settings, cancel)
        });
        let sifted = sifting.finish(host)?;
        for note in &sifted.notes {
            log::log!(note.level(), "{note}");
        }
        Ok(Arc::new(sifted))
    }

    /// Writes a whole job's result, tables, plots and report into `folder`, and then removes the
    /// checkpoint. The result goes first, so that it survives a failure of the rest.
    pub fn write(
        &self,
        folder: &Path,
        settings: Sifting,
        host: &mut dyn Host,
    ) -> Result<Arc<Sifted>, Halt> {
        files::make_folder(folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))
            .map_err(|error| ErrorKind::Output.error(error))?;
        self.write_result(&folder.join("result"))?;
        let sifted = self.sift(settings, host)?;
        let (unit, data) = (self.unit.clone(), self.data.clone());
        let (folder, shared) = (folder.to_owned(), sifted.clone());
        let writing = Background::cancellable(&self.threads, move |cancel| {
            pulsefold_candidates::write_files(&folder, &unit.job, &data, &shared, cancel)
        });
        writing.finish(host)?;
        self.remove_checkpoint();
        Ok(sifted)
    }

    /// Removes the checkpoint. Call it once the result is safe on disk.
    pub fn remove_checkpoint(&self) {
        if let Some(progress) = take(&self.progress) {
            progress.remove_checkpoint();
        }
    }

    /// Leaves the checkpoint as it is, for a BOINC client to clear with the rest of the slot.
    pub fn leave_checkpoint(&self) {
        take(&self.progress);
    }

    /// Waits for the workers to end.
    pub fn close_runner(&self) {
        take(&self.runner);
    }
}

impl Drop for Finished {
    fn drop(&mut self) {
        if let Some(mut progress) = take(&self.progress).filter(Progress::has_unsaved) {
            progress.save();
        }
    }
}

fn take<T>(place: &Mutex<Option<T>>) -> Option<T> {
    place.lock().unwrap_or_else(PoisonError::into_inner).take()
}
