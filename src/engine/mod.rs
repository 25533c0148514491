//! The search itself.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::input::Data;
use crate::job::Job;
use crate::result::TrialResult;

/// Where trials are computed. Each uses the current rayon pool for its work on the host.
pub enum Backend {
    Reference,
    Cpu,
    // OpenCl(Arc<crate::devices::Gpu>),
}

/// How far a trial has come. It suits any backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialState {}

impl TrialState {
    /// The part of the trial's cost that lies behind it, from 0 to 1.
    pub fn fraction_done(&self) -> f64 {
        0.0
    }
}

/// What a run tells and asks of whoever started it. Called from several threads.
pub trait Observer: Sync {
    /// Called every few milliseconds by each computing thread. Blocks to suspend the run.
    fn pause_point(&self);
    /// A unit of `trial` is done, but not the trial. `state` resumes from here.
    fn advanced(&self, trial: usize, state: &TrialState);
    fn finished(&self, trial: usize, result: TrialResult);
}

/// Seconds spent in each stage of a run, by the stage's name.
pub type Timings = Vec<(String, f64)>;

/// Runs trials of `job`, given in increasing order, each from its state. They finish in any order.
/// A unit lasts about `unit_seconds` at most. An OpenCL backend first passes a known-answer test.
/// An error that holds a `devices::Fault` is the device's; any other is the input's.
pub fn run(
    backend: &Backend,
    job: &Job,
    data: &Data,
    trials: Vec<(usize, TrialState)>,
    unit_seconds: f64,
    observer: &dyn Observer,
) -> Result<Timings> {
    todo!()
}

/// One trial from its start, on the CPU engine.
pub fn run_trial(job: &Job, data: &Data, trial: usize) -> Result<TrialResult> {
    todo!()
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
    todo!()
}

/// A series as the search sees it, on the CPU: dedispersed, dereddened, zapped, resampled for
/// `acceleration` (m/s^2), and scaled to zero mean and unit variance.
pub fn conditioned_series(
    job: &Job,
    data: &Data,
    series: usize,
    acceleration: f64,
) -> Result<Vec<f32>> {
    todo!()
}
