//! The walk through a block's tree, from small blocks of rows up to columns.

use fearless_simd::prelude::*;

use super::SMALL;
use super::block::{Block, Layout, MARGIN};
use super::step::{Sources, Traffic};
use crate::pace::Pace;
use crate::rows::{LINE, Row, Shape, Store};
use crate::transpose::transpose;

/// The most values in a block for which four such blocks stay in the second-level cache.
const CACHED: usize = 1 << 15;

/// Folds blocks of `samples` into columns.
pub struct Walk<'a, S: Simd> {
    pub simd: S,
    pub shape: Shape,
    pub samples: &'a [i32],
    pub sources: Sources,
}

/// How many values of scratch memory `Walk::quarters` needs for a block of up to `most` rows,
/// besides the block's parts.
pub fn room(shape: Shape, most: usize) -> usize {
    let quarter = most.div_ceil(4);
    match quarter <= SMALL {
        true => Store::room(shape, SMALL),
        false => shape.bins * Layout::new(quarter.div_ceil(4)).pitch + room(shape, quarter),
    }
}

impl<S: Simd> Walk<'_, S> {
    /// Puts the transforms of a block's quarters in `parts`, in the block's layout.
    pub fn quarters(&mut self, block: Block, parts: &mut [i32], room: &mut [i32], pace: &mut Pace) {
        let (simd, shape, Layout { extent, pitch }) = (self.simd, self.shape, block.layout());
        for index in 0..4 {
            let (quarter, out) = (block.quarter(index, shape), &mut parts[index * extent..]);
            if quarter.most <= SMALL {
                let samples = &self.samples[quarter.first * shape.bins..];
                let mut walk = crate::walk::Walk::new(simd, shape, samples, quarter.rows, room);
                let [mut rows, mut spare] = [[walk.store.zeros; SMALL]; 2];
                walk.block(
                    0,
                    &mut rows[..quarter.rows],
                    &mut spare[..quarter.rows],
                    pace,
                );
                shear(simd, shape, quarter, &rows, out, pitch);
            } else {
                let (below, room) = room.split_at_mut(shape.bins * quarter.layout().pitch);
                self.quarters(quarter, below, room, pace);
                let traffic = match quarter.most * shape.bins > CACHED {
                    true => Traffic::Out,
                    false => Traffic::Cached,
                };
                self.sources.step(
                    simd,
                    (quarter, below),
                    0..quarter.rows,
                    (out, pitch),
                    traffic,
                    pace,
                );
            }
        }
    }
}

/// Rotates the rows of a small block by its shear, and transposes them into the columns of `out`.
#[inline(never)]
fn shear<S: Simd>(
    simd: S,
    shape: Shape,
    block: Block,
    rows: &[Row; SMALL],
    out: &mut [i32],
    pitch: usize,
) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let (shape, lanes) = (shape, S::i32s::LEN);
            let mut shifts = [0; LINE];
            for (lane, shift) in shifts.iter_mut().enumerate() {
                *shift = shape.wrap(block.shear * lane);
            }
            for first in (0..block.rows).step_by(lanes) {
                let (rows, out) = (&rows[first..][..lanes], &mut out[MARGIN + first..]);
                for bin in (0..shape.bins).step_by(lanes) {
                    let bin = bin.min(shape.bins - lanes);
                    let base = shape.wrap(block.shear * first + bin);
                    let mut square = [S::i32s::splat(simd, 0); LINE];
                    for lane in 0..lanes {
                        let from = base + shifts[lane];
                        let from = from.min(from.wrapping_sub(shape.period));
                        // SAFETY: both terms are under the period, and so is their wrapped sum.
                        square[lane] = unsafe { rows[lane].load(simd, from) };
                    }
                    transpose::<S, 0>(&mut square);
                    let out = &mut out[bin * pitch..][..(lanes - 1) * pitch + lanes];
                    for (column, values) in square.iter().enumerate().take(lanes) {
                        let place = column * pitch;
                        // SAFETY: `out` ends with the last column's vector.
                        values.store_slice(unsafe { out.get_unchecked_mut(place..place + lanes) });
                    }
                }
            }
        },
    );
}
