//! The host of a task under BOINC.

use std::convert::Infallible;
use std::time::Duration;

use boinc_api::{State, Task};

use crate::run_options::SaveOptions;
use crate::runner::{Host, Request};
use crate::supervisor::signals;

/// Passes the BOINC client's wishes to the run, and the run's progress to the client.
pub struct Client<'a> {
    task: &'a Task,
    checkpoint_period: Option<f64>,
    /// What the client has been told of the workers' processor time.
    worker_seconds: f64,
}

impl Client<'_> {
    pub fn new<'a>(task: &'a Task, options: &SaveOptions) -> Client<'a> {
        signals::catch();
        Client {
            task,
            checkpoint_period: options.checkpoint_period,
            worker_seconds: 0.0,
        }
    }
}

impl Host for Client<'_> {
    fn request(&mut self) -> Request {
        match self.task.state() {
            State::Stopping(stop) if stop.will_restart() => Request::Quit,
            State::Stopping(_) => Request::Abort,
            _ if signals::caught() => Request::Quit,
            State::Suspended => Request::Suspend,
            State::Running => Request::Run,
        }
    }

    fn progress(&mut self, fraction_done: f64, worker_seconds: f64) {
        self.task.set_progress(fraction_done);
        if let Ok(more) = Duration::try_from_secs_f64(worker_seconds - self.worker_seconds) {
            self.task.add_worker_cpu_time(more);
            self.worker_seconds = worker_seconds;
        }
    }

    fn checkpoint_period(&self) -> f64 {
        let preferred = || self.task.init_data().checkpoint_period.as_secs_f64();
        self.checkpoint_period.unwrap_or_else(preferred)
    }

    fn checkpointed(&mut self) {
        // `Task::checkpoint` keeps a quit from cutting a write short. That is not needed here, since
        // this thread both writes the file and obeys a quit, so the call only tells the client.
        let Ok(()) = self.task.checkpoint(|| Ok::<(), Infallible>(()));
    }
}
