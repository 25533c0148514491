//! The supervisor's event loop: hands out trials, obeys the host, saves, and replaces workers.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;

use anyhow::{Result, anyhow};
use pulsefold_core::CheckedJob;
use pulsefold_engine::memory::REPORTS_IN_TRANSIT;
use pulsefold_opencl::process::Launcher;

use super::child::{Event, Worker};
use super::history::{self, Failures};
use super::policy::{Caution, MAX_FAILURES, Policy, Response};
use super::protocol::{Assignment, Blame, Order, Report};
use super::sharing::assignment_size;
use super::supervised::Supervised;
use crate::error::ErrorKind;
use crate::runner::{
    Halt, Host, Outcome, Progress, Queue, Request, TICK, Target, TrialRunner, Work, add_timings,
    chunk_seconds,
};

/// A longer gap between two ticks means that the computer slept or the process was stopped. It
/// counts as this many seconds, so that no deadline passes unseen.
const LONGEST_TICK: f64 = 0.5;

/// The workers of one run, one on each target. None outlives the pool.
pub struct WorkerPool {
    launcher: Launcher,
    targets: Vec<Supervised>,
    policy: Policy,
    /// The CPU engine, if it may take over once every device has been given up.
    fallback: Option<Target>,
    failures: Failures,
    events: (SyncSender<Event>, Receiver<Event>),
    /// The serial number of the last worker that was started.
    serial: u64,
    suspended: bool,
    /// Unfinished trials that no worker has.
    queue: Queue,
    /// The periodogram, if it is wanted and no worker has it yet.
    periodogram: Option<Assignment>,
}

impl TrialRunner for WorkerPool {
    /// Starts the workers, so that they open their devices while the input is being read.
    fn prepare(&mut self, resumed: Option<&Progress>) -> Result<()> {
        if let Some(progress) = resumed {
            self.recall_failures(progress)?;
        }
        self.start_workers()
    }

    fn rehearse(&mut self, job: &CheckedJob) -> Result<()> {
        let mut devices = self.targets.iter().filter(|one| one.on_device());
        devices.try_for_each(|one| one.send(&Order::Rehearse(Box::new(job.clone()))))
    }

    fn run(
        &mut self,
        work: Work,
        progress: &mut Progress,
        host: &mut dyn Host,
    ) -> Result<Vec<Outcome>, Halt> {
        self.queue = Queue::of(progress);
        self.periodogram = work
            .periodogram
            .map(|path| Assignment::Periodogram(path.into()));
        let ending = self.supervise(work, progress, host);
        progress.worker_seconds = self.worker_seconds();
        for supervised in &mut self.targets {
            if let Some(worker) = &mut supervised.worker {
                worker.dismiss();
                if ending.is_ok() {
                    history::change_caution(&supervised.target, |old| {
                        old.after_success(supervised.worked)
                    });
                }
            }
        }
        ending.map(|()| {
            self.targets
                .iter()
                .map(|supervised| supervised.outcome.clone())
                .collect()
        })
    }
}

impl WorkerPool {
    /// A pool for `targets`. No worker starts yet.
    pub fn new(
        launcher: Launcher,
        targets: Vec<Target>,
        fallback: Option<Target>,
        policy: Policy,
    ) -> WorkerPool {
        WorkerPool {
            launcher,
            failures: Failures::of(&targets),
            targets: targets.into_iter().map(Supervised::new).collect(),
            policy,
            fallback,
            events: mpsc::sync_channel(REPORTS_IN_TRANSIT),
            serial: 0,
            suspended: false,
            queue: Queue::default(),
            periodogram: None,
        }
    }

    /// Takes up the count of failures from a task's earlier runs. Call it before any worker starts.
    fn recall_failures(&mut self, progress: &Progress) -> Result<()> {
        if self.policy.can_postpone && self.targets[0].on_device() {
            self.targets[0].failures = progress.failures();
            if progress.failures() >= MAX_FAILURES {
                self.give_up(0, "in an earlier run")?;
            }
        }
        Ok(())
    }

