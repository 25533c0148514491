//! The transform with each row's bins along the vectors.
//!
//! The first pass makes blocks of up to 64 rows, and stores the rows that have the same number
//! together. From there on, rows with different numbers never meet again. So the second pass takes
//! each such *set* up to the top while it is in cache, and each step cuts it into smaller sets.

use fearless_simd::prelude::*;

use super::butterfly::{
    Butterfly, Eight, Five, Four, LastFirst, One, Seven, Six, Straight, Three, Two, unrolled,
};
use super::memory::{Room, Runs, WIDEST, store};
use super::screen::{Screen, squares};
use super::step::{Rows, Step, add_halos};
use super::task::{Size, Task};
use crate::pace::Pace;

/// The most rows in a block of the first pass, and the most that one butterfly takes from the
/// samples.
const BLOCK: usize = 64;
const LEAF: usize = 8;
/// The last step reads up to this many values past the end of a row.
const LONGEST_HALO: usize = 24;

/// The values from one stored row to the next, with vectors of `lanes`.
fn pitch(bins: usize, lanes: usize) -> usize {
    let pitch = (bins + lanes.max(LONGEST_HALO)).next_multiple_of(lanes);
    // Rows that lie a multiple of 1 KiB apart would crowd into a few sets of the cache.
    pitch + if pitch.is_multiple_of(512) { lanes } else { 0 }
}

/// The rows in a block of the first pass. They leave the second pass whole steps of radix 4, but
/// a deep transform must have a step that ends with 64 rows.
fn block_rows(size: Size, is_deep: bool) -> usize {
    match size.bundles {
        _ if is_deep => BLOCK,
        bundles @ ..=128 => (bundles / 4).max(1),
        bundles => 16 << (bundles.trailing_zeros() % 2),
    }
}

pub fn room(size: Size) -> usize {
    let block = block_rows(size, false);
    let rows = size.rows() + BLOCK + 2 * (size.rows() / block).max(BLOCK) + 8;
    rows * (size.bins + 3 * WIDEST) + Runs::room(LEAF, size.bins) + Screen::room(size.bins)
}

#[inline(always)]
pub fn fold<S: Simd>(simd: S, task: &mut Task, mut room: Room, pace: &mut Pace) -> u32 {
    let size = task.size;
    let (pitch, rows) = (
        pitch(size.bins, S::i16s::LEN),
        block_rows(size, !task.requantisers.is_empty()),
    );
    let leaf = if rows <= LEAF {
        rows
    } else {
        4 << (rows.trailing_zeros() % 2)
    };
    let blocks = size.rows() / rows;
    // An odd number of rows between the sets spreads a block's rows over the cache.
    let stride = (blocks | 1) * pitch;
    let sets = room.take(rows * stride);
    let mut fold = Fold {
        simd,
        pitch,
        leaf,
        runs: Runs::new(task, leaf, &mut room),
        screen: Screen::new(task, 1, &mut room),
        digest: S::i32s::splat(simd, 0),
        task,
        pace,
    };
    // SAFETY: `sets` has room for row `r` of block `b` at `r * stride + b * pitch`.
    unsafe {
        for block in 0..blocks {
            fold.block(block * rows, rows, (sets.add(block * pitch), stride), room);
        }
        for row in 0..rows {
            match size.bundles {
                1 => fold.finish(0, sets, pitch),
                _ => fold.set(sets.add(row * stride), blocks, row, room),
            }
        }
    }
    fold.digest.reduce_sum() as u32
}

struct Fold<'a, 'b, 'c, S: Simd> {
    simd: S,
    task: &'a mut Task<'b>,
    pace: &'a mut Pace<'c>,
    pitch: usize,
    /// The rows that one butterfly takes from the samples.
    leaf: usize,
    runs: Runs,
    screen: Screen,
    digest: S::i32s,
}

