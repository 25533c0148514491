//! The input of one transform, and where its results go.

use crate::tree;

/// Values after the last sample that may be read. They change no result.
pub const MARGIN: usize = 128;

/// The size of a transform.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub bins: usize,
    /// The rows that hold samples. Rows of zeros pad them to `bundles * bundle_rows`.
    pub filled: usize,
    /// A power of two.
    pub bundles: usize,
    /// From 2 to 7.
    pub bundle_rows: usize,
}

/// A right shift that rounds halves to the even number, and then a clamp.
#[derive(Clone, Copy, Debug)]
pub struct Requantiser {
    pub shift: u32,
    pub limit: i16,
}

/// A callback that is given the number of a bundle and its rows, one after another.
pub type Passed<'a> = dyn FnMut(usize, &[i16]) + 'a;

/// One transform.
pub struct Task<'a> {
    pub size: Size,
    /// The filled rows, and at least [`MARGIN`] more values.
    pub samples: &'a [i16],
    /// What is done to blocks of 64 rows, of 64^2 rows and so on. With any, there are at least 256
    /// bundles.
    pub requantisers: &'a [Requantiser],
    /// The sums at which boxcars of 1, 2, 4 ... bins pass the screen. None is wider than half a row.
    pub thresholds: &'a [i32],
    /// Sees every bundle that passes, in any order, and perhaps some that do not.
    pub passed: &'a mut Passed<'a>,
}

impl Size {
    /// The rows with their padding.
    pub fn rows(self) -> usize {
        self.bundles * self.bundle_rows
    }
}

impl Task<'_> {
    /// Panics unless the task is as its fields describe, which the unsafe loops rely on.
    pub(super) fn check(&self) {
        let size = self.size;
        assert!(size.bundles.is_power_of_two() && (2..=7).contains(&size.bundle_rows));
        assert!(
            size.filled <= size.rows() && self.samples.len() >= size.filled * size.bins + MARGIN
        );
        assert!(!self.thresholds.is_empty() && self.thresholds.len() <= size.bins.ilog2() as usize);
        assert!(self.requantisers.is_empty() || size.bundles >= 256);
    }

    /// The requantiser of blocks that have just reached `rows` rows, a power of two.
    pub(super) fn requantiser(&self, rows: usize) -> Option<Requantiser> {
        let levels = rows.trailing_zeros() as usize;
        let index = (levels / 6)
            .checked_sub(1)
            .filter(|_| levels.is_multiple_of(6));
        self.requantisers.get(index?).copied()
    }

    /// Finishes the rows of `bundle` and hands them over. `part` fills a slice with the row that
    /// the block with the given number adds, rotated but for the butterfly's own shifts.
    #[inline(always)]
    pub(super) fn pass(&mut self, bundle: usize, mut part: impl FnMut(usize, &mut [i16])) {
        let (bins, count) = (self.size.bins, self.size.bundle_rows);
        let mut values = vec![0_i16; (count + 1) * bins];
        let (rows, input) = values.split_at_mut(count * bins);
        for block in 0..count {
            part(block, input);
            for (index, row) in rows.chunks_exact_mut(bins).enumerate() {
                let (start, rest) = input.split_at(tree::shift(count, index, block) % bins);
                let (left, right) = row.split_at_mut(rest.len());
                for (sums, terms) in [(left, rest), (right, start)] {
                    for (sum, &term) in sums.iter_mut().zip(terms) {
                        *sum = sum.wrapping_add(term);
                    }
                }
            }
        }
        (self.passed)(bundle, rows);
    }
}
