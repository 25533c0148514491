//! The process's exit code, and the file that makes an exit temporary.

use std::io::Write;
use std::path::Path;
use std::process::{ExitCode, Termination};
use std::time::Duration;

use crate::error::describe;
use crate::{Error, InitData, Message, Stop, fs, names, sys};

/// The longest delay of a temporary exit. The client takes a longer one for a mistake, and waits
/// five minutes instead.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(86_400);
/// BOINC's `EXIT_ABORTED_BY_CLIENT`.
const ABORTED: u8 = 194;

/// The exit code that goes with the files left for the client, which reads both to learn how the
/// run ended. Return it from `main`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the process must exit with this code: return it from main"]
pub struct Exit(pub(crate) u8);

impl Exit {
    /// The exit code as a number.
    pub fn code(self) -> u8 {
        self.0
    }

    /// Ends the process at once. No destructor or exit handler runs, so a GPU driver's cannot hang.
    /// Returning an `Exit` from `main` does the same once `main` has dropped its own values.
    pub fn now(self) -> ! {
        let _ = std::io::stdout().flush();
        sys::exit_now(self.0)
    }

    /// How to exit when [`Options::start`](crate::Options::start) has failed.
    ///
    /// Under a client this asks for another try in ten minutes, because the cause may pass: the
    /// slot may be busy, the disk full, or a file held by a virus scanner. In a standalone run it
    /// is a failure.
    pub fn not_started(error: &Error) -> Exit {
        let here = Path::new("");
        let (slot, reason) = match error {
            Error::SlotBusy { slot } => (&**slot, "the task is still running elsewhere".into()),
            Error::File { path, .. } => (path.parent().unwrap_or(here), describe(error)),
            Error::System { .. } => (here, describe(error)),
            _ => return Exit(1),
        };
        if !InitData::exists_in(slot) {
            return Exit(1);
        }
        // If the file cannot be written, the client starts the task again at once, which is
        // acceptable.
        let written = write_retry(slot, Duration::from_secs(600), &reason.into()).is_ok();
        // An earlier run may have left a finish file that records a failure. The client takes exit
        // code 0 with any finish file for a success, so the code must then be 1. The exception is a
        // client on Unix, which looks for the temporary-exit file first.
        let finish = std::fs::read(slot.join(names::FINISH));
        let has_failed = finish.is_ok_and(|text| !text.starts_with(b"0\n"));
        Exit(u8::from(has_failed && !(written && cfg!(unix))))
    }

    /// The exit code that the client expects after `stop`.
    pub(crate) fn after(stop: Stop) -> Exit {
        Exit(if stop.will_restart() { 0 } else { ABORTED })
    }
}

impl Termination for Exit {
    fn report(self) -> ExitCode {
        self.now()
    }
}

/// Writes the file that makes the next exit a temporary one.
pub(crate) fn write_retry(slot: &Path, delay: Duration, message: &Message) -> Result<(), Error> {
    let seconds = delay.min(LONGEST_DELAY).as_secs_f64().ceil();
    fs::write_atomic(
        slot.join(names::TEMPORARY_EXIT),
        format!("{seconds}\n{}", message.lines()),
    )
}
