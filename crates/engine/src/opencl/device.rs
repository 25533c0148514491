//! What the engine threads on one device share: programs, layouts and limits on memory.

use std::sync::{Arc, Mutex, MutexGuard};

use rayon::ThreadPool;

use super::layout::Layout;
use super::program::Programs;
use crate::audit::Pacing;
use crate::lock::lock;

/// A device as one run uses it.
pub struct Device {
    pub programs: Arc<Programs>,
    /// For the host's share of the work.
    pub threads: Arc<ThreadPool>,
    /// Work-items in a group of the kernels that neither fold nor score.
    pub group: usize,
    /// One for each range. A layout suits series of every shape.
    pub layouts: Vec<Layout>,
    /// Words that each working buffer of an engine thread, its scores included, should stay within.
    pub work_words: usize,
    /// Words that a DM group should stay within.
    pub dm_group_words: usize,
    pub audits: Mutex<Pacing>,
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
