//! The whole plan for series of one shape.

use super::conditioning::Baseline;
use super::notch::Notch;
use super::range::RangePlan;
use super::scoring::{MapDownsamplings, ScoredRange};
use crate::job::{Job, Shape};

/// Everything an engine needs to search series of one shape.
#[derive(Debug)]
pub struct SeriesPlan {
    pub shape: Shape,
    pub baseline: Baseline,
    pub notch: Option<Notch>,
    pub ranges: Vec<ScoredRange>,
}

impl SeriesPlan {
    /// The plan of a checked job for series of `shape`.
    pub fn new(job: &Job, shape: Shape, map: MapDownsamplings) -> SeriesPlan {
        let ranges = job.ranges.iter();
        SeriesPlan {
            ranges: ranges
                .map(|range| ScoredRange::new(RangePlan::new(range, shape), map))
                .collect(),
            ..SeriesPlan::conditioning_only(job, shape)
        }
    }

    /// The plan without its ranges, which is enough to condition a series and much quicker to make.
    pub fn conditioning_only(job: &Job, shape: Shape) -> SeriesPlan {
        SeriesPlan {
            shape,
            baseline: Baseline::new(job.dereddening, shape),
            notch: Notch::new(&job.zap, shape),
            ranges: Vec::new(),
        }
    }
}
