//! One trial, as a run of resumable chunks.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use pulsefold_core::Science;
use pulsefold_core::plan::{RangePlan, ScoredRange, SeriesPlan};
use pulsefold_core::result::TrialResult;
use serde::{Deserialize, Serialize};

use crate::arithmetic::digest;
use crate::screened::Screened;
use crate::stages::{Fold, Point, Quartiles, Scores, Summary};
use crate::{bright, peaks};

/// How far a trial has come. Any backend can resume it. Checkpoints store it, so the names of its
/// fields, and of those that it holds, must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialState {
    /// The peaks of the finished ranges, and the digest of every score so far.
    result: TrialResult,
    /// The range under way, and its first trial period not yet scored.
    range: usize,
    row: usize,
    /// For each width of that range, what its peaks will be found from.
    widths: Vec<WidthState>,
    fraction_done: f64,
    /// In a trial of a packed series, the number of its templates that `result` has. Such a trial stops only
    /// between templates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    templates: Option<usize>,
}

/// The scores above `smin` at one width so far, and the quartiles of the finished segments. With
/// cells, only the scores of the last two are kept, since all earlier peaks are already known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct WidthState {
    points: Vec<Point>,
    quartiles: Vec<Quartiles>,
}

/// Chooses the size of each chunk from the speed of the last one.
pub struct Pace {
    seconds: f64,
    operations_per_second: f64,
}

impl Pace {
    pub fn new(chunk_seconds: f64) -> Pace {
        Pace {
            seconds: chunk_seconds,
            operations_per_second: 1e9,
        }
    }

    fn observe(&mut self, operations: f64, seconds: f64) {
        // A small chunk's time is mostly overhead, so the estimate falls by at most half unless the
        // chunk took too long.
        let least = if seconds > self.seconds {
            0.0
        } else {
            self.operations_per_second / 2.0
        };
        self.operations_per_second = (operations / seconds.max(1e-6)).max(least);
    }

    /// The operations for the next chunk. They are a power of two, so that trials are cut at the
    /// same places while the speed varies a little, and a device can reuse its tables.
    fn operations(&self) -> f64 {
        libm::exp2(libm::floor(libm::log2(
            self.seconds * self.operations_per_second,
        )))
    }
}

impl TrialState {
    /// The part of the trial's cost that lies behind it, from 0 to 1.
    pub fn fraction_done(&self) -> f64 {
        self.fraction_done
    }

    /// For tests: a state just before trial period `row` of `range`, with no scores in it.
    pub fn at(range: usize, row: usize) -> TrialState {
        TrialState {
            range,
            row,
            ..TrialState::default()
        }
    }

    /// The state of a trial with `count` templates, of which the first `done` have given `result`.
    pub(crate) fn after_templates(result: TrialResult, done: usize, count: usize) -> TrialState {
        TrialState {
            result,
            fraction_done: done as f64 / count as f64,
            templates: Some(done),
            ..TrialState::default()
        }
    }

    /// The outcome of the templates that are done, and their number.
    pub(crate) fn into_templates(self) -> (TrialResult, usize) {
        (self.result, self.templates.unwrap_or(0))
    }

    /// How many ranges it has scored to their end.
    pub(crate) fn ranges_done(&self) -> usize {
        self.range
    }

    /// How many ranges it has scored any of.
    pub(crate) fn ranges_begun(&self) -> usize {
        self.range + usize::from(self.row > 0)
    }

    /// Whether this state can have come from `plan`. One from a damaged checkpoint may not have.
    fn fits(&self, plan: &SeriesPlan) -> bool {
        plan.ranges.get(self.range).is_some_and(|range| {
            let segments = range
                .segments
                .map_or(0, |s| (self.row / s.rows).min(s.count));
            // Science 2 stops only between transforms.
            let next = range.transforms.get(range.transform_of(self.row));
            self.row <= range.rows
                && (range.cell.is_none() || next.is_none_or(|next| next.first_row == self.row))
                && self.widths.len() == if self.row == 0 { 0 } else { range.widths.len() }
                && self.widths.iter().all(|width| {
                    width.quartiles.len() == segments
                        && width
                            .points
                            .iter()
                            .all(|point| (point.0 as usize) < self.row)
                })
        })
    }

    /// Takes in a chunk's summary, and returns the widths that need its quartiles.
    fn absorb(
        &mut self,
        plan: &RangePlan,
        end: usize,
        summary: Summary,
    ) -> impl Iterator<Item = usize> {
        let weighed = summary.digest.wrapping_mul(2 * self.range as u64 + 1);
        self.result.digest = self.result.digest.wrapping_add(weighed);
        self.widths
            .resize_with(plan.widths.len(), WidthState::default);
        for (width, points) in self.widths.iter_mut().zip(summary.points) {
            width.points.extend(points);
        }
        self.row = end;
        // A width with no point needs no threshold, but only the last chunk can know that.
        let is_last = end == plan.rows;
        (0..self.widths.len())
            .filter(move |&width| !is_last || !self.widths[width].points.is_empty())
    }

