//! Handing out open trials a portion at a time, so that those that wait take no memory.

use std::collections::BTreeMap;
use std::ops::Range;

use pulsefold_engine::TrialState;
use pulsefold_engine::memory::TRIALS_AT_ONCE;
use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use super::progress::Progress;

/// Open trials that no engine has, with the states of those that have begun.
#[derive(Default)]
pub struct Queue {
    trials: RangeSet<usize>,
    begun: BTreeMap<usize, TrialState>,
}

/// The trials that an engine is given at one time: [`TRIALS_AT_ONCE`] at most.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Portion {
    runs: Vec<Range<usize>>,
    begun: BTreeMap<usize, TrialState>,
}

impl Queue {
    /// Every open trial of `progress`.
    pub fn of(progress: &Progress) -> Queue {
        let mut queue = Queue::default();
        queue.extend(progress.open_trials().iter().cloned(), progress);
        queue
    }

    /// Adds open trials, each as far as it has come in `progress`.
    pub fn extend(&mut self, runs: impl IntoIterator<Item = Range<usize>>, progress: &Progress) {
        for run in runs {
            self.begun.extend(progress.begun(run.clone()));
            self.trials.insert(run);
        }
    }

    pub fn len(&self) -> usize {
        self.trials.iter().map(Range::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.trials.is_empty()
    }

    /// Takes up to `count` of the first trials. Returns `None` if that gives none.
    pub fn take(&mut self, count: usize) -> Option<Portion> {
        let (mut portion, mut room) = (Portion::default(), count.min(TRIALS_AT_ONCE));
        while let Some(first) = self.trials.first().filter(|_| room > 0) {
            let run = first.start..first.end.min(first.start + room);
            room -= run.len();
            self.trials.remove(run.clone());
            (portion.begun).extend(self.begun.extract_if(run.clone(), |_, _| true));
            portion.runs.push(run);
        }
        (!portion.runs.is_empty()).then_some(portion)
    }
}

impl Portion {
    /// Those of its trials that are open in `progress`.
    pub fn still_open(&self, progress: &Progress) -> RangeSet<usize> {
        progress.open_trials() & &self.runs.iter().cloned().collect()
    }

    /// Each trial with the state that it starts from, in order.
    pub fn into_states(mut self) -> Vec<(usize, TrialState)> {
        let with_state = |trial| (trial, self.begun.remove(&trial).unwrap_or_default());
        self.runs.into_iter().flatten().map(with_state).collect()
    }
}
