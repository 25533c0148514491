//! What the engine threads on one device share: programs, layouts and limits on memory.

use std::sync::{Arc, Mutex, MutexGuard};

use pulsefold_core::plan::RangePlan;
use pulsefold_opencl::Buffer;
use rayon::ThreadPool;

use super::layout::Layout;
use super::padded_layout;
use super::program::Programs;
use super::variant::Variant;
use crate::audit::Pacing;
use crate::lock::lock;

/// A variant fitted to one range, for the science version of its plan.
#[derive(Clone)]
pub enum RangeLayout {
    One(Layout),
    Two(padded_layout::Layout),
}

impl RangeLayout {
    pub fn new(variant: &Variant, plan: &RangePlan) -> RangeLayout {
        match plan.cell {
            None => RangeLayout::One(Layout::new(variant, plan)),
            Some(_) => RangeLayout::Two(padded_layout::Layout::new(variant, plan)),
        }
    }

    pub fn of_science_1(&self) -> &Layout {
        match self {
            RangeLayout::One(layout) => layout,
            RangeLayout::Two(_) => unreachable!("only science 1 is scored whole"),
        }
    }

    pub fn of_science_2(&self) -> &padded_layout::Layout {
        match self {
            RangeLayout::One(_) => unreachable!("only science 2 is screened"),
            RangeLayout::Two(layout) => layout,
        }
    }
}

/// A device as one run uses it.
pub struct Device {
    pub programs: Arc<Programs>,
    /// For the host's share of the work.
    pub threads: Arc<ThreadPool>,
    /// Work-items in a group of the kernels that neither fold nor score.
    pub group: usize,
    /// One for each range. A layout suits series of every shape.
    pub layouts: Vec<RangeLayout>,
    /// Words that each working buffer of an engine thread, its scores included, should stay within.
    pub work_words: usize,
    /// Words that a DM group should stay within.
    pub dm_group_words: usize,
    /// Words that nothing else needs, and the pieces of the filterbank that stay in them.
    pub spare_words: usize,
    pub filterbank: Mutex<Vec<Buffer>>,
    pub audits: Mutex<Pacing>,
    /// Held while stored series are read and reduced.
    pub reading: Mutex<()>,
    pub turn: Mutex<()>,
}

impl Device {
    /// Waits for this engine thread's turn, if the device has a display watchdog. Engine threads
    /// then overlap only their work on the host, because their queues together could otherwise hold
    /// more work than the watchdog allows.
    pub fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        self.programs.gpu.has_watchdog().then(|| lock(&self.turn))
    }
}
