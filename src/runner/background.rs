//! Work on another thread, so that the thread which answers the host is never busy for long.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;
use rayon::ThreadPool;

use super::host::{Halt, Host, TICK};
use crate::error::ErrorKind;

/// How long cancelled work is given to remove what it has half written. Work that is stuck in a read
/// must not hold up a Ctrl-C for longer.
const TIME_TO_TIDY: Duration = Duration::from_secs(2);

/// Work that is running. Dropping it cancels the work.
pub struct Background<T> {
    done: Receiver<Result<T>>,
    thread: Option<JoinHandle<()>>,
    cancel: CancelFlag,
    /// How long `drop` waits for the work to end.
    patience: Duration,
}

impl<T: Send + 'static> Background<T> {
    /// Starts work that writes nothing, so that it can be left to end by itself if it is not wanted.
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Background<T> {
        Background::spawn(Duration::ZERO, |_| work())
    }

    /// Starts work that computes on `threads`, and ends soon after its flag is raised.
    pub fn cancellable(
        threads: &Arc<ThreadPool>,
        work: impl FnOnce(&CancelFlag) -> Result<T> + Send + 'static,
    ) -> Background<T> {
        let threads = Arc::clone(threads);
        Background::spawn(TIME_TO_TIDY, move |cancel| threads.install(|| work(cancel)))
    }

    fn spawn(
        patience: Duration,
        work: impl FnOnce(&CancelFlag) -> Result<T> + Send + 'static,
    ) -> Background<T> {
        let (sender, done) = mpsc::channel();
        let cancel = CancelFlag::default();
        let flag = cancel.clone();
        let own = sender.clone();
        let thread = thread::Builder::new().spawn(move || drop(own.send(work(&flag))));
        if let Err(error) = &thread {
            let why = format!("cannot start a thread: {error}");
            let _ = sender.send(Err(ErrorKind::Resources.not_started(why)));
        }
        Background {
            done,
            thread: thread.ok(),
            cancel,
            patience,
        }
    }

    /// Waits for the outcome, unless the host asks to stop first.
    pub fn finish(mut self, host: &mut dyn Host) -> Result<T, Halt> {
        loop {
            let outcome = self.done.recv_timeout(TICK);
            // A Ctrl-C also kills the probes, so an outcome that follows one cannot be trusted.
            if host.request().stops() {
                return Err(Halt::Asked);
            }
            match outcome {
                Ok(outcome) => return Ok(outcome?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let thread = self.thread.take().expect("it is taken only here");
                    let panic = thread.join().expect_err("only a panic sends no outcome");
                    std::panic::resume_unwind(panic)
                }
            }
        }
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.cancel.raise();
        // This returns at once if the thread has ended.
        let _ = self.done.recv_timeout(self.patience);
    }
}
