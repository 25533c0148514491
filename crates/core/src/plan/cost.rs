//! The size of a trial, and the speeds that turn it into an estimate of time.

use std::collections::HashMap;

use super::science1::{Notch, Transform};
use super::science2::fourier;
use super::series::{range_plans, searched_shape};
use crate::job::{Input, Job, Shape};
use crate::science::Science;

/// Operations a second, for estimates: one core of a recent x86-64 processor.
pub const CORE_SPEED: f64 = 1.1e10;
/// Operations a second, for estimates: an NVIDIA H100.
pub const H100_SPEED: f64 = 2.1e12;

/// The size of a trial.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Trial periods.
    pub rows: f64,
    /// Profile bins.
    pub bins: f64,
    /// Integer operations, from dedispersion to boxcars. Progress is counted in these.
    pub operations: f64,
}

/// The cost of one trial of each series of a checked job.
pub fn trial_costs(job: &Job) -> Vec<Cost> {
    let mut known = HashMap::new();
    (0..job.series_count())
        .map(|series| job.shape(series))
        .map(|shape| *(known.entry(shape.key())).or_insert_with(|| trial_cost(job, shape)))
        .collect()
}

fn trial_cost(job: &Job, shape: Shape) -> Cost {
    // The other stages are counted as the additions of folding that take a CPU as long.
    let (samples, searched) = (shape.nsamples as f64, searched_shape(job, shape).nsamples);
    let mut per_series = 20.0 * samples;
    if let Input::Filterbank(filterbank) = &job.input {
        per_series += 0.5 * filterbank.freqs.len() as f64 * samples;
    }
    let points = match job.science {
        Science::One => Notch::len_for(&job.zap, shape),
        Science::Two => Some(fourier::points_for(searched)),
    };
    if let Some(len) = points {
        per_series += 20.0 * len as f64 * f64::from(len.trailing_zeros());
    }
    let operations = per_series / job.accelerations.count as f64 + 20.0 * searched as f64;
    let mut cost = Cost {
        operations,
        ..Cost::default()
    };
    for plan in range_plans(job, shape) {
        cost.rows += plan.rows as f64;
        cost.bins += plan
            .transforms
            .iter()
            .map(Transform::profile_bins)
            .sum::<f64>();
        cost.operations += plan.operations;
    }
    cost
}