    /// Starts a worker on each target that has none and has waited long enough.
    fn start_workers(&mut self) -> Result<()> {
        for supervised in &mut self.targets {
            if supervised.worker.is_some() || supervised.given_up || supervised.rest > 0.0 {
                continue;
            }
            if supervised.on_device() {
                supervised.rest = self.policy.cooling_time(self.failures.ages());
                if supervised.rest > 0.0 {
                    let seconds = supervised.rest.ceil();
                    log::info!("waiting {seconds} s for the driver to settle after GPU failures");
                    continue;
                }
            }
            self.serial += 1;
            supervised.start(&self.launcher, self.serial, self.events.0.clone())?;
        }
        Ok(())
    }

    /// The event loop. Each turn takes about one tick.
    fn supervise(
        &mut self,
        work: Work,
        progress: &mut Progress,
        host: &mut dyn Host,
    ) -> Result<(), Halt> {
        // A worker notices a driver call that hangs. This limit is for a worker that is frozen whole.
        let silence_limit = (4.0 * pulsefold_opencl::patience().as_secs_f64()).max(10.0);
        let mut last_tick = Instant::now();
        let mut since_save = 0.0;
        while !self.is_done() {
            let request = host.request();
            if request.stops() {
                return Err(Halt::Asked);
            }
            self.suspend(request == Request::Suspend)?;
            if !self.suspended {
                self.start_workers()?;
                self.hand_out(work, chunk_seconds(host))?;
            }
            self.listen(progress)?;

            let seconds = last_tick.elapsed().as_secs_f64().min(LONGEST_TICK);
            last_tick = Instant::now();
            let running = if self.suspended { 0.0 } else { seconds };
            for index in 0..self.targets.len() {
                let supervised = &mut self.targets[index];
                supervised.rest -= seconds;
                supervised.silence += running;
                if supervised.assignment.is_some() {
                    supervised.worked += running;
                    // A CPU worker may be silent for long just because other programs have priority.
                    if supervised.on_device() && supervised.silence > silence_limit {
                        let cause = format!("the worker has been silent for {silence_limit:.0} s");
                        self.fail(index, Blame::Device, &cause, progress)?;
                    }
                }
            }
            host.progress(progress.fraction_done(), self.worker_seconds());
            let workers = self.targets.iter().filter_map(|one| one.worker.as_ref());
            host.workers(&workers.map(Worker::pid).collect::<Vec<_>>());
            since_save += running;
            if since_save >= host.checkpoint_period() && progress.has_unsaved() && !self.is_done() {
                progress.save_and_tell(host);
                since_save = 0.0;
            }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        let idle = |supervised: &Supervised| supervised.assignment.is_none();
        self.queue.is_empty() && self.periodogram.is_none() && self.targets.iter().all(idle)
    }

    fn suspend(&mut self, suspended: bool) -> Result<()> {
        if self.suspended != suspended {
            self.suspended = suspended;
            let order = if suspended {
                Order::Suspend
            } else {
                Order::Resume
            };
            for supervised in &self.targets {
                supervised.send(&order)?;
            }
        }
        Ok(())
    }

    /// Gives work to each worker that has none.
    fn hand_out(&mut self, work: Work, chunk_seconds: f64) -> Result<()> {
        let active = self
            .targets
            .iter()
            .filter(|supervised| !supervised.given_up);
        let sharers = active.clone().count();
        let done_by_all = active.map(|supervised| supervised.outcome.trials).sum();
        for supervised in &mut self.targets {
            if supervised.worker.is_none() || supervised.assignment.is_some() {
                continue;
            }
            let count = assignment_size(
                self.queue.len(),
                sharers,
                supervised.outcome.trials,
                done_by_all,
            );
            let given = self.queue.take(count).map(Assignment::Trials);
            supervised.assignment = given.or_else(|| self.periodogram.take());
            let Some(assignment) = supervised.assignment.clone() else {
                break;
            };
            if !std::mem::replace(&mut supervised.loaded, true) {
                supervised.send(&Order::Load {
                    job: Box::new(work.job.clone()),
                    data: work.data.clone(),
                    chunk_seconds,
                })?;
            }
            supervised.send(&Order::Assign(assignment))?;
        }
        Ok(())
    }

    /// Takes reports for one tick, or until a worker needs attention.
    fn listen(&mut self, progress: &mut Progress) -> Result<(), Halt> {
        let start = Instant::now();
        while let Some(left) = TICK.checked_sub(start.elapsed())
            && let Ok((serial, report)) = self.events.1.recv_timeout(left)
        {
            let present = |supervised: &Supervised| {
                supervised.serial == serial && supervised.worker.is_some()
            };
            let Some(index) = self.targets.iter().position(present) else {
                continue;
            };
            let supervised = &mut self.targets[index];
            supervised.silence = 0.0;
            supervised.has_spoken |= report.is_some();
            match report {
                Some(Report::Ready(seconds)) => supervised.outcome.start_seconds = seconds,
                Some(Report::Beat { cpu_seconds }) => supervised.cpu_seconds.0 = cpu_seconds,
                Some(Report::Log(level, text)) => {
                    log::log!(level.parse().unwrap_or(log::Level::Warn), "{text}");
                }
                Some(Report::Compiling(program)) => supervised.compiling = program,
                Some(Report::Advanced(trial, state)) => {
                    if let Some(before) = progress.advance(trial, state) {
                        supervised.progressed(trial, before, progress);
                    }
                }
                Some(Report::Finished(trial, result)) => {
                    if let Some(before) = progress.finish(trial, result) {
                        supervised.outcome.trials += 1;
                        supervised.progressed(trial, before, progress);
                    }
                    progress.spill()?;
                }
                Some(Report::Audited) => supervised.unconfirmed.audit_passed(),
                Some(Report::Idle(timings)) => {
                    add_timings(&mut supervised.outcome.timings, timings);
                    if let Some(Assignment::Trials(given)) = supervised.assignment.take()
                        && !given.still_open(progress).is_empty()
                    {
                        return Err(anyhow!("internal error: the engine left out a trial").into());
                    }
                    break;
                }
                Some(Report::Failed(Blame::Job, cause)) => return Err(anyhow!(cause).into()),
                Some(Report::Failed(blame, cause)) => {
                    return self.fail(index, blame, &cause, progress);
                }
                None => {
                    let (blame, cause) = supervised.cause_of_death();
                    return self.fail(index, blame, &cause, progress);
                }
            }
        }
        Ok(())
    }

    /// Ends the worker of target number `index`, takes back its work, and follows the policy.
    fn fail(
        &mut self,
        index: usize,
        blame: Blame,
        cause: &str,
        progress: &mut Progress,
    ) -> Result<(), Halt> {
        let supervised = &mut self.targets[index];
        supervised.worker = None;
        let blame = match blame {
            Blame::Driver => supervised.without_kernels_blames(),
            other => other,
        };
        if blame == Blame::WrongAnswer {
            let trials = supervised.withdraw(progress).into_iter();
            self.queue.extend(trials.map(|t| t..t + 1), progress);
        }
        match supervised.assignment.take() {
            Some(Assignment::Trials(given)) => {
                self.queue.extend(given.still_open(progress), progress);
            }
            other @ Some(_) => self.periodogram = other,
            None => {}
        }
        match blame {
            Blame::Size => return Ok(self.outgrow(index, cause)?),
            Blame::Driver => return Ok(self.doubt_driver(index, cause)?),
            Blame::Compiler => {
                log::warn!("{}: {cause}; trying other kernels", supervised.target.name);
                return Ok(());
            }
            Blame::System if self.policy.can_postpone => {
                let why = format!("cannot start a worker process: {cause}");
                return Err(ErrorKind::Worker.not_started(why).into());
            }
            _ => {}
        }
        supervised.failures += 1;
        if supervised.on_device() && matches!(blame, Blame::Device | Blame::WrongAnswer) {
            self.failures.record();
            history::change_caution(&supervised.target, Caution::after_failure);
        }
        if supervised.on_device() && self.policy.can_postpone {
            progress.set_failures(supervised.failures);
        }
        let what = format!(
            "failure {} of {MAX_FAILURES} on {}: {cause}",
            supervised.failures, supervised.target.name
        );
        match self
            .policy
            .respond(supervised.failures, supervised.on_device())
        {
            Response::Retry(seconds) => {
                let how = if supervised.on_device() {
                    " with smaller launches"
                } else {
                    ""
                };
                log::warn!("{what}; trying again{how}");
                supervised.rest = seconds;
                Ok(())
            }
            Response::Postpone(seconds) => {
                log::warn!("{what}");
                Err(Halt::Postponed {
                    seconds,
                    reason: format!(
                        "the GPU failed; will try again with smaller launches: {cause}"
                    ),
                    notice: false,
                })
            }
            Response::GiveUp => Ok(self.give_up(index, cause)?),
        }
    }

    /// Leaves a target that has failed too often. It is an error if no other can take over.
    fn give_up(&mut self, index: usize, cause: &str) -> Result<()> {
        let supervised = &self.targets[index];
        let what = format!(
            "{} failed {MAX_FAILURES} times in a row with no progress",
            supervised.target.name
        );
        if !supervised.on_device() {
            return Err(ErrorKind::Worker.error(format!(
                "{what}. The computer may be short of memory. Last failure: {cause}"
            )));
        }
        if self.go_on_without(index, &what, cause) {
            return Ok(());
        }
        let way_out = self.way_out();
        // The advice comes first, since a BOINC notice is cut short.
        Err(ErrorKind::Device.error(format!(
            "{what}. Update the driver, undo any overclocking, check the cooling, and run \
             `pulsefold selftest`; {way_out}. Last failure: {cause}"
        )))
    }

    /// Gives a driver on which no kernels work one more try, with nothing taken from the cache, and
    /// then leaves it. Waiting would not help, since nothing was reset.
    fn doubt_driver(&mut self, index: usize, cause: &str) -> Result<()> {
        let supervised = &mut self.targets[index];
        supervised.without_kernels += 1;
        let Target { name, device, .. } = &supervised.target;
        if supervised.without_kernels == 1 {
            log::warn!("{name}: {cause}; trying once more");
            return Ok(());
        }
        let driver = device.as_ref().map_or("", |(id, _)| id.driver());
        let what = format!("the OpenCL driver {driver:.60} does not work on {name:.60}");
        if self.go_on_without(index, &what, cause) {
            return Ok(());
        }
        let way_out = self.way_out();
        Err(ErrorKind::Device.error(format!(
            "{what}. Update or replace it; {way_out}. The cause: {cause}"
        )))
    }

    /// How to get the work done without the device.
    fn way_out(&self) -> &'static str {
        match self.policy.can_postpone {
            true => "or put -cpu_fallback in pulsefold_cmdline.txt",
            false => "use --backend cpu meanwhile",
        }
    }

