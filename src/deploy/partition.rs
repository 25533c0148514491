//! Where to cut a job so that its tasks cost about the same.

use std::collections::BinaryHeap;
use std::ops::Range;

use pulsefold_support::share::share;

/// What must be known of a job to cut it into tasks.
pub struct Trials {
    /// Operations in one trial of each series.
    pub costs: Vec<f64>,
    /// The number of trials of each series.
    pub per_series: usize,
    /// Whether each series has its own stored samples. The DMs of a filterbank all share one file.
    pub stored_apart: bool,
}

impl Trials {
    /// The number of trials in the job.
    pub fn count(&self) -> usize {
        self.costs.len() * self.per_series
    }

    /// The series that `trials` touch.
    pub fn series(&self, trials: &Range<usize>) -> Range<usize> {
        trials.start / self.per_series..trials.end.div_ceil(self.per_series)
    }

    /// The operations in `trials` together.
    pub fn operations(&self, trials: &Range<usize>) -> f64 {
        let of_series = |series: usize| {
            let first = trials.start.max(series * self.per_series);
            let end = trials.end.min((series + 1) * self.per_series);
            self.costs[series] * (end - first) as f64
        };
        self.series(trials).map(of_series).sum()
    }

    /// Cuts the trials into `tasks` consecutive runs. `tasks` is from 1 to the number of trials.
    ///
    /// Where series are stored apart, a task has whole series or a part of one. Two tasks then have
    /// the same data or none in common, so no sample is stored or downloaded twice.
    pub fn cut(&self, tasks: usize) -> Vec<Range<usize>> {
        if !self.stored_apart {
            return evenly(0..self.count(), tasks).collect();
        }
        let trials_of =
            |series: Range<usize>| series.start * self.per_series..series.end * self.per_series;
        if tasks <= self.costs.len() {
            return self
                .group_series(tasks)
                .into_iter()
                .map(trials_of)
                .collect();
        }
        let shares = self.share_tasks(tasks).into_iter().enumerate();
        shares
            .flat_map(|(series, share)| evenly(trials_of(series..series + 1), share))
            .collect()
    }

    /// Cuts the series into `groups` runs of similar cost. A run takes the next series as long as
    /// that brings it nearer to an equal share of the remaining cost.
    fn group_series(&self, groups: usize) -> Vec<Range<usize>> {
        let mut left: f64 = self.costs.iter().sum();
        let mut start = 0;
        let group = |later_groups: usize| {
            let share = left / (later_groups + 1) as f64;
            let (mut end, mut cost) = (start + 1, self.costs[start]);
            while end < self.costs.len() - later_groups
                && (later_groups == 0 || cost + self.costs[end] / 2.0 < share)
            {
                cost += self.costs[end];
                end += 1;
            }
            left -= cost;
            std::mem::replace(&mut start, end)..end
        };
        (0..groups).rev().map(group).collect()
    }

    /// The number of tasks for each series. Each gets one, and every further task goes to the
    /// series whose tasks cost the most so far.
    fn share_tasks(&self, tasks: usize) -> Vec<usize> {
        let mut shares = vec![1; self.costs.len()];
        // Positive floats are ordered as their bits are.
        let entry =
            |series: usize, share: usize| ((self.costs[series] / share as f64).to_bits(), series);
        let mut longest: BinaryHeap<_> = (0..shares.len()).map(|series| entry(series, 1)).collect();
        for _ in shares.len()..tasks {
            let Some((_, series)) = longest.pop() else {
                break;
            };
            shares[series] += 1;
            if shares[series] < self.per_series {
                longest.push(entry(series, shares[series]));
            }
        }
        shares
    }
}

/// Cuts `all` into `parts` runs whose lengths differ by one at most.
fn evenly(all: Range<usize>, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let edge = move |part: usize| all.start + share(all.len(), part, parts);
    (0..parts).map(move |part| edge(part)..edge(part + 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_long_series_gets_a_task_to_itself() {
        let trials = Trials {
            costs: vec![1.0, 1.0, 1.0, 1.0, 4.0],
            per_series: 4,
            stored_apart: true,
        };
        assert_eq!(trials.cut(2), [0..16, 16..20]);
        assert_eq!(trials.cut(6)[4..], [16..18, 18..20]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn tasks_tile_the_job_and_never_share_part_of_their_data(
            costs in prop::collection::vec(1.0..100.0, 1..30),
            per_series in 1..7_usize,
            stored_apart: bool,
            pick: prop::sample::Index,
        ) {
            let trials = Trials { costs, per_series, stored_apart };
            let count = pick.index(trials.count()) + 1;
            let tasks = trials.cut(count);
            prop_assert_eq!(tasks.len(), count);
            prop_assert!(tasks.iter().all(|task| !task.is_empty()));
            prop_assert!(tasks.iter().cloned().flatten().eq(0..trials.count()));
            let sum: f64 = tasks.iter().map(|task| trials.operations(task)).sum();
            prop_assert!((sum - trials.operations(&(0..trials.count()))).abs() < 1e-6);
            for pair in tasks.windows(2).filter(|_| stored_apart) {
                let (one, next) = (trials.series(&pair[0]), trials.series(&pair[1]));
                prop_assert!(one == next || one.end == next.start);
            }
        }
    }
}
