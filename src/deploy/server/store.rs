//! `pulsefold/SPLIT/` in the project's root, which the validator's and assimilator's scripts use.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulsefold_support::files::{CannotWrite, make_folder, update};

use super::project::{OUR_FOLDER, Project, remove};

/// A link to the split's folder, where the validator finds the work units and the data.
const LINK: &str = "split";
/// An empty file that tells the validator that the split's folder is no longer needed.
const FINISHED: &str = "finished";

/// What the server keeps for one split.
pub struct Store(PathBuf);

impl Store {
    /// The store of the split called `split`, which need not exist yet.
    pub fn of(project: &Project, split: &str) -> Store {
        Store(project.path(OUR_FOLDER).join(split))
    }

    /// The folder into which the assimilator copies each canonical result.
    pub fn results(&self) -> PathBuf {
        self.0.join("results")
    }

    /// Where the result of `task` arrives.
    pub fn result(&self, task: &str) -> PathBuf {
        self.results().join(format!("{task}.result"))
    }

    /// The names of the tasks that have a result.
    pub fn done(&self) -> Result<HashSet<String>> {
        let attempt = || -> std::io::Result<_> {
            let mut tasks = HashSet::new();
            for entry in fs::read_dir(self.results())? {
                let name = entry?.file_name();
                let task = name.to_str().and_then(|name| name.strip_suffix(".result"));
                tasks.extend(task.map(str::to_owned));
            }
            Ok(tasks)
        };
        match attempt() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(HashSet::new()),
            tasks => tasks.with_context(|| format!("cannot list {}", self.results().display())),
        }
    }

    /// Makes the store ready for the results of the split in the folder `split`.
    pub fn open(&self, split: &Path) -> Result<()> {
        let attempt = || -> Result<()> {
            make_folder(&self.results())?;
            let (link, draft) = (self.0.join(LINK), self.0.join("split.part"));
            remove(&draft)?;
            // A campaign's own splits are named so that the project can be moved.
            let (split, ours) = (split.canonicalize()?, self.0.join("..").canonicalize()?);
            let near = split
                .strip_prefix(ours)
                .map(|rest| Path::new("..").join(rest));
            std::os::unix::fs::symlink(near.as_ref().unwrap_or(&split), &draft)?;
            fs::rename(draft, link)?;
            remove(&self.0.join(FINISHED))
        };
        attempt().with_context(|| CannotWrite(self.0.clone()))
    }

    /// From now on the validator does without the split's folder. A late result then only has to
    /// equal the canonical one.
    pub fn finish(&self) -> Result<()> {
        make_folder(&self.0).with_context(|| CannotWrite(self.0.clone()))?;
        update(&self.0.join(FINISHED), b"")?;
        remove(&self.0.join(LINK))
    }

    /// Whether [`Store::finish`] was called last, and not [`Store::open`].
    pub fn is_finished(&self) -> bool {
        self.0.join(FINISHED).exists()
    }

    /// Keeps a setting in a file of its own, which a script can read.
    pub fn remember(&self, name: &str, value: impl std::fmt::Display) -> Result<()> {
        update(&self.0.join(name), format!("{value}\n").as_bytes())
    }

    /// The setting that was kept under `name`, if there is one.
    pub fn recall<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        let text = fs::read_to_string(self.0.join(name)).ok()?;
        text.trim().parse().ok()
    }
}