    /// Leaves a device that the job does not fit.
    fn outgrow(&mut self, index: usize, cause: &str) -> Result<()> {
        let name = &self.targets[index].target.name;
        let what = format!("this search is too large for {name}");
        if self.go_on_without(index, &what, cause) {
            return Ok(());
        }
        let way_out = match self.policy.can_postpone {
            true => "Put -cpu_fallback in pulsefold_cmdline.txt to run such tasks on the CPU",
            false => "Use --backend cpu, or a device with more memory",
        };
        Err(ErrorKind::Device.error(format!("{what}: {cause}. {way_out}")))
    }

    /// Stops using a target for good, and returns whether another takes over.
    fn go_on_without(&mut self, index: usize, what: &str, cause: &str) -> bool {
        self.targets[index].given_up = true;
        if self.targets.iter().any(|supervised| !supervised.given_up) {
            log::warn!("{what} ({cause}); going on without it");
        } else if let Some(cpu) = self.fallback.take() {
            log::warn!("{what} ({cause}); going on with {}", cpu.name);
            self.targets.push(Supervised::new(cpu));
        } else {
            return false;
        }
        true
    }

    /// The processor time of all the workers, past and present.
    fn worker_seconds(&self) -> f64 {
        let seconds = |supervised: &Supervised| supervised.cpu_seconds.0 + supervised.cpu_seconds.1;
        self.targets.iter().map(seconds).sum()
    }
}
