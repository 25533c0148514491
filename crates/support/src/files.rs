//! Writing a file whole or not at all.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boinc_api::fs::retry;

/// The context of an error in writing a file. Callers can look for it, to tell such an error from
/// one in their input.
#[derive(Debug)]
pub struct CannotWrite(pub PathBuf);

impl fmt::Display for CannotWrite {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cannot write {}", self.0.display())
    }
}

/// Replaces `path` with `bytes`. On any failure the old file stays as it was.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomic_with(path, |out| Ok(out.write_all(bytes)?))
}

/// Replaces `path` with what `fill` writes. On any failure the old file stays as it was.
///
/// A new file gets the usual permissions, and a replaced one keeps its own. A symbolic link is
/// followed, even if its target does not exist yet. Several processes may write one path at once:
/// the last to finish wins.
pub fn write_atomic_with(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    replace(path, fill).with_context(|| CannotWrite(path.to_owned()))
}

/// Makes `path` hold `bytes`, as [`update_with`] does.
pub fn update(path: &Path, bytes: &[u8]) -> Result<()> {
    update_with(path, |out| Ok(out.write_all(bytes)?))
}

/// As [`write_atomic_with`], but a file that already holds what `fill` writes is left alone, which
/// needs no free disk. `fill` may be called twice.
pub fn update_with(path: &Path, mut fill: impl FnMut(&mut dyn Write) -> Result<()>) -> Result<()> {
    if path.is_file()
        && let Ok(old) = File::open(path)
    {
        let mut comparison = Comparison(BufReader::new(old));
        if fill(&mut comparison).is_ok() && matches!(comparison.0.read(&mut [0]), Ok(0)) {
            return Ok(());
        }
    }
    write_atomic_with(path, |out| fill(out))
}

/// Takes only the bytes that a file holds, in their order.
struct Comparison(BufReader<File>);

impl Write for Comparison {
    fn write(&mut self, new: &[u8]) -> io::Result<usize> {
        let mut old = [0; 4096];
        let len = new.len().min(old.len());
        self.0.read_exact(&mut old[..len])?;
        match old[..len] == new[..len] {
            true => Ok(len),
            false => Err(io::Error::other("the file differs")),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
        // Renaming a file over a pipe or a device would destroy it, so it is written directly.
        return write(&File::options().write(true).open(path)?);
    }
    let target = destination(path)?;
    let mut draft = Draft::beside(&target)?;
    if let Some(old) = old.filter(|_| cfg!(unix)) {
        // Some file systems have no permissions, which is no reason to fail.
        let _ = draft.file.set_permissions(old.permissions());
    }
    write(&draft.file)?;
    draft.file.sync_all()?;
    // On Windows a virus scanner may hold any file for a moment.
    retry(|| fs::rename(&draft.path, &target))?;
    draft.renamed = true;
    Ok(())
}

/// The path at which a file written to `path` ends up: `path` itself, or the end of its chain of
/// symbolic links, which need not exist yet. A loop of links is an error.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    // The system refuses a loop, so this bound matters only if the links change meanwhile.
    for _ in 0..64 {
        if !path.is_symlink() {
            return Ok(path);
        }
        // This also fails for a link that the system would not follow, such as another user's in a
        // shared folder.
        if path.try_exists()? {
            return fs::canonicalize(path);
        }
        // A relative target starts from the link's own folder, and an absolute one replaces it.
        let target = fs::read_link(&path)?;
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Makes the folder `path` and any that lead to it, following symbolic links that lead nowhere yet.
pub fn make_folder(path: &Path) -> io::Result<()> {
    let mut reached = PathBuf::new();
    for part in path.components() {
        reached.push(part);
        if !reached.exists() {
            reached = destination(&reached)?;
        }
    }
    fs::create_dir_all(reached)
}

/// Removes one of our working files, and any draft of it that a killed process left.
///
/// If `path` is a symbolic link, only the link goes: what it leads to may not be ours. Failures are
/// ignored.
pub fn remove(path: &Path) {
    if let Ok(target) = destination(path) {
        drop(Draft::beside(&target));
    }
    let _ = retry(|| fs::remove_file(path));
}

/// A hidden file that is written first, and then renamed over the real one.
///
/// Drafts have predictable names and are locked while in use, so the next writer can clear away the
/// one that a killed process left.
struct Draft {
    file: File,
    path: PathBuf,
    renamed: bool,
}

impl Draft {
    /// Creates an empty draft in the folder of `target`, under the first name that is not in use.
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

/// Creates an empty file at `path` for this writer alone. Returns `None` if another writer has it.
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

/// Creates an empty file at `path` for this writer alone. Returns `None` if another writer has it.
#[cfg(windows)]
fn claim(path: &Path) -> io::Result<Option<File>> {
    use std::os::windows::fs::OpenOptionsExt;

    const SHARE_READ_AND_DELETE: u32 = 1 | 4;
    const SHARING_VIOLATION: i32 = 32;
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    match options.share_mode(SHARE_READ_AND_DELETE).open(path) {
        Ok(file) => Ok(Some(file)),
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Ok(None),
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
    fn an_update_writes_only_a_file_that_differs() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        let long_ago = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30);
        let new = vec![7; 10_000];
        let [longer, other] = [10_000, 9_999].map(|len| [&new[..len], &[8]].concat());
        for old in [&new[..], &new[..9_999], &longer, &other, &[]] {
            fs::write(&path, old).unwrap();
            let file = File::options().write(true).open(&path);
            file.unwrap().set_modified(long_ago).unwrap();
            update(&path, &new).unwrap();
            assert_eq!(fs::read(&path).unwrap(), new);
            let is_untouched = path.metadata().unwrap().modified().unwrap() == long_ago;
            assert_eq!(is_untouched, old == new);
        }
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

    #[cfg(unix)]
    #[test]
    fn a_chain_of_links_to_nothing_is_followed_and_kept() {
        use std::os::unix::fs::symlink;

        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir_all(path("deep/inner")).unwrap();
        symlink("deep/inner", path("shortcut")).unwrap();
        symlink(path("second"), path("first")).unwrap();
        symlink("shortcut/third", path("second")).unwrap();
        symlink("../real", path("deep/inner/third")).unwrap();
        for _ in 0..2 {
            write_atomic(&path("first"), b"through").unwrap();
            assert_eq!(fs::read(path("deep/real")).unwrap(), b"through");

            fs::write(path("deep/.real.0.tmp"), "half of something").unwrap();
            for link in ["first", "second", "deep/inner/third"] {
                assert!(path(link).is_symlink(), "{link}");
            }
        }
        remove(&path("first"));
        assert!(!path("first").is_symlink() && !path("deep/.real.0.tmp").exists());
        assert_eq!(fs::read(path("deep/real")).unwrap(), b"through");
    }

    #[cfg(unix)]
    #[test]
    fn a_link_that_leads_to_no_place_for_a_file_is_refused_and_kept() {
        for target in ["link", "missing/file", "."] {
            let folder = tempfile::tempdir().unwrap();
            let link = folder.path().join("link");
            std::os::unix::fs::symlink(target, &link).unwrap();
            let error = write_atomic(&link, b"new").unwrap_err();
            assert!(error.to_string().starts_with("cannot write"), "{target}");
            assert!(link.is_symlink(), "{target}");
            assert_eq!(names(folder.path()), ["link"]);
        }
    }
}
