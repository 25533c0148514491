//! Exit codes, and how an error carries one.

use std::fmt;

use crate::error::ErrorKind;

/// Why the program failed, as its exit code tells. `docs/commands.md` lists them for users.
///
/// 3 is left out because BOINC's `script_validator` takes it for "try again later".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// An input cannot be used, an output cannot be written, or anything else went wrong.
    Failure = 1,
    /// A wrong command line.
    Usage = 2,
    /// No usable device, or one that is too small or kept failing.
    Device = 4,
    /// A result is damaged, forged, or disagrees with another.
    Invalid = 5,
    /// A merge lacks results.
    Incomplete = 6,
    /// Stopped on request after saving a checkpoint; the same command carries on.
    Interrupted = 85,
}

impl Exit {
    /// An error with this exit code and message.
    pub fn error(self, message: impl fmt::Display) -> anyhow::Error {
        anyhow::Error::new(Tagged {
            exit: self,
            message: format!("{message:#}"),
        })
    }

    /// The exit code that `error` asks for.
    pub fn of(error: &anyhow::Error) -> Exit {
        if let Some(tagged) = error.downcast_ref::<Tagged>() {
            return tagged.exit;
        }
        match ErrorKind::of(error) {
            ErrorKind::Options => Exit::Usage,
            ErrorKind::Device => Exit::Device,
            ErrorKind::Cancelled => Exit::Interrupted,
            ErrorKind::Input | ErrorKind::Output | ErrorKind::Resources | ErrorKind::Worker => {
                Exit::Failure
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Tagged {
    exit: Exit,
    message: String,
}
