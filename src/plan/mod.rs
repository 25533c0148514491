//! What a job will compute, worked out before any sample is touched.
//!
//! All the floating-point arithmetic that steers a search is here and in `engine::peaks`. What
//! reaches an engine is integers. `docs/mathematics.md` derives the formulas.

mod conditioning;
mod cost;
mod limits;
mod notch;
mod range;
mod scoring;
pub use pulsefold_kernels::tree;

use crate::job::{Job, Shape};

pub use conditioning::{Baseline, Normalisation, Resampling, dedispersed_shift};
pub use cost::*;
pub use limits::check;
pub use notch::Notch;
pub use range::{RangePlan, Segments, Stage, Transform};
pub use scoring::{Factor, ScoredRange};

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
    pub fn new(job: &Job, shape: Shape) -> SeriesPlan {
        let ranges = job.ranges.iter();
        SeriesPlan {
            ranges: ranges
                .map(|range| ScoredRange::new(RangePlan::new(range, shape)))
                .collect(),
            ..SeriesPlan::conditioning_only(job, shape)
        }
    }

    /// The same without any range to search.
    pub fn conditioning_only(job: &Job, shape: Shape) -> SeriesPlan {
        SeriesPlan {
            shape,
            baseline: Baseline::new(job.dereddening, shape),
            notch: Notch::new(&job.zap, shape),
            ranges: Vec::new(),
        }
    }
}
