//! The whole plan for series of one shape.

use super::science1::{Baseline, MapDownsamplings, Notch, RangePlan};
use super::science2::{self, Reduction, Whitening};
use super::scored::ScoredRange;
use crate::job::{Input, Job, Packing, SearchRange, Shape};
use crate::science::Science;

/// Everything an engine needs to search series of one shape.
#[derive(Debug)]
pub struct SeriesPlan {
    /// The shape of a series as it is stored or dedispersed.
    pub shape: Shape,
    pub conditioning: Conditioning,
    pub ranges: Vec<ScoredRange>,
}

/// How red noise and birdies are taken out of a series.
#[derive(Debug)]
pub enum Conditioning {
    /// Science 1 subtracts a running median, and then any zapped frequencies.
    Median(Baseline, Option<Notch>),
    /// Science 2 reduces the series and filters it in the Fourier domain.
    Whitening(Whitening),
}

impl SeriesPlan {
    /// The plan of a checked job for series of `shape`.
    pub fn new(job: &Job, shape: Shape, map: MapDownsamplings) -> SeriesPlan {
        let ranges = range_plans(job, shape).into_iter();
        let scored = |plan| ScoredRange::new(job.science, plan, map);
        SeriesPlan {
            ranges: ranges.map(scored).collect(),
            ..SeriesPlan::conditioning_only(job, shape)
        }
    }

    /// The plan without its ranges, which is enough to condition a series and much quicker to make.
    pub fn conditioning_only(job: &Job, shape: Shape) -> SeriesPlan {
        let conditioning = match job.science {
            Science::One => Conditioning::Median(
                Baseline::new(job.dereddening, shape),
                Notch::new(&job.zap, shape),
            ),
            Science::Two => Conditioning::Whitening(Whitening::new(job, shape)),
        };
        SeriesPlan {
            shape,
            conditioning,
            ranges: Vec::new(),
        }
    }

    /// The version whose rules it follows.
    pub fn science(&self) -> Science {
        match self.conditioning {
            Conditioning::Median(..) => Science::One,
            Conditioning::Whitening(_) => Science::Two,
        }
    }

    /// The shape of a conditioned series, which is what gets folded.
    pub fn searched(&self) -> Shape {
        match &self.conditioning {
            Conditioning::Median(..) => self.shape,
            Conditioning::Whitening(whitening) => whitening.reduction.shape,
        }
    }
}

/// The shape that a series of `shape` has once `job` has conditioned it.
pub fn searched_shape(job: &Job, shape: Shape) -> Shape {
    match job.science {
        Science::One => shape,
        Science::Two => Reduction::new(&job.ranges, shape).shape,
    }
}

/// The fewest conditioned samples that are folded as one, in a series that is stored with `shape`.
/// A stretch's samples are summed only after whitening, or birdies would alias.
pub fn coarseness(job: &Job, shape: Shape) -> usize {
    match &job.input {
        Input::Filterbank(filterbank) => {
            let reduction = Reduction::new(&job.ranges, shape);
            (filterbank.least_factor(shape.nsamples) / reduction.factor).max(1)
        }
        Input::Series(_) => 1,
    }
}

/// The plan of each of a checked job's ranges, for series that are stored with `shape`.
pub fn range_plans(job: &Job, shape: Shape) -> Vec<RangePlan> {
    let plan = |range| range_plan(job, range, shape);
    job.ranges.iter().map(plan).collect()
}

/// The plan of one of those ranges.
pub(super) fn range_plan(job: &Job, range: &SearchRange, shape: Shape) -> RangePlan {
    let searched = searched_shape(job, shape);
    match job.science {
        Science::One => RangePlan::new(range, searched),
        Science::Two => science2::range_plan(range, searched, coarseness(job, shape)),
    }
}

/// The size of all the packed series of `job`, if it has any.
pub fn packed_bytes(job: &Job) -> u64 {
    let len = |series| searched_shape(job, job.shape(series)).nsamples;
    let total = |packing: &Packing| {
        (0..job.series_count())
            .map(|series| packing.bytes(len(series)))
            .sum()
    };
    job.packing.as_ref().map_or(0, total)
}
