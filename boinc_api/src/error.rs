//! The crate's error type.

use std::io;
use std::path::{Path, PathBuf};

/// An error of this crate. None holds the authenticator or any other content of `init_data.xml`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another process holds the slot's lock: usually this task, left over from a crashed client.
    #[error("another process is running the task in {}", slot.display())]
    SlotBusy {
        /// The slot directory.
        slot: PathBuf,
    },
    /// A file could not be used.
    #[error("cannot {action} {}", path.display())]
    File {
        /// What was tried, such as `read`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// `init_data.xml` is something else, or is cut short.
    #[error("init_data.xml has no whole <app_init_data> element")]
    InitData,
    /// A name that BOINC does not allow for a file, a trickle's variety or graphics' memory.
    #[error("{0:?} is not a name that BOINC allows")]
    Name(String),
    /// The client has not yet collected the previous trickle message. Try again in a second.
    #[error("the client has not collected the previous trickle message")]
    TricklePending,
    /// There is no client to pass this on to the project.
    #[error("no BOINC client is attached")]
    Standalone,
    /// The system refused something other than a file.
    #[error("cannot {action}")]
    System {
        /// What was tried.
        action: &'static str,
        /// What the system said.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |source| Error::File {
            action,
            path: path.to_owned(),
            source,
        }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |source| Error::System { action, source }
    }
}

/// An error followed by its causes, on one line.
pub(crate) fn describe(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
