//! Noticing that a file has changed, without reading it again.

use std::fs::Metadata;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};

/// What the file system says of a file. Rewriting or replacing the file changes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    len: u64,
    /// A number that another file of the same name would not have.
    identity: u64,
    modified: (i64, i64),
    /// When anything about the file last changed, even its permissions or its number of names.
    /// Unlike `modified`, a program cannot set it back. Only Unix keeps it.
    touched: (i64, i64),
}

impl Stamp {
    #[cfg(unix)]
    pub fn new(metadata: &Metadata) -> Stamp {
        use std::os::unix::fs::MetadataExt;
        Stamp {
            len: metadata.len(),
            identity: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            touched: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    #[cfg(windows)]
    pub fn new(metadata: &Metadata) -> Stamp {
        use std::os::windows::fs::MetadataExt;
        Stamp {
            len: metadata.len(),
            identity: metadata.creation_time(),
            modified: (metadata.last_write_time() as i64, 0),
            touched: (0, 0),
        }
    }

    /// The stamp of the file at `path`, if there is one.
    pub fn of(path: &Path) -> Option<Stamp> {
        path.metadata().ok().as_ref().map(Stamp::new)
    }

    /// Whether the file has been written to or replaced since it had the stamp `earlier`.
    pub fn is_rewritten_since(self, earlier: Stamp) -> bool {
        let touched = earlier.touched;
        Stamp { touched, ..self } != earlier
    }
}

/// The stamp with which a file was last known to be right. Its clones share it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Stamp", into = "Stamp")]
pub struct KnownStamp(Arc<Mutex<Stamp>>);

impl KnownStamp {
    pub fn lock(&self) -> MutexGuard<'_, Stamp> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self) -> Stamp {
        *self.lock()
    }
}

impl PartialEq for KnownStamp {
    fn eq(&self, other: &KnownStamp) -> bool {
        self.get() == other.get()
    }
}

impl From<Stamp> for KnownStamp {
    fn from(stamp: Stamp) -> KnownStamp {
        KnownStamp(Arc::new(Mutex::new(stamp)))
    }
}

impl From<KnownStamp> for Stamp {
    fn from(known: KnownStamp) -> Stamp {
        known.get()
    }
}

/// The error for an input that is no longer the one that the work began with.
pub fn changed(path: &Path) -> anyhow::Error {
    anyhow!(
        "{} was rewritten or replaced while it was in use; run the command again once it stays as it is",
        path.display()
    )
}