    /// Takes in what the `transforms` of science 2 found, and finds the peaks among their cells, so
    /// that the state stays small in a flood. The last whole cell waits for its neighbour.
    fn absorb_screened(
        &mut self,
        plan: &ScoredRange,
        transforms: Range<usize>,
        found: Vec<Screened>,
        max_peaks: usize,
    ) {
        self.widths
            .resize_with(plan.widths.len(), WidthState::default);
        let mut best = Vec::new();
        for (width, state) in self.widths.iter_mut().enumerate() {
            best.extend(state.points.drain(..).map(|point| (width, point)));
        }
        let floor = plan.floor();
        for (index, screened) in transforms.clone().zip(found) {
            let share = digest(index as u32, self.range as u32, screened.digest as i32);
            self.result.digest = self.result.digest.wrapping_add(share);
            let high = screened.cells.into_iter().filter(|best| best.score > floor);
            best.extend(high.map(|best| (best.width as usize, Point(best.row, best.score))));
        }
        // A cell can lie in several transforms.
        let cell_of = |point: Point| plan.cell_of(point.0 as usize);
        best.sort_by_cached_key(|&(_, point)| (cell_of(point), Reverse(point.1), point.0));
        best.dedup_by_key(|(_, point)| cell_of(*point));

        let first_cell =
            |index: usize| Some(plan.cell_of_bundle(plan.transforms.get(index)?.first_bundle));
        let [start, end] =
            [transforms.start, transforms.end].map(|index| first_cell(index).unwrap_or(usize::MAX));
        for &(width, point) in best.iter().filter(|(_, point)| cell_of(*point) + 2 >= end) {
            self.widths[width].points.push(point);
        }
        let best: Vec<_> = (best
            .into_iter()
            .map(|(width, point)| (plan.widths[width], point)))
        .collect();
        let peaks = &mut self.result.peaks;
        peaks.extend(peaks::among_cells(
            plan,
            self.range,
            start.saturating_sub(1)..end.saturating_sub(1),
            &best,
        ));
        self.result.dropped += peaks::keep_strongest(peaks, max_peaks);
        peaks.sort_by_key(|peak| (peak.range, peak.width, peak.row));
        self.row = (plan.transforms.get(transforms.end)).map_or(plan.rows, |next| next.first_row);
    }

    /// Finds the peaks of the range that has just been scored, and moves on to the next.
    fn close_range(&mut self, plan: &RangePlan, max_peaks: usize) {
        for (state, &width) in std::mem::take(&mut self.widths).iter().zip(&plan.widths) {
            self.result.peaks.extend(peaks::find(
                plan,
                self.range,
                width,
                &state.points,
                &state.quartiles,
            ));
        }
        self.result.dropped += peaks::keep_strongest(&mut self.result.peaks, max_peaks);
        self.range += 1;
        self.row = 0;
    }
}

/// Runs the rest of one trial for each member of a batch, from the running sums `sums`. All have
/// come equally far. Between chunks, `advanced` is given each member's number and state, and an
/// error from it ends the work.
pub fn finish(
    mut batch: Vec<TrialState>,
    sums: &mut impl Fold,
    plan: &SeriesPlan,
    max_peaks: usize,
    pace: &mut Pace,
    advanced: impl Fn(usize, &TrialState) -> Result<()>,
) -> Result<Vec<TrialResult>> {
    ensure!(
        batch.iter().all(|state| state.fits(plan)),
        "the saved state of a trial does not fit its plan"
    );
    let total: f64 = plan.ranges.iter().map(|range| range.operations).sum();
    while let Some(range) = plan.ranges.get(batch[0].range) {
        let start = batch[0].row;
        if start < range.rows {
            let (began, operations) = (Instant::now(), pace.operations() / batch.len() as f64);
            match range.screen {
                None => score_chunk(&mut batch, sums, range, operations)?,
                Some(_) => screen_chunk(&mut batch, sums, range, operations, max_peaks)?,
            }
            let operations = range.operations_before(batch[0].row) - range.operations_before(start);
            pace.observe(
                operations * batch.len() as f64,
                began.elapsed().as_secs_f64(),
            );
        }
        for (member, state) in batch.iter_mut().enumerate() {
            if state.row == range.rows {
                state.close_range(range, max_peaks);
            }
            if let Some(range) = plan.ranges.get(state.range) {
                let before: f64 = plan.ranges[..state.range]
                    .iter()
                    .map(|r| r.operations)
                    .sum();
                state.fraction_done = (before + range.operations_before(state.row)) / total;
                advanced(member, state)?;
            }
        }
    }
    let mut results: Vec<TrialResult> = batch.into_iter().map(|state| state.result).collect();
    if plan.science() == Science::Two {
        for (member, result) in results.iter_mut().enumerate() {
            bright::score_again(&mut result.peaks, sums, plan, member)?;
        }
    }
    Ok(results)
}

