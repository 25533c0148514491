//! The walk through a block's tree, with each row's bins along the vectors.
//!
//! It goes depth first, two levels at a step, so that all but the top steps work in cache.

use fearless_simd::prelude::*;

use crate::hint::prefetch;
use crate::leaf;
use crate::pace::Pace;
use crate::pair::{BATCH, Recipes};
use crate::rows::{LINE, Row, Shape, Store};
use crate::tree::Term;

/// Folds blocks of `samples` into the rows of its store.
pub struct Walk<'a, S: Simd> {
    simd: S,
    shape: Shape,
    samples: &'a [i32],
    pub store: Store<'a>,
}

impl<'a, S: Simd> Walk<'a, S> {
    /// `samples` must hold `rows` rows, and `room` must hold `Store::room` values for that many.
    pub fn new(
        simd: S,
        shape: Shape,
        samples: &'a [i32],
        rows: usize,
        room: &'a mut [i32],
    ) -> Self {
        Walk {
            simd,
            shape,
            samples,
            store: Store::new(shape, rows, room),
        }
    }

    /// Transforms each quarter of the block that starts at row `start`, and puts the rows'
    /// addresses in `parts`. `spare` is scratch memory of the same length.
    pub fn quarters(
        &mut self,
        start: usize,
        parts: &mut [Row<'a>],
        spare: &mut [Row<'a>],
        pace: &mut Pace,
    ) {
        for Term { first, rows, .. } in Term::root(parts.len(), 0).quarters() {
            let (out, spare) = (&mut parts[first..][..rows], &mut spare[first..][..rows]);
            self.block(start + first, out, spare, pace);
        }
    }

    /// Transforms the block that starts at row `start`, and puts the rows' addresses in `out`.
    /// `spare` is scratch memory of the same length.
    pub fn block(
        &mut self,
        start: usize,
        out: &mut [Row<'a>],
        spare: &mut [Row<'a>],
        pace: &mut Pace,
    ) {
        if out.len() <= leaf::limit::<S>() {
            self.store.place_leaf(start, out);
            let samples = &self.samples[start * self.shape.bins..];
            leaf::fold(self.simd, self.shape, samples, out);
        } else {
            self.quarters(start, spare, out, pace);
            self.store.place_block(spare, out);
            match self.shape.is_long() {
                true => step::<S, true>(self.simd, self.shape, spare, out, pace),
                false => step::<S, false>(self.simd, self.shape, spare, out, pace),
            }
        }
    }
}

/// Makes the rows of a block from those of its quarters.
#[inline(never)]
fn step<S: Simd, const PREFETCH: bool>(
    simd: S,
    shape: Shape,
    parts: &[Row],
    out: &[Row],
    pace: &mut Pace,
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            // The compiler must assume that the loops' stores can change the closure's captured
            // values, and would reload them. It knows that they cannot change these copies.
            let (shape, parts, out) = (shape, parts, out);
            let pairs = parts.len().div_ceil(2);
            let mut unfinished = [out[0]; 2];
            for first in (0..pairs).step_by(BATCH) {
                let recipes = Recipes::new(simd, shape, parts.len(), first);
                for index in 0..BATCH.min(pairs - first) {
                    let mut pair = recipes.pair(index, parts);
                    let row = recipes.rows[index] as u32 as usize;
                    let (one, two) = (out[row], out[row + 1]);
                    // Every two pairs use up one row of each quarter, so each pair prefetches the
                    // next row of two quarters.
                    let mut ahead = [one.address(); 2];
                    if PREFETCH {
                        for (quarter, ahead) in (index % 2 * 2..).zip(&mut ahead) {
                            *ahead = recipes.ahead(index, quarter, 1, parts);
                        }
                    }
                    for bin in (0..shape.stride / LINE - 1).map(|line| line * LINE) {
                        if PREFETCH {
                            prefetch(ahead[0].wrapping_add(bin));
                            prefetch(ahead[1].wrapping_add(bin));
                        }
                        // SAFETY: the line is within a row, and so is each of its vectors. The
                        // pair's own bins come wrapped, and `advance` keeps them so.
                        unsafe {
                            pair.line(
                                simd,
                                bin,
                                #[inline(always)]
                                |lane, first, second| {
                                    one.store::<S>(bin + lane, first);
                                    two.store::<S>(bin + lane, second);
                                },
                            );
                        }
                        pair.advance(shape);
                    }
                    // The wrap-around is added one pair late. An unaligned load from stores that
                    // were only just made would stall.
                    go_round(simd, shape, std::mem::replace(&mut unfinished, [one, two]));
                }
                pace.count(2 * BATCH * shape.stride);
            }
            go_round(simd, shape, unfinished);
        },
    );
}

/// Fills the last line of each row with the values from one period before, so that the row wraps
/// round.
#[inline(always)]
fn go_round<S: Simd>(simd: S, shape: Shape, rows: [Row; 2]) {
    for row in rows {
        for vector in 0..LINE / S::i32s::LEN {
            let bin = shape.stride - LINE + vector * S::i32s::LEN;
            // SAFETY: the last line starts at or after the period, and ends with the row.
            unsafe { row.store::<S>(bin, row.load(simd, bin - shape.period)) };
        }
    }
}
