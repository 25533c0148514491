//! The input of one transform, and where its results go.

use std::ops::Range;

/// Is given a width's number, a first row, the best sums from that row on while they are still in
/// cache, and the total of a row, which is the same for all. It sees each sum once, in the order of
/// the rows, and may change it.
pub type Weigh<'a> = dyn FnMut(usize, usize, &mut [i32], i32) + 'a;

/// One transform, and where its results go.
pub struct Task<'a> {
    /// Two or more rows.
    pub samples: &'a [i32],
    pub bins: usize,
    /// The first is 1, and all are under `bins`.
    pub widths: &'a [u32],
    /// The rows to search: one or more.
    pub wanted: Range<usize>,
    /// For each width, a place for the best boxcar sum of each wanted row.
    pub best: Vec<&'a mut [i32]>,
    pub weigh: &'a mut Weigh<'a>,
}

impl Task<'_> {
    pub(crate) fn weigh(&mut self, rows: Range<usize>, total: i32) {
        let places = rows.start - self.wanted.start..rows.end - self.wanted.start;
        for (width, best) in self.best.iter_mut().enumerate() {
            (self.weigh)(width, rows.start, &mut best[places.clone()], total);
        }
    }
}
