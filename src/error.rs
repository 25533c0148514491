//! The library's error, and the kinds that a caller can tell apart.

use std::fmt;

use pulsefold_input::UsageError;
use pulsefold_opencl::Fault;
use pulsefold_support::cancel::Cancelled;
use pulsefold_support::files::CannotWrite;

/// The outcome of a call to the library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms in which a caller can act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is wrong in itself, or does not apply to this kind of input.
    Options,
    /// A file or the samples cannot be read, or cannot be searched with these options.
    Input,
    /// A file or folder cannot be written, or another search is writing there.
    Output,
    /// The search needs more memory or threads than this computer has.
    Resources,
    /// There is no usable OpenCL device, or it is too small for the search, or it failed.
    Device,
    /// The worker program cannot be started, is not this version of pulsefold, or keeps dying.
    Worker,
    /// The caller asked for the work to stop.
    Cancelled,
}

impl ErrorKind {
    /// An error of this kind, in the form that the rest of this crate passes on.
    pub(crate) fn error(self, message: impl fmt::Display) -> anyhow::Error {
        anyhow::Error::new(Error {
            kind: self,
            message: format!("{message:#}"),
            may_pass: false,
        })
    }

    /// The same for a process or thread that the system would not start. That may well work later.
    pub(crate) fn not_started(self, message: impl fmt::Display) -> anyhow::Error {
        anyhow::Error::new(Error {
            kind: self,
            message: format!("{message:#}"),
            may_pass: true,
        })
    }

    /// The kind of `error`. One that says nothing of its kind is put down to the input.
    pub(crate) fn of(error: &anyhow::Error) -> ErrorKind {
        match error.downcast_ref::<Error>() {
            Some(error) => error.kind,
            None if error.is::<UsageError>() => ErrorKind::Options,
            None if error.is::<CannotWrite>() => ErrorKind::Output,
            None if error.is::<Fault>() => ErrorKind::Device,
            None if error.is::<Cancelled>() => ErrorKind::Cancelled,
            None => ErrorKind::Input,
        }
    }
}

/// Why a call failed. Its text names the cause, as the command line would print it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    may_pass: bool,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of(error: anyhow::Error) -> Error {
        Error {
            kind: ErrorKind::of(&error),
            message: format!("{error:#}"),
            may_pass: Error::may_pass(&error),
        }
    }

    /// Whether `error` came from [`ErrorKind::not_started`].
    pub(crate) fn may_pass(error: &anyhow::Error) -> bool {
        error
            .downcast_ref()
            .is_some_and(|error: &Error| error.may_pass)
    }
}