impl<S: Simd> Fold<'_, '_, '_, S> {
    /// Makes the block of `rows` rows from number `first` on, with halos.
    ///
    /// # Safety
    ///
    /// `out` must be a place in scratch memory and a distance, with a free row at each multiple.
    unsafe fn block(&mut self, first: usize, rows: usize, out: (*mut i16, usize), mut room: Room) {
        let (bins, pitch) = (self.task.size.bins, self.pitch);
        // SAFETY: the caller vouches for `out`, and `take` for the parts.
        unsafe {
            if first >= self.task.size.filled {
                return (0..rows).for_each(|row| out.0.add(row * out.1).write_bytes(0, pitch));
            }
            if rows == self.leaf {
                return match rows {
                    1 => self.leaf::<One>(first, out),
                    2 => self.leaf::<Two<S>>(first, out),
                    4 => self.leaf::<Four<S>>(first, out),
                    _ => self.leaf::<Eight<S>>(first, out),
                };
            }
            let (parts, each) = (room.take(rows * pitch), rows / 4);
            for part in 0..4 {
                let place = (parts.add(part * each * pitch), pitch);
                self.block(first + part * each, each, place, room);
            }
            let requantiser = self.task.requantiser(rows);
            Step::joining((4, each), (bins, 1), (parts, pitch), out, requantiser)
                .run::<S, false>(self.simd);
        }
        self.pace.count(rows * bins);
    }

    /// Makes a block of one butterfly straight from the samples. Reading on past the end of a row
    /// spoils only the last few bins, so the last vector is made first and stored last.
    ///
    /// # Safety
    ///
    /// As for [`Fold::block`].
    #[inline(never)]
    unsafe fn leaf<B: Butterfly<S>>(&self, first: usize, (out, stride): (*mut i16, usize)) {
        let (simd, bins, samples) = (self.simd, self.task.size.bins, self.runs.at(first));
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the butterfly reads under three vectors past its run, which has a margin.
            move || unsafe {
                let (rows, end) = (
                    &mut LastFirst::new(samples, bins),
                    out.add(bins - S::i16s::LEN),
                );
                let mut butterfly = B::start(simd, rows, 0);
                let (last, mut place) = (butterfly.next(simd, rows, 0), out);
                while place < end {
                    let outputs = butterfly.next(simd, rows, 0);
                    unrolled!(ROW < B::ROWS, {
                        store::<S>(place.add(ROW * stride), outputs[ROW])
                    });
                    place = place.add(S::i16s::LEN);
                }
                unrolled!(ROW < B::ROWS, {
                    store::<S>(end.add(ROW * stride), last[ROW])
                });
                add_halos::<S, B>(simd, out, stride, bins);
            },
        );
    }

    /// Takes a set up to the top. It holds row number `row` of each of `blocks` blocks.
    ///
    /// # Safety
    ///
    /// The set's rows must lie one after another in scratch memory.
    unsafe fn set(&mut self, set: *mut i16, blocks: usize, row: usize, mut room: Room) {
        let (size, pitch) = (self.task.size, self.pitch);
        let radix = (blocks / size.bundle_rows).min(4);
        let (count, sets) = (blocks / radix, room.take(blocks * pitch));
        let step = Step {
            radix,
            count,
            len: size.bins,
            source: Rows {
                first: set,
                within: pitch,
                between: radix * pitch,
            },
            target: Rows {
                first: sets,
                within: count * pitch,
                between: pitch,
            },
            turn: (row as u32 % size.bins as u32) as usize,
            rise: 0,
            is_before_last: count == size.bundle_rows,
            requantiser: self.task.requantiser(size.rows() / count),
        };
        self.pace.count(blocks * size.bins);
        // SAFETY: the caller vouches for `set`, and `take` for the smaller sets.
        unsafe {
            step.run::<S, false>(self.simd);
            for index in 0..radix {
                let (set, row) = (sets.add(index * count * pitch), row * radix + index);
                match step.is_before_last {
                    // What is left of each row's rotation goes into the distance between the rows.
                    true => self.finish(row, set, pitch + index),
                    false => self.set(set, count, row, room),
                }
            }
        }
    }

    /// The last step and the screen, for the rotated rows that lie `stride` apart from `first` on.
    ///
    /// # Safety
    ///
    /// The rows must lie in scratch memory.
    #[inline(always)]
    unsafe fn finish(&mut self, bundle: usize, first: *const i16, stride: usize) {
        // SAFETY: the caller vouches for the rows.
        unsafe {
            let passes = match self.task.size.bundle_rows {
                2 => self.screen::<Two<S>>(bundle, first, stride),
                3 => self.screen::<Three<S>>(bundle, first, stride),
                4 => self.screen::<Four<S>>(bundle, first, stride),
                5 => self.screen::<Five<S>>(bundle, first, stride),
                6 => self.screen::<Six<S>>(bundle, first, stride),
                _ => self.screen::<Seven<S>>(bundle, first, stride),
            };
            if passes {
                self.task.pass(bundle, |block, out| {
                    first
                        .add(block * stride)
                        .copy_to(out.as_mut_ptr(), out.len());
                });
            }
        }
    }

    /// Adds a bundle to the digest, and says whether it passes.
    ///
    /// # Safety
    ///
    /// As for [`Fold::finish`].
    #[inline(never)]
    unsafe fn screen<B: Butterfly<S>>(
        &mut self,
        bundle: usize,
        first: *const i16,
        stride: usize,
    ) -> bool {
        let (simd, bins, middle) = (self.simd, self.task.size.bins, self.screen.middle);
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the butterfly reads under four vectors past the rows, which the slack allows.
            move || unsafe {
                let (lanes, rows) = (S::i16s::LEN, &mut Straight::new(first, stride));
                let lowest = S::i16s::splat(simd, i16::MIN);
                let (mut highest, mut sum) = (lowest, S::i32s::splat(simd, 0));
                let mut butterfly = B::start(simd, rows, 0);
                let whole = (bins - 1) / lanes * lanes;
                for place in (0..whole).step_by(lanes) {
                    let outputs = butterfly.next(simd, rows, 0);
                    unrolled!(ROW < B::ROWS, { highest = highest.max(outputs[ROW]) });
                    store::<S>(middle.add(place), outputs[B::ROWS / 2]);
                    let [even, odd] = squares::<S>(outputs[B::ROWS / 2]);
                    sum += even + odd;
                }
                let (outputs, mut last) = (butterfly.next(simd, rows, 0), lowest);
                unrolled!(ROW < B::ROWS, { last = last.max(outputs[ROW]) });
                store::<S>(middle.add(whole), outputs[B::ROWS / 2]);
                let is_bin =
                    S::i16s::from_fn(simd, |lane| lane as i16).simd_lt((bins - whole) as i16);
                let [even, odd] = squares::<S>(outputs[B::ROWS / 2] & is_bin.to_vector());
                self.digest += (sum + even + odd) * (2 * bundle as i32 + 1);
                let highest = highest.max(is_bin.select(last, lowest));
                self.screen.passes(simd, highest).any_true()
            },
        )
    }
}
