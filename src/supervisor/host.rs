//! Whoever a run answers to: a person at a terminal, a batch system, or a BOINC client.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;

/// How often the host is asked what it wants.
pub const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Run,
    Suspend,
    /// Save, then stop.
    Quit,
    /// Stop; the work is not wanted, or is no longer ours to save.
    Abort,
}

pub trait Host {
    /// Never blocks.
    fn request(&mut self) -> Request;
    /// `worker_seconds` is the processor time of all this process's workers, past and present.
    fn progress(&mut self, fraction_done: f64, worker_seconds: f64);
    /// Seconds between checkpoints.
    fn checkpoint_period(&self) -> f64;
    /// The progress last told is on disk.
    fn checkpointed(&mut self) {}
}

/// Why a run ended early.
#[derive(Debug)]
pub enum Halt {
    /// The host asked for it.
    Asked,
    /// The task should be started again later.
    Postponed {
        seconds: f64,
        reason: String,
        /// Whether the volunteer has to do something.
        notice: bool,
    },
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Halt {
        Halt::Failed(error)
    }
}

/// Work in this process that must not keep the host waiting for an answer.
pub struct Errand<T> {
    done: std::sync::mpsc::Receiver<Result<T>>,
    thread: JoinHandle<()>,
}

impl<T: Send + 'static> Errand<T> {
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Errand<T> {
        let (sender, done) = std::sync::mpsc::channel();
        let thread = thread::spawn(move || drop(sender.send(work())));
        Errand { done, thread }
    }

    /// Waits for the outcome. If the host asks to stop, the work is left to die with the process.
    pub fn finish(self, host: &mut dyn Host) -> Result<T, Halt> {
        loop {
            let outcome = self.done.recv_timeout(TICK);
            // A Ctrl-C also reaches the probes, so an outcome that follows one means nothing.
            if matches!(host.request(), Request::Quit | Request::Abort) {
                return Err(Halt::Asked);
            }
            match outcome {
                Ok(outcome) => return Ok(outcome?),
                Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {}
                Err(_) => std::panic::resume_unwind(self.thread.join().unwrap_err()),
            }
        }
    }
}
