//! A hidden folder in which a split is written, so that nothing of it shows until all is there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::files::{self, write_atomic_with};

use super::manifest::{CLEANING, JOB, MANIFEST, Manifest, SAMPLES, TASKS};

/// The hidden folder, which lies in the output folder. Dropping this removes it.
pub struct Staging {
    out: PathBuf,
    /// Whether the output folder did not exist before.
    made_out: bool,
    folder: PathBuf,
    /// Locked while the folder is in use. A folder without a lock was left by a killed run.
    lock: Option<File>,
}

const STAGING: &str = ".splitting";

impl Staging {
    /// Makes an empty hidden folder in `out`. Fails if another `split` is writing there.
    pub fn new(out: &Path) -> Result<Staging> {
        let (made_out, hidden) = (!out.exists(), out.join(STAGING));
        let attempt = || {
            files::make_folder(&hidden)?;
            let lock = File::create(hidden.join("lock"))?;
            let busy = matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
            ensure!(!busy, "another `split` is writing there");
            let folder = hidden.join("new");
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir(&folder)?;
            Ok(Staging {
                out: out.to_owned(),
                made_out,
                folder,
                lock: Some(lock),
            })
        };
        attempt().with_context(|| format!("cannot write to {}", out.display()))
    }

    /// The folder to write the split into.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// The file to prepare a filterbank in, which later becomes the tasks' data file.
    pub fn spool(&self) -> PathBuf {
        self.path().join("spool")
    }

    /// Moves the split into the output folder. If the same split is there already, its files are
    /// renewed and its results are kept.
    pub fn commit(self, manifest: &Manifest) -> Result<()> {
        let out = self.out.display();
        // A symbolic link takes up its name even if it leads nowhere.
        let taken = |name: &&str| self.out.join(name).symlink_metadata().is_ok();
        let names = [JOB, TASKS, CLEANING, SAMPLES].into_iter();
        let mut written = names.filter(|name| self.path().join(name).exists());
        if self.out.join(MANIFEST).exists() {
            if !Manifest::read(&self.out)?.is_same_split(manifest) {
                bail!("{out} holds another split; remove it, or give another --out");
            }
        } else if let Some(name) = written.find(taken) {
            bail!("{out} already has `{name}`; remove it, or give another --out");
        }
        write_atomic_with(&self.out.join(MANIFEST), |file| {
            Ok(serde_json::to_writer_pretty(file, manifest)?)
        })?;
        move_into(self.path(), &self.out).with_context(|| format!("cannot write to {out}"))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
        // Windows and NFS cannot remove a folder while a file in it is open.
        self.lock = None;
        let _ = fs::remove_dir_all(self.out.join(STAGING));
        if self.made_out {
            // This removes the output folder only if nothing was moved into it.
            let _ = fs::remove_dir(&self.out);
        }
    }
}

/// Moves the contents of `from` into `to`, and merges the folders that both have.
fn move_into(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() && target.is_dir() {
            move_into(&entry.path(), &target)?;
        } else {
            fs::rename(entry.path(), files::destination(&target)?)?;
        }
    }
    Ok(())
}
