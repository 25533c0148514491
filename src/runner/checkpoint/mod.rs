//! Where finished trials are kept: the checkpoint file, whose format `docs/stored-formats.md` gives.
//!
//! Trials wait in memory only until there are enough to write. They are then added to the end of
//! the file, and read back from there for the result. A run without a checkpoint uses a nameless
//! temporary file in the same way.

mod entries;
mod owner;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boinc_api::fs::retry;
use pulsefold_core::Science;
use pulsefold_core::job::Hash;
use pulsefold_core::result::{Lines, TrialResult};
use pulsefold_engine::TrialState;
use pulsefold_support::files::{self, CannotWrite};
use serde::{Deserialize, Serialize};

use self::entries::{Entry, Index, Scan};
pub use self::owner::Owner;
use super::shared_file::SharedFile;

/// An entry is ended at about this many bytes of trials. The file may also hold this many more bytes
/// of outdated states than of trials.
const ENTRY_BYTES: usize = 1 << 20;
/// Beyond one for each entry, the index may have this many runs before the file is put in order.
const SPARE_RUNS: usize = 1 << 14;

/// All that a checkpoint holds besides the finished trials. Nothing in it depends on the device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// How far each trial that has begun has come.
    pub begun: BTreeMap<usize, TrialState>,
    /// Device failures since the last progress, counted over all the runs of a BOINC task.
    pub failures: u32,
}

/// The JSON of format 1.
#[derive(Deserialize)]
struct Whole {
    finished: BTreeMap<usize, TrialResult>,
    begun: BTreeMap<usize, TrialState>,
    failures: u32,
}

/// The finished trials of one work unit, by their numbers in it.
pub struct Checkpoint {
    path: Option<PathBuf>,
    science: Science,
    work_unit: Hash,
    file: Option<SharedFile>,
    index: Index,
    /// Whether the file is unfit to be added to, so that the next write must replace it.
    is_stale: bool,
    /// The trials that the file lacks, and about how many bytes they take.
    waiting: BTreeMap<usize, TrialResult>,
    waiting_bytes: usize,
}

impl Checkpoint {
    /// An empty one. Nothing at `path` is touched until the first write.
    pub fn new(path: Option<&Path>, science: Science, work_unit: Hash) -> Checkpoint {
        Checkpoint {
            path: path.map(Path::to_owned),
            science,
            work_unit,
            file: None,
            index: Index::default(),
            is_stale: false,
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
        }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Takes up what the file holds of `trials`, if there is a file. An error completes the
    /// sentence "The checkpoint ...", and leaves this empty.
    pub fn resume(&mut self, trials: &Range<usize>) -> Result<State> {
        let Some(path) = &self.path else {
            return Ok(State::default());
        };
        let file = match open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(State::default()),
            outcome => outcome.context("cannot be read")?,
        };
        let owner = Owner::read(file.read_from(0)).context("cannot be read")?;
        let owner = owner.context("is damaged")?;
        ensure!(
            owner.science == Some(self.science),
            "has another format or science version"
        );
        ensure!(owner.is(&self.work_unit), "belongs to another search");

        if let Some(json) = owner.whole {
            let whole: Whole = serde_json::from_str(&json).ok().context("is damaged")?;
            let mut numbers = whole.finished.keys().chain(whole.begun.keys());
            ensure!(numbers.all(|trial| trials.contains(trial)), "is damaged");
            for (trial, result) in whole.finished {
                self.add(trial, result);
            }
            let (begun, failures) = (whole.begun, whole.failures);
            return Ok(State { begun, failures });
        }
        let scan = Index::scan(file.read_from(0)).context("cannot be read")?;
        let state = scan.state.as_deref().map(serde_json::from_slice);
        let state: Option<State> = state.transpose().ok().context("is damaged")?;
        let mut state = state.unwrap_or_default();
        let runs = &scan.index.runs;
        let ends = runs.iter().flat_map(|(run, _)| [run.start, run.end - 1]);
        let mut numbers = ends.chain(state.begun.keys().copied());
        ensure!(numbers.all(|trial| trials.contains(&trial)), "is damaged");
        // A trial may have been finished and written since the last state was.
        state.begun.retain(|trial, _| !runs.contains_key(trial));
        if scan.is_damaged {
            log::warn!("the checkpoint is damaged; carrying on from its last sound part");
        }
        (self.file, self.index) = (Some(file), scan.index);
        Ok(state)
    }

    /// The numbers of all the trials, in no order.
    pub fn trials(&self) -> impl Iterator<Item = Range<usize>> {
        let stored = self.index.runs.iter().map(|(trials, _)| trials.clone());
        stored.chain(self.waiting.keys().map(|&trial| trial..trial + 1))
    }

    /// Takes a trial that it does not have yet.
    pub fn add(&mut self, trial: usize, result: TrialResult) {
        self.waiting_bytes += 128 + 48 * result.peaks.len();
        self.waiting.insert(trial, result);
    }

    /// Takes a trial out again. The file loses it at the next write.
    pub fn withdraw(&mut self, trial: usize) {
        self.waiting.remove(&trial);
        self.index.runs.remove(trial..trial + 1);
        self.is_stale = true;
    }

    /// How many entries the trials in memory would fill.
    pub fn entries_waiting(&self) -> usize {
        self.waiting_bytes / ENTRY_BYTES
    }

