//! One trial, as a run of resumable chunks.

use std::time::Instant;

use anyhow::{Result, ensure};
use pulsefold_core::plan::{RangePlan, SeriesPlan};
use pulsefold_core::result::TrialResult;
use serde::{Deserialize, Serialize};

use crate::peaks;
use crate::stages::{Fold, Point, Quartiles, Scores, Summary};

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
            self.row <= range.rows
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

    /// Finds the peaks among the cells of the chunk that began at trial period `start`, so that the
    /// state stays small in a flood. A chunk's last cell waits for its neighbour in the next.
    fn settle_cells(&mut self, plan: &RangePlan, cell: usize, start: usize, max_peaks: usize) {
        let mut best = Vec::new();
        let next = self.row / cell;
        for (state, &width) in self.widths.iter_mut().zip(&plan.widths) {
            best.extend(state.points.iter().map(|&point| (width, point)));
            state
                .points
                .retain(|point| point.0 as usize / cell + 2 >= next);
        }
        best.sort_unstable_by_key(|(_, point)| point.0);
        let end = if self.row == plan.rows {
            usize::MAX
        } else {
            next - 1
        };
        let cells = (start / cell).saturating_sub(1)..end;
        let peaks = &mut self.result.peaks;
        peaks.extend(peaks::among_cells(plan, self.range, (cell, cells), &best));
        self.result.dropped += peaks::keep_strongest(peaks, max_peaks);
        peaks.sort_by_key(|peak| (peak.range, peak.width, peak.row));
    }

    /// Finds the peaks of the range that has just been scored, and moves on to the next.
    fn close_range(&mut self, plan: &RangePlan, max_peaks: usize) {
        if plan.cell.is_some() {
            self.widths.clear();
        }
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
            run_chunk(&mut batch, sums, range, pace)?;
            if let Some(cell) = range.cell {
                for state in &mut batch {
                    state.settle_cells(range, cell, start, max_peaks);
                }
            }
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
    Ok(batch.into_iter().map(|state| state.result).collect())
}

/// Scores the next chunk of the range `plan`, and adds it to each member's state.
fn run_chunk(
    batch: &mut [TrialState],
    sums: &mut impl Fold,
    plan: &RangePlan,
    pace: &mut Pace,
) -> Result<()> {
    let (began, members, widths) = (Instant::now(), batch.len(), plan.widths.len());
    let start = batch[0].row;
    let end = chunk_end(
        plan,
        start,
        pace.operations() / members as f64,
        sums.score_capacity() / members,
    );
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
    let operations = plan.operations_before(end) - plan.operations_before(start);
    pace.observe(operations * members as f64, began.elapsed().as_secs_f64());
    Ok(())
}

/// Where the chunk that starts at trial period `start` ends. It costs at most `operations`, but
/// holds at least one transform. It has at most `scores` scores, but holds at least one segment
/// or cell, and it never ends inside one.
fn chunk_end(plan: &RangePlan, start: usize, operations: f64, scores: usize) -> usize {
    let limit = plan.operations_before(start) + operations;
    let affordable = match plan
        .transforms
        .partition_point(|t| t.operations_before <= limit)
    {
        _ if plan.operations <= limit => plan.transforms.len(),
        begun => begun.saturating_sub(1),
    };
    let last = &plan.transforms[affordable.saturating_sub(1).max(plan.transform_of(start))];
    let step = (plan.cell).unwrap_or(plan.segments.map_or(1, |segments| segments.rows));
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
