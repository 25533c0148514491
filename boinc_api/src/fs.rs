//! Files, as they must be handled on volunteers' computers.
//!
//! On Windows, virus scanners and indexers hold files open at random. Every function here tries
//! again for five seconds when that may be why it failed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub use crate::retry::retry;
use crate::{Error, sys, xml};

/// Renames `from` to `to`, replacing any file there.
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    retry(|| std::fs::rename(&from, &to))
}

/// Reads a whole file.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
    retry(|| std::fs::read(&path)).map_err(Error::file("read", path.as_ref()))
}

/// Replaces `path` with `bytes`, whole or not at all, even if the power fails.
///
/// The bytes go first to `path` with `.part` appended, so a process that is killed leaves at most
/// that file, which its next attempt reuses. Only one thread may write a given path at a time.
pub fn write_atomic(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    let path = path.as_ref();
    let mut part = path.as_os_str().to_owned();
    part.push(".part");
    let attempt = || {
        let mut file = retry(|| File::create(&part))?;
        file.write_all(bytes.as_ref())?;
        file.sync_all()?;
        drop(file);
        rename(&part, path)
    };
    attempt().map_err(|error| {
        let _ = std::fs::remove_file(&part);
        Error::file("write", path)(error)
    })
}

/// Removes a file, if it is there.
pub fn remove(path: impl AsRef<Path>) -> Result<(), Error> {
    match retry(|| std::fs::remove_file(&path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.map_err(Error::file("remove", path.as_ref())),
    }
}

/// The file that `path` stands for: the target of a link, symbolic or in the client's text form, or
/// else `path` itself. The target need not exist. [`Task::resolve`](crate::Task::resolve) does this by open name.
pub fn resolve_link(path: impl AsRef<Path>) -> Result<PathBuf, Error> {
    const TAG: &[u8] = b"<soft_link>";
    let path = path.as_ref();
    // A rename onto a symbolic link would replace the link, and the client would find no output.
    if let Ok(target) = std::fs::read_link(path) {
        return Ok(path.parent().unwrap_or(path).join(target));
    }
    let head = || {
        let mut head = Vec::new();
        if std::fs::symlink_metadata(path)?.is_file() {
            File::open(path)?.take(511).read_to_end(&mut head)?;
        }
        Ok(head)
    };
    let head = match retry(head) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        outcome => outcome.map_err(Error::file("read", path))?,
    };
    let target = || {
        let line = head.split(|&byte| byte == b'\n' || byte == 0).next()?;
        let after = &line[line.windows(TAG.len()).position(|window| window == TAG)? + TAG.len()..];
        let target = after[..after.iter().position(|&byte| byte == b'<')?].trim_ascii();
        let folder = path.parent().filter(|_| !target.is_empty())?;
        Some(folder.join(sys::path_from_bytes(&xml::unescape(target))))
    };
    Ok(target().unwrap_or_else(|| path.to_owned()))
}
