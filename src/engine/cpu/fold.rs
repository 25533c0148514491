//! Folding and scoring one transform.

use std::cell::RefCell;

use pulsefold_kernels::Task;

use super::isa::vectorised;
use super::{Context, room};
use crate::plan::Factor;

/// Leaves scores in `task.best`. `factors` has one for each width.
pub fn run(context: Context, task: &mut Task, factors: &[Factor]) {
    thread_local!(static SCRATCH: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) });
    (context.pause)();
    let len = pulsefold_kernels::room(task.bins, task.samples.len() / task.bins, task.widths);
    let total = SCRATCH.with_borrow_mut(|scratch| {
        pulsefold_kernels::fold(context.isa.level, task, room(scratch, len), context.pause)
    });
    for (column, &factor) in task.best.iter_mut().zip(factors) {
        vectorised!(context, {
            for value in column.iter_mut() {
                *value = factor.score(*value, total);
            }
        });
    }
}
