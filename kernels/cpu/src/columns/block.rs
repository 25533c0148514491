//! Blocks of rows, and where they lie in columns.

use std::ops::Range;

use crate::rows::{LINE, Shape};
use crate::tree::Term;

/// How many rows before and after a block's own may be read and written. It is one line of groups
/// of four, so that a whole vector of groups can overhang either end.
pub const MARGIN: usize = 4 * LINE;

/// How four blocks lie in memory: each column holds one bin of all four, one block after the other.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The values that each block takes in a column, margins included.
    pub extent: usize,
    /// The distance from one column to the next. It is an odd number of lines, which spreads the
    /// columns over the cache's sets.
    pub pitch: usize,
}

impl Layout {
    /// The layout for blocks of up to `rows` rows.
    #[inline(always)]
    pub fn new(rows: usize) -> Layout {
        let extent = MARGIN + rows.next_multiple_of(MARGIN) + MARGIN;
        Layout {
            extent,
            pitch: 4 * extent + LINE,
        }
    }
}

/// `rows` consecutive rows of the samples, from row `first` on.
#[derive(Clone, Copy)]
pub struct Block {
    pub first: usize,
    pub rows: usize,
    /// The most rows in any block at this depth of the tree. Layouts are sized by it, so that all
    /// those blocks share one.
    pub most: usize,
    /// Row `s` is stored rotated left by `shear * s` bins. It is less than the number of bins.
    pub shear: usize,
}

impl Block {
    /// The block of a whole transform.
    pub fn whole(rows: usize) -> Block {
        Block {
            first: 0,
            rows,
            most: rows,
            shear: 0,
        }
    }

    /// Its quarter number `index`, from 0 to 3.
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

    /// The ranges of groups that share a *pattern*, which is the columns and relative rows that a
    /// group reads from the quarters. They are listed from last to first, and some may be empty.
    ///
    /// The pattern changes only just past the middle of the block, where odd sizes start to round
    /// the other way. All of that change falls within one group, which has a pattern of its own.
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
