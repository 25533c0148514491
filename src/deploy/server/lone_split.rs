//! Sending and clearing away one split that is no part of a campaign.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pulsefold_support::text::{self, counted, quoted};

use super::database::{BatchState, Database};
use super::history::History;
use super::project::Project;
use super::store::Store;
use super::submit::{self, Policy};
use super::{checks, sticky};
use crate::deploy::manifest::Manifest;
use crate::deploy::split::Split;

/// Room for the names of the most tasks that a split may have, in UTF-16.
const MAX_LIST_BYTES: u64 = 128 << 20;

/// A split's folder, with the project locked.
pub struct LoneSplit<'a> {
    project: &'a Project,
    folder: &'a Path,
    manifest: Manifest,
    store: Store,
    _lock: std::fs::File,
}

impl<'a> LoneSplit<'a> {
    /// Opens the split in `folder`.
    pub fn open(project: &'a Project, folder: &'a Path) -> Result<LoneSplit<'a>> {
        let manifest = Manifest::read(folder)?;
        manifest.read_job(folder)?;
        Ok(LoneSplit {
            store: Store::of(project, &manifest.name),
            _lock: project.lock()?,
            project,
            folder,
            manifest,
        })
    }

    /// The folder where its results gather.
    pub fn results(&self) -> PathBuf {
        self.store.results()
    }

    /// The policy that it was last sent with. Recomputing no trial must be asked for each time.
    pub fn last_policy(&self) -> Policy {
        let (store, usual) = (&self.store, Policy::default());
        let recompute = store.recall("recompute").filter(|count| count != "0");
        Policy {
            app: store.recall("app").unwrap_or(usual.app),
            quorum: store.recall("quorum").unwrap_or(usual.quorum),
            recompute: recompute.unwrap_or(usual.recompute),
            days: store.recall("days").unwrap_or(usual.days),
        }
    }

    /// Sends the tasks that were never sent, or else those that the file `again` names and that
    /// BOINC is no longer working on. Returns their number.
    pub fn submit(&self, policy: &Policy, again: Option<&Path>) -> Result<usize> {
        let again = again.map(|list| self.tasks_in(list)).transpose()?;
        checks::warn_of_settings(self.project, &policy.app);
        let history = self.history()?;
        let done = self.store.done()?;
        if again.is_none() && self.store.is_finished() {
            log::info!("this split was freed; only --again sends its tasks now");
            return Ok(0);
        }
        let open = again.iter().flatten().filter(|task| history.is_open(task));
        if let count @ 1.. = open.count() {
            let tasks = counted(count, "task", "tasks");
            log::info!("not sent again, since BOINC has not given up yet: {tasks}");
        }
        let is_wanted = |task: &str| match &again {
            Some(listed) => listed.contains(task) && !history.is_open(task),
            None => history.work_units(task).is_empty() && !done.contains(task),
        };
        let split = Split::read(self.folder)?;
        submit::submit(
            self.project,
            policy,
            &split,
            self.folder,
            &history,
            is_wanted,
        )
    }

    /// Removes its data from the downloads and from volunteers' disks. Its results stay.
    pub fn free(&self) -> Result<()> {
        let history = self.history()?;
        let open = history.tasks().filter(|task| history.is_open(task)).count();
        ensure!(
            open == 0,
            "BOINC is still working on {} of this split; wait, or cancel them first",
            counted(open, "task", "tasks")
        );
        self.store.finish()?;
        submit::remove_data(self.project, &self.manifest.name, self.manifest.tasks.len())?;
        sticky::release_split(self.project, &self.manifest.name)?;
        Database(self.project).set_batch(&self.manifest.name, BatchState::Retired)
    }

    fn history(&self) -> Result<History> {
        History::of(&Database(self.project), &self.manifest.name)
    }

    /// The split's tasks that a file names. Other splits' tasks are left out.
    fn tasks_in(&self, list: &Path) -> Result<HashSet<String>> {
        let bytes = text::read_bounded(list, MAX_LIST_BYTES)
            .with_context(|| format!("{} must be a file of task names", list.display()))?;
        let text = text::plain(&text::decode(&bytes));
        let is_gap = |letter: char| !letter.is_ascii_alphanumeric() && !"_-".contains(letter);
        let words: HashSet<&str> = text.split(is_gap).collect();
        let names = self.manifest.tasks.iter().map(|task| &task.name);
        let listed: HashSet<_> = (names.filter(|name| words.contains(name.as_str())))
            .cloned()
            .collect();
        if listed.is_empty() && !text.trim().is_empty() {
            let (list, start) = (list.display(), quoted(text.trim()));
            log::warn!("{list} names no task of this split; it starts with {start}");
        }
        Ok(listed)
    }
}
