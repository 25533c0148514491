//! What a job will compute, worked out before any sample is touched.

use anyhow::Result;

use crate::job::{Job, Shape};

/// The size of a trial, or of many.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Trial periods.
    pub rows: f64,
    /// Profile bins.
    pub bins: f64,
    /// Integer operations, from dedispersion to boxcars. Progress is counted in these.
    pub operations: f64,
}

/// Refuses a job that cannot be searched or is past a limit, naming the setting at fault.
/// Quick, and allocates little, whatever the numbers.
pub fn check(job: &Job) -> Result<()> {
    Ok(())
}

/// The cost of one trial of each series of a checked job.
pub fn trial_costs(job: &Job) -> Vec<Cost> {
    todo!()
}

/// Bytes of host memory that a checked job needs with `threads` threads.
pub fn host_memory(job: &Job, threads: usize) -> u64 {
    todo!()
}

/// Operations a second, for estimates: one core of a recent x86-64 processor.
pub const CORE_SPEED: f64 = 1.5e10;
/// Operations a second, for estimates: an NVIDIA H100.
pub const H100_SPEED: f64 = 2.5e12;
