//! The size of a trial, and the speeds that turn it into an estimate of time.

use std::collections::HashMap;
use std::ops::Range;

use super::pulses::PulseTrials;
use super::science1::{Notch, Transform};
use super::science2::fourier;
use super::series::{range_plans, searched_shape};
use crate::job::{Job, Shape};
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

/// The mean cost of one trial of each series of a checked job.
pub fn trial_costs(job: &Job) -> Vec<Cost> {
    let mut known = HashMap::new();
    (0..job.series_count())
        .map(|series| job.shape(series))
        .map(|shape| *(known.entry(shape.key())).or_insert_with(|| trial_cost(job, shape)))
        .collect()
}

/// The operations of every trial of a job.
pub struct Costs {
    /// Those of one periodic trial of each series, and the number of trials that a series has.
    pub periodic: Vec<f64>,
    pub per_series: usize,
    /// Those of each trial for single pulses.
    pub pulses: Vec<f64>,
}

impl Costs {
    /// The costs of a checked job.
    pub fn new(job: &Job) -> Costs {
        let each =
            |trials: PulseTrials| (0..trials.count()).map(|n| trials.operations(n)).collect();
        Costs {
            periodic: trial_costs(job)
                .iter()
                .map(|cost| cost.operations)
                .collect(),
            per_series: job.trials_per_series(),
            pulses: (job.pulses.as_ref().map(PulseTrials::new)).map_or(Vec::new(), each),
        }
    }

    /// The number of periodic trials.
    pub fn periodic_trials(&self) -> usize {
        self.periodic.len() * self.per_series
    }

    /// The operations in `trials` together.
    pub fn operations(&self, trials: &Range<usize>) -> f64 {
        let (each, count) = (self.per_series, self.periodic_trials());
        let of_series = |series: usize| {
            let own = trials.end.min((series + 1) * each) - trials.start.max(series * each);
            self.periodic[series] * own as f64
        };
        let series = trials.start / each..trials.end.min(count).div_ceil(each);
        let pulses =
            &self.pulses[trials.start.saturating_sub(count)..trials.end.saturating_sub(count)];
        series.map(of_series).chain(pulses.iter().copied()).sum()
    }
}

fn trial_cost(job: &Job, shape: Shape) -> Cost {
    // The other stages are counted as the additions of folding that take a CPU as long.
    let (samples, searched) = (shape.nsamples as f64, searched_shape(job, shape).nsamples);
    let mut per_series = 20.0 * samples;
    if let Some(filterbank) = job.to_dedisperse() {
        per_series += 0.5 * filterbank.freqs.len() as f64 * samples;
    }
    let points = match job.science {
        Science::One => Notch::len_for(&job.zap, shape),
        Science::Two => (job.packing.is_none()).then(|| fourier::points_for(searched)),
    };
    if let Some(len) = points {
        per_series += 20.0 * len as f64 * f64::from(len.trailing_zeros());
    }
    let trials = job.trials_per_series() as f64;
    let templates = job.template_count() as f64 / trials;
    let operations = per_series / trials + 20.0 * searched as f64 * templates;
    let mut cost = Cost {
        operations,
        ..Cost::default()
    };
    for plan in range_plans(job, shape) {
        cost.rows += templates * plan.rows as f64;
        cost.bins += templates
            * plan
                .transforms
                .iter()
                .map(Transform::profile_bins)
                .sum::<f64>();
        cost.operations += templates * plan.operations;
    }
    cost
}
