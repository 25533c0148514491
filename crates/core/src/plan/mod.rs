//! What a job will compute, worked out before any sample is touched.
//!
//! The floating-point arithmetic that steers a search is here and in the engine's peak finder. An
//! engine is given only integers. `docs/mathematics.md` derives the formulas.
//!
//! Each science version keeps its rules in a folder of its own, and this file chooses between them.

mod cost;
mod science1;

use std::collections::HashMap;

use anyhow::Result;

use crate::job::Job;
use crate::science::Science;

pub use cost::{CORE_SPEED, Cost, H100_SPEED};
pub use science1::{
    Baseline, Downsampling, Factor, MapDownsamplings, Normalisation, Notch, RangePlan, Resampling,
    ScoredRange, Segments, SeriesPlan, Transform, dedispersed_shift,
};

/// Refuses a job that its science version cannot search, naming the setting at fault.
pub(crate) fn check(job: &Job) -> Result<()> {
    match job.science {
        Science::One => science1::check(job),
    }
}

/// The cost of one trial of each series of a checked job.
pub fn trial_costs(job: &Job) -> Vec<Cost> {
    let trial_cost = match job.science {
        Science::One => science1::trial_cost,
    };
    let mut known = HashMap::new();
    (0..job.series_count())
        .map(|series| job.shape(series))
        .map(|shape| *(known.entry(shape.key())).or_insert_with(|| trial_cost(job, shape)))
        .collect()
}
