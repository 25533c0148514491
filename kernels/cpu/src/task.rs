//! The input of one transform, and where its results go.

use std::ops::Range;

/// A callback that sees the best boxcar sums while they are still in cache, and may change them.
///
/// Its arguments are the index of a width, the number of a row, the best sums of that row and the
/// following ones, and the total of a row's bins, which is the same for every row. It sees each sum
/// once, in the order of the rows.
pub type Weigh<'a> = dyn FnMut(usize, usize, &mut [i32], i32) + 'a;

/// One transform, and where its results go.
pub struct Task<'a> {
    /// The samples: two or more rows of `bins` values.
    pub samples: &'a [i32],
    /// The number of values in a row.
    pub bins: usize,
    /// The boxcar widths in bins. The first must be 1, and all must be less than `bins`.
    pub widths: &'a [u32],
    /// The rows of the transform to search. There must be at least one.
    pub wanted: Range<usize>,
    /// For each width, a place for the best boxcar sum of each wanted row.
    pub best: Vec<&'a mut [i32]>,
    /// Called with the sums in `best` as they become ready.
    pub weigh: &'a mut Weigh<'a>,
}

impl Task<'_> {
    /// Passes the best sums of `rows` to the callback, one width at a time.
    pub(crate) fn weigh(&mut self, rows: Range<usize>, total: i32) {
        let places = rows.start - self.wanted.start..rows.end - self.wanted.start;
        for (width, best) in self.best.iter_mut().enumerate() {
            (self.weigh)(width, rows.start, &mut best[places.clone()], total);
        }
    }
}
