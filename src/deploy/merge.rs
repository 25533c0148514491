//! Joining the results of a split.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_core::job::Job;
use pulsefold_core::result::Heading;
use pulsefold_input::Data;

use super::manifest::{CLEANING, DATA, Manifest, RESULT, SAMPLES, TASKS, hex};
use super::result_file::{ResultFile, invalid};
use super::validate::{Checker, size_limit};
use crate::exit::Exit;

/// Takes results in any order, and keeps one for each task.
pub struct Collector<'a> {
    manifest: &'a Manifest,
    checker: Checker<'a>,
    /// Each task's number, by the hash of its work unit.
    task_of: HashMap<&'a str, usize>,
    /// For each task, the first valid result.
    found: Vec<Option<ResultFile>>,
    /// The size above which a file is the result of no task.
    size_limit: u64,
    /// Counts of the results that repeat another, that belong to another split, and that are
    /// invalid.
    duplicates: usize,
    foreign: usize,
    refused: usize,
}

impl<'a> Collector<'a> {
    /// `job` is what [`Manifest::read_job`] returned for `manifest`.
    pub fn new(manifest: &'a Manifest, job: &'a Job) -> Self {
        let hashes = manifest.tasks.iter().map(|task| task.work_unit.as_str());
        let limits = manifest
            .tasks
            .iter()
            .map(|task| size_limit(job, &task.trials));
        Collector {
            manifest,
            checker: Checker::new(job),
            task_of: hashes.zip(0..).collect(),
            found: manifest.tasks.iter().map(|_| None).collect(),
            size_limit: limits.max().unwrap_or(0),
            duplicates: 0,
            foreign: 0,
            refused: 0,
        }
    }

    /// Adds a result file, or those under a folder: `result`, `NAME.result`, and `result` one
    /// folder down. A result of another split is skipped if it was found in a folder, and refused
    /// if it was named itself.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            return self.add_file(path, false);
        }
        let entries = fs::read_dir(path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let mut entries = entries.with_context(|| format!("cannot list {}", path.display()))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let file = if path.is_dir() {
                path.join(RESULT)
            } else {
                path
            };
            let named = file.ends_with(RESULT) || file.extension() == Some(RESULT.as_ref());
            if !named || !file.is_file() {
                continue;
            }
            if self.is_foreign(&file) {
                self.foreign += 1;
            } else {
                self.add_file(&file, true)?;
            }
        }
        Ok(())
    }

    /// Whether a file's first lines say that it answers another split's task, and its name does
    /// not say otherwise. Such a file need not be read to its end.
    fn is_foreign(&self, path: &Path) -> bool {
        let own_name = |part: &OsStr| part.to_string_lossy().starts_with(&self.manifest.name);
        let is_other = |heading: Heading| !self.task_of.contains_key(&*hex(&heading.work_unit));
        !path.iter().rev().take(2).any(own_name)
            && ResultFile::heading_of(path).is_some_and(is_other)
    }

    /// Logs an invalid result and carries on, so that one run names all the invalid ones.
    fn add_file(&mut self, path: &Path, may_be_foreign: bool) -> Result<()> {
        match self.judge(path, may_be_foreign) {
            Err(error) if Exit::of(&error) == Exit::Invalid => {
                log::error!("{error:#}");
                self.refused += 1;
                Ok(())
            }
            other => other,
        }
    }

    /// Checks one result, and keeps it if it is the first for its task.
    fn judge(&mut self, path: &Path, may_be_foreign: bool) -> Result<()> {
        let result = ResultFile::read(path, self.size_limit)?;
        let Some(&index) = self.task_of.get(hex(&result.heading.work_unit).as_str()) else {
            if !may_be_foreign {
                return Err(invalid(path, "it answers no task of this split"));
            }
            self.foreign += 1;
            return Ok(());
        };
        let task = &self.manifest.tasks[index];
        self.checker
            .check(&result, task.trials.clone(), task.trials.start)?;
        let Some(earlier) = &self.found[index] else {
            self.found[index] = Some(result.closed());
            return Ok(());
        };
        if let Some(how) = earlier.difference(&result)? {
            return Err(Exit::Invalid.error(format!(
                "{} and {} disagree on task {}: {how}; `validate --workunit` with \
                 `--recompute all` tells which is right",
                earlier.path.display(),
                path.display(),
                task.name
            )));
        }
        self.duplicates += 1;
        Ok(())
    }

    /// The names of the tasks that have no result.
    pub fn missing(&self) -> Vec<&'a str> {
        let tasks = self.manifest.tasks.iter().zip(&self.found);
        tasks
            .filter(|(_, found)| found.is_none())
            .map(|(task, _)| task.name.as_str())
            .collect()
    }

    /// The results of all tasks, in order. Fails if a result was refused or is missing.
    pub fn finish(self) -> Result<Vec<ResultFile>> {
        if self.duplicates > 0 {
            log::info!("duplicates ignored: {}", self.duplicates);
        }
        if self.foreign > 0 {
            log::info!("results of other splits ignored: {}", self.foreign);
        }
        if self.refused > 0 {
            let count = self.refused;
            return Err(
                Exit::Invalid.error(format!("results refused: {count}; nothing was written"))
            );
        }
        let missing = self.missing();
        if let Some(first) = missing.first() {
            return Err(Exit::Incomplete.error(format!(
                "results are missing for {} of {} tasks, the first being {first}; nothing was written",
                missing.len(),
                self.found.len()
            )));
        }
        Ok(self.found.into_iter().flatten().collect())
    }
}

/// Opens the samples of the whole job from the tasks' data files or the split's own, with any record of their
/// cleaning. Where tasks share a file, any one of their copies will do.
///
/// `job` is what [`Manifest::read_job`] returned for `manifest`.
pub fn open_data(split: &Path, manifest: &Manifest, job: &Job) -> Result<Data> {
    // Nothing is folded from packed series.
    let kept = (job.packing.as_ref()).map(|_| (0..job.series_count(), split.join(SAMPLES)));
    let first = kept.as_ref().map_or(0, |(series, _)| series.end);
    let of_tasks = (manifest.sharing_data())
        .filter(|tasks| tasks[0].series.start >= first)
        .map(|tasks| {
            let mut paths = tasks.iter().map(|task| task.folder(split).join(DATA));
            let first = tasks[0].folder(split).join(DATA);
            (
                tasks[0].series.clone(),
                paths.find(|path| path.exists()).unwrap_or(first),
            )
        });
    let files = Vec::from_iter(kept.into_iter().chain(of_tasks));
    let data = Data::open_tasks(job, &files).with_context(|| {
        let tasks = split.join(TASKS);
        let place = if job.packing.is_some() { split } else { &tasks };
        format!(
            "candidates are folded from the data files under {}",
            place.display()
        )
    })?;
    data.with_cleaning(job, &split.join(CLEANING)).context(
        "candidates are measured with the record of the cleaning, which running the same `split` again restores",
    )
}
