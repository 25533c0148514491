//! What some trials will ask of a device, over all the shapes of their series.
//!
//! Series of other lengths or sampling times can need other kernels and more memory, so nothing may
//! be decided from the first series alone. The kernels that fold a transform follow from its range
//! and its number of levels, so thousands of shapes still come down to a few cases to test.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pulsefold_core::Science;
use pulsefold_core::job::{Job, Shape};
use pulsefold_core::plan::{Baseline, Notch, Quantiser, RangePlan, range_plans, searched_shape};
use pulsefold_kernels::tree;

use super::condition::Conditioner;
use super::padded_layout;
use super::{padded, passes};
use crate::known_answer::Example;

pub struct Demands<'a> {
    pub job: &'a Job,
    /// One for each range of the job.
    pub ranges: Vec<RangeDemands>,
    /// Whether any series has frequencies to zap with the filter of science 1.
    pub zaps: bool,
    /// The words in each large buffer of a `Conditioner`, for each shape.
    pub buffers: BTreeSet<[usize; 5]>,
    /// Samples in the longest series.
    pub longest: usize,
    /// Words that the largest transform takes in a buffer.
    pub largest_transform: usize,
    /// Operations that folding and scoring take for the average template.
    pub mean_operations: f64,
}

#[derive(Clone, Default)]
pub struct RangeDemands {
    /// Every number of levels that a transform has.
    pub levels: BTreeSet<u32>,
    /// The most rows in a transform.
    pub most_rows: usize,
    /// In science 2, the smallest transform of each kind that may need kernels of its own: by its
    /// bundles, its requantisers and the class of its rows.
    pub examples: BTreeMap<[usize; 3], Example>,
    /// The plan of the shape with the most operations. `None` if no shape has a trial period.
    pub busiest: Option<RangePlan>,
    /// That shape, as its series are stored.
    pub busiest_shape: Option<Shape>,
    /// Whether some shape has no trial period.
    pub is_sometimes_empty: bool,
}

impl RangeDemands {
    fn add_examples(&mut self, plan: &RangePlan) {
        for run in plan
            .transforms
            .chunk_by(|a, b| a.downsampling == b.downsampling)
        {
            let (len, depth) = (
                plan.downsamplings[run[0].downsampling].len,
                Quantiser::depth(&run[0]),
            );
            for &transform in run {
                let class = padded_layout::class_of(transform.bins, plan.search.bins_max);
                let example = Example {
                    transform,
                    len,
                    fewest_bins: run[0].bins,
                    depth,
                };
                let known = self
                    .examples
                    .entry([transform.bundles(), depth, class])
                    .or_insert(example);
                if len < known.len {
                    *known = example;
                }
            }
        }
    }
}

/// Words that the largest transform of `plan` takes in a buffer.
pub fn largest_transform(plan: &RangePlan) -> usize {
    match plan.cell {
        None => passes::largest(plan),
        Some(_) => padded::largest(plan),
    }
}

impl<'a> Demands<'a> {
    /// The demands of `trials` of `job`.
    pub fn new(job: &'a Job, trials: impl IntoIterator<Item = usize>) -> Demands<'a> {
        let mut demands = Demands {
            job,
            ranges: vec![RangeDemands::default(); job.ranges.len()],
            zaps: false,
            buffers: BTreeSet::new(),
            longest: 1,
            largest_transform: 0,
            mean_operations: 0.0,
        };
        let (mut seen, mut operations, mut count) = (HashMap::new(), 0.0, 0.0_f64);
        for trial in trials {
            let shape = job.shape(job.series_of(trial));
            let known = seen.entry((shape.nsamples, shape.tsamp.to_bits()));
            operations += *known.or_insert_with(|| demands.add(shape));
            count += 1.0;
        }
        demands.mean_operations = operations / count.max(1.0);
        demands
    }

    /// Takes in one more shape, and returns the operations in a trial of it.
    fn add(&mut self, shape: Shape) -> f64 {
        let (job, len) = (self.job, shape.nsamples);
        self.buffers.insert(match job.science {
            Science::One => {
                let notch = Notch::len_for(&job.zap, shape);
                self.zaps |= notch.is_some();
                Conditioner::median_buffers(len, Baseline::new(job.dereddening, shape), notch)
            }
            Science::Two => {
                Conditioner::whitening_buffers(len, searched_shape(job, shape).nsamples)
            }
        });
        self.longest = self.longest.max(shape.nsamples);
        let mut operations = 0.0;
        for (plan, demands) in range_plans(job, shape).into_iter().zip(&mut self.ranges) {
            for transform in &plan.transforms {
                demands.levels.insert(tree::levels(transform.rows));
                demands.most_rows = demands.most_rows.max(transform.rows);
            }
            if job.science == Science::Two {
                demands.add_examples(&plan);
            }
            demands.is_sometimes_empty |= plan.rows == 0;
            self.largest_transform = self.largest_transform.max(largest_transform(&plan));
            operations += plan.operations;
            if plan.operations > demands.busiest.as_ref().map_or(0.0, |plan| plan.operations) {
                (demands.busiest, demands.busiest_shape) = (Some(plan), Some(shape));
            }
        }
        operations
    }

    pub fn dedisperses(&self) -> bool {
        self.job.to_dedisperse().is_some()
    }

    /// Words that an engine needs to condition any one of the series.
    pub fn conditioner_words(&self) -> usize {
        let totals = self.buffers.iter().map(|buffers| buffers.iter().sum());
        totals.max().unwrap_or(0)
    }

    /// The numbers of the ranges in which some shape has no trial period.
    pub fn sometimes_empty(&self) -> impl Iterator<Item = usize> {
        (0..self.ranges.len()).filter(|&range| self.ranges[range].is_sometimes_empty)
    }
}
