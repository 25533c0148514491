//! Ending a run so that the client understands it.

use std::io::Write;
use std::num::NonZeroU8;
use std::path::Path;
use std::process::{ExitCode, Termination};
use std::time::{Duration, Instant};

use crate::channel::Channel;
use crate::error::describe;
use crate::monitor::TICK;
use crate::{Error, InitData, Stop, Task, fs, names, sys};

/// The client takes a longer delay for a mistake, and waits five minutes instead.
const LONGEST_DELAY: Duration = Duration::from_secs(86_400);
/// The client empties each channel once a second.
const LAST_STATUS_WAIT: Duration = Duration::from_millis(1500);
/// BOINC's `EXIT_ABORTED_BY_CLIENT`.
const ABORTED: u8 = 194;

/// Why a run ends without its result.
///
/// `?` makes one from a [`Stop`], and from any other error a failure with exit code 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The client asked, or is gone.
    Stopped(Stop),
    /// A *temporary exit*: the client starts the task again after the delay. It fails a task that
    /// does this 101 times with no checkpoint between.
    Retry {
        /// How long to wait; at most a day.
        delay: Duration,
        /// Why.
        message: Message,
    },
    /// The task has failed for good.
    Failed {
        /// The exit code that the project sees. BOINC keeps 192 to 209 for itself.
        code: NonZeroU8,
        /// Why.
        message: Message,
    },
}

impl Halt {
    /// A [temporary exit](Halt::Retry), as when the GPU is missing or full.
    pub fn retry(delay: Duration, message: impl Into<Message>) -> Halt {
        Halt::Retry {
            delay,
            message: message.into(),
        }
    }

    /// A [failure](Halt::Failed). Code 0, which the client would take for success, becomes 1.
    pub fn fail(code: u8, message: impl Into<Message>) -> Halt {
        Halt::Failed {
            code: NonZeroU8::new(code).unwrap_or(NonZeroU8::MIN),
            message: message.into(),
        }
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Halt {
    fn from(error: E) -> Halt {
        let error = error.into();
        match error.downcast_ref() {
            Some(&stop) => Halt::Stopped(stop),
            None => Halt::fail(1, describe(&*error)),
        }
    }
}

/// A line for the volunteer. Text converts into one for the client's event log.
///
/// The client is given the first 250 bytes, on one line; this crate's log gets it all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    text: String,
    notice: bool,
}

impl Message {
    /// A message that BOINC Manager shows among its notices, for something that only the volunteer
    /// can put right.
    pub fn notice(text: impl Into<String>) -> Message {
        Message {
            text: text.into(),
            notice: true,
        }
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is a [notice](Message::notice).
    pub fn is_notice(&self) -> bool {
        self.notice
    }

    /// The second and third lines of a finish or temporary-exit file.
    fn lines(&self) -> String {
        let text = self.text.replace(char::is_control, " ");
        let text = text[..text.floor_char_boundary(250)].trim();
        // The client ignores a temporary exit that gives no reason.
        let text = if text.is_empty() {
            "no reason given"
        } else {
            text
        };
        format!("{text}\n{}\n", if self.notice { "notice" } else { "" })
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Message {
        Message {
            text: text.into(),
            notice: false,
        }
    }
}

/// The exit code that completes what the client has been told. Return it from `main`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the process must exit with this code: return it from main"]
pub struct Exit(u8);

impl Exit {
    /// The code.
    pub fn code(self) -> u8 {
        self.0
    }

    /// Ends the process at once. No destructor or exit handler runs, so a GPU driver's cannot hang.
    /// Returning an `Exit` from `main` does the same once `main` has dropped its own values.
    pub fn now(self) -> ! {
        let _ = std::io::stdout().flush();
        sys::exit_now(self.0)
    }

    /// How to exit when [`Options::start`](crate::Options::start) has failed. Under a client the
    /// cause may pass, as a busy slot, a full disk or a file that a scanner holds does, so this
    /// asks for another try in ten minutes. Standalone it is a failure.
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
        // Without the file the client starts the task again at once, which also serves.
        let written = write_retry(slot, Duration::from_secs(600), &reason.into()).is_ok();
        // Code 0 beside any finish file is a success, unless a client on Unix finds that file too.
        let finish = std::fs::read(slot.join(names::FINISH));
        let has_failed = finish.is_ok_and(|text| !text.starts_with(b"0\n"));
        Exit(u8::from(has_failed && !(written && cfg!(unix))))
    }

    pub(crate) fn after(stop: Stop) -> Exit {
        Exit(if stop.will_restart() { 0 } else { ABORTED })
    }
}

impl Termination for Exit {
    fn report(self) -> ExitCode {
        self.now()
    }
}

fn write_retry(slot: &Path, delay: Duration, message: &Message) -> Result<(), Error> {
    let seconds = delay.min(LONGEST_DELAY).as_secs_f64().ceil();
    fs::write_atomic(
        slot.join(names::TEMPORARY_EXIT),
        format!("{seconds}\n{}", message.lines()),
    )
}

impl Task {
    /// Tells the client how the run ended, releases the slot, and gives the code to exit with.
    ///
    /// Close the output files and release the GPU first. After a success every output that is not
    /// optional must exist, even if it is empty.
    ///
    /// | Outcome | Exit code | The client |
    /// |---|---|---|
    /// | `Ok(())` | 0 | uploads the outputs and reports success |
    /// | [`Halt::Stopped`] | 0, or 194 after an abort | starts the task again later, unless aborted |
    /// | [`Halt::Retry`] | 0; standalone 75, as nothing will retry | starts it again after the delay |
    /// | [`Halt::Failed`] | its own | reports the failure |
    ///
    /// Once the client has asked for a stop, any `Halt` counts as that stop: an error met on the way
    /// out does not fail the task. Otherwise this waits up to 1.5 s for room for a last status, and
    /// before a temporary exit as long again for the client to read of the last checkpoint.
    pub fn end(self, outcome: Result<(), Halt>) -> Exit {
        self.end_with(outcome, None)
    }

