//! The shape of the FFA: which rows of its parts make each row of a transform.

/// One row of a block's transform, rotated left by `shift` bins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// The block's first row, counted from the start of the whole transform.
    pub first: usize,
    /// The number of rows in the block. A block of one row has an empty head, whose term has 0 here
    /// and adds nothing.
    pub rows: usize,
    /// The row of the block's transform.
    pub row: usize,
    /// How many bins the row is rotated to the left.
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
    /// For a block of `m` rows, with `mh` in its head and `mt` in its tail, the FFA's definition
    /// takes the rows nearest to `row (mh - 1) / (m - 1)` and `row (mt - 1) / (m - 1)`. Since `mh`
    /// and `mt` are within a half of `m / 2`, both come down to halving `row`.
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

/// The bins by which input row `input` is rotated in row `row` of a transform of `rows` rows.
pub const fn shift(rows: usize, row: usize, input: usize) -> usize {
    let mut term = Term::root(rows, row);
    while term.rows > 1 {
        let [head, tail] = term.split();
        term = if input < tail.first { head } else { tail };
    }
    term.shift
}

/// The same on the padded tree, whose last step joins `blocks` blocks of `bundles` rows.
pub const fn padded_shift(bundles: usize, blocks: usize, row: usize, input: usize) -> usize {
    let (bundle, block) = (row / blocks, input / bundles);
    shift(bundles, bundle, input % bundles) + block * bundle + shift(blocks, row % blocks, block)
}

/// The number of levels of additions in a transform of `rows` rows.
pub const fn levels(rows: usize) -> u32 {
    rows.next_power_of_two().trailing_zeros()
}
