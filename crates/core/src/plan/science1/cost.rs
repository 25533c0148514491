//! The operations that a trial takes.

use super::notch::Notch;
use super::range::RangePlan;
use crate::job::{Input, Job, Shape};
use crate::plan::cost::Cost;

/// The cost of one trial of a series of `shape`.
pub fn trial_cost(job: &Job, shape: Shape) -> Cost {
    // The other stages are counted as the additions of folding that take a CPU as long.
    let samples = shape.nsamples as f64;
    let mut per_series = 20.0 * samples;
    if let Input::Filterbank(filterbank) = &job.input {
        per_series += 0.5 * filterbank.freqs.len() as f64 * samples;
    }
    if let Some(len) = Notch::len_for(&job.zap, shape) {
        per_series += 20.0 * len as f64 * f64::from(len.trailing_zeros());
    }
    let operations = per_series / job.accelerations.count as f64 + 20.0 * samples;
    let mut cost = Cost {
        operations,
        ..Cost::default()
    };
    for range in &job.ranges {
        let plan = RangePlan::new(range, shape);
        cost.rows += plan.rows as f64;
        cost.bins += plan
            .transforms
            .iter()
            .map(|t| (t.scored * t.bins) as f64)
            .sum::<f64>();
        cost.operations += plan.operations;
    }
    cost
}
