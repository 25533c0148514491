//! What must be withdrawn if a device gives a wrong answer.

use std::collections::BTreeMap;

use crate::trial::TrialState;

/// Trials, each with the state that it had before.
pub type Earlier = BTreeMap<usize, TrialState>;

/// Progress that a device has reported but no audit has confirmed yet. If the device then gives a
/// wrong answer, these trials are computed again from their earlier states.
#[derive(Default)]
pub struct Unconfirmed {
    /// How often the device has failed since it last made progress that was confirmed.
    failures: u32,
    /// Trials that moved on between the last two audits that passed.
    older: Earlier,
    /// Trials that have moved on since the last.
    newer: Earlier,
}

impl Unconfirmed {
    /// Nothing unconfirmed yet, on a device that has failed `failures` times.
    pub fn after(failures: u32) -> Unconfirmed {
        Unconfirmed {
            failures,
            ..Unconfirmed::default()
        }
    }

    /// `trial` has moved on from the state `before`.
    pub fn note(&mut self, trial: usize, before: TrialState) {
        self.newer.entry(trial).or_insert(before);
    }

    /// Confirms what was reported before this audit began.
    pub fn audit_passed(&mut self) {
        if !self.older.is_empty() {
            self.failures = 0;
        }
        self.older = std::mem::take(&mut self.newer);
    }

    /// What to go back to after a wrong answer: the trials' states, and the count of failures.
    pub fn revoke(mut self) -> (Earlier, u32) {
        self.newer.append(&mut self.older);
        (self.newer, self.failures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Between two audits, trial 0 moves on twice and one other trial is finished.
    fn after_audits(audits: usize) -> (Vec<usize>, TrialState, u32) {
        let mut unconfirmed = Unconfirmed::after(4);
        for row in 0..=audits {
            unconfirmed.note(0, TrialState::at(0, row));
            unconfirmed.note(0, TrialState::at(1, row));
            unconfirmed.note(1 + row, TrialState::default());
            if row < audits {
                unconfirmed.audit_passed();
            }
        }
        let (earlier, failures) = unconfirmed.revoke();
        (
            earlier.keys().copied().collect(),
            earlier[&0].clone(),
            failures,
        )
    }

    #[test]
    fn work_is_settled_by_an_audit_that_began_after_it() {
        assert_eq!(after_audits(0), (vec![0, 1], TrialState::at(0, 0), 4));
        assert_eq!(after_audits(1), (vec![0, 1, 2], TrialState::at(0, 0), 4));
        assert_eq!(after_audits(2), (vec![0, 2, 3], TrialState::at(0, 1), 0));
    }
}
