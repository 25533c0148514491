//! Writing a file whole or not at all.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boinc_api::fs::retry;

/// Replaces `path` with `bytes`. On any failure the old file stays as it was.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomic_with(path, |out| Ok(out.write_all(bytes)?))
}

/// Replaces `path` with what `fill` writes. On any failure the old file stays as it was.
///
/// A new file gets the usual modes, a replaced one keeps its own, and a symbolic link is followed.
/// Several processes may write one path at once: the last to finish wins.
pub fn write_atomic_with(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    replace(path, fill).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let write = |file: &File| -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        fill(&mut out)?;
        Ok(out.flush()?)
    };
    let old = fs::metadata(path).ok();
    if let Some(old) = old.as_ref().filter(|old| !old.is_file()) {
        ensure!(!old.is_dir(), "it is a folder");
        // A pipe or a device must stay what it is.
        return write(&File::options().write(true).open(path)?);
    }
    let target = match old {
        Some(_) if path.is_symlink() => fs::canonicalize(path)?,
        _ => path.to_owned(),
    };
    let mut draft = Draft::beside(&target)?;
    if let Some(old) = old.filter(|_| cfg!(unix)) {
        // Some file systems have no modes.
        let _ = draft.file.set_permissions(old.permissions());
    }
    write(&draft.file)?;
    draft.file.sync_all()?;
    // On Windows a virus scanner may hold any file for a moment.
    retry(|| fs::rename(&draft.path, &target))?;
    draft.renamed = true;
    Ok(())
}

/// Removes a file that was written here, and any draft of it that a killed process left.
pub fn remove(path: &Path) {
    drop(Draft::beside(path));
    let _ = retry(|| fs::remove_file(path));
}

/// A file on its way to replacing another. Drafts have predictable names and are locked while in
/// use, so the next writer takes over the one that a killed process left.
struct Draft {
    file: File,
    path: PathBuf,
    renamed: bool,
}

impl Draft {
    fn beside(target: &Path) -> Result<Draft> {
        let name = target.file_name().context("it is not the name of a file")?;
        for number in 0..1000 {
            let mut hidden = OsString::from(".");
            hidden.push(name);
            hidden.push(format!(".{number}.tmp"));
            let path = target.with_file_name(hidden);
            if let Some(file) = claim(&path)? {
                return Ok(Draft {
                    file,
                    path,
                    renamed: false,
                });
            }
        }
        anyhow::bail!("too many processes are writing it")
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.renamed {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// An empty file at `path` for this writer alone, or `None` if another has it.
#[cfg(unix)]
fn claim(path: &Path) -> io::Result<Option<File>> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

    // Between opening and locking, another writer may have renamed or removed the file.
    let still_named = |file: &File| match (file.metadata(), fs::symlink_metadata(path)) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    };
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    if let Ok(left) = File::options().write(true).custom_flags(flags).open(path)
        && left.try_lock().is_ok()
        && still_named(&left)
    {
        let _ = fs::remove_file(path);
    }
    match File::create_new(path) {
        Ok(file) => {
            let taken = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
            Ok((!taken && still_named(&file)).then_some(file))
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        Err(error) => Err(error),
    }
}

/// An empty file at `path` for this writer alone, or `None` if another has it.
#[cfg(windows)]
fn claim(path: &Path) -> io::Result<Option<File>> {
    use std::os::windows::fs::OpenOptionsExt;

    const SHARE_READ_AND_DELETE: u32 = 1 | 4;
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    match options.share_mode(SHARE_READ_AND_DELETE).open(path) {
        Ok(file) => Ok(Some(file)),
        Err(error) if error.raw_os_error() == Some(32) => Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && path.exists() => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &Path) -> Vec<OsString> {
        let entries = fs::read_dir(folder).unwrap();
        entries.map(|entry| entry.unwrap().file_name()).collect()
    }

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        write_atomic(&path, b"old").unwrap();
        let error = write_atomic_with(&path, |out| {
            out.write_all(&[0; 100_000])?;
            anyhow::bail!("disk full")
        });
        assert!(format!("{:#}", error.unwrap_err()).ends_with("a: disk full"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(names(folder.path()), ["a"]);
    }

    #[test]
    fn the_draft_of_a_killed_process_is_taken_over() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(".a.0.tmp"), "half of something").unwrap();
        write_atomic(&folder.path().join("a"), b"new").unwrap();
        assert_eq!(fs::read(folder.path().join("a")).unwrap(), b"new");
        assert_eq!(names(folder.path()), ["a"]);
    }

    #[test]
    fn writers_side_by_side_never_mix() {
        let folder = tempfile::tempdir().unwrap();
        let path = &folder.path().join("a");
        std::thread::scope(|scope| {
            for byte in 0..4 {
                scope.spawn(move || {
                    for _ in 0..20 {
                        write_atomic(path, &[byte; 100_000]).unwrap();
                        let seen = fs::read(path).unwrap();
                        assert_eq!(seen, [seen[0]; 100_000]);
                    }
                });
            }
        });
    }

    #[cfg(unix)]
    #[test]
    fn modes_and_links_are_those_of_an_ordinary_write() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let folder = tempfile::tempdir().unwrap();
        let [plain, atomic, link] = ["plain", "atomic", "link"].map(|n| folder.path().join(n));
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        fs::write(&plain, "").unwrap();
        write_atomic(&atomic, b"").unwrap();
        assert_eq!(mode(&atomic), mode(&plain));

        fs::set_permissions(&atomic, fs::Permissions::from_mode(0o750)).unwrap();
        symlink(&atomic, &link).unwrap();
        write_atomic(&link, b"through").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&atomic).unwrap(), b"through");
        assert_eq!(mode(&atomic), 0o750);
    }
}
