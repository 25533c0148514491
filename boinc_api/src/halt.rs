//! Why a run ends without its result, and what the volunteer is told.

use std::num::NonZeroU8;
use std::time::Duration;

use crate::Stop;
use crate::error::describe;

/// Why a run ends without its result.
///
/// The `?` operator turns a [`Stop`] into [`Halt::Stopped`], and any other error into a failure
/// with exit code 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// The client asked the task to stop, or has died.
    Stopped(Stop),
    /// A *temporary exit*: the client starts the task again after the delay. It fails a task that
    /// does this 101 times with no checkpoint between.
    Retry {
        /// How long to wait; at most a day.
        delay: Duration,
        /// The reason, which the client shows to the volunteer.
        message: Message,
    },
    /// The task has failed for good.
    Failed {
        /// The exit code that the project sees. BOINC keeps 192 to 209 for itself.
        code: NonZeroU8,
        /// The reason, which the client shows to the volunteer.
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

/// A line of text for the volunteer. A string converts into a message for the client's event log.
///
/// The client is given the first 250 bytes, on one line. This crate's log gets the whole text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    text: String,
    notice: bool,
}

impl Message {
    /// How much of the text the client is given.
    pub const MOST_BYTES: usize = 250;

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
    pub(crate) fn lines(&self) -> String {
        let text = self.text.replace(char::is_control, " ");
        let text = text[..text.floor_char_boundary(Message::MOST_BYTES)].trim();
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
