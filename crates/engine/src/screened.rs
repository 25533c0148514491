//! What an engine finds in one transform of science 2, and the rule by which a bundle is scored.

use pulsefold_core::plan::{ScoredRange, Screen, Transform};
use pulsefold_kernels::padded::Size;

/// What one transform of one trial comes to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screened {
    /// The wrapping sum over its bundles of (2 × the bundle's number + 1) × the sum of the squares
    /// of its middle row.
    pub digest: u32,
    /// For each cell in which one of its bundles has passed the screen, the best score of those
    /// that have, by increasing row.
    pub cells: Vec<Best>,
}

/// The highest of some scores. Of equal ones it is that of the first row, and then the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Best {
    /// The trial period's number in its range.
    pub row: u32,
    /// The index of the width.
    pub width: u32,
    pub score: i32,
}

/// A score with its place in a bundle, packed so that the best has the highest key. A score that is
/// not positive has the key 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u32);

impl Key {
    /// The highest score in a key, before it gets its last fractional bits.
    pub const LIMIT: i32 = (1 << 23) - 1;

    /// The key of the row with this index in its bundle, and the width with this index.
    pub fn new(score: i32, row: usize, width: usize) -> Key {
        match score.min(Key::LIMIT) {
            ..=0 => Key(0),
            score => Key((score as u32) << 8 | (7 - row as u32) << 5 | (31 - width as u32)),
        }
    }

    /// What the key stands for, in bundle number `bundle` of `transform`.
    pub fn best(self, transform: &Transform, bundle: usize) -> Option<Best> {
        let first = transform.first_row + bundle * transform.bundle_rows();
        (self.0 != 0).then(|| Best {
            row: first as u32 + (7 - (self.0 >> 5 & 7)),
            width: 31 - (self.0 & 31),
            score: ((self.0 >> 8) as i32 & Key::LIMIT) << Screen::COARSER,
        })
    }
}

impl Screened {
    /// From the keys of some bundles of `transform`, each with its number there, in any order.
    pub fn new(
        plan: &ScoredRange,
        transform: &Transform,
        digest: u32,
        mut keys: Vec<(usize, Key)>,
    ) -> Screened {
        let cell = |bundle: usize| plan.cell_of_bundle(transform.first_bundle + bundle);
        keys.sort_unstable_by_key(|&(bundle, key)| (cell(bundle), !(key.0 >> 8), bundle));
        keys.dedup_by_key(|(bundle, _)| cell(*bundle));
        let cells = keys
            .into_iter()
            .filter_map(|(bundle, key)| key.best(transform, bundle));
        Screened {
            digest,
            cells: cells.collect(),
        }
    }
}

/// The key of bundle number `bundle` of transform number `index`, which is 0 unless it passes the
/// screen. `mean` is `Screen::mean`. `measure` is given the index of a row in the bundle, sets that
/// row's highest boxcar sum at each width, and returns its total.
pub fn score_bundle(
    plan: &ScoredRange,
    (index, bundle): (usize, usize),
    mean: i32,
    mut measure: impl FnMut(usize, &mut [i32]) -> i32,
) -> Key {
    let transform = &plan.transforms[index];
    let (widths, rows) = (plan.widths_of(transform), transform.bundle_rows());
    let (factors, levels) = (plan.factors_of(index), plan.levels_of(index));
    let (mut sums, mut best, mut passes) = (vec![0; widths.len()], Key(0), false);
    for row in 0..rows {
        let total = measure(row, &mut sums);
        for (number, (&sum, &width)) in sums.iter().zip(widths).enumerate() {
            passes |= Screen::tries(width, row, rows)
                && sum >= Screen::threshold(levels[number], width, mean);
            if bundle * rows + row < transform.scored {
                best = best.max(Key::new(factors[number].score(sum, total), row, number));
            }
        }
    }
    if passes { best } else { Key(0) }
}

/// The size of `transform`, as the kernels take it.
pub fn size_of(transform: &Transform) -> Size {
    Size {
        bins: transform.bins,
        filled: transform.filled,
        bundles: transform.bundles(),
        bundle_rows: transform.bundle_rows(),
    }
}
