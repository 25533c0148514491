//! Whoever a run answers to: a program that uses the library, a terminal, or a BOINC client.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::error::ErrorKind;

/// How often the host is asked what it wants.
pub const TICK: Duration = Duration::from_millis(20);

/// Seconds between checkpoints, unless the user or a BOINC client says otherwise.
const DEFAULT_CHECKPOINT_PERIOD: f64 = 60.0;

/// What the host wants the run to do now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Run,
    /// Compute nothing until the host asks for `Run` again.
    Suspend,
    /// Write the checkpoint, then stop.
    Quit,
    /// Stop without writing: the work is not wanted, or its folder is no longer ours.
    Abort,
}

impl Request {
    pub fn stops(self) -> bool {
        matches!(self, Request::Quit | Request::Abort)
    }
}

/// The run calls its host from one thread, about once a [`TICK`].
pub trait Host {
    /// What the host wants now. This must not block.
    fn request(&mut self) -> Request;

    /// Tells the share of the trials that is done, and the processor time of all this process's
    /// workers, past and present.
    fn progress(&mut self, fraction_done: f64, worker_seconds: f64);

    /// Tells the process ids of the workers that are running.
    fn workers(&mut self, _pids: &[u32]) {}

    /// Seconds between checkpoints.
    fn checkpoint_period(&self) -> f64;

    /// Tells that the progress last told is now on disk.
    fn checkpointed(&mut self) {}
}

/// Why a run ended early.
#[derive(Debug)]
pub enum Halt {
    /// The host asked for it.
    Asked,
    /// The BOINC client should start the task again later.
    Postponed {
        seconds: f64,
        reason: String,
        /// Whether the volunteer has to do something, and so gets a notice.
        notice: bool,
    },
    Failed(anyhow::Error),
}

impl Halt {
    /// Postpones a task for a cause that only the volunteer can put right. The client allows a
    /// task 100 such waits.
    pub fn wait_for_volunteer(why: &anyhow::Error) -> Halt {
        Halt::Postponed {
            seconds: 600.0,
            reason: format!("{why:#}"),
            notice: true,
        }
    }

    /// The error for a caller that is no BOINC client, and so can postpone nothing.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Halt::Asked => ErrorKind::Cancelled.error("the search was cancelled"),
            Halt::Postponed { reason, .. } => ErrorKind::Device.error(reason),
            Halt::Failed(error) => error,
        }
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Halt {
        Halt::Failed(error)
    }
}

/// The part of the work that is in hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading the samples, preparing a filterbank, and looking for a device.
    Reading,
    /// Computing the trials.
    Searching,
    /// Sifting the peaks, folding the candidates, and writing their files.
    Sifting,
}

/// How far the work has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The part of the work that is in hand.
    pub stage: Stage,
    /// The share of the trials' operations that is done, from 0 to 1. It never falls. A search that
    /// resumes from a checkpoint starts at the checkpoint's share.
    pub fraction_done: f64,
}

/// A host that shows each [`Status`] to a function, and asks to quit once that has said `Break`.
pub struct Watcher<'a> {
    watch: &'a mut dyn FnMut(Status) -> ControlFlow<()>,
    status: Status,
    checkpoint_period: f64,
    cancelled: bool,
}

impl<'a> Watcher<'a> {
    /// The host of a search from its start.
    pub fn of_search(
        watch: &'a mut dyn FnMut(Status) -> ControlFlow<()>,
        checkpoint_period: Option<f64>,
    ) -> Watcher<'a> {
        Watcher {
            watch,
            status: Status {
                stage: Stage::Reading,
                fraction_done: 0.0,
            },
            checkpoint_period: checkpoint_period.unwrap_or(DEFAULT_CHECKPOINT_PERIOD),
            cancelled: false,
        }
    }

    /// The host of what follows the last trial.
    pub fn of_sifting(watch: &'a mut dyn FnMut(Status) -> ControlFlow<()>) -> Watcher<'a> {
        Watcher {
            status: Status {
                stage: Stage::Sifting,
                fraction_done: 1.0,
            },
            ..Watcher::of_search(watch, None)
        }
    }

    fn show(&mut self) {
        self.cancelled = self.cancelled || (self.watch)(self.status).is_break();
    }
}

impl Host for Watcher<'_> {
    fn request(&mut self) -> Request {
        self.show();
        match self.cancelled {
            true => Request::Quit,
            false => Request::Run,
        }
    }

    fn progress(&mut self, fraction_done: f64, _worker_seconds: f64) {
        self.status = Status {
            stage: Stage::Searching,
            fraction_done,
        };
        self.show();
    }

    fn checkpoint_period(&self) -> f64 {
        self.checkpoint_period
    }
}
