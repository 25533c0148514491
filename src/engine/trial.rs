//! One trial, as a run of resumable units.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::interface::{Engine, Point, Quartiles};
use super::peaks;
use crate::plan::{RangePlan, SeriesPlan};
use crate::result::TrialResult;

/// How far a trial has come. It suits any backend.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct WidthState {
    points: Vec<Point>,
    quartiles: Vec<Quartiles>,
}

/// Sizes units from the speed of the last one.
pub struct Pace {
    seconds: f64,
    operations_per_second: f64,
}

impl Pace {
    pub fn new(unit_seconds: f64) -> Pace {
        Pace {
            seconds: unit_seconds,
            operations_per_second: 1e9,
        }
    }

    /// A power of two, so that units keep their bounds while the speed wavers.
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

    /// Runs the rest of the trial on an engine that holds its running sum.
    pub(super) fn finish(
        mut self,
        engine: &mut impl Engine,
        plan: &SeriesPlan,
        max_peaks: usize,
        pace: &mut Pace,
        advanced: impl Fn(&TrialState),
    ) -> Result<TrialResult> {
        ensure!(
            self.fits(plan),
            "the saved state of a trial does not fit its plan"
        );
        let total: f64 = plan.ranges.iter().map(|range| range.operations).sum();
        while let Some(range) = plan.ranges.get(self.range) {
            if self.row < range.rows {
                self.run_unit(engine, range, pace)?;
            }
            if self.row == range.rows {
                self.close_range(range, max_peaks);
            }
            if let Some(range) = plan.ranges.get(self.range) {
                let before: f64 = plan.ranges[..self.range].iter().map(|r| r.operations).sum();
                self.fraction_done = (before + range.operations_before(self.row)) / total;
                advanced(&self);
            }
        }
        Ok(self.result)
    }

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

    fn run_unit(
        &mut self,
        engine: &mut impl Engine,
        plan: &RangePlan,
        pace: &mut Pace,
    ) -> Result<()> {
        let began = Instant::now();
        let rows = self.row..unit_end(plan, self.row, pace.operations(), engine.score_capacity());
        let summary = engine.score(self.range, rows.clone())?;
        let weighed = summary.digest.wrapping_mul(2 * self.range as u64 + 1);
        self.result.digest = self.result.digest.wrapping_add(weighed);
        self.widths
            .resize_with(plan.widths.len(), WidthState::default);
        for (width, points) in self.widths.iter_mut().zip(summary.points) {
            width.points.extend(points);
        }
        if let Some(segments) = plan.segments {
            // A width with no point needs no threshold, but only the last unit can know that.
            let wanted: Vec<usize> = (0..self.widths.len())
                .filter(|&width| rows.end < plan.rows || !self.widths[width].points.is_empty())
                .collect();
            let count = (rows.end / segments.rows)
                .min(segments.count)
                .saturating_sub(rows.start / segments.rows);
            if count > 0 && !wanted.is_empty() {
                let quartiles = engine.quartiles(&wanted, segments.rows, count)?;
                for (&width, quartiles) in wanted.iter().zip(quartiles.chunks(count)) {
                    self.widths[width].quartiles.extend(quartiles);
                }
            }
        }
        self.row = rows.end;
        let operations = plan.operations_before(rows.end) - plan.operations_before(rows.start);
        // A small unit's time is mostly overhead, so one unit may only halve the estimate.
        let speed = operations / began.elapsed().as_secs_f64().max(1e-6);
        let overran = began.elapsed().as_secs_f64() > pace.seconds;
        pace.operations_per_second = if overran {
            speed
        } else {
            speed.max(pace.operations_per_second / 2.0)
        };
        Ok(())
    }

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

/// Where the unit that starts at trial period `start` ends: within `operations` but past one
/// transform, within `scores`, and always between two segments.
fn unit_end(plan: &RangePlan, start: usize, operations: f64, scores: usize) -> usize {
    let limit = plan.operations_before(start) + operations;
    let affordable = match plan
        .transforms
        .partition_point(|t| t.operations_before <= limit)
    {
        _ if plan.operations <= limit => plan.transforms.len(),
        begun => begun.saturating_sub(1),
    };
    let last = &plan.transforms[affordable.saturating_sub(1).max(plan.transform_of(start))];
    let (in_time, in_memory) = (
        last.first_row + last.scored,
        start + (scores / plan.widths.len()).max(1),
    );
    let step = plan.segments.map_or(1, |segments| segments.rows);
    let end = in_time
        .next_multiple_of(step)
        .min(in_memory / step * step)
        .max(start + step);
    end.min(plan.rows)
}
