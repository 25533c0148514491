//! When an audit is due.

use std::collections::BTreeSet;
use std::time::Instant;

use crate::trial::TrialState;

/// The share of one core's time that audits may take.
const SHARE: f64 = 0.03;

/// What the engine threads of one device share about their audits.
pub struct Pacing {
    began: Instant,
    /// Seconds that audits have taken.
    spent: f64,
    /// Whether a trial is under audit. Its cost is not known yet, so no other may start.
    busy: bool,
    /// The best score in any audited chunk.
    strongest: i32,
    /// Ranges that the first audit may miss, and of which no chunk has passed yet.
    unproven: BTreeSet<usize>,
}

impl Default for Pacing {
    fn default() -> Pacing {
        Pacing {
            began: Instant::now(),
            spent: 0.0,
            busy: false,
            strongest: 0,
            unproven: BTreeSet::new(),
        }
    }
}

impl Pacing {
    /// The pacing of a run of `trials`. Its first audit may fall on any of them, and so miss a range
    /// that a resumed trial has behind it, or one of `sometimes_empty`, in which some series is too
    /// short to have a trial period.
    pub fn for_run(
        trials: &[(usize, TrialState)],
        sometimes_empty: impl IntoIterator<Item = usize>,
    ) -> Pacing {
        let passed = trials.iter().map(|(_, state)| state.ranges_done()).max();
        Pacing {
            unproven: (0..passed.unwrap_or(0)).chain(sometimes_empty).collect(),
            ..Pacing::default()
        }
    }

    /// Ends the caller's audit if it `has_one`. Then starts the audit of a trial if one is due, and
    /// says whether it did.
    pub(super) fn claim_again(&mut self, has_one: bool) -> bool {
        self.busy &= !has_one;
        let due = !self.busy && self.spent <= SHARE * self.began.elapsed().as_secs_f64();
        self.busy |= due;
        due
    }

    /// Ends the audit that `claim_again` started.
    pub(super) fn release(&mut self) {
        self.busy = false;
    }

    pub(super) fn spend(&mut self, seconds: f64) {
        self.spent += seconds;
    }

    /// Whether to audit a chunk whose best score is `score`. One that `is_due` always is.
    pub(super) fn wants(&mut self, score: i32, is_due: bool) -> bool {
        let wanted = is_due || score > self.strongest + self.strongest / 4;
        if wanted {
            self.strongest = self.strongest.max(score);
        }
        wanted
    }

    pub(super) fn is_unproven(&self, range: usize) -> bool {
        self.unproven.contains(&range)
    }

    /// A chunk of `range` has passed an audit.
    pub(super) fn prove(&mut self, range: usize) {
        self.unproven.remove(&range);
    }
}
