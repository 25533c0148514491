//! Steps of radix 2 and 4 from stored rows to stored rows, in either layout.

use fearless_simd::prelude::*;

use super::butterfly::{Butterfly, Four, Two, Wrapping, unrolled, wrap};
use super::memory::{load, store};
use super::task::Requantiser;

/// Where the rows of a run of butterflies lie. Distances are in values.
#[derive(Clone, Copy)]
pub struct Rows {
    pub first: *mut i16,
    /// From one row of a butterfly to the next, and from one butterfly to the next.
    pub within: usize,
    pub between: usize,
}

/// A run of butterflies of one radix.
#[derive(Clone, Copy)]
pub struct Step {
    pub radix: usize,
    pub count: usize,
    /// The values in a row, without its halo.
    pub len: usize,
    pub source: Rows,
    pub target: Rows,
    /// Input `j` of the first butterfly is rotated by `j * turn` values. `turn` grows by `rise` from
    /// one butterfly to the next. Both are below `len`.
    pub turn: usize,
    pub rise: usize,
    /// Whether the outputs go straight into the last step. Those of butterfly `i` are then rotated
    /// by `i * radix * turn`, and carried on for `i * radix` values in place of a halo.
    pub is_before_last: bool,
    pub requantiser: Option<Requantiser>,
}

impl Step {
    /// The step that joins `radix` blocks of `rows` rows, which lie one after another at `source`.
    /// `unit` is the number of values in a bin.
    pub fn joining(
        (radix, rows): (usize, usize),
        (bins, unit): (usize, usize),
        (source, pitch): (*mut i16, usize),
        (target, target_pitch): (*mut i16, usize),
        requantiser: Option<Requantiser>,
    ) -> Step {
        Step {
            radix,
            count: rows,
            len: bins * unit,
            source: Rows {
                first: source,
                within: rows * pitch,
                between: pitch,
            },
            target: Rows {
                first: target,
                within: target_pitch,
                between: radix * target_pitch,
            },
            turn: 0,
            rise: unit,
            is_before_last: false,
            requantiser,
        }
    }

    /// # Safety
    ///
    /// All its rows must lie in scratch memory, with room for their halos, and the targets apart
    /// from the sources.
    #[inline(always)]
    pub unsafe fn run<S: Simd, const COLUMNS: bool>(&self, simd: S) {
        // SAFETY: the caller vouches for the rows.
        unsafe {
            match (self.radix, self.requantiser) {
                (2, _) => self.run_with::<S, Two<S>, COLUMNS, false>(simd),
                (_, None) => self.run_with::<S, Four<S>, COLUMNS, false>(simd),
                (_, Some(_)) => self.run_with::<S, Four<S>, COLUMNS, true>(simd),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Step::run`].
    #[inline(never)]
    unsafe fn run_with<S: Simd, B: Butterfly<S>, const COLUMNS: bool, const REQUANTISES: bool>(
        &self,
        simd: S,
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let Step {
                    len,
                    source,
                    target,
                    ..
                } = *self;
                let requantiser = self.requantiser.filter(|_| REQUANTISES);
                let (mut start, mut turn) = (0, self.turn);
                let (more, longer) = match self.is_before_last {
                    true => (B::ROWS * turn % len, B::ROWS),
                    false => (0, 0),
                };
                for index in 0..self.count {
                    let first = source.first.wrapping_add(index * source.between);
                    let rows =
                        &mut Wrapping::<COLUMNS>::new(first, source.within, len, (start, turn));
                    let out = target.first.wrapping_add(index * target.between);
                    // SAFETY: the inputs wrap within their rows, and the caller vouches for the rest.
                    unsafe {
                        let mut butterfly = B::start(simd, rows, 0);
                        let (mut place, end) = (out, out.add(len + index * longer));
                        while place < end {
                            let outputs = butterfly.next(simd, rows, 0);
                            unrolled!(ROW < B::ROWS, {
                                let output = match requantiser {
                                    Some(how) => requantise::<S>(outputs[ROW], how),
                                    None if REQUANTISES => std::hint::unreachable_unchecked(),
                                    None => outputs[ROW],
                                };
                                store::<S>(place.add(ROW * target.within), output);
                            });
                            place = place.add(S::i16s::LEN);
                        }
                        if !COLUMNS && !self.is_before_last {
                            add_halos::<S, B>(simd, out, target.within, len);
                        }
                    }
                    (start, turn) = (wrap(start + more, len), wrap(turn + self.rise, len));
                }
            },
        );
    }
}

/// Copies the first vector of each output of a butterfly to the end of its row.
///
/// # Safety
///
/// The rows must be writable for `bins` values and a vector more.
#[inline(always)]
pub unsafe fn add_halos<S: Simd, B: Butterfly<S>>(
    simd: S,
    out: *mut i16,
    stride: usize,
    bins: usize,
) {
    unrolled!(ROW < B::ROWS, {
        let row = out.wrapping_add(ROW * stride);
        // SAFETY: the caller vouches for the rows.
        unsafe { store::<S>(row.add(bins), load(simd, row)) }
    });
}

#[inline(always)]
fn requantise<S: Simd>(sums: S::i16s, Requantiser { shift, limit }: Requantiser) -> S::i16s {
    let is_odd = (sums >> shift) & 1;
    let rounded = (sums + is_odd + ((1 << (shift - 1)) - 1)) >> shift;
    rounded.max(-limit).min(limit)
}