/// Screens the next transforms of the range `plan`, and adds them to each member's state. Beyond
/// the first, they cost at most `operations`.
fn screen_chunk(
    batch: &mut [TrialState],
    sums: &mut impl Fold,
    plan: &ScoredRange,
    operations: f64,
    max_peaks: usize,
) -> Result<()> {
    let start = plan.transform_of(batch[0].row);
    let most = plan.transforms[start].first_bundle + sums.score_capacity() / batch.len();
    let in_memory = plan
        .transforms
        .partition_point(|t| t.bundle_numbers().end <= most);
    let transforms = start
        ..affordable(plan, batch[0].row, operations)
            .min(in_memory)
            .max(start + 1);
    let found = sums.screen(batch[0].range, transforms.clone())?;
    for (state, found) in batch.iter_mut().zip(found) {
        state.absorb_screened(plan, transforms.clone(), found, max_peaks);
    }
    Ok(())
}

/// Scores the next chunk of the range `plan`, which costs about `operations`, and adds it to each
/// member's state.
fn score_chunk(
    batch: &mut [TrialState],
    sums: &mut impl Fold,
    plan: &RangePlan,
    operations: f64,
) -> Result<()> {
    let (start, widths) = (batch[0].row, plan.widths.len());
    let end = chunk_end(plan, start, operations, sums.score_capacity() / batch.len());
    let mut columns = Vec::new();
    let (summaries, mut scores) = sums.score(batch[0].range, start..end)?;
    for (member, summary) in summaries.into_iter().enumerate() {
        columns.extend(
            batch[member]
                .absorb(plan, end, summary)
                .map(|width| member * widths + width),
        );
    }
    if let Some(segments) = plan.segments {
        let count = (end / segments.rows)
            .min(segments.count)
            .saturating_sub(start / segments.rows);
        if count > 0 && !columns.is_empty() {
            let quartiles = scores.quartiles(&columns, segments.rows, count)?;
            for (&column, quartiles) in columns.iter().zip(quartiles.chunks(count)) {
                batch[column / widths].widths[column % widths]
                    .quartiles
                    .extend(quartiles);
            }
        }
    }
    Ok(())
}

/// The number of transforms that end within `operations` of trial period `start`, or before it.
fn affordable(plan: &RangePlan, start: usize, operations: f64) -> usize {
    let limit = plan.operations_before(start) + operations;
    match plan
        .transforms
        .partition_point(|t| t.operations_before <= limit)
    {
        _ if plan.operations <= limit => plan.transforms.len(),
        begun => begun.saturating_sub(1),
    }
}

/// Where the chunk that starts at trial period `start` ends. It costs at most `operations`, but
/// holds at least one transform. It has at most `scores` scores, but holds at least one segment,
/// and it never ends inside one.
pub fn chunk_end(plan: &RangePlan, start: usize, operations: f64, scores: usize) -> usize {
    let affordable = affordable(plan, start, operations);
    let last = &plan.transforms[affordable.saturating_sub(1).max(plan.transform_of(start))];
    let step = plan.segments.map_or(1, |segments| segments.rows);
    let (in_time, most) = (
        last.first_row + last.scored,
        (scores / plan.widths.len()).max(1),
    );
    // Only the last chunk can skip the quartiles of widths that have no point, so it is made as
    // large as memory allows.
    let before_last = (plan.rows + 2 * step).saturating_sub(most);
    let in_memory = match in_time == plan.rows && start + most < plan.rows {
        true => before_last.min(start + most),
        false => start + most,
    };
    let end = in_time
        .next_multiple_of(step)
        .min(in_memory / step * step)
        .max(start + step);
    end.min(plan.rows)
}

#[cfg(test)]
mod tests {
    use pulsefold_core::job::{SearchRange, Shape};

    use super::*;

    #[test]
    fn chunks_fit_their_memory_and_the_last_nearly_fills_it() {
        let shape = Shape {
            nsamples: 1 << 18,
            tsamp: 1e-3,
        };
        let plan = RangePlan::new(&SearchRange::new(0.05, 0.5, 32, 36), shape);
        let step = plan.segments.unwrap().rows;
        for percent in (5..100).step_by(3) {
            let most = plan.rows * percent / 100;
            let (mut start, mut len) = (0, 0);
            while start < plan.rows {
                len = chunk_end(&plan, start, f64::INFINITY, most * plan.widths.len()) - start;
                assert!(len > 0 && len <= most);
                start += len;
            }
            assert!(len + 2 * step >= most, "{len} of {most}");
        }
    }
}
