//! The host of a task under BOINC.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use boinc_api::{State, Task};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::run_options::SaveOptions;
use crate::runner::{Host, Request};
use crate::supervisor::signals;

/// How often the memory in use is measured.
const MEMORY_PERIOD: Duration = Duration::from_secs(2);

/// Passes the BOINC client's wishes to the run, and the run's progress to the client.
pub struct Client<'a> {
    task: &'a Task,
    checkpoint_period: Option<f64>,
    /// What the client has been told of the workers' processor time.
    worker_seconds: f64,
    /// When the client was last told of the memory in use.
    measured: Option<Instant>,
}

impl Client<'_> {
    pub fn new<'a>(task: &'a Task, options: &SaveOptions) -> Client<'a> {
        signals::catch();
        Client {
            task,
            checkpoint_period: options.checkpoint_period,
            worker_seconds: 0.0,
            measured: None,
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

    /// The client gets the workers' memory, but not their pids. It finds our children by itself, and
    /// would count one that it was told of twice.
    fn workers(&mut self, pids: &[u32]) {
        if self
            .measured
            .is_none_or(|then| then.elapsed() >= MEMORY_PERIOD)
        {
            self.measured = Some(Instant::now());
            self.task.set_memory_used(resident_bytes(pids));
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

/// The memory that this process and its `workers` hold, or 0 if the system does not say.
fn resident_bytes(workers: &[u32]) -> u64 {
    let pids = workers.iter().copied().chain([std::process::id()]);
    let pids: Vec<Pid> = pids.map(Pid::from_u32).collect();
    System::new().map_or(0, |mut system| {
        let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, memory);
        system.processes().values().map(Process::memory).sum()
    })
}
