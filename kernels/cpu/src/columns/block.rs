//! Blocks of rows, and where they lie in columns.

use std::ops::Range;

use crate::rows::{LINE, Shape};
use crate::tree::Term;

/// Rows before and after a block's own that may be read and written: a line of groups of four.
pub const MARGIN: usize = 4 * LINE;

/// Four blocks, one after the other in each column.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The room for each, with its margins.
    pub extent: usize,
    /// From column to column: an odd number of lines, which spreads them over the cache.
    pub pitch: usize,
}

impl Layout {
    /// For blocks of up to `rows` rows.
    #[inline(always)]
    pub fn new(rows: usize) -> Layout {
        let extent = MARGIN + rows.next_multiple_of(MARGIN) + MARGIN;
        Layout {
            extent,
            pitch: 4 * extent + LINE,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Block {
    pub first: usize,
    pub rows: usize,
    /// The most rows in any block as deep in the tree.
    pub most: usize,
    /// Under the number of bins.
    pub shear: usize,
}

impl Block {
    pub fn whole(rows: usize) -> Block {
        Block {
            first: 0,
            rows,
            most: rows,
            shear: 0,
        }
    }

    pub fn quarter(self, index: usize, shape: Shape) -> Block {
        let term = Term::root(self.rows, 0).quarters()[index];
        Block {
            first: self.first + term.first,
            rows: term.rows,
            most: self.most.div_ceil(4),
            shear: shape.wrap(4 * self.shear + index),
        }
    }

    /// The layout of its quarters.
    #[inline(always)]
    pub fn layout(self) -> Layout {
        Layout::new(self.most.div_ceil(4))
    }

    /// The runs of groups of four rows that follow one pattern, from the last to the first; some
    /// are empty. The pattern changes only just past the middle, where odd sizes round otherwise:
    /// all within one group, which has a pattern of its own.
    #[inline(always)]
    pub fn patterns(self) -> [Range<usize>; 3] {
        let first = self.rows / 2 + 1;
        let [before, after] = match self.rows % 4 {
            0 => [0, 0],
            1 | 2 => [first / 4, first.div_ceil(4)],
            _ => [first / 4, (first + 1).div_ceil(4)],
        };
        [after..self.rows.div_ceil(4), before..after, 0..before]
    }
}
