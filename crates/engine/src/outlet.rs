//! The way from the lanes to the observer: shut until an audit has passed, and after a failure.
//!
//! Each range has kernels of its own, so a report waits until an audited trial has reached every
//! range that went into it. Reports are held, never lanes, and only during a run's first audit.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::schedule::lock;
use super::{Observer, TrialState};
use pulsefold_core::result::TrialResult;

/// How a lane ends when another has failed.
#[derive(Debug, thiserror::Error)]
#[error("another lane has failed")]
pub struct Stopped;

pub struct Outlet<'a> {
    observer: &'a dyn Observer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failed: bool,
    /// How many ranges, from the first on, have passed an audit.
    audited: usize,
    /// Each trial's latest report, and the ranges that it waits for.
    held: BTreeMap<usize, (usize, Report)>,
}

enum Report {
    Advanced(TrialState),
    Finished(TrialResult),
}

impl<'a> Outlet<'a> {
    pub fn new(observer: &'a dyn Observer) -> Outlet<'a> {
        Outlet {
            observer,
            state: Mutex::default(),
        }
    }

    /// Lets nothing more through. What is held is lost.
    pub fn fail(&self) {
        lock(&self.state).failed = true;
    }

    pub fn check(&self) -> Result<(), Stopped> {
        match lock(&self.state).failed {
            true => Err(Stopped),
            false => Ok(()),
        }
    }

    pub fn advanced(&self, trial: usize, state: &TrialState, audited: bool) -> Result<(), Stopped> {
        let ranges = state.ranges_begun();
        match self.admit(ranges, audited)? {
            Some(mut shut) => {
                (shut.held).insert(trial, (ranges, Report::Advanced(state.clone())));
            }
            None => self.observer.advanced(trial, state),
        }
        Ok(())
    }

    /// For a job of `ranges` ranges.
    pub fn finished(
        &self,
        trial: usize,
        result: TrialResult,
        ranges: usize,
        audited: bool,
    ) -> Result<(), Stopped> {
        match self.admit(ranges, audited)? {
            Some(mut shut) => drop(shut.held.insert(trial, (ranges, Report::Finished(result)))),
            None => self.observer.finished(trial, result),
        }
        Ok(())
    }

    /// Gives the state if a report on `ranges` ranges has to be held in it.
    fn admit(
        &self,
        ranges: usize,
        audited: bool,
    ) -> Result<Option<MutexGuard<'_, State>>, Stopped> {
        let mut state = lock(&self.state);
        if state.failed {
            return Err(Stopped);
        }
        if audited && ranges > state.audited {
            state.audited = ranges;
            // Under the lock, so that a trial's next report cannot overtake these.
            for (trial, (_, report)) in state.held.extract_if(.., |_, held| held.0 <= ranges) {
                match report {
                    Report::Advanced(state) => self.observer.advanced(trial, &state),
                    Report::Finished(result) => self.observer.finished(trial, result),
                }
            }
        }
        Ok((ranges > state.audited).then_some(state))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Collector;

    fn delivered(collector: &Collector) -> Vec<usize> {
        lock(&collector.0).iter().map(|(trial, _)| *trial).collect()
    }

    #[test]
    fn a_trial_waits_until_each_of_its_ranges_has_passed_an_audit() {
        let collector = Collector::default();
        let outlet = Outlet::new(&collector);
        let finish = |trial| outlet.finished(trial, TrialResult::default(), 2, false);
        finish(1).unwrap();
        outlet.advanced(0, &TrialState::at(1, 0), true).unwrap();
        outlet.advanced(2, &TrialState::at(1, 7), false).unwrap();
        assert!(delivered(&collector).is_empty());
        outlet.advanced(0, &TrialState::at(1, 7), true).unwrap();
        assert_eq!(delivered(&collector), [1]);
        finish(2).unwrap();
        assert_eq!(delivered(&collector), [1, 2]);
    }

    #[test]
    fn nothing_passes_after_a_failure() {
        let collector = Collector::default();
        let outlet = Outlet::new(&collector);
        let finish = |trial, audited| outlet.finished(trial, TrialResult::default(), 1, audited);
        finish(1, false).unwrap();
        outlet.fail();
        assert!(outlet.check().is_err() && finish(0, true).is_err());
        assert!(outlet.advanced(2, &TrialState::at(0, 1), true).is_err());
        assert!(delivered(&collector).is_empty());
    }
}
