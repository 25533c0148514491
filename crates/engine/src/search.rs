//! The ways to run a job: whole trials, one periodogram, or one conditioned series.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{Input, Job};
use pulsefold_core::plan::{Resampling, SeriesPlan, trial_costs};
use pulsefold_core::result::TrialResult;
use pulsefold_core::samples::SampleSource;
use pulsefold_core::{CheckedJob, Science};
use pulsefold_opencl::Gpu;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

use crate::cpu::{self, Cpu, CpuPulses, Isa};
use crate::memory;
use crate::observer::{Collector, Observer};
use crate::opencl::{self, Demands, Overrides, Session};
use crate::planning::plan_on;
use crate::pulse_schedule::PulseRun;
use crate::schedule::Work;
use crate::stages::{Condition, Fold, Normalise, Samples, Scores};
use crate::templates::Templates;
use crate::timings::{Stopwatch, Timings};
use crate::trial::{Pace, TrialState, chunk_end};

/// A trial of fewer operations than this takes a core less time than handing its stages to other
/// threads. If there are this many, each thread is given trials of its own instead.
const TINY_OPERATIONS: f64 = 1e6;
const MANY_TRIALS: usize = 1024;
/// The operations that each thread is given in a chunk of a periodogram: about a tenth of a second.
const PERIODOGRAM_CHUNK: f64 = 2e9;

/// Where trials are computed.
pub enum Backend {
    /// On the CPU, with these vector instructions.
    Cpu(Isa),
    /// On a device, with the best kernels that work on it unless the overrides name others.
    OpenCl(Arc<Gpu>, Overrides),
}

impl Backend {
    /// Has a device build and test its kernels for `job` now, so that the next run need not. The
    /// job's samples need not have been read.
    pub fn rehearse(&self, job: &CheckedJob, threads: &Arc<ThreadPool>) -> Result<()> {
        let Backend::OpenCl(gpu, overrides) = self else {
            return Ok(());
        };
        (overrides.rehearsal).run(&mut Session::new(gpu, threads, &|| ()), overrides, job)
    }
}

/// A job, its samples, and what computes it.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub backend: &'a Backend,
    pub job: &'a CheckedJob,
    pub samples: &'a dyn SampleSource,
    /// All parallel work on the host goes here. Rayon's global pool is never started, because it
    /// belongs to the program that uses the library.
    pub threads: &'a Arc<ThreadPool>,
}

/// Every score of one range of one trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Periodogram {
    /// The trial periods, in seconds.
    pub periods: Vec<f64>,
    /// The phase bins that each period was folded into.
    pub foldbins: Vec<u32>,
    /// The boxcars' widths, in bins.
    pub widths: Vec<u32>,
    /// The scores of the first period at each width, then those of the second, and so on.
    pub scores: Vec<i32>,
}

