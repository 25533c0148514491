//! Transforms of many short rows, with the upper levels' rows along the vectors.
//!
//! A short row fills its vectors badly, and has as much bookkeeping as a long one. So above the
//! smallest blocks a transform is stored as columns: one for each bin, with a value for each row.
//!
//! Neighbouring rows shift their tails by different amounts, which would part the lanes. A shear
//! undoes that: row `s` of a block with shear `k` is stored rotated left by `k s`. If its quarters
//! have the shears `4 k` to `4 k + 3`, every fourth row takes the same columns of them, and the
//! next row of each. The whole transform has no shear.

use std::ops::Range;

use fearless_simd::i32x16;
use fearless_simd::prelude::*;

use crate::boxcars::{self, Boxcars};
use crate::hint::{prefetch, prefetch_far};
use crate::rows::{LINE, Shape, Store};
use crate::transpose::transpose;
use crate::tree::Term;
use crate::walk::Walk;
use crate::{Pace, Task, flag};

/// The most rows in a block that is folded as rows.
const SMALL: usize = 256;
/// Rows of this many bins fill their vectors well enough.
const LONG: usize = 128;
/// Rows before and after a block's own that may be read and written: four vectors.
const MARGIN: usize = 4 * LINE;
/// Bins that the boxcars take at a time.
const BLOCK: usize = 8;

/// Whether columns are the quicker way.
pub fn suit(bins: usize, rows: usize) -> bool {
    (LINE..LONG).contains(&bins) && rows > 2 * SMALL
}

/// A column's room for a block of `rows` rows.
fn extent(rows: usize) -> usize {
    MARGIN + rows.next_multiple_of(MARGIN) + MARGIN
}

/// The distance between the columns of `blocks` blocks side by side. It is an odd number of lines,
/// which spreads them over the cache.
fn pitch(blocks: usize, rows: usize) -> usize {
    blocks * extent(rows) + LINE
}

/// The room for the quarters of a block of `rows` rows, and for all below.
fn room_below(bins: usize, rows: usize) -> usize {
    match rows <= SMALL {
        true => Store::room(Shape::new(bins), SMALL),
        false => bins * pitch(4, rows.div_ceil(4)) + room_below(bins, rows.div_ceil(4)),
    }
}

pub fn room(bins: usize, rows: usize, widths: &[u32]) -> usize {
    boxcars::room(widths) + (bins + BLOCK) * 4 * LINE + room_below(bins, rows)
}

/// Does what `fold` does, for a task that columns suit.
#[inline(always)]
pub fn fold<S: Simd>(simd: S, task: &mut Task, room: &mut [i32], pace: &mut Pace) -> i32 {
    let (bins, lanes, Range { start, end }) = (task.bins, S::i32s::LEN, task.wanted.clone());
    let folder = Folder { simd, shape: Shape::new(bins), samples: task.samples };
    let rows = task.samples.len() / bins;
    let whole = Block { first: 0, rows, most: rows, shear: 0 };
    let (sums, room) = room.split_at_mut(boxcars::room(task.widths));
    let (tile, room) = room.split_at_mut((bins + BLOCK) * 4 * LINE);
    let parts = folder.quarters(whole, room, pace);

    let mut boxcars = Boxcars::<S, BLOCK>::new(simd, folder.shape, task.widths, sums);
    let (mut sources, mut total, pitch) = (Sources::new(), 0, 4 * lanes);
    let (extent, from_pitch) = whole.layout();
    for groups in whole.patterns() {
        let wanted = start.max(4 * groups.start)..end.min(4 * groups.end);
        if wanted.is_empty() {
            continue;
        }
        sources.find(simd, folder.shape, whole, groups.start);
        for first in (wanted.start / pitch * pitch..wanted.end).step_by(pitch) {
            let parts = &parts[LINE + first / 4..];
            sources.add::<S, false, false>(simd, parts, tile, pitch);
            tile.copy_within(..(boxcars.bins() - bins) * pitch, bins * pitch);
            for vector in 0..4 {
                let first = first + vector * lanes;
                let rows = first.max(wanted.start)..wanted.end.min(first + lanes);
                if rows.is_empty() {
                    continue;
                }
                let mut bin = 0;
                while bin < boxcars.bins() {
                    let tile = &tile[bin * pitch + vector * lanes..][..(BLOCK - 1) * pitch + lanes];
                    let mut block = [S::i32s::splat(simd, 0); BLOCK];
                    for (column, values) in block.iter_mut().enumerate() {
                        *values = S::i32s::from_slice(simd, &tile[column * pitch..][..lanes]);
                    }
                    for column in bin..bin + BLOCK {
                        prefetch_far(parts.as_ptr().wrapping_add(column.min(bins - 1) * from_pitch + vector * extent + MARGIN + 2 * LINE));
                    }
                    boxcars.feed(block, bin, || ());
                    bin += BLOCK;
                }
                let totals = boxcars.finish(
                    #[inline(always)]
                    |width, best| {
                        let out = &mut task.best[width][rows.start - start..rows.end - start];
                        prefetch(out.as_ptr().wrapping_add(4 * LINE));
                        if out.len() == lanes {
                            best.store_slice(out);
                        } else {
                            out.copy_from_slice(&best.to_array().as_ref()[rows.start - first..][..out.len()]);
                        }
                    },
                );
                total = totals[rows.start - first];
            }
            pace.count(pitch * bins);
        }
    }
    total
}

