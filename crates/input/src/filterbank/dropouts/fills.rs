//! Telling a recorder's fill from a pulse or RFI that drives samples to the end of their range.
//!
//! A fill starts and ends at once in several neighbouring channels, and leaves those beside them
//! alone. A pulse reaches those too, if a little earlier or later.

use std::ops::Range;

use super::runs::Run;

/// The fewest neighbouring channels in a fill.
const FEWEST_CHANNELS: usize = 4;
/// Next to a fill, noise of one bit has the same value for up to this many samples by chance.
const RAGGED: usize = 12;

/// Runs in the order of their columns.
struct Sorted(Vec<Run>);

impl Sorted {
    fn new(mut runs: Vec<Run>) -> Sorted {
        runs.sort_by_key(|run| (run.column, run.spectra.start));
        Sorted(runs)
    }

    /// The indices of the runs in `column`.
    fn of(&self, column: usize) -> Range<usize> {
        let first = self.0.partition_point(|run| run.column < column);
        first..self.0.partition_point(|run| run.column <= column)
    }

    /// Groups the runs that lie in neighbouring columns and have the same ends, within `slack`.
    fn groups(&self, slack: usize) -> Vec<Vec<Run>> {
        let (runs, mut groups) = (&self.0, Vec::new());
        let mut is_taken = vec![false; runs.len()];
        for (index, Run { spectra, .. }) in runs.iter().enumerate() {
            if is_taken[index] {
                continue;
            }
            let is_alike = |&other: &usize| {
                let other = &runs[other].spectra;
                other
                    .start
                    .abs_diff(spectra.start)
                    .max(other.end.abs_diff(spectra.end))
                    <= slack
            };
            let next = |&at: &usize| self.of(runs[at].column + 1).find(is_alike);
            let members = std::iter::successors(Some(index), next);
            let members = members.inspect(|&member| is_taken[member] = true);
            groups.push(members.map(|member| runs[member].clone()).collect());
        }
        groups
    }
}

/// Those of `runs`, which are of single samples of few bits, that are part of a wide enough fill.
pub fn wide(runs: Vec<Run>) -> impl Iterator<Item = Run> {
    let groups = Sorted::new(runs).groups(RAGGED).into_iter();
    groups
        .filter(|group| group.len() >= FEWEST_CHANNELS)
        .flatten()
}

/// Those of `runs` that are part of a fill and not of a pulse. They are all the runs of the highest
/// value in some spectra, which have `columns` columns of `samples` samples each.
pub fn saturated(runs: Vec<Run>, samples: usize, columns: usize) -> impl Iterator<Item = Run> {
    let runs = Sorted::new(runs);
    // Even a whole byte of few bits now and then has the highest value by chance.
    let groups = runs.groups(usize::from(samples > 1)).into_iter();
    let is_fill = move |group: &Vec<Run>| {
        let Run {
            column, spectra, ..
        } = &group[0];
        // Where channels start at once, a pulse overlaps in the next. A single byte's channels may
        // be saturated together for only a moment of its sweep.
        let is_near = |other: &Run| {
            group.len() == 1
                || (other.spectra.start < spectra.end && spectra.start < other.spectra.end)
        };
        let sides = [column.checked_sub(1), Some(column + group.len())];
        let mut beside = sides
            .into_iter()
            .flatten()
            .flat_map(|side| &runs.0[runs.of(side)]);
        group.len() * samples >= FEWEST_CHANNELS && group.len() < columns && !beside.any(is_near)
    };
    groups.filter(is_fill).flatten()
}
