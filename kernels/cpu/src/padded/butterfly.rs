//! Butterflies of 1 to 8 rows, which run along their inputs in registers.
//!
//! Each call loads one vector of each input and gives one vector of each output. A join keeps its
//! tail's latest vectors, and takes the shifted ones from those. So a tail runs ahead of its head:
//! along a row by up to 2 vectors, and down a column by up to 7.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::memory::load;
use crate::tree::Term;

/// Repeats a block for each constant `$index` below `$count`, which is at most 8.
macro_rules! unrolled {
    ($index:ident < $count:expr, $body:block) => {
        unrolled!($index < $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident < $count:expr, $body:block, $($value:literal)*) => {$({
        const $index: usize = $value;
        if const { $index < $count } $body
    })*};
}
pub(super) use unrolled;

/// One vector of each output. Those beyond the butterfly's rows mean nothing.
pub type Outputs<S> = [<S as Simd>::i16s; 8];

/// The rows that a butterfly reads.
pub trait Inputs<S: Simd> {
    /// Whether a vector is one bin of many rows, and not many bins of one row.
    const COLUMNS: bool;

    /// The vector in hand of input `row`, and the one that starts a bin later. It then moves on to
    /// the next vector. The second means nothing in columns.
    ///
    /// # Safety
    ///
    /// Both vectors must be readable.
    unsafe fn take(&mut self, simd: S, row: usize) -> [S::i16s; 2];
}

/// Rows that are read straight on.
pub struct Straight([*const i16; 8]);

/// Rows that start again at their end. One that lies along the vectors needs a *halo*: a copy of
/// its first vector after its end.
pub struct Wrapping<const COLUMNS: bool> {
    places: [*const i16; 8],
    ends: [*const i16; 8],
    len: usize,
}

/// Rows with no halo. Each gives its last vector first, and is then read from its start.
pub struct LastFirst {
    rows: Straight,
    is_fresh: [bool; 8],
    bins: usize,
}

impl Straight {
    #[inline(always)]
    pub fn new(first: *const i16, stride: usize) -> Straight {
        let mut rows = [first; 8];
        unrolled!(ROW < 8, { rows[ROW] = first.wrapping_add(ROW * stride) });
        Straight(rows)
    }
}

impl<const COLUMNS: bool> Wrapping<COLUMNS> {
    /// Rows of `len` values. Row `j` is rotated by `start + j * turn` values, both below `len`.
    #[inline(always)]
    pub fn new(
        first: *const i16,
        stride: usize,
        len: usize,
        (mut start, turn): (usize, usize),
    ) -> Self {
        let (mut places, mut ends) = ([first; 8], [first; 8]);
        unrolled!(ROW < 8, {
            places[ROW] = first.wrapping_add(ROW * stride + start);
            ends[ROW] = first.wrapping_add(ROW * stride + len);
            start = wrap(start + turn, len);
        });
        Wrapping { places, ends, len }
    }
}

impl LastFirst {
    #[inline(always)]
    pub fn new(first: *const i16, bins: usize) -> LastFirst {
        LastFirst {
            rows: Straight::new(first, bins),
            is_fresh: [true; 8],
            bins,
        }
    }
}

/// `value` modulo `len`, for a value below twice that.
#[inline(always)]
pub fn wrap(value: usize, len: usize) -> usize {
    select_unpredictable(value < len, value, value.wrapping_sub(len))
}

impl<S: Simd> Inputs<S> for Straight {
    const COLUMNS: bool = false;

    #[inline(always)]
    unsafe fn take(&mut self, simd: S, row: usize) -> [S::i16s; 2] {
        let place = self.0[row];
        self.0[row] = place.wrapping_add(S::i16s::LEN);
        // SAFETY: the caller vouches for both vectors.
        unsafe { [load(simd, place), load(simd, place.add(1))] }
    }
}

impl<S: Simd, const COLUMNS: bool> Inputs<S> for Wrapping<COLUMNS> {
    const COLUMNS: bool = COLUMNS;

    #[inline(always)]
    unsafe fn take(&mut self, simd: S, row: usize) -> [S::i16s; 2] {
        let place = self.places[row];
        let next = place.wrapping_add(S::i16s::LEN);
        let again = next.wrapping_sub(self.len);
        self.places[row] = select_unpredictable(next < self.ends[row], next, again);
        // SAFETY: the caller vouches for both vectors.
        unsafe { [load(simd, place), load(simd, place.add(1))] }
    }
}

impl<S: Simd> Inputs<S> for LastFirst {
    const COLUMNS: bool = false;

    #[inline(always)]
    unsafe fn take(&mut self, simd: S, row: usize) -> [S::i16s; 2] {
        let start = self.rows.0[row];
        // SAFETY: the caller vouches for the row, which is at least a vector long.
        unsafe {
            if !std::mem::take(&mut self.is_fresh[row]) {
                return self.rows.take(simd, row);
            }
            let last = load(simd, start.add(self.bins - S::i16s::LEN));
            [last, last.slide::<1>(load(simd, start))]
        }
    }
}

/// The sums of `ROWS` inputs at each of `ROWS` drifts.
pub trait Butterfly<S: Simd>: Copy {
    const ROWS: usize;

    /// Reads ahead in the inputs from number `first` on, as far as the first outputs need.
    ///
    /// # Safety
    ///
    /// As for [`Inputs::take`].
    unsafe fn start<I: Inputs<S>>(simd: S, inputs: &mut I, first: usize) -> Self;

    /// # Safety
    ///
    /// As for [`Inputs::take`].
    unsafe fn next<I: Inputs<S>>(&mut self, simd: S, inputs: &mut I, first: usize) -> Outputs<S>;
}

#[derive(Clone, Copy)]
pub struct One;
pub type Two<S> = Join<S, One, One>;
pub type Three<S> = Join<S, One, Two<S>>;
pub type Four<S> = Join<S, Two<S>, Two<S>>;
pub type Five<S> = Join<S, Two<S>, Three<S>>;
pub type Six<S> = Join<S, Three<S>, Three<S>>;
pub type Seven<S> = Join<S, Three<S>, Four<S>>;
pub type Eight<S> = Join<S, Four<S>, Four<S>>;

#[derive(Clone, Copy)]
pub struct Join<S: Simd, Head, Tail> {
    head: Head,
    tail: Tail,
    /// The tail's outputs from the place in hand on.
    ahead: [Outputs<S>; 5],
}

impl<S: Simd> Butterfly<S> for One {
    const ROWS: usize = 1;

    #[inline(always)]
    unsafe fn start<I: Inputs<S>>(_: S, _: &mut I, _: usize) -> One {
        One
    }

    #[inline(always)]
    unsafe fn next<I: Inputs<S>>(&mut self, simd: S, inputs: &mut I, first: usize) -> Outputs<S> {
        // SAFETY: the caller vouches for the inputs.
        [unsafe { inputs.take(simd, first)[0] }; 8]
    }
}

/// The vectors by which the tail of a butterfly of `rows` runs ahead. Along a row, a butterfly of
/// two shifts by loading, and the others by a few lanes.
const fn lead(rows: usize, in_columns: bool) -> usize {
    match in_columns {
        true => rows / 2,
        false => (rows > 2) as usize,
    }
}

impl<S: Simd, Head: Butterfly<S>, Tail: Butterfly<S>> Butterfly<S> for Join<S, Head, Tail> {
    const ROWS: usize = Head::ROWS + Tail::ROWS;

    #[inline(always)]
    unsafe fn start<I: Inputs<S>>(simd: S, inputs: &mut I, first: usize) -> Self {
        let mut ahead = [[S::i16s::splat(simd, 0); 8]; 5];
        // SAFETY: the caller vouches for the inputs.
        unsafe {
            let head = Head::start(simd, inputs, first);
            let mut tail = Tail::start(simd, inputs, first + Head::ROWS);
            unrolled!(STEP < lead(Self::ROWS, I::COLUMNS), {
                ahead[STEP] = tail.next(simd, inputs, first + Head::ROWS)
            }, 0 1 2 3);
            Join { head, tail, ahead }
        }
    }

    #[inline(always)]
    unsafe fn next<I: Inputs<S>>(&mut self, simd: S, inputs: &mut I, first: usize) -> Outputs<S> {
        let lead = const { lead(Self::ROWS, I::COLUMNS) };
        // SAFETY: the caller vouches for the inputs.
        let head = unsafe { self.head.next(simd, inputs, first) };
        let mut outputs = head;
        if const { Self::ROWS == 2 && !I::COLUMNS } {
            // SAFETY: as above.
            let [level, shifted] = unsafe { inputs.take(simd, first + 1) };
            (outputs[0], outputs[1]) = (head[0] + level, head[0] + shifted);
            return outputs;
        }
        // SAFETY: as above.
        self.ahead[lead] = unsafe { self.tail.next(simd, inputs, first + Head::ROWS) };
        unrolled!(ROW < Self::ROWS, {
            let [from_head, tail] = const { Term::root(Self::ROWS, ROW % Self::ROWS).split() };
            let (here, after) = (self.ahead[0][tail.row], self.ahead[1][tail.row]);
            let shifted = match tail.shift {
                shift if I::COLUMNS => self.ahead[shift][tail.row],
                0 => here,
                1 => here.slide::<1>(after),
                2 => here.slide::<2>(after),
                3 => here.slide::<3>(after),
                _ => here.slide::<4>(after),
            };
            outputs[ROW] = head[from_head.row] + shifted;
        });
        unrolled!(STEP < 4, { self.ahead[STEP] = self.ahead[STEP + 1] }, 0 1 2 3);
        outputs
    }
}