    /// Writes the trials that are in memory. With `is_save`, `state` is written too, and all is on
    /// the disk when this returns. A failure loses nothing, in memory or in the file.
    pub fn write(&mut self, state: &State, is_save: bool) -> Result<()> {
        let has_file = self.cut_to_length();
        let outdated = self.index.len - self.index.trial_bytes;
        let is_untidy = outdated > self.index.trial_bytes + ENTRY_BYTES as u64
            || self.index.runs.len() > SPARE_RUNS + self.index.len as usize / ENTRY_BYTES * 2;
        match has_file && !self.is_stale && !is_untidy {
            true => self.append(is_save.then_some(state)),
            false => self.rewrite(state),
        }?;
        (self.waiting, self.waiting_bytes) = (BTreeMap::new(), 0);
        Ok(())
    }

    /// Cuts off what a kill or a failed write left after the last entry. Returns whether the file
    /// can be added to: it may also be read-only, or someone may have removed it.
    fn cut_to_length(&mut self) -> bool {
        let len = self.index.len;
        let is_there = |path: &PathBuf| path.metadata().is_ok_and(|named| named.len() == len);
        (self.file.as_mut()).is_some_and(|file| file.get_mut().set_len(len).is_ok())
            && self.path.as_ref().is_none_or(is_there)
    }

    fn append(&mut self, state: Option<&State>) -> Result<()> {
        let mut entry = Entry::default();
        for (&trial, result) in &self.waiting {
            entry.add_trial(trial, result);
        }
        state.map_or(Ok(()), |state| entry.add_state(state))?;
        let (file, end) = (self.file.as_mut().context("no file")?, self.index.len);
        let file = file.get_mut();
        let outcome = self.index.append(entry, |bytes| {
            file.seek(SeekFrom::Start(end))?;
            file.write_all(bytes)?;
            state.map_or(Ok(()), |_| file.sync_data())
        });
        outcome.with_context(|| self.cannot_write())
    }

    /// Replaces the file by one that has its trials in order, and only the present state.
    fn rewrite(&mut self, state: &State) -> Result<()> {
        let (file, index) = match self.path.clone() {
            Some(path) => self.replace(&path, state)?,
            None => {
                let attempt = || {
                    let file = tempfile::tempfile()?;
                    let index = self.write_all(&mut BufWriter::new(&file), state)?;
                    anyhow::Ok((SharedFile::new(file), index))
                };
                attempt().with_context(|| self.cannot_write())?
            }
        };
        (self.file, self.index, self.is_stale) = (Some(file), index, false);
        Ok(())
    }

    fn replace(&mut self, path: &Path, state: &State) -> Result<(SharedFile, Index)> {
        let (mut index, mut is_closed) = (Index::default(), false);
        let outcome = files::write_atomic_with(path, |out| {
            // The trials are read back, which a pipe or a device would not allow.
            ensure!(
                out.get_ref().metadata()?.is_file(),
                "it is not a plain file"
            );
            index = self.write_all(out, state)?;
            // Not every file system of Windows lets an open file be replaced.
            is_closed = cfg!(windows) && path.exists() && self.file.take().is_some();
            Ok(())
        });
        if outcome.is_err() && is_closed {
            self.file = open(path).ok();
        }
        outcome?;
        Ok((open(path).with_context(|| self.cannot_write())?, index))
    }

    fn write_all(&self, out: &mut impl Write, state: &State) -> Result<Index> {
        let mut index = Index::default();
        let mut append = |entry| index.append(entry, |bytes| out.write_all(bytes));
        let heading = owner::first_lines(self.science, &self.work_unit);
        append(Entry::of_heading(&heading))?;
        let mut entry = Entry::default();
        self.for_each(&mut |trial, result| {
            entry.add_trial(trial, result);
            if entry.text.len() >= ENTRY_BYTES {
                append(std::mem::take(&mut entry))?;
            }
            Ok(())
        })?;
        entry.add_state(state)?;
        append(entry)?;
        out.flush()?;
        Ok(index)
    }

    fn cannot_write(&self) -> CannotWrite {
        let temporary = || std::env::temp_dir().join("(a temporary file)");
        CannotWrite(self.path.clone().unwrap_or_else(temporary))
    }

    /// Shows each trial with its number to `visit`, in order.
    pub fn for_each(&self, visit: &mut dyn FnMut(usize, &TrialResult) -> Result<()>) -> Result<()> {
        const LOST: &str = "cannot read the finished trials back from the checkpoint";
        let mut waiting = self.waiting.iter().peekable();
        if !self.index.runs.is_empty() {
            let file = self.checked_file().context(LOST)?;
            for (trials, run) in self.index.runs.iter() {
                while let Some((&trial, result)) = waiting.next_if(|next| *next.0 < trials.start) {
                    visit(trial, result)?;
                }
                let mut lines = Lines::new(file.read_from(run.offset), io::sink());
                for trial in run.first..trials.end {
                    let result = lines.trial(trial).context(LOST)?;
                    // The first trials of a run may have been withdrawn.
                    if trial >= trials.start {
                        visit(trial, &result)?;
                    }
                }
            }
        }
        waiting.try_for_each(|(&trial, result)| visit(trial, result))
    }

    /// The file, if it still holds what was written. What is read from it gets a new checksum, which
    /// must not vouch for damage.
    fn checked_file(&self) -> Result<&SharedFile> {
        let file = self.file.as_ref().context("it could not be opened again")?;
        let Scan { index, .. } = Index::scan(file.read_from(0).take(self.index.len))?;
        ensure!(
            index.checksum == self.index.checksum,
            "it was changed or damaged while in use; the same command carries on from its sound part"
        );
        Ok(file)
    }

    /// Removes the file's name. Its trials can still be read.
    pub fn remove(&self) {
        if let Some(path) = &self.path {
            files::remove(path);
        }
    }
}

/// Opens a checkpoint for adding to it, or else just for reading.
fn open(path: &Path) -> io::Result<SharedFile> {
    let for_both = || File::options().read(true).write(true).open(path);
    retry(|| for_both().or_else(|_| File::open(path))).map(SharedFile::new)
}