    /// Ends in success, as [`Task::end`] does, with a message for the volunteer.
    pub fn finish_with(self, message: impl Into<Message>) -> Exit {
        self.end_with(Ok(()), Some(message.into()))
    }

    fn end_with(mut self, outcome: Result<(), Halt>, farewell: Option<Message>) -> Exit {
        self.stop_monitor();
        let stop = self.shared.lock().control.wanted_stop();
        let outcome = outcome.map_err(|halt| stop.map_or(halt, Halt::Stopped));
        if outcome.is_ok() {
            self.set_progress(1.0);
        }
        match stop {
            Some(Stop::ClientGone(_)) => {}
            Some(_) => self.send_last_status(Duration::ZERO),
            None => self.send_last_status(LAST_STATUS_WAIT),
        }
        if let Err(Halt::Retry { .. }) = outcome {
            self.wait_until_checkpoint_is_read();
        }

        let (log, launched) = (&self.shared.log, self.shared.launched);
        let finish = |code: u8, message: Option<&Message>| {
            let lines = format!(
                "{code}\n{}",
                message.map(Message::lines).unwrap_or_default()
            );
            (
                Exit(code),
                launched.then(|| fs::write_atomic(self.slot().join(names::FINISH), lines)),
            )
        };
        let (exit, written) = match outcome {
            Ok(()) => finish(0, farewell.as_ref()),
            Err(Halt::Failed { code, message }) => {
                log(&message.text);
                finish(code.get(), Some(&message))
            }
            Err(Halt::Stopped(stop)) => {
                log(&format!("stopping: {stop}"));
                (Exit::after(stop), None)
            }
            Err(Halt::Retry { delay, message }) if launched => {
                log(&format!(
                    "trying again in {} s: {}",
                    delay.min(LONGEST_DELAY).as_secs(),
                    message.text
                ));
                (Exit(0), Some(write_retry(self.slot(), delay, &message)))
            }
            Err(Halt::Retry { message, .. }) => {
                log(&message.text);
                (Exit(75), None)
            }
        };
        // An exit with 0 and no file makes the client run the task again, which loses nothing.
        if let Some(Err(error)) = written {
            log(&describe(&error));
        }
        exit
    }

    /// The client reads one more status after the exit, and reports that CPU time. Only an empty
    /// channel can take it.
    fn send_last_status(&self, wait: Duration) {
        let Some(segment) = &self.shared.segment else {
            return;
        };
        let report = &mut self.shared.lock().report;
        let start = Instant::now();
        let mut sent = false;
        loop {
            sent = sent || report.send_status(segment);
            if (report.send_notes(segment) && sent) || start.elapsed() >= wait {
                return;
            }
            std::thread::sleep(TICK);
        }
    }

    /// A checkpoint clears the client's count of temporary exits, but not if it is read after the
    /// exit. A quit or an abort ends the wait: the client then counts nothing.
    fn wait_until_checkpoint_is_read(&self) {
        let Some(segment) = &self.shared.segment else {
            return;
        };
        let report = &mut self.shared.lock().report;
        let start = Instant::now();
        while report.has_unread_checkpoint(segment) && start.elapsed() < LAST_STATUS_WAIT {
            let request = segment.receive(Channel::Control).unwrap_or_default();
            if request.contains("<quit/>") || request.contains("<abort/>") {
                return;
            }
            if report.urgent {
                report.send_status(segment);
            }
            std::thread::sleep(TICK);
        }
    }
}
