//! Where the rows of a transform are kept while it is made.
//!
//! A new row overwrites a part that has just been read for the last time, and so is still in cache.
//! A transform therefore needs little more memory than its samples.

use std::marker::PhantomData;
use std::ptr::NonNull;

use fearless_simd::prelude::*;

use crate::tree::Term;

/// The number of values in a cache line. Every stored row starts on one.
pub const LINE: usize = 16;
/// How many places there are beyond one for each row. A step needs them because it makes rows a
/// little before it has finished with their parts.
const SPARE: usize = 4;

/// The sizes of a transform's rows.
#[derive(Clone, Copy)]
pub struct Shape {
    pub bins: usize,
    /// The length after which a stored row repeats: `bins`, or for a row shorter than a line, the
    /// first multiple of `bins` that fills one.
    pub period: usize,
    /// The number of values in a stored row, which is a whole number of lines. After `period` the
    /// row starts again for one line, so that a load from any bin need not wrap. Any values after
    /// that are meaningless.
    pub stride: usize,
    /// `2^64 / period` rounded up, for remainders without a division.
    inverse: u64,
}

impl Shape {
    #[inline(always)]
    pub fn new(bins: usize) -> Shape {
        let period = LINE.next_multiple_of(bins);
        Shape {
            bins,
            period,
            stride: period.next_multiple_of(LINE) + LINE,
            inverse: u64::MAX / period as u64 + 1,
        }
    }

    /// Whether a few rows fill much of the first-level cache, so that they need prefetching.
    #[inline(always)]
    pub fn is_long(self) -> bool {
        self.stride >= 8 * LINE
    }

    /// The distance from one stored row to the next. It avoids multiples of a large power of two,
    /// at which rows would evict each other from the cache.
    #[inline(always)]
    pub fn pitch(self) -> usize {
        self.stride + LINE * usize::from(self.stride.is_multiple_of(8 * LINE))
    }

    /// `bin % period`, for any `bin` under 2^32. For a larger one the result is still less than
    /// `period`.
    #[inline(always)]
    pub fn wrap(self, bin: usize) -> usize {
        let fraction = self.inverse.wrapping_mul(bin as u64);
        ((u128::from(fraction) * self.period as u128) >> 64) as usize
    }
}

/// A stored row: a pointer to `Shape::stride` values in a `Store`.
#[derive(Clone, Copy)]
pub struct Row<'a>(NonNull<i32>, PhantomData<&'a mut [i32]>);

impl Row<'_> {
    /// The vector that starts at `bin`.
    ///
    /// # Safety
    /// The vector must end within the row.
    #[inline(always)]
    pub unsafe fn load<S: Simd>(self, simd: S, bin: usize) -> S::i32s {
        // SAFETY: the store lends the row for as long as `self` lives, the caller keeps within it,
        // and nothing writes while the slice lasts.
        let values = unsafe { std::slice::from_raw_parts(self.0.add(bin).as_ptr(), S::i32s::LEN) };
        S::i32s::from_slice(simd, values)
    }

    /// Stores `vector` from `bin` on.
    ///
    /// # Safety
    /// The vector must end within the row.
    #[inline(always)]
    pub unsafe fn store<S: Simd>(self, bin: usize, vector: S::i32s) {
        // SAFETY: the store lends the row for as long as `self` lives, the caller keeps within it,
        // and no other reference to the row outlasts a call.
        let values =
            unsafe { std::slice::from_raw_parts_mut(self.0.add(bin).as_ptr(), S::i32s::LEN) };
        vector.store_slice(values);
    }

    /// The row from `bins` on, which is that much shorter.
    ///
    /// # Safety
    /// The new start must be within the store.
    #[inline(always)]
    pub unsafe fn skip(self, bins: usize) -> Self {
        // SAFETY: the caller promises that the result is within the store's memory.
        Row(unsafe { self.0.add(bins) }, PhantomData)
    }

    #[inline(always)]
    pub fn address(self) -> *const i32 {
        self.0.as_ptr()
    }
}

/// Memory for the rows of a transform: a place for each row, `SPARE` more, and a row of zeros.
pub struct Store<'a> {
    first: Row<'a>,
    pitch: usize,
    rows: usize,
    spare: [Row<'a>; SPARE],
    pub zeros: Row<'a>,
}

impl<'a> Store<'a> {
    /// How many values of scratch memory `Store::new` needs.
    pub fn room(shape: Shape, rows: usize) -> usize {
        (1 + SPARE + rows) * shape.pitch()
    }

    pub fn new(shape: Shape, rows: usize, room: &'a mut [i32]) -> Store<'a> {
        let (room, pitch) = (&mut room[..Store::room(shape, rows)], shape.pitch());
        room[..pitch].fill(0);
        let zeros = Row(NonNull::from(room).cast(), PhantomData);
        // SAFETY: `room` has the row of zeros, the spare ones and `rows` more.
        let place = |number: usize| unsafe { zeros.skip(number * pitch) };
        Store {
            first: place(1 + SPARE),
            pitch,
            rows,
            spare: std::array::from_fn(|index| place(1 + index)),
            zeros,
        }
    }

    /// Chooses the places for a leaf whose first row is number `first`. They are consecutive, and
    /// nothing has used them yet.
    #[inline(always)]
    pub fn place_leaf(&self, first: usize, out: &mut [Row<'a>]) {
        assert!(first + out.len() <= self.rows);
        for (row, place) in (first..).zip(out) {
            // SAFETY: there are `self.rows` places from the first on.
            *place = unsafe { self.first.skip(row * self.pitch) };
        }
    }

    /// Chooses the places for the rows of a block of four or more rows. They reuse the places of
    /// `parts`, the rows of its quarters.
    ///
    /// Row `s` of the block reads row `(s + c) / 4` of a quarter, where `c` is at least -3, -1, -2
    /// and 0 for the four in order. So by the time its pair is made, row `s / 4 - 1` of the quarter
    /// `[3, 1, 2, 0][s % 4]` has been read for the last time.
    #[inline(always)]
    pub fn place_block(&mut self, parts: &[Row<'a>], out: &mut [Row<'a>]) {
        let [a, b, c, d] = Term::root(parts.len(), 0)
            .quarters()
            .map(|Term { first, rows, .. }| &parts[first..][..rows]);
        let (groups, rest) = out.as_chunks_mut::<SPARE>();
        let mut next = self.spare;
        for (row, group) in groups.iter_mut().enumerate() {
            *group = std::mem::replace(&mut next, [d[row], b[row], c[row], a[row]]);
        }
        // The rows left over take their places in the same order, because the quarters that have
        // one row more come first in it.
        for ((row, next), quarter) in rest.iter_mut().zip(&mut next).zip([d, b, c]) {
            *row = std::mem::replace(next, quarter[groups.len()]);
        }
        self.spare = next;
    }
}
