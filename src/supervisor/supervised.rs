//! One target, and the succession of workers that compute on it.

use std::sync::mpsc::SyncSender;
use std::time::Duration;

use anyhow::Result;
use pulsefold_engine::TrialState;
use pulsefold_engine::audit::Unconfirmed;
use pulsefold_opencl::Compilation;
use pulsefold_opencl::process::{self, Launcher};
use pulsefold_support::text::counted;

use super::child::{Event, Worker};
use super::history;
use super::protocol::{Assignment, Blame, Order};
use crate::runner::{Outcome, Progress, Target};

/// A target, with its present worker and the record of those before it.
pub struct Supervised {
    pub target: Target,
    pub worker: Option<Worker>,
    /// The serial number of the present worker. Late reports from earlier ones are dropped.
    pub serial: u64,
    /// Whether the present worker has been sent the job.
    pub loaded: bool,
    pub assignment: Option<Assignment>,
    /// Seconds until the next worker may start.
    pub rest: f64,
    /// Seconds of running time since the worker last said anything.
    pub silence: f64,
    /// Seconds of running time that the present worker has had an assignment.
    pub worked: f64,
    /// Failures since the last progress.
    pub failures: u32,
    /// What the present worker has finished that no audit has confirmed yet. If it gives a wrong
    /// answer, this work is computed again.
    pub unconfirmed: Unconfirmed,
    /// Whether the present worker has sent any report.
    pub has_spoken: bool,
    /// What the present worker's driver is compiling.
    pub compiling: Option<Compilation>,
    /// Workers in a row that found no kernels that work.
    pub without_kernels: u32,
    /// Whether any worker of this run has made progress.
    has_worked: bool,
    pub given_up: bool,
    /// Processor time of the present worker, and of those before it.
    pub cpu_seconds: (f64, f64),
    pub outcome: Outcome,
}

impl Supervised {
    pub fn new(target: Target) -> Supervised {
        Supervised {
            outcome: Outcome {
                name: target.name.clone(),
                ..Outcome::default()
            },
            target,
            worker: None,
            serial: 0,
            loaded: false,
            assignment: None,
            rest: 0.0,
            silence: 0.0,
            worked: 0.0,
            failures: 0,
            unconfirmed: Unconfirmed::default(),
            has_spoken: false,
            compiling: None,
            without_kernels: 0,
            has_worked: false,
            given_up: false,
            cpu_seconds: (0.0, 0.0),
        }
    }

    pub fn on_device(&self) -> bool {
        self.target.device.is_some()
    }

    /// Starts a new worker, with as much caution as the failures so far call for.
    pub fn start(
        &mut self,
        launcher: &Launcher,
        serial: u64,
        events: SyncSender<Event>,
    ) -> Result<()> {
        let mut target = self.target.clone();
        // If the cache cannot be written, this run's own count of failures still raises the caution.
        let caution = history::caution(&target).level.max(self.failures);
        if let Some((_, settings)) = &mut target.device {
            settings
                .uncompilable
                .extend(history::uncompilable(&self.target));
            settings.caution = caution;
            settings.rebuild = self.failures + self.without_kernels > 0;
        }
        log::debug!("starting a worker on {}, caution {caution}", target.name);
        self.worker = Some(Worker::start(launcher, &target, serial, events)?);
        (self.serial, self.has_spoken, self.compiling) = (serial, false, None);
        self.unconfirmed = Unconfirmed::after(self.failures);
        (self.loaded, self.silence, self.worked) = (false, 0.0, 0.0);
        self.cpu_seconds = (0.0, self.cpu_seconds.0 + self.cpu_seconds.1);
        Ok(())
    }

    pub fn send(&self, order: &Order) -> Result<()> {
        (self.worker.as_ref()).map_or(Ok(()), |worker| worker.send(order))
    }

    /// Notes that the worker has moved `trial` on from the state `before`.
    pub fn progressed(&mut self, trial: usize, before: TrialState, progress: &mut Progress) {
        (self.failures, self.without_kernels) = (0, 0);
        if !std::mem::replace(&mut self.has_worked, true) {
            history::note_worked(&self.target);
        }
        if self.on_device() {
            self.unconfirmed.note(trial, before);
            progress.set_failures(0);
        }
    }

    /// Undoes the progress that no audit has confirmed, and returns the trials that lose some.
    pub fn withdraw(&mut self, progress: &mut Progress) -> Vec<usize> {
        let earlier;
        (earlier, self.failures) = std::mem::take(&mut self.unconfirmed).revoke();
        let trials: Vec<usize> = earlier.keys().copied().collect();
        if !trials.is_empty() {
            log::info!(
                "withdrawing the latest work of {} on {}",
                self.target.name,
                counted(trials.len(), "trial", "trials")
            );
            self.outcome.trials -= trials.iter().filter(|&&t| !progress.is_open(t)).count();
            progress.withdraw(earlier);
        }
        trials
    }

    /// What to blame when a worker has found no kernels that work. A driver that has worked before is
    /// not always wrong, so that is an ordinary failure. Either way every program gets a new chance.
    pub fn without_kernels_blames(&mut self) -> Blame {
        history::forget_uncompilable(&self.target);
        if let Some((_, settings)) = &mut self.target.device {
            settings.uncompilable.clear();
        }
        match self.has_worked || history::has_worked(&self.target) {
            true => Blame::WrongAnswer,
            false => Blame::Driver,
        }
    }

    /// Why the worker's reports ended, and what is to blame. A program that has crashed the compiler
    /// is kept from later workers.
    pub fn cause_of_death(&mut self) -> (Blame, String) {
        let worker = self.worker.as_mut();
        let status = worker.and_then(|worker| worker.wait(Duration::from_millis(100)));
        let how = status.map_or(String::new(), |status| format!(" ({status})"));
        let program = self.compiling.take();
        if let Some(program) = program.filter(|_| !status.is_some_and(process::was_killed)) {
            history::add_uncompilable(&self.target, &program.key);
            self.target.avoid(&program);
            let cause = format!("the driver's compiler crashed on {}{how}", program.name);
            return (Blame::Compiler, cause);
        }
        let blame = if self.has_spoken {
            Blame::Device
        } else {
            Blame::System
        };
        (blame, format!("the worker ended unexpectedly{how}"))
    }
}
