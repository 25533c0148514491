//! Running trials on a device, with as many engine threads as fit in its memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use pulsefold_core::result::TrialResult;
use pulsefold_opencl::{Fault, Gpu};

use super::choose::{Overrides, choose_kernels, choose_pulse_kernels};
use super::condition::Conditioner;
use super::demands::Demands;
use super::pulses::OpenClPulses;
use super::session::{Session, Sharing, words_in};
use crate::audit::Pacing;
use crate::lock::lock;
use crate::memory::DEVICE_PULSE_ENGINES;
use crate::observer::Observer;
use crate::planning::plan_on;
use crate::pulse_schedule::PulseRun;
use crate::schedule::Work;
use crate::timings::Timings;
use crate::trial::TrialState;

/// Runs `trials` on `gpu`. If its memory runs out, they go on from where they stand with less.
pub fn run(
    gpu: &Arc<Gpu>,
    overrides: &Overrides,
    work: Work,
    trials: Vec<(usize, TrialState)>,
) -> Result<Timings> {
    let Some(&(first, _)) = trials.first() else {
        return Ok(Timings::new());
    };
    let (job, pause) = (work.job, || work.observer.pause_point());
    let plan = plan_on(work.threads, job, job.shape(job.series_of(first)));
    let demands = Demands::new(job, trials.iter().map(|(trial, _)| *trial));
    let cancelled = || work.observer.cancelled();
    with_what_memory_there_is(gpu, work, trials, |work, trials| {
        let mut session = Session::new(gpu, work.threads, &pause);
        session.cancelled = &cancelled;
        choose_kernels(&mut session, overrides, &demands, &plan)?;
        let wanted = overrides
            .engine_threads
            .unwrap_or_else(|| engine_threads(gpu, &demands));
        // A trial of a packed series fills a batch with its own templates.
        let together =
            (job.packing.as_ref()).map_or(Conditioner::folded_together(job.science), |_| 1);
        let sharing = Sharing {
            engines: wanted.min(trials.len().div_ceil(together)).max(1),
            conditioner_words: demands.conditioner_words(),
            dedisperses: demands.dedisperses(),
        };
        let device = session.device(session.layouts(&plan), sharing);
        *lock(&device.audits) = Pacing::for_run(&trials, demands.sometimes_empty());
        let engines = (0..sharing.engines).map(|_| session.engine(&device, true));
        work.run(
            engines.collect::<Result<_, _>>()?,
            trials,
            Some(plan.clone()),
        )
    })
}

/// The same for the trials for single pulses.
pub fn run_pulses(
    gpu: &Arc<Gpu>,
    overrides: &Overrides,
    work: Work,
    trials: Vec<(usize, TrialState)>,
) -> Result<Timings> {
    let pause = || work.observer.pause_point();
    with_what_memory_there_is(gpu, work, trials, |work, trials| {
        let mut session = Session::new(gpu, work.threads, &pause);
        choose_pulse_kernels(&mut session, overrides)?;
        let run = PulseRun::new(work, &trials)?;
        let mut kept = 1;
        for buffers in run.map_tiers(OpenClPulses::least_buffers) {
            gpu.could_hold(&buffers)?;
            kept = kept.max(buffers.iter().sum());
        }
        let wanted = if gpu.info().is_cpu || gpu.has_watchdog() {
            2
        } else {
            DEVICE_PULSE_ENGINES
        };
        let fitting = (words_in(gpu.memory_budget()) / 2 / kept).clamp(1, wanted);
        let count = overrides.engine_threads.unwrap_or(fitting).min(run.parts());
        let device = session.plain_device(count, kept);
        let engines = (0..count).map(|_| OpenClPulses::new(&device, &pause));
        run.run(engines.collect::<Result<_, _>>()?, Some(&device.audits))
    })
}

/// Makes an `attempt` at `trials`, and another at those that are left whenever the device turns out
/// to have less memory.
fn with_what_memory_there_is(
    gpu: &Gpu,
    work: Work,
    trials: Vec<(usize, TrialState)>,
    attempt: impl Fn(Work, Vec<(usize, TrialState)>) -> Result<Timings>,
) -> Result<Timings> {
    let unfinished = Unfinished {
        observer: work.observer,
        trials: Mutex::new(trials.into_iter().collect()),
    };
    let work = Work {
        observer: &unfinished,
        ..work
    };
    loop {
        let budget = gpu.memory_budget();
        let trials = lock(&unfinished.trials).clone().into_iter().collect();
        match attempt(work, trials) {
            Err(error)
                if error.downcast_ref().is_some_and(Fault::is_out_of_memory)
                    && (1 << 20..budget).contains(&gpu.memory_budget()) =>
            {
                log::info!("{error:#}; going on with {} MiB", gpu.memory_budget() >> 20);
            }
            outcome => return outcome,
        }
    }
}

/// Enough engine threads to keep the device busy while some wait for the host, or as many as fit.
fn engine_threads(gpu: &Gpu, demands: &Demands) -> usize {
    let wanted = match gpu.info().is_cpu || gpu.has_watchdog() {
        true => 2,
        false => ((1 << 26) / demands.longest).clamp(3, 6),
    };
    let words = demands.conditioner_words() + 5 * demands.largest_transform.max(1 << 23);
    (words_in(gpu.memory_budget()) * 2 / 3 / words).clamp(1, wanted)
}

/// Passes every call on to `observer`, and keeps the unfinished trials' states for another attempt.
struct Unfinished<'a> {
    observer: &'a dyn Observer,
    trials: Mutex<BTreeMap<usize, TrialState>>,
}

impl Observer for Unfinished<'_> {
    fn pause_point(&self) {
        self.observer.pause_point();
    }

    fn advanced(&self, trial: usize, state: &TrialState) {
        lock(&self.trials).insert(trial, state.clone());
        self.observer.advanced(trial, state);
    }

    fn finished(&self, trial: usize, result: TrialResult) {
        lock(&self.trials).remove(&trial);
        self.observer.finished(trial, result);
    }

    fn computed(&self) {
        self.observer.computed();
    }

    fn audit_passed(&self) {
        self.observer.audit_passed();
    }

    fn failed(&self, error: &anyhow::Error) {
        self.observer.failed(error);
    }

    fn cancelled(&self) -> bool {
        self.observer.cancelled()
    }
}
