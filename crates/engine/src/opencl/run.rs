//! Running trials on a device, with as many engine threads as fit in its memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use pulsefold_core::result::TrialResult;
use pulsefold_opencl::{Fault, Gpu};

use super::choose::{Overrides, choose_kernels};
use super::condition::Conditioner;
use super::demands::Demands;
use super::session::{Session, Sharing};
use crate::audit::Pacing;
use crate::lock::lock;
use crate::observer::Observer;
use crate::planning::plan_on;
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
    let unfinished = Unfinished {
        observer: work.observer,
        trials: Mutex::new(trials.into_iter().collect()),
    };
    let work = Work {
        observer: &unfinished,
        ..work
    };
    let cancelled = || work.observer.cancelled();
    let attempt = || {
        let mut session = Session::new(gpu, work.threads, &pause);
        session.cancelled = &cancelled;
        choose_kernels(&mut session, overrides, &demands, &plan)?;
        let trials: Vec<_> = lock(&unfinished.trials).clone().into_iter().collect();
        let wanted = overrides
            .engine_threads
            .unwrap_or_else(|| engine_threads(gpu, &demands));
        let sharing = Sharing {
            engines: wanted
                .min(
                    trials
                        .len()
                        .div_ceil(Conditioner::folded_together(job.science)),
                )
                .max(1),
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
    };
    loop {
        let budget = gpu.memory_budget();
        match attempt() {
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
    (super::session::words_in(gpu.memory_budget()) * 2 / 3 / words).clamp(1, wanted)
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
