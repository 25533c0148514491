//! Holding reports back from the observer until an audit has passed, and after a failure.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use pulsefold_core::result::TrialResult;

use crate::lock::lock;
use crate::observer::Observer;
use crate::stages::Audited;
use crate::trial::TrialState;

/// The error with which an engine thread ends when another has failed.
#[derive(Debug, thiserror::Error)]
#[error("another engine thread has failed")]
pub struct Stopped;

/// The way from the engine threads to the observer. Only reports wait here: the threads go on.
pub struct HeldReports<'a> {
    observer: &'a dyn Observer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failed: bool,
    /// How many ranges, from the first on, have passed an audit.
    audited: usize,
    /// Each trial's latest report, and how many ranges must pass before it is delivered.
    held: BTreeMap<usize, (usize, Report)>,
}

enum Report {
    Advanced(TrialState),
    Finished(TrialResult),
}

impl<'a> HeldReports<'a> {
    pub fn new(observer: &'a dyn Observer) -> HeldReports<'a> {
        HeldReports {
            observer,
            state: Mutex::default(),
        }
    }

    /// An engine thread has failed. Tells the observer, and delivers nothing more, held or new.
    pub fn fail(&self, error: &anyhow::Error) {
        lock(&self.state).failed = true;
        self.observer.failed(error);
    }

    /// The way to report on a batch whose members are running `trials`.
    pub fn of_batch<'b>(&'b self, trials: &'b [usize], audited: Audited) -> BatchReports<'b> {
        BatchReports {
            reports: self,
            trials,
            audited,
        }
    }

    /// Fails once any engine thread has.
    pub fn check(&self) -> Result<(), Stopped> {
        match lock(&self.state).failed {
            true => Err(Stopped),
            false => Ok(()),
        }
    }

    fn advanced(&self, trial: usize, state: &TrialState, audited: bool) -> Result<(), Stopped> {
        self.advanced_through(trial, state, state.ranges_begun(), audited)
    }

    /// The same for a state to which the first `ranges` ranges have contributed.
    fn advanced_through(
        &self,
        trial: usize,
        state: &TrialState,
        ranges: usize,
        audited: bool,
    ) -> Result<(), Stopped> {
        match self.admit(ranges, audited)? {
            Some(mut locked) => {
                (locked.held).insert(trial, (ranges, Report::Advanced(state.clone())));
            }
            None => self.observer.advanced(trial, state),
        }
        Ok(())
    }

    fn finished(
        &self,
        trial: usize,
        result: TrialResult,
        ranges: usize,
        audited: bool,
    ) -> Result<(), Stopped> {
        match self.admit(ranges, audited)? {
            Some(mut locked) => drop(
                locked
                    .held
                    .insert(trial, (ranges, Report::Finished(result))),
            ),
            None => self.observer.finished(trial, result),
        }
        Ok(())
    }

    /// Takes note of a report that covers the first `ranges` ranges. An `audited` one releases those
    /// that waited for it. Returns the locked state if the report must be held there.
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
            // This is done under the lock, so that a trial's next report cannot overtake these.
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

/// Reports on one trial of each member of a batch. A chunk that fails its audit is an error and
/// never gets here, so a report on the audited member shows that the audit has passed so far.
pub struct BatchReports<'a> {
    reports: &'a HeldReports<'a>,
    trials: &'a [usize],
    audited: Audited,
}

impl BatchReports<'_> {
    fn is_audited(&self, member: usize) -> bool {
        self.audited == Audited::Needless || self.audited == Audited::Member(member)
    }

    /// The trial of `member` has reached `state`.
    pub fn advanced(&self, member: usize, state: &TrialState) -> Result<(), Stopped> {
        self.reports
            .advanced(self.trials[member], state, self.is_audited(member))
    }

    /// The only trial has reached `state` with a batch of its templates, in a job of `ranges` ranges.
    pub fn templates_done(self, state: &TrialState, ranges: usize) -> Result<(), Stopped> {
        (self.reports).advanced_through(self.trials[0], state, ranges, self.is_audited(0))?;
        self.tell_of_audit();
        Ok(())
    }

    fn tell_of_audit(&self) {
        if let Audited::Member(_) = self.audited {
            self.reports.observer.audit_passed();
        }
    }

    /// All the trials are done, with one result for each member, in a job of `ranges` ranges.
    pub fn finished(self, results: Vec<TrialResult>, ranges: usize) -> Result<(), Stopped> {
        let observer = self.reports.observer;
        for (member, result) in results.into_iter().enumerate() {
            observer.computed();
            self.reports
                .finished(self.trials[member], result, ranges, self.is_audited(member))?;
        }
        self.tell_of_audit();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observer::Collector;

    fn delivered(collector: &Collector) -> Vec<usize> {
        lock(&collector.0).iter().map(|(trial, _)| *trial).collect()
    }

    #[test]
    fn a_trial_waits_until_each_of_its_ranges_has_passed_an_audit() {
        let collector = Collector::default();
        let reports = HeldReports::new(&collector);
        let finish = |trial| reports.finished(trial, TrialResult::default(), 2, false);
        finish(1).unwrap();
        reports.advanced(0, &TrialState::at(1, 0), true).unwrap();
        reports.advanced(2, &TrialState::at(1, 7), false).unwrap();
        assert!(delivered(&collector).is_empty());
        reports.advanced(0, &TrialState::at(1, 7), true).unwrap();
        assert_eq!(delivered(&collector), [1]);
        finish(2).unwrap();
        assert_eq!(delivered(&collector), [1, 2]);
    }

    #[test]
    fn nothing_passes_after_a_failure() {
        let collector = Collector::default();
        let reports = HeldReports::new(&collector);
        let finish = |trial, audited| reports.finished(trial, TrialResult::default(), 1, audited);
        finish(1, false).unwrap();
        reports.fail(&anyhow::anyhow!("reset"));
        assert!(reports.check().is_err() && finish(0, true).is_err());
        assert!(reports.advanced(2, &TrialState::at(0, 1), true).is_err());
        assert!(delivered(&collector).is_empty());
    }
}
