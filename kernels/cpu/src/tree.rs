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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halving_is_the_rounding_of_the_definition() {
        for m in (2..600).chain([4097, 65_536, 1_000_003]) {
            let round = |s: usize, part: usize| (2 * s * (part - 1) + m - 1) / (2 * (m - 1));
            for s in 0..m {
                let [head, tail] = Term::root(m, s).split();
                let t = round(s, m - m / 2);
                assert_eq!(
                    (head.row, tail.row, tail.shift),
                    (round(s, m / 2), t, s - t)
                );
            }
        }
    }

    #[test]
    fn the_last_row_drifts_by_one_bin_a_row() {
        for m in 1..200 {
            let mut terms = vec![Term::root(m, m - 1)];
            for _ in 0..levels(m) {
                terms = terms.into_iter().flat_map(Term::split).collect();
            }
            let shifts: Vec<usize> = terms
                .iter()
                .filter(|t| t.rows == 1)
                .map(|t| t.shift)
                .collect();
            assert_eq!(shifts, (0..m).collect::<Vec<_>>());
        }
    }
}
