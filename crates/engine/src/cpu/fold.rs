//! Folding and scoring one transform.

use std::cell::RefCell;
use std::ops::Range;

use pulsefold_core::plan::Factor;
use pulsefold_support::pages::aligned_room;

use super::context::Context;
use super::isa::vectorised;
use crate::arithmetic::digest;
use crate::stages::Point;

/// One transform, and where its scores go.
pub struct Task<'a> {
    pub samples: &'a [i32],
    pub bins: usize,
    pub widths: &'a [u32],
    pub factors: &'a [Factor],
    /// The rows to score.
    pub wanted: Range<usize>,
    /// The number in the range of the transform's first row.
    pub first_row: usize,
    /// Scores above this are points.
    pub floor: i32,
    /// For each width, a place for each wanted row.
    pub scores: Vec<&'a mut [i32]>,
}

/// Folds and scores a transform. Returns the digest of its scores, and the points, each with the
/// index of its width.
pub fn run(context: Context, task: Task) -> (u64, Vec<(usize, Point)>) {
    thread_local!(static SCRATCH: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) });
    (context.pause)();
    let (mut sum, mut points) = (0_u64, Vec::new());
    let mut weigh = |width: usize, first: usize, values: &mut [i32], total: i32| {
        let (factor, first) = (task.factors[width], (task.first_row + first) as u32);
        let (part, highest) = vectorised!(context, {
            let (mut part, mut highest, mut row) = (0_u64, i32::MIN, first);
            for value in values.iter_mut() {
                *value = factor.score(*value, total);
                part = part.wrapping_add(digest(row, width as u32, *value));
                highest = highest.max(*value);
                row = row.wrapping_add(1);
            }
            (part, highest)
        });
        sum = sum.wrapping_add(part);
        if highest > task.floor {
            let high = (first..)
                .zip(&*values)
                .filter(|(_, score)| **score > task.floor);
            points.extend(high.map(|(row, &score)| (width, Point(row, score))));
        }
    };
    let len = pulsefold_kernels::room(task.bins, task.samples.len() / task.bins, task.widths);
    let mut task = pulsefold_kernels::Task {
        samples: task.samples,
        bins: task.bins,
        widths: task.widths,
        wanted: task.wanted,
        best: task.scores,
        weigh: &mut weigh,
    };
    SCRATCH.with_borrow_mut(|scratch| {
        let scratch = aligned_room(scratch, len);
        pulsefold_kernels::fold(context.isa.level, &mut task, scratch, context.pause);
    });
    (sum, points)
}
