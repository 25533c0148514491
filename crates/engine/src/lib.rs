//! The search itself: three engines behind one trait, and the loop that drives any of them.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod arithmetic;
pub mod audit;
mod cpu;
mod interface;
mod known_answer;
pub mod memory;
mod opencl;
mod outlet;
pub mod pages;
mod peaks;
mod reference;
mod schedule;
mod self_test;
#[cfg(test)]
mod tests;
mod trial;

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use cpu::Cpu;
use interface::Engine;
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{Job, Shape};
use pulsefold_core::plan::{self, Resampling, SeriesPlan};
use pulsefold_core::result::TrialResult;
use pulsefold_core::samples::SampleSource;
use pulsefold_opencl::Gpu;
use rayon::ThreadPool;

pub use cpu::Isa;
pub use opencl::{Overrides, Variant};
pub use self_test::self_test;
pub use trial::TrialState;

/// Where trials are computed.
pub enum Backend {
    Cpu(Isa),
    OpenCl(Arc<Gpu>, Overrides),
}

/// What a run tells and asks of whoever started it. Called from several threads.
pub trait Observer: Sync {
    /// Called every few milliseconds by each computing thread. Blocks to suspend the run.
    fn pause_point(&self);
    /// A unit of `trial` is done, but not the trial. `state` resumes from here.
    fn advanced(&self, trial: usize, state: &TrialState);
    fn finished(&self, trial: usize, result: TrialResult);
    /// A trial has been computed. Until a device's first audit has passed, `finished` comes later.
    fn computed(&self) {}
    /// A trial on a device has passed its audit. The next audit begins after this call.
    fn audit_passed(&self) {}
    /// A lane has failed. The others report nothing more, but may be slow to end, or never do.
    fn failed(&self, _error: &anyhow::Error) {}
    /// Asked between chunks and series. Once it is true the run ends with `Cancelled`.
    fn cancelled(&self) -> bool {
        false
    }
}

/// Seconds spent in each stage of a run, by the stage's name.
pub type Timings = Vec<(String, f64)>;

/// A job, its samples and what computes it. All parallel work goes to `threads`.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub backend: &'a Backend,
    pub job: &'a CheckedJob,
    pub samples: &'a dyn SampleSource,
    pub threads: &'a Arc<ThreadPool>,
}

impl Search<'_> {
    /// Runs trials, given in increasing order, each from its state. They finish in any order.
    /// An error that holds a `Fault` is the device's; any other is the input's.
    pub fn run(
        self,
        trials: Vec<(usize, TrialState)>,
        chunk_seconds: f64,
        observer: &dyn Observer,
    ) -> Result<Timings> {
        if self.threads.current_thread_index().is_some() {
            // A pool's thread that waits for another pool goes on with its own pool's work.
            let waiter = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
            return waiter.install(|| self.run(trials, chunk_seconds, observer));
        }
        let work = schedule::Work {
            job: self.job,
            data: self.samples,
            threads: self.threads,
            unit_seconds: chunk_seconds,
            observer,
        };
        match self.backend {
            Backend::OpenCl(gpu, overrides) => opencl::run(gpu, overrides, work, trials),
            Backend::Cpu(isa) => {
                let pause = || observer.pause_point();
                let count = memory::engine_threads(self.job, self.threads.current_num_threads())
                    .min(trials.len());
                let engines =
                    (0..count).map(|_| Cpu::new(*isa, Some(self.threads.clone()), &pause));
                work.run(engines.collect(), trials, None)
            }
        }
    }

    /// One trial from its start.
    pub fn trial(self, trial: usize) -> Result<TrialResult> {
        let collector = Collector::default();
        self.run(
            vec![(trial, TrialState::default())],
            f64::INFINITY,
            &collector,
        )?;
        collector
            .into_results()
            .pop()
            .context("the trial gave no result")
    }

    /// Every score of `trial` in range number `range`.
    pub fn periodogram(self, trial: usize, range: usize) -> Result<Periodogram> {
        let Search {
            job,
            samples,
            threads,
            ..
        } = self;
        let plan = plan_on(threads, job, job.shape(job.series_of(trial)));
        match self.backend {
            Backend::Cpu(isa) => periodogram_on(
                Cpu::new(*isa, Some(threads.clone()), &|| ()),
                job,
                samples,
                trial,
                range,
                plan,
            ),
            Backend::OpenCl(gpu, overrides) => {
                let session = opencl::Session::open(gpu, overrides, job, &plan, threads, &|| ())?;
                let device = session.device_for(&plan, 1, false);
                periodogram_on(
                    session.lane(&device, true)?,
                    job,
                    samples,
                    trial,
                    range,
                    plan,
                )
            }
        }
    }
}

