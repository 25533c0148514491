//! Two levels at a step, for two rows at a time.
//!
//! A row is the sum of one rotated row from each quarter of its block. Two neighbouring rows
//! usually share their head, which is the first two of those four. Making such a *pair* together
//! takes six loads and not eight.

use fearless_simd::i32x16;
use fearless_simd::prelude::*;

use crate::rows::{LINE, Row, Shape};
use crate::tree::Term;

/// How many pairs have their recipes worked out at once.
pub const BATCH: usize = 16;

/// The number of the pair that contains `row`, in a block of `rows` rows.
///
/// In the middle of a block with an odd number of rows, three rows share one head. They make two
/// pairs, which overlap.
#[inline(always)]
pub fn number(rows: usize, row: usize) -> usize {
    (row + (rows & usize::from(row > rows / 2))) / 2
}

/// Which parts and shifts make each of `BATCH` consecutive pairs. Entries past the end of the block
/// are meaningless.
#[repr(align(64))]
pub struct Recipes {
    /// The first row of each pair.
    pub rows: [i32; BATCH],
    /// The indices among the block's parts of the two that make the shared head, the two that make
    /// the first row's tail, and the two that make the second row's.
    places: [[i32; BATCH]; 6],
    /// How far the first row shifts each of the last three quarters, modulo the period.
    shifts: [[i32; BATCH]; 3],
    /// How much further the second row shifts each of the last two quarters: 0 or 1 bin.
    skips: [[i32; BATCH]; 2],
}

/// The rows of the head and the tail, as `Term::split` gives them, for a different row in each
/// lane.
#[inline(always)]
fn split<S: Simd>(rows: usize, row: i32x16<S>) -> [i32x16<S>; 2] {
    let odd = rows as i32 & 1;
    let late = ((rows / 2) as i32 - row) >> 31;
    [(row - (late & odd)) >> 1, (row + odd) >> 1]
}

impl Recipes {
    /// The recipes of the pairs from number `first` on, in a block of `rows` rows.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, shape: Shape, rows: usize, first: usize) -> Recipes {
        let even = (i32x16::from_fn(simd, |lane| lane as i32) + first as i32) << 1;
        let row = even - ((((rows / 2) as i32 - even) >> 31) & (rows as i32 & 1));
        let ([head, tail], [_, next_tail]) = (split(rows, row), split(rows, row + 1));
        let (head_rows, tail_rows) = (rows / 2, rows - rows / 2);
        let [a, b] = split(head_rows, head);
        let ([c, d], [next_c, next_d]) = (split(tail_rows, tail), split(tail_rows, next_tail));
        let starts = Term::root(rows, 0).quarters().map(|term| term.first as i32);
        Recipes {
            rows: row.to_array(),
            places: [
                a.to_array(),
                (b + starts[1]).to_array(),
                (c + starts[2]).to_array(),
                (d + starts[3]).to_array(),
                (next_c + starts[2]).to_array(),
                (next_d + starts[3]).to_array(),
            ],
            shifts: [
                wrap(shape, head - b),
                wrap(shape, row - tail),
                wrap(shape, row - d),
            ],
            skips: [
                (tail + 1 - next_tail).to_array(),
                (d + 1 - next_d).to_array(),
            ],
        }
    }

    /// The pair at `index` in these recipes. `parts` holds the rows of the block's quarters.
    #[inline(always)]
    pub fn pair<'a>(&self, index: usize, parts: &[Row<'a>]) -> Pair<'a> {
        let part = |term: usize| parts[self.places[term][index] as u32 as usize];
        // SAFETY: a skip is at most one bin, and a stored row is at least two lines long.
        let next =
            |term: usize| unsafe { part(4 + term).skip(self.skips[term][index] as u32 as usize) };
        let shift = |term: usize| self.shifts[term][index] as u32 as usize;
        Pair {
            head: [part(0), part(1)],
            tails: [[part(2), part(3)], [next(0), next(1)]],
            bins: [shift(0), shift(1), shift(2)],
        }
    }

    /// The address of a part to prefetch: the one `lead` rows after the part that the pair at
    /// `index` takes from `quarter`, or the last part if there is none so far on.
    #[inline(always)]
    pub fn ahead(&self, index: usize, quarter: usize, lead: usize, parts: &[Row]) -> *const i32 {
        let place = self.places[quarter][index] as u32 as usize + lead;
        parts[place.min(parts.len() - 1)].address()
    }
}

/// Reduces `shifts` modulo the period. They rise by at most two from lane to lane, and so by less
/// than two periods in all. One remainder and two conditional subtractions are therefore enough.
#[inline(always)]
fn wrap<S: Simd>(shape: Shape, shifts: i32x16<S>) -> [i32; BATCH] {
    let (first, period) = (shifts[0], shape.period as i32);
    let mut shifts = shifts - (first - shape.wrap(first as usize) as i32);
    for _ in 0..2 {
        let less = shifts - period;
        shifts = less + ((less >> 31) & period);
    }
    shifts.to_array()
}

/// The parts that make two neighbouring rows, and how far each has been read.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    head: [Row<'a>; 2],
    /// The two parts of each row's tail. The second row's may start one bin in, which leaves them
    /// one bin shorter.
    tails: [[Row<'a>; 2]; 2],
    /// The bin that is read next in each of the last three quarters, always less than the period.
    /// The first quarter is not shifted, so it needs none.
    bins: [usize; 3],
}

impl<'a> Pair<'a> {
    /// Uses the row of `zeros` for the empty quarters of a block of fewer than four rows.
    #[inline(always)]
    pub fn fill_gaps(&mut self, rows: usize, zeros: Row<'a>) {
        if rows < 4 {
            self.head[0] = zeros;
        }
        if rows < 3 {
            (self.tails[0][0], self.tails[1][0]) = (zeros, zeros);
        }
    }

    #[inline(always)]
    pub fn bins(&self) -> [usize; 3] {
        self.bins
    }

    /// The same pair, reading from other bins.
    #[inline(always)]
    pub fn at(self, bins: [usize; 3]) -> Self {
        Pair { bins, ..self }
    }

    /// Computes the line at `bin` of both rows. For each vector in it, calls `put` with the
    /// vector's offset in the line and the two rows' values.
    ///
    /// # Safety
    /// The line must lie within a row, and the pair's own bins must be less than the period.
    #[inline(always)]
    pub unsafe fn line<S: Simd>(
        &self,
        simd: S,
        bin: usize,
        mut put: impl FnMut(usize, S::i32s, S::i32s),
    ) {
        let [b, c, d] = self.bins;
        for vector in 0..LINE / S::i32s::LEN {
            let lane = vector * S::i32s::LEN;
            // SAFETY: the caller vouches for `bin`. The others are under the period, and a row goes
            // on for a line after that, which has room for the bin that `next` skipped.
            let (head, first, second) = unsafe {
                let [first, second] = self.tails;
                (
                    self.head[0].load(simd, bin + lane) + self.head[1].load(simd, b + lane),
                    first[0].load(simd, c + lane) + first[1].load(simd, d + lane),
                    second[0].load(simd, c + lane) + second[1].load(simd, d + lane),
                )
            };
            put(lane, head + first, head + second);
        }
    }

    /// Moves on by a line.
    #[inline(always)]
    pub fn advance(&mut self, shape: Shape) {
        for bin in &mut self.bins {
            let (wrapped, early) = bin.overflowing_sub(shape.period - LINE);
            *bin = std::hint::select_unpredictable(early, *bin + LINE, wrapped);
        }
    }
}
