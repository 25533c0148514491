//! What a worker on a device has delivered that a wrong answer would still take back.
//!
//! An audit speaks only for what was delivered before it began: the device may have gone wrong
//! while the CPU was checking. One audit ends before the next begins, so work is settled by the
//! second that passes after it.

use std::collections::BTreeMap;

use crate::TrialState;

/// Trials, each with the state that it had before.
pub type Earlier = BTreeMap<usize, TrialState>;

#[derive(Default)]
pub struct Unconfirmed {
    /// The lane's failures since the last progress that is settled.
    failures: u32,
    /// Delivered between the last two good audits, and since the last.
    older: Earlier,
    newer: Earlier,
}

impl Unconfirmed {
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
