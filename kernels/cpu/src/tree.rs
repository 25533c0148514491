//! The shape of the FFA: which rows of its parts make each row of a transform.

/// One row of a block's transform, rotated left by `shift` bins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// The block's first row, counted from the start of the whole transform.
    pub first: usize,
    /// Rows in the block. The head of a single row is empty, and so is its term.
    pub rows: usize,
    pub row: usize,
    pub shift: usize,
}

impl Term {
    /// Row `row` of a whole transform of `rows` rows.
    #[inline(always)]
    pub const fn root(rows: usize, row: usize) -> Term {
        Term {
            first: 0,
            rows,
            row,
            shift: 0,
        }
    }

    /// The head and tail terms that add up to this one.
    ///
    /// The definition rounds `row (mh - 1) / (m - 1)` and `row (mt - 1) / (m - 1)`. Since `mh`
    /// and `mt` are `m / 2` give or take a half, both come down to halving.
    #[inline(always)]
    pub const fn split(self) -> [Term; 2] {
        let head_rows = self.rows / 2;
        let odd = self.rows & 1;
        let head = (self.row - (odd & (self.row > head_rows) as usize)) / 2;
        let tail = (self.row + odd) / 2;
        [
            Term {
                rows: head_rows,
                row: head,
                ..self
            },
            Term {
                first: self.first + head_rows,
                rows: self.rows - head_rows,
                row: tail,
                shift: self.shift + self.row - tail,
            },
        ]
    }

    /// The four terms two levels down.
    #[inline(always)]
    pub fn quarters(self) -> [Term; 4] {
        let [head, tail] = self.split();
        let ([a, b], [c, d]) = (head.split(), tail.split());
        [a, b, c, d]
    }
}

/// Levels of additions in a transform of `rows` rows.
pub const fn levels(rows: usize) -> u32 {
    rows.next_power_of_two().trailing_zeros()
}
