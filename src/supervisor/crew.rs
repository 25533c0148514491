//! The supervisor's event loop: hands out trials, obeys the host, saves, and replaces workers.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::child::Event;
use super::history::{self, Failures};
use super::host::TICK;
use super::lane::{Lane, Outcome};
use super::policy::{Caution, MAX_FAILURES, Policy, Response};
use super::protocol::{Assignment, Blame, Order, Report};
use super::sharing::batch_size;
use super::{Halt, Host, Ledger, Request, Target};
use crate::exit::Exit;
use pulsefold_core::job::Job;
use pulsefold_input::Data;
use pulsefold_opencl as devices;

/// A longer gap between two ticks means that the computer slept or the process was stopped. It
/// counts as this many seconds, so that no deadline passes unseen.
const LONGEST_TICK: f64 = 0.5;

/// What a crew is to compute.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub job: &'a Job,
    pub data: &'a Data,
    /// Where to write the first trial's periodogram, if anywhere.
    pub periodogram: Option<&'a Path>,
}

/// The workers of one run. None outlives it.
pub struct Crew {
    lanes: Vec<Lane>,
    policy: Policy,
    /// Takes over once every lane is given up.
    fallback: Option<Target>,
    failures: Failures,
    events: (Sender<Event>, Receiver<Event>),
    serial: u64,
    suspended: bool,
    /// Unfinished trials that no worker has.
    queue: BTreeSet<usize>,
    /// Other work that no worker has.
    chore: Option<Assignment>,
}

impl Crew {
    pub fn new(targets: Vec<Target>, fallback: Option<Target>, policy: Policy) -> Crew {
        Crew {
            failures: Failures::of(&targets),
            lanes: targets.into_iter().map(Lane::new).collect(),
            policy,
            fallback,
            events: mpsc::channel(),
            serial: 0,
            suspended: false,
            queue: BTreeSet::new(),
            chore: None,
        }
    }

    /// Takes up the count of failures from a task's earlier runs. Call it before any worker starts.
    pub fn recall_failures(&mut self, ledger: &Ledger) -> Result<()> {
        if self.policy.can_postpone && self.lanes[0].on_device() {
            self.lanes[0].failures = ledger.failures();
            if ledger.failures() >= MAX_FAILURES {
                self.give_up(0, "in an earlier run")?;
            }
        }
        Ok(())
    }

    /// Starts the workers that are due. Called ahead of [`Crew::run`], it lets them open their
    /// devices while the input is being read.
    pub fn start_workers(&mut self) -> Result<()> {
        for lane in &mut self.lanes {
            if lane.worker.is_some() || lane.given_up || lane.rest > 0.0 {
                continue;
            }
            if lane.on_device() {
                lane.rest = self.policy.cooling_time(self.failures.ages());
                if lane.rest > 0.0 {
                    let seconds = lane.rest.ceil();
                    log::info!("waiting {seconds} s for the driver to settle after GPU failures");
                    continue;
                }
            }
            self.serial += 1;
            lane.start(self.serial, self.events.0.clone())?;
        }
        Ok(())
    }

    /// Finishes the ledger's open trials. If it stops short, it has saved what it could.
    pub fn run(
        &mut self,
        work: Work,
        ledger: &mut Ledger,
        host: &mut dyn Host,
    ) -> Result<Vec<Outcome>, Halt> {
        self.queue = ledger.open_trials().collect();
        self.chore = (work.periodogram).map(|path| Assignment::Periodogram(path.into()));
        let ending = self.supervise(work, ledger, host);
        for worker in self
            .lanes
            .iter_mut()
            .filter_map(|lane| lane.worker.as_mut())
        {
            worker.dismiss();
        }
        self.tell_progress(ledger, host);
        match &ending {
            Ok(()) => {
                for lane in self.lanes.iter().filter(|lane| lane.worker.is_some()) {
                    history::change_caution(&lane.target, |old| old.after_success(lane.worked));
                }
            }
            Err(Halt::Asked) if host.request() == Request::Abort => {}
            Err(Halt::Failed(_)) if !ledger.has_unsaved() => {}
            Err(_) => self.save(ledger, host),
        }
        ending.map(|()| self.lanes.iter().map(|lane| lane.outcome.clone()).collect())
    }

