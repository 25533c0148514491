//! The stages of a search, as one small trait each.
//!
//! ```text
//! engine.dedisperse(..)          -> DmGroup     (only for a filterbank)
//! engine.condition(samples)      -> conditioned series: Normalise
//! series.normalise(resamplings)  -> running sums: Fold          (once for each template)
//! sums.score(range, rows)        -> summaries, and Scores       (once for each chunk of science 1)
//! sums.screen(range, transforms) -> what each transform found   (once for each chunk of science 2)
//! ```
//!
//! Each stage is a method of the value that the one before returned, so they cannot be called out
//! of order. Those values borrow the engine's buffers: nothing is copied or allocated between
//! stages, and a buffer cannot be overwritten while a later stage still reads it.
//!
//! An engine may take a *batch* of series of one shape through the stages together. Each series is
//! a *member* of the batch. So is each template, if a lone series is normalised for several. A
//! *column* holds the scores of one member at one width, and the first member's columns come first.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{Reduction, Resampling, SeriesPlan, Whitening};
use pulsefold_core::samples::ChannelSource;
use serde::{Deserialize, Serialize};

use crate::screened::Screened;
use crate::timings::Timings;

/// What an engine thread owns: the first stages, from which the later ones follow.
pub trait Engine: Condition + Send {
    /// The time spent so far.
    fn timings(&mut self) -> Result<Timings>;
}

/// Sums the channels of a filterbank along the delays of several DMs.
pub trait Dedisperse {
    /// The series at some DMs. Any engine of the same run can condition them.
    type DmGroup: Send + Sync;

    /// The most DMs that `dedisperse` should be given, if their series have `len` samples.
    fn dm_group_capacity(&self, len: usize) -> usize;

    /// Makes the series at each of `dms`, which increase and lie in one stretch.
    fn dedisperse(
        &mut self,
        filterbank: &Filterbank,
        channels: &dyn ChannelSource,
        dms: &[f64],
    ) -> Result<Self::DmGroup>;

    /// Copies one series of a group to the host.
    fn read_back(&mut self, group: &Self::DmGroup, index: usize) -> Result<Vec<i32>>;
}

/// Removes red noise and birdies from series, as the plan's `Conditioning` says.
pub trait Condition: Dedisperse {
    /// A batch of conditioned series.
    type Series<'e>: Normalise
    where
        Self: 'e;

    /// The most members that a batch may have.
    fn batch_capacity(&self, _plan: &SeriesPlan) -> usize {
        1
    }

    /// The trials that it folds in the time of one.
    fn folded_together(&self, _science: Science) -> usize {
        1
    }

    /// Conditions a batch of `members` series of the plan's shape.
    fn condition<'e>(
        &'e mut self,
        plan: &'e Arc<SeriesPlan>,
        members: usize,
        samples: Samples<Self::DmGroup>,
    ) -> Result<Self::Series<'e>>;
}

/// Prepares conditioned series for folding.
pub trait Normalise {
    /// Resamples each member, scales it to zero mean and unit variance, and takes its running sum.
    /// A lone series may be given as many `resamplings` as a batch has members or as are folded
    /// together, and any other batch only one.
    fn normalise(&mut self, resamplings: &[Resampling]) -> Result<impl Fold>;
}

/// Downsamples, folds and scores running sums.
pub trait Fold {
    /// The most scores that `score` should be asked for at once, or bundles that `screen` should.
    fn score_capacity(&self) -> usize;

    /// Scores the trial periods `rows` of range number `range` at every width. Returns a summary
    /// for each member, and the scores themselves, which stay in the engine.
    fn score(&mut self, range: usize, rows: Range<usize>) -> Result<(Vec<Summary>, impl Scores)>;

    /// Folds and screens the `transforms` of range number `range`, as science 2 does. Returns what
    /// each found in each member.
    fn screen(&mut self, range: usize, transforms: Range<usize>) -> Result<Vec<Vec<Screened>>>;

    /// Folds the trial periods `rows` of one transform of science 2 in 32 bits, and returns their
    /// profiles one after another.
    fn wide_profiles(
        &mut self,
        member: usize,
        range: usize,
        rows: Range<usize>,
    ) -> Result<Vec<i32>>;

    /// Which member is audited in every chunk.
    fn audited(&self) -> Audited {
        Audited::Needless
    }
}

/// The scores of one chunk.
pub trait Scores {
    /// For each of `columns`, the quartiles of the first `count` runs of `len` scores.
    fn quartiles(&mut self, columns: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>>;

    /// Copies all the scores to the host, column after column.
    fn read_back(&mut self) -> Result<Vec<i32>>;
}

/// Which member of a batch is audited. The `audit` module decides it and acts on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audited {
    /// The engine runs on the CPU, which is what devices are checked against.
    Needless,
    /// No audit was due.
    Nobody,
    /// Every chunk of this member is audited.
    Member(usize),
}

/// Fills a slice with the stored series of the member with this number.
pub type Reader<'a> = &'a (dyn Fn(usize, &mut [i32]) -> Result<()> + Sync);

/// Where the series of a batch come from.
pub enum Samples<'a, DmGroup> {
    Stored(Reader<'a>),
    /// Stored series that the reader reduces, as science 2 does.
    Reduced(Reader<'a>),
    /// Packed series, which were conditioned before they were stored.
    Conditioned(Reader<'a>),
    /// Consecutive series of a group, from this index on.
    Dedispersed(&'a DmGroup, usize),
}

impl<DmGroup> Samples<'_, DmGroup> {
    /// The reduction that the series still need before `plan` whitens them.
    pub fn reduction(&self, plan: &Whitening) -> Reduction {
        match self {
            Samples::Reduced(_) => plan.reduction.done(),
            _ => plan.reduction,
        }
    }

    /// The samples in each series, as it is given.
    pub fn len(&self, plan: &SeriesPlan) -> usize {
        match self {
            Samples::Reduced(_) | Samples::Conditioned(_) => plan.searched().nsamples,
            _ => plan.shape.nsamples,
        }
    }
}

/// What the peak finder needs of one member's scores in a chunk.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The wrapping sum of `arithmetic::digest` over all the scores.
    pub digest: u64,
    /// For each width, the scores above `smin` by increasing row.
    pub points: Vec<Vec<Point>>,
}

/// A trial period's number in its range, and its score at some width. Checkpoints store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point(pub u32, pub i32);

/// For each quartile, the sorted scores at `arithmetic::quartile_ranks` and at the next rank,
/// between which it is interpolated. The highest score serves as its own next.
pub type Quartiles = [[i32; 2]; 3];