#[derive(Clone, Copy)]
struct Block {
    first: usize,
    rows: usize,
    /// The most rows in any block as deep in the tree.
    most: usize,
    /// Under the number of bins.
    shear: usize,
}

impl Block {
    /// The room in a column for each quarter, and the distance between the quarters' columns.
    #[inline(always)]
    fn layout(self) -> (usize, usize) {
        let most = self.most.div_ceil(4);
        (extent(most), pitch(4, most))
    }

    /// The runs of groups of four rows that follow one pattern, from the last to the first. The
    /// pattern changes only just past the middle, where odd sizes change their rounding.
    #[inline(always)]
    fn patterns(self) -> impl Iterator<Item = Range<usize>> {
        let end = self.rows.div_ceil(4);
        let [before, after] = match self.rows % 4 {
            0 => [0, 0],
            _ => [(self.rows / 2 + 1) / 4, (self.rows / 2 + 3).div_ceil(4)],
        };
        let middle = after.min(before + 1);
        [after..end, middle..after, before..middle, 0..before].into_iter().filter(|groups| !groups.is_empty())
    }
}

#[derive(Clone, Copy)]
struct Folder<'a, S: Simd> {
    simd: S,
    shape: Shape,
    samples: &'a [i32],
}

impl<S: Simd> Folder<'_, S> {
    /// The columns of the transforms of a block's quarters, side by side at the start of `room`.
    fn quarters<'r>(&self, block: Block, room: &'r mut [i32], pace: &mut Pace) -> &'r [i32] {
        let (extent, pitch) = block.layout();
        let (parts, room) = room.split_at_mut(self.shape.bins * pitch);
        for (index, term) in Term::root(block.rows, 0).quarters().into_iter().enumerate() {
            let quarter = Block {
                first: block.first + term.first,
                rows: term.rows,
                most: block.most.div_ceil(4),
                shear: self.shape.wrap(4 * block.shear + index),
            };
            let out = &mut parts[index * extent..];
            if quarter.most <= SMALL {
                self.fold_as_rows(quarter, out, pitch, room, pace);
            } else {
                let below = self.quarters(quarter, room, pace);
                self.step(quarter, below, out, pitch, pace);
            }
        }
        parts
    }

    /// Puts the transform of a small block in the columns of `out`.
    #[inline(never)]
    fn fold_as_rows(&self, block: Block, out: &mut [i32], pitch: usize, room: &mut [i32], pace: &mut Pace) {
        let (simd, shape) = (self.simd, self.shape);
        let samples = &self.samples[block.first * shape.bins..];
        let mut walk = Walk::new(simd, shape, samples, block.rows, room);
        let [mut rows, mut spare] = [[walk.store.zeros; SMALL]; 2];
        walk.block(0, &mut rows[..block.rows], &mut spare[..block.rows], pace);
        simd.vectorize(
            #[inline(always)]
            move || {
                let (shape, lanes) = ({ shape }, S::i32s::LEN);
                let mut shifts = [0; LINE];
                for (lane, shift) in shifts.iter_mut().enumerate() {
                    *shift = shape.wrap(block.shear * lane);
                }
                for first in (0..block.rows).step_by(lanes) {
                    let rows = &rows[first..][..lanes];
                    for bin in (0..shape.bins).step_by(lanes) {
                        let bin = bin.min(shape.bins - lanes);
                        let base = shape.wrap(block.shear * first + bin);
                        let mut square = [S::i32s::splat(simd, 0); LINE];
                        for lane in 0..lanes {
                            let from = base + shifts[lane];
                            // SAFETY: both are under the period, so this is too.
                            square[lane] = unsafe { rows[lane].load(simd, from.min(from.wrapping_sub(shape.period))) };
                        }
                        transpose::<S, 0>(&mut square);
                        let out = &mut out[bin * pitch + MARGIN + first..][..(lanes - 1) * pitch + lanes];
                        for (column, values) in square.iter().enumerate().take(lanes) {
                            values.store_slice(&mut out[column * pitch..][..lanes]);
                            if !flag(16) { prefetch(out.as_ptr().wrapping_add(column * pitch + LINE)); }
                        }
                    }
                }
            },
        );
    }

    /// Makes the rows of a block from `parts`, in the columns of `out`.
    #[inline(never)]
    fn step(&self, block: Block, parts: &[i32], out: &mut [i32], pitch: usize, pace: &mut Pace) {
        let (simd, shape, lanes) = (self.simd, self.shape, S::i32s::LEN);
        simd.vectorize(
            #[inline(always)]
            move || {
                let (mut sources, mut last) = (Sources::new(), usize::MAX);
                for groups in block.patterns() {
                    sources.find(simd, shape, block, groups.start);
                    // A pattern's first vector starts early, and the next pattern's last one ends
                    // just where it has put that right.
                    for first in (groups.start / lanes * lanes..groups.end).step_by(lanes) {
                        let first = last.min(first + LINE);
                        let (parts, out) = (&parts[first..], &mut out[4 * first..]);
                        match (block.rows * shape.bins > if flag(17) { 1 << 16 } else { 1 << 18 }, flag(18)) {
                            (true, _) => sources.add::<S, true, true>(simd, parts, out, pitch),
                            (false, false) => sources.add::<S, false, true>(simd, parts, out, pitch),
                            (false, true) => sources.add::<S, false, false>(simd, parts, out, pitch),
                        }
                        pace.count(4 * lanes * shape.bins);
                    }
                    last = groups.start + LINE - lanes;
                }
            },
        );
    }
}

