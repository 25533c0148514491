//! Where to cut a job so that its tasks cost about the same.

use std::collections::BinaryHeap;
use std::ops::Range;

use pulsefold_core::plan::Costs;
use pulsefold_support::share::share;

/// What must be known of a job to cut it into tasks.
pub struct Trials {
    pub costs: Costs,
    /// Whether each series has its own stored samples. The DMs of a filterbank all share one file.
    pub stored_apart: bool,
}

impl Trials {
    /// The number of trials in the job.
    pub fn count(&self) -> usize {
        self.costs.periodic_trials() + self.costs.pulses.len()
    }

    /// The fewest tasks. The searches for periods and for single pulses have different data, so no
    /// task has both.
    pub fn fewest_tasks(&self) -> usize {
        usize::from(!self.costs.periodic.is_empty()) + usize::from(!self.costs.pulses.is_empty())
    }

    /// The operations in `trials` together.
    pub fn operations(&self, trials: &Range<usize>) -> f64 {
        self.costs.operations(trials)
    }

    /// Cuts the trials into `tasks` consecutive runs. `tasks` is from the fewest to the number of
    /// trials. The two searches share them by their operations.
    pub fn cut(&self, tasks: usize) -> Vec<Range<usize>> {
        let (first, count) = (self.costs.periodic_trials(), self.count());
        let share = self.operations(&(first..count)) / self.operations(&(0..count));
        let fewest = usize::from(count > first).max(tasks.saturating_sub(first));
        let most = (count - first).min(tasks - usize::from(first > 0));
        let for_pulses = ((share * tasks as f64).round() as usize).clamp(fewest, most);
        let pulses = in_groups(&self.costs.pulses, for_pulses).into_iter();
        let mut runs = self.cut_periodic(tasks - for_pulses);
        runs.extend(pulses.map(|run| first + run.start..first + run.end));
        runs
    }

    /// The same for the periodic trials.
    ///
    /// Where series are stored apart, a task has whole series or a part of one. Two tasks then have
    /// the same data or none in common, so no sample is stored or downloaded twice.
    fn cut_periodic(&self, tasks: usize) -> Vec<Range<usize>> {
        if !self.stored_apart {
            return evenly(0..self.costs.periodic_trials(), tasks).collect();
        }
        let trials_of = |series: Range<usize>| {
            series.start * self.costs.per_series..series.end * self.costs.per_series
        };
        if tasks <= self.costs.periodic.len() {
            return in_groups(&self.costs.periodic, tasks)
                .into_iter()
                .map(trials_of)
                .collect();
        }
        let shares = self.share_tasks(tasks).into_iter().enumerate();
        shares
            .flat_map(|(series, share)| evenly(trials_of(series..series + 1), share))
            .collect()
    }

    /// The number of tasks for each series. Each gets one, and every further task goes to the
    /// series whose tasks cost the most so far.
    fn share_tasks(&self, tasks: usize) -> Vec<usize> {
        let mut shares = vec![1; self.costs.periodic.len()];
        // Positive floats are ordered as their bits are.
        let entry = |series: usize, share: usize| {
            (
                (self.costs.periodic[series] / share as f64).to_bits(),
                series,
            )
        };
        let mut longest: BinaryHeap<_> = (0..shares.len()).map(|series| entry(series, 1)).collect();
        for _ in shares.len()..tasks {
            let Some((_, series)) = longest.pop() else {
                break;
            };
            shares[series] += 1;
            if shares[series] < self.costs.per_series {
                longest.push(entry(series, shares[series]));
            }
        }
        shares
    }
}

/// Cuts `costs` into `groups` runs of similar cost. A run takes the next one as long as
/// that brings it nearer to an equal share of the remaining cost.
fn in_groups(costs: &[f64], groups: usize) -> Vec<Range<usize>> {
    let mut left: f64 = costs.iter().sum();
    let mut start = 0;
    let group = |later_groups: usize| {
        let share = left / (later_groups + 1) as f64;
        let (mut end, mut cost) = (start + 1, costs[start]);
        while end < costs.len() - later_groups
            && (later_groups == 0 || cost + costs[end] / 2.0 < share)
        {
            cost += costs[end];
            end += 1;
        }
        left -= cost;
        std::mem::replace(&mut start, end)..end
    };
    (0..groups).rev().map(group).collect()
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
            costs: Costs {
                periodic: vec![1.0, 1.0, 1.0, 1.0, 4.0],
                per_series: 4,
                pulses: Vec::new(),
            },
            stored_apart: true,
        };
        assert_eq!(trials.cut(2), [0..16, 16..20]);
        assert_eq!(trials.cut(6)[4..], [16..18, 18..20]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn tasks_tile_the_job_and_never_share_part_of_their_data(
            periodic in prop::collection::vec(1.0..100.0, 0..30),
            pulses in prop_oneof![Just(Vec::new()), prop::collection::vec(1.0..900.0, 1..9)],
            per_series in 1..7_usize,
            stored_apart: bool,
            pick: prop::sample::Index,
        ) {
            let trials = Trials { costs: Costs { periodic, per_series, pulses }, stored_apart };
            prop_assume!(trials.count() > 0);
            let count = (pick.index(trials.count()) + 1).max(trials.fewest_tasks());
            let first = trials.costs.periodic_trials();
            let series = |run: &Range<usize>| run.start / per_series..run.end.div_ceil(per_series);
            let tasks = trials.cut(count);
            prop_assert_eq!(tasks.len(), count);
            prop_assert!(tasks.iter().all(|task| !task.is_empty()));
            prop_assert!(tasks.iter().cloned().flatten().eq(0..trials.count()));
            let sum: f64 = tasks.iter().map(|task| trials.operations(task)).sum();
            prop_assert!((sum - trials.operations(&(0..trials.count()))).abs() < 1e-6);
            prop_assert!(tasks.iter().all(|task| task.end <= first || task.start >= first));
            for pair in tasks.windows(2).filter(|pair| stored_apart && pair[1].end <= first) {
                let (one, next) = (series(&pair[0]), series(&pair[1]));
                prop_assert!(one == next || one.end == next.start);
            }
        }
    }
}
