//! The trait that the three engines share.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Timings;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{Resampling, SeriesPlan};
use pulsefold_core::samples::ChannelSource;

/// Computes one trial at a time, and keeps each step's output for the next.
///
/// The steps are `load`, then `accumulate` for each acceleration, then `score` for each unit of
/// trial periods, then `quartiles` or `scores` as needed. All engines give the same integers.
///
/// An engine may take a *gang* of series of one shape through the steps together. A *column* holds
/// the scores of one member at one width, and the first member's columns come first.
pub trait Engine: Send {
    /// Dedispersed series, which any engine of the same run can load.
    type Batch: Send + Sync;

    /// The most DMs that `dedisperse` should be given.
    fn batch_capacity(&self, bank: &Filterbank) -> usize;

    fn dedisperse(
        &mut self,
        bank: &Filterbank,
        channels: &dyn ChannelSource,
        dms: &[f64],
    ) -> Result<Self::Batch>;

    /// One series of a batch.
    fn series(&mut self, batch: &Self::Batch, index: usize) -> Result<Vec<i32>>;

    /// The most series in a gang.
    fn gang_capacity(&self, _plan: &SeriesPlan) -> usize {
        1
    }

    /// Takes `members` series, and removes their baselines and hum.
    fn load(
        &mut self,
        plan: &Arc<SeriesPlan>,
        members: usize,
        samples: Samples<Self::Batch>,
    ) -> Result<()>;

    /// Resamples and normalises the loaded series, and takes its running sum.
    fn accumulate(&mut self, resampling: Resampling) -> Result<()>;

    /// The most scores that `score` should be asked for.
    fn score_capacity(&self) -> usize;

    /// Scores the trial periods `rows` of range number `range` at every width, for each member.
    fn score(&mut self, range: usize, rows: Range<usize>) -> Result<Vec<Summary>>;

    /// For each of `columns`, the quartiles of the first `count` runs of `len` scores.
    fn quartiles(&mut self, columns: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>>;

    /// The scores, column after column.
    fn scores(&mut self) -> Result<Vec<i32>>;

    /// How `score` checks the trials that `accumulate` has begun.
    fn audit(&self) -> Audit {
        Audit::Needless
    }

    /// The time spent so far.
    fn timings(&mut self) -> Result<Timings>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audit {
    /// The engine is what others are checked against.
    Needless,
    Skipped,
    /// Every unit of this member is audited.
    Of(usize),
}

impl Audit {
    pub fn covers(self, member: usize) -> bool {
        self == Audit::Needless || self == Audit::Of(member)
    }
}

/// Fills a slice with the stored series of the member with this number.
pub type Reader<'a> = &'a (dyn Fn(usize, &mut [i32]) -> Result<()> + Sync);

/// Where a series comes from.
pub enum Samples<'a, Batch> {
    Stored(Reader<'a>),
    /// By the first member's place in the batch.
    Dedispersed(&'a Batch, usize),
}

/// What leaves an engine of a unit's scores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// The wrapping sum of `arithmetic::digest` over them all.
    pub digest: u64,
    /// For each width, the scores above `smin` by increasing row.
    pub points: Vec<Vec<Point>>,
}

/// A trial period's number in its range, and its score at some width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point(pub u32, pub i32);

/// For each quartile, the sorted scores at `arithmetic::quartile_ranks` and at the next rank.
/// The last score is its own next.
pub type Quartiles = [[i32; 2]; 3];

/// Adds up seconds by stage.
#[derive(Default)]
pub struct Stopwatch(pub Timings);

impl Stopwatch {
    pub fn add(&mut self, stage: &str, seconds: f64) {
        match self.0.iter_mut().find(|(name, _)| name == stage) {
            Some((_, total)) => *total += seconds,
            None => self.0.push((stage.to_owned(), seconds)),
        }
    }

    pub fn time<T>(&mut self, stage: &str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.add(stage, start.elapsed().as_secs_f64());
        outcome
    }
}
