//! How a run talks to whoever started it.

use std::sync::Mutex;

use pulsefold_core::result::TrialResult;

use crate::lock::lock;
use crate::trial::TrialState;

/// Receives a run's progress and results, and can suspend or cancel it. Several threads call it.
pub trait Observer: Sync {
    /// Each computing thread calls this every few milliseconds. Block in it to suspend the run.
    fn pause_point(&self);

    /// A chunk of `trial` is done, but not the whole trial. It can be resumed from `state`.
    fn advanced(&self, trial: usize, state: &TrialState);

    /// `trial` is done.
    fn finished(&self, trial: usize, result: TrialResult);

    /// Some trial has been computed. `finished` follows at once, unless the result is being held
    /// for a device's first audit.
    fn computed(&self) {}

    /// A trial on a device has passed its audit. The next audit begins after this call.
    fn audit_passed(&self) {}

    /// An engine thread has failed. The others report nothing more, but a broken driver can keep
    /// them from ending, so the run itself may return the error late or never.
    fn failed(&self, _error: &anyhow::Error) {}

    /// Asked between chunks and between series. Once it is true, the run ends with `Cancelled`.
    fn cancelled(&self) -> bool {
        false
    }
}

/// An observer that only keeps the results.
#[derive(Default)]
pub struct Collector(pub Mutex<Vec<(usize, TrialResult)>>);

impl Collector {
    /// The results in the order of their trials.
    pub fn into_results(self) -> Vec<TrialResult> {
        let mut results = std::mem::take(&mut *lock(&self.0));
        results.sort_by_key(|(trial, _)| *trial);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

impl Observer for Collector {
    fn pause_point(&self) {}

    fn advanced(&self, _: usize, _: &TrialState) {}

    fn finished(&self, trial: usize, result: TrialResult) {
        lock(&self.0).push((trial, result));
    }
}