impl Search<'_> {
    /// Runs `trials`, given in increasing order, each from its state. They finish in any order. A
    /// chunk lasts at most about `chunk_seconds`. A device first passes a known-answer test, and
    /// nothing that it computes is reported before an audit.
    ///
    /// An error that holds a `pulsefold_opencl::Fault` is the device's, and `Cancelled` is the
    /// observer's wish. Any other is the input's.
    pub fn run(
        self,
        mut trials: Vec<(usize, TrialState)>,
        chunk_seconds: f64,
        observer: &dyn Observer,
    ) -> Result<Timings> {
        let Search {
            job,
            samples,
            threads,
            ..
        } = self;
        if threads.current_thread_index().is_some() {
            // Waiting for the engine threads here would take this thread from the pool, and might
            // leave none to do their work. A thread that waits for another pool keeps working.
            let waiter = ThreadPoolBuilder::new().num_threads(1).build();
            let waiter = waiter.context("cannot start a thread")?;
            return waiter.install(|| self.run(trials, chunk_seconds, observer));
        }
        let work = Work {
            job,
            samples,
            threads,
            chunk_seconds,
            observer,
        };
        let periodic = trials.partition_point(|(trial, _)| *trial < job.periodic_trials());
        let pulses = trials.split_off(periodic);
        let mut timings = Stopwatch::default();
        if !trials.is_empty() {
            timings.add_all(self.run_periodic(work, trials)?);
        }
        if !pulses.is_empty() {
            timings.add_all(self.run_pulses(work, pulses)?);
        }
        Ok(timings.0)
    }

    fn run_pulses(self, work: Work, trials: Vec<(usize, TrialState)>) -> Result<Timings> {
        match self.backend {
            Backend::OpenCl(gpu, overrides) => opencl::run_pulses(gpu, overrides, work, trials),
            Backend::Cpu(isa) => {
                let (isa, pause) = (*isa, &|| work.observer.pause_point());
                let run = PulseRun::new(work, &trials)?;
                let count = memory::pulse_engines(self.threads.current_num_threads());
                let engine = |_| CpuPulses::new(cpu::Context { isa, pause }, self.threads);
                run.run((0..count.min(run.parts())).map(engine).collect(), None)
            }
        }
    }

    fn run_periodic(self, work: Work, mut trials: Vec<(usize, TrialState)>) -> Result<Timings> {
        let Search { job, threads, .. } = self;
        match self.backend {
            Backend::OpenCl(gpu, overrides) => opencl::run(gpu, overrides, work, trials),
            Backend::Cpu(isa) => {
                let pause = || work.observer.pause_point();
                let count = memory::engine_threads(job, threads.current_num_threads());
                let engines = |pool: Option<&Arc<ThreadPool>>, trials: usize| {
                    let engine = |_| Cpu::new(*isa, pool.cloned(), &pause);
                    (0..count.min(trials)).map(engine).collect()
                };
                let shared = trials.split_off(apart(job, trials.len(), count, threads));
                let mut timings = Stopwatch(work.run_apart(engines(None, trials.len()), trials)?);
                timings.add_all(work.run(engines(Some(threads), shared.len()), shared, None)?);
                Ok(timings.0)
            }
        }
    }

    /// Runs one trial from its start.
    pub fn trial(self, trial: usize) -> Result<TrialResult> {
        let (collector, trials) = (Collector::default(), vec![(trial, TrialState::default())]);
        self.run(trials, f64::INFINITY, &collector)?;
        let result = collector.into_results().pop();
        result.context("the trial gave no result")
    }

    /// The outcome that the `templates` of one trial of a packed series would have alone. It is computed
    /// on the CPU.
    pub fn templates(self, trial: usize, templates: Range<usize>) -> Result<TrialResult> {
        let Search {
            job,
            samples,
            threads,
            ..
        } = self;
        let plan = &plan_on(threads, job, job.shape(job.series_of(trial)));
        let mut engine = Cpu::new(Isa::best(), Some(threads.clone()), &|| ());
        Templates {
            job,
            samples,
            plan,
            trial,
        }
        .search(
            (&mut engine, &mut Pace::new(f64::INFINITY)),
            (templates, TrialResult::default()),
            || Ok(()),
            |_, _, _| Ok(()),
        )
    }

    /// Every score of `trial` in range number `range`. Of several templates, it takes the first.
    pub fn periodogram(self, trial: usize, range: usize) -> Result<Periodogram> {
        self.periodogram_with(trial, range, &mut || Ok(()))
    }

    /// The same, but in science 1 it calls `between` on this thread between chunks. An error from
    /// that ends the work.
    pub fn periodogram_with(
        self,
        trial: usize,
        range: usize,
        between: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Periodogram> {
        let Search { job, threads, .. } = self;
        ensure!(
            trial < job.periodic_trials(),
            "the job has no trial {trial}"
        );
        ensure!(range < job.ranges.len(), "the job has no range {range}");
        let plan = plan_on(threads, job, job.shape(job.series_of(trial)));
        let cpu = |isa| Cpu::new(isa, Some(threads.clone()), &|| ());
        let resampling =
            Resampling::of_template(job, job.templates_of(trial).start, plan.searched());
        let (series, samples) = (job.series_of(trial), self.samples);
        let scores = match self.backend {
            // The kernels of a device keep no score that fails the screen.
            _ if job.science == Science::Two => {
                condition_one(&mut cpu(Isa::best()), job, samples, series, &plan)?
                    .every_score(resampling, range)
            }
            Backend::Cpu(isa) => {
                self.every_score(cpu(*isa), &plan, series, resampling, range, between)?
            }
            Backend::OpenCl(gpu, overrides) => {
                let mut session = Session::new(gpu, threads, &|| ());
                opencl::choose_kernels(
                    &mut session,
                    overrides,
                    &Demands::new(job, [trial]),
                    &plan,
                )?;
                let device = session.device_for(&plan);
                self.every_score(
                    session.engine(&device, true)?,
                    &plan,
                    series,
                    resampling,
                    range,
                    between,
                )?
            }
        };
        let range = &plan.ranges[range];
        Ok(Periodogram {
            periods: range.periods().collect(),
            foldbins: range.foldbins().collect(),
            widths: range.widths.clone(),
            scores,
        })
    }

    /// The scores of range number `index` in science 1, a row at a time.
    fn every_score(
        self,
        mut engine: impl Condition,
        plan: &Arc<SeriesPlan>,
        series: usize,
        resampling: Resampling,
        index: usize,
        between: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Vec<i32>> {
        let mut series = condition_one(&mut engine, self.job, self.samples, series, plan)?;
        let resamplings = [resampling];
        let mut sum = series.normalise(&resamplings)?;
        let range = &plan.ranges[index];
        let widths = range.widths.len();
        let operations = PERIODOGRAM_CHUNK * self.threads.current_num_threads() as f64;
        let (mut scores, mut first) = (vec![0; range.rows * widths], 0);
        while first < range.rows {
            if first > 0 {
                between()?;
            }
            let end = chunk_end(range, first, operations, sum.score_capacity());
            let columns = sum.score(index, first..end)?.1.read_back()?;
            let rows = scores[first * widths..end * widths].chunks_mut(widths);
            for (row, out) in rows.enumerate() {
                for (width, score) in out.iter_mut().enumerate() {
                    *score = columns[width * (end - first) + row];
                }
            }
            first = end;
        }
        Ok(scores)
    }
}

/// How many of `trials` are each left to one of the `engines`' threads, in whose cache they then
/// stay. All `threads` share the rest, so that none is idle at the end.
fn apart(job: &Job, trials: usize, engines: usize, threads: &ThreadPool) -> usize {
    let is_tiny = || (trial_costs(job).iter()).all(|cost| cost.operations < TINY_OPERATIONS);
    // A filterbank's DM groups need all threads.
    let is_stored = job.science == Science::Two && job.to_dedisperse().is_none();
    match trials >= MANY_TRIALS && is_tiny() {
        true => trials,
        false if is_stored && engines > 1 && engines == threads.current_num_threads() => {
            trials / engines * engines
        }
        false => 0,
    }
}

/// A series as the search sees it: dedispersed, conditioned, and scaled to zero mean and unit
/// variance. It has the shape that `plan::searched_shape` gives, and is not resampled for any
/// acceleration. This uses the current rayon pool.
pub fn conditioned_series(
    job: &Job,
    samples: &dyn SampleSource,
    series: usize,
) -> Result<Vec<f32>> {
    let plan = Arc::new(SeriesPlan::conditioning_only(job, job.shape(series)));
    let mut engine = Cpu::new(Isa::best(), None, &|| ());
    Ok(condition_one(&mut engine, job, samples, series, &plan)?.into_floats())
}

/// Reads or dedisperses series number `series`, and conditions it as a batch of one.
fn condition_one<'e, E: Condition>(
    engine: &'e mut E,
    job: &Job,
    samples: &dyn SampleSource,
    series: usize,
    plan: &'e Arc<SeriesPlan>,
) -> Result<E::Series<'e>> {
    match &job.input {
        _ if job.packing.is_some() => {
            let read = |_, out: &mut [i32]| samples.read_packed(job, series, out);
            engine.condition(plan, 1, Samples::Conditioned(&read))
        }
        Input::Series(_) => {
            let read = |_, out: &mut [i32]| samples.read_series(job, series, out);
            engine.condition(plan, 1, Samples::Stored(&read))
        }
        Input::Filterbank(filterbank) => {
            let (channels, dm) = (samples.open_channels(job)?, filterbank.dms[series]);
            let group = engine.dedisperse(filterbank, &*channels, &[dm])?;
            engine.condition(plan, 1, Samples::Dedispersed(&group, 0))
        }
    }
}
