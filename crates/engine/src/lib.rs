//! The search itself: three engines behind one trait, and the loop that drives any of them.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod arithmetic;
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
use pulsefold_core::job::Job;
use pulsefold_core::plan::{self, Resampling, SeriesPlan};
use pulsefold_core::result::TrialResult;
use pulsefold_input::Data;
use pulsefold_opencl::Gpu;

pub use cpu::Isa;
pub use opencl::{Overrides, Variant};
pub use self_test::self_test;
pub use trial::TrialState;

/// Where trials are computed. Each uses as many threads as the current rayon pool has.
pub enum Backend {
    /// With the best vector instructions that the processor has.
    Cpu,
    CpuWith(Isa),
    /// With the best kernels that work on the device.
    OpenCl(Arc<Gpu>),
    OpenClWith(Arc<Gpu>, Overrides),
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
    fn lane_failed(&self, _error: &anyhow::Error) {}
}

/// Seconds spent in each stage of a run, by the stage's name.
pub type Timings = Vec<(String, f64)>;

/// Runs trials of `job`, given in increasing order, each from its state. They finish in any order.
/// A unit lasts about `unit_seconds` at most. An OpenCL backend first passes a known-answer test,
/// and reports nothing before an audit.
/// An error that holds a `devices::Fault` is the device's; any other is the input's.
pub fn run(
    backend: &Backend,
    job: &Job,
    data: &Data,
    trials: Vec<(usize, TrialState)>,
    unit_seconds: f64,
    observer: &dyn Observer,
) -> Result<Timings> {
    let work = schedule::Work {
        job,
        data,
        unit_seconds,
        observer,
    };
    match backend {
        Backend::OpenCl(gpu) => opencl::run(gpu, &Overrides::default(), work, trials),
        Backend::OpenClWith(gpu, overrides) => opencl::run(gpu, overrides, work, trials),
        Backend::Cpu => run(
            &Backend::CpuWith(Isa::best()),
            job,
            data,
            trials,
            unit_seconds,
            observer,
        ),
        Backend::CpuWith(isa) => {
            let threads = rayon::current_num_threads();
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
            let pool = Arc::new(pool.context("cannot start the computing threads")?);
            let pause = || observer.pause_point();
            let lanes = crate::memory::engine_threads(job, threads).min(trials.len());
            work.run(
                (0..lanes)
                    .map(|_| Cpu::new(*isa, Some(pool.clone()), &pause))
                    .collect(),
                trials,
                None,
            )
        }
    }
}

/// One trial from its start, on the CPU engine.
pub fn run_trial(job: &Job, data: &Data, trial: usize) -> Result<TrialResult> {
    let (collector, trials) = (Collector::default(), vec![(trial, TrialState::default())]);
    run(&Backend::Cpu, job, data, trials, f64::INFINITY, &collector)?;
    Ok(collector.into_results().remove(0))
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

/// The periodogram of the first range of `trial`.
pub fn periodogram(backend: &Backend, job: &Job, data: &Data, trial: usize) -> Result<Periodogram> {
    let plan = Arc::new(SeriesPlan::new(
        job,
        job.shape(job.series_of(trial)),
        &map_stages,
    ));
    match backend {
        Backend::Cpu => periodogram_on(Cpu::new(Isa::best(), None, &|| ()), job, data, trial, plan),
        Backend::CpuWith(isa) => {
            periodogram_on(Cpu::new(*isa, None, &|| ()), job, data, trial, plan)
        }
        Backend::OpenCl(gpu) | Backend::OpenClWith(gpu, _) => {
            let session = opencl::Session::open(gpu, &Overrides::default(), job, &plan, &|| ())?;
            let device = session.device_for(&plan, 1, false);
            periodogram_on(session.lane(&device, true)?, job, data, trial, plan)
        }
    }
}

fn periodogram_on(
    mut engine: impl Engine,
    job: &Job,
    data: &Data,
    trial: usize,
    plan: Arc<SeriesPlan>,
) -> Result<Periodogram> {
    let series = job.series_of(trial);
    schedule::load_alone(&mut engine, job, data, series, &plan)?;
    engine.accumulate(Resampling::new(job.acceleration_of(trial), plan.shape))?;
    let range = &plan.ranges[0];
    let widths = range.widths.len();
    let mut scores = Vec::with_capacity(range.rows * widths);
    let at_once = (engine.score_capacity() / widths).max(1);
    for first in (0..range.rows).step_by(at_once) {
        let rows = at_once.min(range.rows - first);
        engine.score(0, first..first + rows)?;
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
pub fn conditioned_series(job: &Job, data: &Data, series: usize) -> Result<Vec<f32>> {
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