    fn supervise(
        &mut self,
        work: Work,
        ledger: &mut Ledger,
        host: &mut dyn Host,
    ) -> Result<(), Halt> {
        // The worker watches its driver's calls itself; this is for one that is frozen whole.
        let silence_limit = (4.0 * devices::patience().as_secs_f64()).max(10.0);
        let mut last_tick = Instant::now();
        let mut since_save = 0.0;
        while !self.is_done() {
            let request = host.request();
            if matches!(request, Request::Quit | Request::Abort) {
                return Err(Halt::Asked);
            }
            self.suspend(request == Request::Suspend)?;
            if !self.suspended {
                self.start_workers()?;
                self.hand_out(work, ledger, host.checkpoint_period())?;
            }
            self.listen(ledger)?;

            let seconds = last_tick.elapsed().as_secs_f64().min(LONGEST_TICK);
            last_tick = Instant::now();
            let running = if self.suspended { 0.0 } else { seconds };
            for index in 0..self.lanes.len() {
                let lane = &mut self.lanes[index];
                lane.rest -= seconds;
                lane.silence += running;
                if lane.assignment.is_some() {
                    lane.worked += running;
                    // On the CPU a worker of idle priority may just be starved.
                    if lane.on_device() && lane.silence > silence_limit {
                        let cause = format!("the worker has been silent for {silence_limit:.0} s");
                        self.fail(index, Blame::Device, &cause, ledger)?;
                    }
                }
            }
            self.tell_progress(ledger, host);
            since_save += running;
            if since_save >= host.checkpoint_period() && ledger.has_unsaved() && !self.is_done() {
                self.save(ledger, host);
                since_save = 0.0;
            }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        let idle = |lane: &Lane| lane.assignment.is_none();
        self.queue.is_empty() && self.chore.is_none() && self.lanes.iter().all(idle)
    }

    fn suspend(&mut self, suspended: bool) -> Result<()> {
        if self.suspended != suspended {
            self.suspended = suspended;
            let order = if suspended {
                Order::Suspend
            } else {
                Order::Resume
            };
            for lane in &self.lanes {
                lane.send(&order)?;
            }
        }
        Ok(())
    }

    /// Gives work to each worker that has none.
    fn hand_out(&mut self, work: Work, ledger: &Ledger, checkpoint_period: f64) -> Result<()> {
        let active = self.lanes.iter().filter(|lane| !lane.given_up);
        let lanes = active.clone().count();
        let done_by_all = active.map(|lane| lane.outcome.trials).sum();
        for lane in &mut self.lanes {
            if lane.worker.is_none() || lane.assignment.is_some() {
                continue;
            }
            let count = batch_size(self.queue.len(), lanes, lane.outcome.trials, done_by_all);
            let batch = std::iter::from_fn(|| self.queue.pop_first()).take(count);
            let batch: Vec<_> = batch.map(|trial| (trial, ledger.state_of(trial))).collect();
            lane.assignment = match batch.is_empty() {
                false => Some(Assignment::Trials(batch)),
                true => self.chore.take(),
            };
            let Some(assignment) = lane.assignment.clone() else {
                break;
            };
            if !std::mem::replace(&mut lane.loaded, true) {
                lane.send(&Order::Load {
                    job: Box::new(work.job.clone()),
                    data: work.data.clone(),
                    // The unit in hand is all that a quit loses.
                    unit_seconds: (checkpoint_period / 4.0).clamp(0.001, 1.0),
                })?;
            }
            lane.send(&Order::Assign(assignment))?;
        }
        Ok(())
    }

    /// Takes reports for one tick, or until a worker needs attention.
    fn listen(&mut self, ledger: &mut Ledger) -> Result<(), Halt> {
        let start = Instant::now();
        while let Some(left) = TICK.checked_sub(start.elapsed())
            && let Ok((serial, report)) = self.events.1.recv_timeout(left)
        {
            let present = |lane: &Lane| lane.serial == serial && lane.worker.is_some();
            let Some(index) = self.lanes.iter().position(present) else {
                continue;
            };
            let lane = &mut self.lanes[index];
            lane.silence = 0.0;
            match report {
                Some(Report::Ready(seconds)) => lane.outcome.start_seconds = seconds,
                Some(Report::Beat { cpu_seconds }) => lane.cpu_seconds.0 = cpu_seconds,
                Some(Report::Log(level, text)) => {
                    log::log!(level.parse().unwrap_or(log::Level::Warn), "{text}");
                }
                Some(Report::Advanced(trial, state)) => {
                    if let Some(before) = ledger.advance(trial, state) {
                        lane.progressed(trial, before, ledger);
                    }
                }
                Some(Report::Finished(trial, result)) => {
                    if let Some(before) = ledger.finish(trial, result) {
                        lane.outcome.trials += 1;
                        lane.progressed(trial, before, ledger);
                    }
                }
                Some(Report::Audited) => lane.probation.audit_passed(),
                Some(Report::Idle(timings)) => {
                    lane.add_timings(timings);
                    if let Some(Assignment::Trials(batch)) = lane.assignment.take()
                        && batch.iter().any(|(trial, _)| ledger.is_open(*trial))
                    {
                        return Err(anyhow!("internal error: the engine left out a trial").into());
                    }
                    break;
                }
                Some(Report::Failed(Blame::Job, cause)) => return Err(anyhow!(cause).into()),
                Some(Report::Failed(blame, cause)) => {
                    return self.fail(index, blame, &cause, ledger);
                }
                None => {
                    let cause = lane.cause_of_death();
                    return self.fail(index, Blame::Device, &cause, ledger);
                }
            }
        }
        Ok(())
    }

    /// Ends a lane's worker, takes back its work, and does as the policy says.
    fn fail(
        &mut self,
        index: usize,
        blame: Blame,
        cause: &str,
        ledger: &mut Ledger,
    ) -> Result<(), Halt> {
        let lane = &mut self.lanes[index];
        lane.worker = None;
        if blame == Blame::WrongAnswer {
            self.queue.extend(lane.withdraw(ledger));
        }
        match lane.assignment.take() {
            Some(Assignment::Trials(batch)) => {
                let trials = batch.iter().map(|(trial, _)| *trial);
                self.queue
                    .extend(trials.filter(|&trial| ledger.is_open(trial)));
            }
            Some(chore) => self.chore = Some(chore),
            None => {}
        }
        if blame == Blame::Size {
            return Ok(self.outgrow(index, cause)?);
        }
        lane.failures += 1;
        if lane.on_device() && matches!(blame, Blame::Device | Blame::WrongAnswer) {
            self.failures.record();
            history::change_caution(&lane.target, Caution::after_failure);
        }
        if lane.on_device() && self.policy.can_postpone {
            ledger.set_failures(lane.failures);
        }
        let what = format!(
            "failure {} of {MAX_FAILURES} on {}: {cause}",
            lane.failures, lane.target.name
        );
        match self.policy.respond(lane.failures, lane.on_device()) {
            Response::Retry(seconds) => {
                let how = if lane.on_device() {
                    " with smaller launches"
                } else {
                    ""
                };
                log::warn!("{what}; trying again{how}");
                lane.rest = seconds;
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

    fn give_up(&mut self, index: usize, cause: &str) -> Result<()> {
        let lane = &self.lanes[index];
        let what = format!(
            "{} failed {MAX_FAILURES} times in a row with no progress",
            lane.target.name
        );
        if !lane.on_device() {
            return Err(anyhow!(
                "{what}. The computer may be short of memory. Last failure: {cause}"
            ));
        }
        if self.go_on_without(index, &what, cause) {
            return Ok(());
        }
        let way_out = match self.policy.can_postpone {
            true => "or put -cpu_fallback in pulsefold_cmdline.txt",
            false => "use --backend cpu meanwhile",
        };
        // The advice comes first, since a BOINC notice is cut short.
        Err(Exit::Device.error(format!(
            "{what}. Update the driver, undo any overclocking, check the cooling, and run \
             `pulsefold selftest`; {way_out}. Last failure: {cause}"
        )))
    }

    /// Leaves a device that the job does not fit.
    fn outgrow(&mut self, index: usize, cause: &str) -> Result<()> {
        let name = &self.lanes[index].target.name;
        let what = format!("this search is too large for {name}");
        if self.go_on_without(index, &what, cause) {
            return Ok(());
        }
        let way_out = match self.policy.can_postpone {
            true => "Put -cpu_fallback in pulsefold_cmdline.txt to run such tasks on the CPU",
            false => "Use --backend cpu, or a device with more memory",
        };
        Err(Exit::Device.error(format!("{what}: {cause}. {way_out}")))
    }

    /// Closes a lane for good, and returns whether another takes over.
    fn go_on_without(&mut self, index: usize, what: &str, cause: &str) -> bool {
        self.lanes[index].given_up = true;
        if self.lanes.iter().any(|lane| !lane.given_up) {
            log::warn!("{what} ({cause}); going on without it");
        } else if let Some(cpu) = self.fallback.take() {
            log::warn!("{what} ({cause}); going on with {}", cpu.name);
            self.lanes.push(Lane::new(cpu));
        } else {
            return false;
        }
        true
    }

    fn tell_progress(&self, ledger: &mut Ledger, host: &mut dyn Host) {
        let seconds = |lane: &Lane| lane.cpu_seconds.0 + lane.cpu_seconds.1;
        host.progress(ledger.fraction_done(), self.lanes.iter().map(seconds).sum());
    }

    fn save(&self, ledger: &mut Ledger, host: &mut dyn Host) {
        // A client forgives earlier exits at a checkpoint, so it does not hear of one that only
        // counts a failure.
        let progressed = ledger.has_unsaved();
        if ledger.save() && progressed {
            host.checkpointed();
        }
    }
}
