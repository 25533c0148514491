//! Folding and scoring one transform.

use std::cell::RefCell;
use std::ops::Range;

use super::Context;
use super::isa::vectorised;
use crate::pages::aligned_room;
use crate::plan::Factor;

/// One transform, and where its scores go.
pub struct Task<'a> {
    pub samples: &'a [i32],
    pub bins: usize,
    pub widths: &'a [u32],
    pub factors: &'a [Factor],
    /// The rows to score.
    pub wanted: Range<usize>,
    /// For each width, a place for each wanted row.
    pub scores: Vec<&'a mut [i32]>,
}

pub fn run(context: Context, task: Task) {
    thread_local!(static SCRATCH: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) });
    (context.pause)();
    let weigh = |width: usize, sums: &mut [i32], total: i32| {
        let factor = task.factors[width];
        vectorised!(context, {
            for sum in sums {
                *sum = factor.score(*sum, total);
            }
        });
    };
    let len = pulsefold_kernels::room(task.bins, task.samples.len() / task.bins, task.widths);
    let mut task = pulsefold_kernels::Task {
        samples: task.samples,
        bins: task.bins,
        widths: task.widths,
        wanted: task.wanted,
        best: task.scores,
        weigh: &weigh,
    };
    SCRATCH.with_borrow_mut(|scratch| {
        let scratch = aligned_room(scratch, len);
        pulsefold_kernels::fold(context.isa.level, &mut task, scratch, context.pause);
    });
}