fn plan_on(threads: &ThreadPool, job: &Job, shape: Shape) -> Arc<SeriesPlan> {
    Arc::new(threads.install(|| SeriesPlan::new(job, shape, &map_stages)))
}

/// An observer that only keeps the results.
#[derive(Default)]
struct Collector(Mutex<Vec<(usize, TrialResult)>>);

impl Collector {
    /// In the order of the trials.
    fn into_results(self) -> Vec<TrialResult> {
        let mut results = std::mem::take(&mut *schedule::lock(&self.0));
        results.sort_by_key(|(trial, _)| *trial);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

impl Observer for Collector {
    fn pause_point(&self) {}

    fn advanced(&self, _: usize, _: &TrialState) {}

    fn finished(&self, trial: usize, result: TrialResult) {
        schedule::lock(&self.0).push((trial, result));
    }
}

/// Every score of one range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Periodogram {
    pub periods: Vec<f64>,
    pub foldbins: Vec<u32>,
    pub widths: Vec<u32>,
    /// Periods by widths.
    pub scores: Vec<i32>,
}

fn periodogram_on(
    mut engine: impl Engine,
    job: &Job,
    data: &dyn SampleSource,
    trial: usize,
    index: usize,
    plan: Arc<SeriesPlan>,
) -> Result<Periodogram> {
    let series = job.series_of(trial);
    schedule::load_alone(&mut engine, job, data, series, &plan)?;
    engine.accumulate(Resampling::new(job.acceleration_of(trial), plan.shape))?;
    let range = &plan.ranges[index];
    let widths = range.widths.len();
    let mut scores = Vec::with_capacity(range.rows * widths);
    let at_once = (engine.score_capacity() / widths).max(1);
    for first in (0..range.rows).step_by(at_once) {
        let rows = at_once.min(range.rows - first);
        engine.score(index, first..first + rows)?;
        let columns = engine.scores()?;
        scores.extend((0..rows * widths).map(|i| columns[i % widths * rows + i / widths]));
    }
    let bins = range
        .transforms
        .iter()
        .flat_map(|t| std::iter::repeat_n(t.bins as u32, t.scored));
    Ok(Periodogram {
        periods: (0..range.rows).map(|row| range.period(row)).collect(),
        foldbins: bins.collect(),
        widths: range.widths.clone(),
        scores,
    })
}

/// A series as the search sees it, on the CPU: dedispersed, dereddened, zapped, and scaled to zero
/// mean and unit variance. It is not resampled for any acceleration.
pub fn conditioned_series(job: &Job, data: &dyn SampleSource, series: usize) -> Result<Vec<f32>> {
    let plan = Arc::new(SeriesPlan::conditioning_only(job, job.shape(series)));
    let mut engine = Cpu::new(Isa::best(), None, &|| ());
    schedule::load_alone(&mut engine, job, data, series, &plan)?;
    Ok(engine.into_normalised())
}

/// Works out a plan's stages side by side.
fn map_stages(stages: &[plan::Stage], work: fn(&plan::Stage) -> f64) -> Vec<f64> {
    use rayon::prelude::*;
    stages.par_iter().map(work).collect()
}
