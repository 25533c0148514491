//! The folder that holds a search's working files: `--out`, or else a temporary one.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use pulsefold_core::Science;
use pulsefold_input::remove_spools;
use pulsefold_support::files;
use tempfile::TempDir;

use crate::deploy::manifest::RESULT;
use crate::runner::Owner;

const CHECKPOINT: &str = "checkpoint";
const LOCK: &str = ".pulsefold-lock";
const SPOOL: &str = ".pulsefold-spool";
const TEMPORARY_PREFIX: &str = "pulsefold-search-";

/// A search's folder, locked against a second search. Dropping it removes the spool, and the whole
/// folder if that is temporary.
pub struct Workspace {
    folder: PathBuf,
    lock: Option<File>,
    temporary: Option<TempDir>,
}

impl Workspace {
    /// Makes and locks the folder `out`, or a temporary folder.
    pub fn open(out: Option<&Path>) -> Result<Workspace> {
        let (folder, temporary) = match out {
            Some(out) => {
                files::make_folder(out)
                    .with_context(|| format!("cannot make the folder {}", out.display()))?;
                (out.to_owned(), None)
            }
            None => {
                let root = std::env::temp_dir();
                sweep(&root);
                let temporary = (tempfile::Builder::new().prefix(TEMPORARY_PREFIX))
                    .tempdir_in(&root)
                    .context("cannot make a temporary folder; give --out, or set TMPDIR")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let lock = File::create(folder.join(LOCK))
            .with_context(|| format!("cannot write in the folder {}", folder.display()))?;
        // A file system without locks is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another search is writing to {}", folder.display());
        }
        let workspace = Workspace {
            folder,
            lock: Some(lock),
            temporary,
        };
        // A search that was killed may have left its spool.
        remove_spools(&workspace.spool());
        Ok(workspace)
    }

    /// The folder, unless it is temporary.
    pub fn out(&self) -> Option<&Path> {
        self.temporary.is_none().then_some(&self.folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn spool(&self) -> PathBuf {
        self.path(SPOOL)
    }

    /// The checkpoint's path. A temporary folder has none, since nothing could resume from it.
    pub fn checkpoint(&self) -> Option<PathBuf> {
        Some(self.out()?.join(CHECKPOINT))
    }

    /// Where a filterbank is prepared again, to be compared with the first time.
    pub fn second_spool(&self) -> PathBuf {
        self.spool().with_added_extension("again")
    }

    /// Where an earlier search in this folder would have left its result.
    pub fn result(&self) -> Option<PathBuf> {
        Some(self.out()?.join(RESULT))
    }

    /// Whether `folder` is this one, by whatever name.
    pub fn is_at(&self, folder: &Path) -> bool {
        matches!((self.folder.canonicalize(), folder.canonicalize()), (Ok(a), Ok(b)) if a == b)
    }
}

/// The science version of the checkpoint in the folder `out`, if it has one.
pub fn saved_science(out: Option<&Path>) -> Option<Science> {
    Owner::of(&out?.join(CHECKPOINT))?.science
}

/// The file that holds a prepared filterbank, or samples that workers must read, while a search runs.
/// A search without a workspace writes no such file, so then the path is empty.
pub fn spool(workspace: Option<&Workspace>) -> PathBuf {
    workspace.map(Workspace::spool).unwrap_or_default()
}

impl Drop for Workspace {
    fn drop(&mut self) {
        remove_spools(&self.spool());
        remove_spools(&self.second_spool());
        let _ = fs::remove_file(self.path(LOCK));
        self.lock = None;
    }
}

/// Removes the temporary folders of searches that were killed: a spool can be many gigabytes.
fn sweep(root: &Path) {
    // A younger lock may belong to a search that is just about to take it.
    let is_old = |lock: &File| {
        let modified = lock.metadata().and_then(|metadata| metadata.modified());
        modified.is_ok_and(|time| {
            time.elapsed()
                .is_ok_and(|age| age > Duration::from_secs(10))
        })
    };
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let lock = entry.path().join(LOCK);
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(TEMPORARY_PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && lock.is_file()
            && File::open(lock).is_ok_and(|lock| is_old(&lock) && lock.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