/// For each bin, each row of a group and each quarter: where the value comes from in a block's
/// parts, less the group's number and `LINE`. So groups count from the start of the margin.
#[repr(align(64))]
struct Sources {
    places: [[i32; 16]; LONG],
    bins: usize,
    /// The last of the places.
    reach: usize,
}

impl Sources {
    #[inline(always)]
    fn new() -> Sources {
        Sources { places: [[0; 16]; LONG], bins: 0, reach: 0 }
    }

    /// Works them out for the pattern of `group`.
    #[inline(always)]
    fn find<S: Simd>(&mut self, simd: S, shape: Shape, block: Block, group: usize) {
        let (extent, pitch) = block.layout();
        let mut places = [0; 16];
        for (row, places) in (4 * group..).zip(places.chunks_exact_mut(4)) {
            for (index, term) in Term::root(block.rows, row).quarters().into_iter().enumerate() {
                let forward = block.shear * shape.wrap(row) + shape.wrap(term.shift);
                let back = (4 * block.shear + index) * (shape.bins - shape.wrap(term.row));
                let place = index * extent + MARGIN - LINE + term.row - group;
                places[index] = (shape.wrap(forward + back) * pitch + place) as i32;
            }
        }
        let (mut places, turn) = (i32x16::load_array(simd, places), (shape.bins * pitch) as i32);
        let mut last = places;
        for entry in &mut self.places[..shape.bins] {
            *entry = places.to_array();
            last = last.max(places);
            places -= turn - pitch as i32;
            places += (places >> 31) & turn;
        }
        (self.bins, self.reach) = (shape.bins, last.reduce_max() as usize);
    }

    /// Makes a vector of groups at the start of every column of `out`.
    #[inline(always)]
    fn add<S: Simd, const FAR: bool, const NEAR: bool>(&self, simd: S, parts: &[i32], out: &mut [i32], pitch: usize) {
        let lanes = S::i32s::LEN;
        let parts = &parts[..self.reach + lanes];
        for (bin, places) in self.places[..self.bins].iter().enumerate() {
            let mut rows = [S::i32s::splat(simd, 0); 4];
            for (index, &place) in places.iter().enumerate() {
                let place = place as u32 as usize;
                // SAFETY: no place is negative or beyond `reach`.
                let values = unsafe { parts.get_unchecked(place..place + lanes) };
                rows[index / 4] += S::i32s::from_slice(simd, values);
                if FAR && index >= 12 { prefetch_far(values.as_ptr().wrapping_add(3 * LINE - 1)); }
            }
            let (even, odd) = (rows[0].interleave(rows[2]), rows[1].interleave(rows[3]));
            let (low, high) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
            let out = &mut out[bin * pitch..][..4 * lanes];
            for (index, values) in [low.0, low.1, high.0, high.1].iter().enumerate() {
                values.store_slice(&mut out[index * lanes..][..lanes]);
                if NEAR { prefetch(out.as_ptr().wrapping_add(4 * pitch + index * lanes)); }
            }
        }
    }
}
