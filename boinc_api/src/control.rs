//! What the client wants the task to do: run, pause or stop.

use std::fmt;

use crate::{Evidence, Turn};

/// Why the process should end before its work is done.
///
/// Pass it up with `?` to [`run`](crate::run), or give it to [`Task::end`](crate::Task::end).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The task will be started again later. There is time to checkpoint first.
    Quit,
    /// The task is cancelled; nothing need be saved.
    Abort,
    /// The client has died. The next one will start the task again.
    ClientGone(Evidence),
}

impl Stop {
    /// Whether the task will run again, so that a checkpoint is worth writing.
    pub fn will_restart(self) -> bool {
        self != Stop::Abort
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stop::Quit => f.write_str("the client asked the task to quit"),
            Stop::Abort => f.write_str("the client aborted the task"),
            Stop::ClientGone(evidence) => write!(f, "the client is gone: {evidence}"),
        }
    }
}

impl std::error::Error for Stop {}

/// What the application should be doing now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// The application should be computing.
    #[default]
    Running,
    /// The application should compute nothing, on any thread or in any child process.
    Suspended,
    /// The process should end. This state is final.
    Stopping(Stop),
}

/// News from the client, for [`Options::on_event`](crate::Options::on_event).
///
/// `Suspend` and `Resume` alternate. `Stop` comes once, suspended or not, and neither follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Stop computing. To limit CPU use, the client may ask this every second.
    Suspend,
    /// Compute again.
    Resume,
    /// End the process.
    Stop(Stop),
    /// The computing or project preferences have changed; [`Task::init_data`](crate::Task::init_data) has them.
    InitDataChanged,
    /// [`Task::trickle_down`](crate::Task::trickle_down) has a message.
    TrickleDown,
    /// The status of an [`Upload`](crate::Upload) has changed.
    UploadStatus,
    /// Whether a sporadic application may compute has changed.
    Turn(Turn),
}

/// The state that the client has asked for, and the state that is in effect. They differ while a
/// critical section holds a request back.
#[derive(Default)]
pub(crate) struct Control {
    wanted: State,
    pub state: State,
    pub critical_sections: usize,
}

impl Control {
    /// Records a request from the client. Nothing overrides a stop.
    pub fn want(&mut self, state: State) {
        if !matches!(self.wanted, State::Stopping(_)) {
            self.wanted = state;
        }
        self.settle();
    }

    /// Puts the wanted state into effect, unless a critical section holds it back.
    pub fn settle(&mut self) {
        // A resumption takes effect at once, since a critical section must not keep a task
        // suspended.
        if self.critical_sections == 0 || self.wanted == State::Running {
            self.state = self.wanted;
        }
    }

    /// The stop that was asked for, even if a critical section holds it back.
    pub fn wanted_stop(&self) -> Option<Stop> {
        match self.wanted {
            State::Stopping(stop) => Some(stop),
            _ => None,
        }
    }
}
