//! The transform with a row in each lane, so that a vector is one bin of many rows.
//!
//! The lanes must all rotate alike, which takes two passes, as in a four-step FFT. In the first,
//! each lane makes a different block. Row `s` of block `k` is then rotated by `k s` bins. What is
//! left is the same transform over the blocks for every `s`, so in the second pass each lane takes
//! a different `s`. Between the passes the rows lie along the vectors, where rotating is free.

use fearless_simd::prelude::*;

use super::butterfly::{Butterfly, Five, Four, Seven, Six, Three, Two, Wrapping, unrolled, wrap};
use super::memory::{Room, Runs, WIDEST, fetch_ahead, store};
use super::screen::{Screen, squares};
use super::step::Step;
use super::task::{Size, Task};
use super::transpose::{TILE, to_columns, to_rows};
use crate::LINE;
use crate::pace::Pace;

/// The most rows that are transposed before a step takes them.
const LEAF: usize = 4;

/// The rows in a block of the first pass: near the root of all rows, and enough to fill `lanes`.
/// A power of four lets the steps end at the sizes that are requantised.
fn block_rows(size: Size, lanes: usize) -> usize {
    let levels = (size.rows().ilog2() / 4 * 2).max(lanes.ilog2().next_multiple_of(2));
    size.bundles.min(1 << levels)
}

pub fn room(size: Size) -> usize {
    let (fewest, most) = (block_rows(size, TILE), block_rows(size, WIDEST));
    let between = (size.rows() + WIDEST * most) * (size.bins + 2 * TILE);
    let (len, rows) = (size.bins * WIDEST, most.max(size.rows() / fewest));
    // Each level of a recursion has at most half the rows of the one above, and a tile to spare.
    let passes = 3 * rows * len + 32 * (TILE + 1) * WIDEST;
    between + passes + Runs::room(LEAF, size.bins) + Screen::room(len)
}

#[inline(always)]
pub fn fold<S: Simd>(simd: S, task: &mut Task, mut room: Room, pace: &mut Pace) -> u32 {
    let (size, lanes) = (task.size, S::i16s::LEN);
    let (rows, len) = (block_rows(size, lanes), size.bins * lanes);
    let (filled, pitch) = (size.filled.div_ceil(rows), size.bins + TILE);
    // A tile more keeps the blocks from lying a power of two apart.
    let stride = rows * pitch + TILE;
    let mut fold = Fold {
        simd,
        rows,
        stride,
        between: room.take(filled.next_multiple_of(lanes) * stride),
        runs: Runs::new(task, rows.min(LEAF), &mut room),
        screen: Screen::new(task, lanes, &mut room),
        task,
        pace,
    };
    let columns = room.take(rows.max(size.rows() / rows) * len + TILE * lanes);
    let (mut digest, top_rows) = (0_u32, size.bundles / rows);
    // SAFETY: `columns` has room for the rows of either pass.
    unsafe {
        for first in (0..filled).step_by(lanes) {
            fold.block(Pass::First { block: first }, 0, rows, columns, room);
            fold.put_between(first, columns);
        }
        for first in (0..rows).step_by(lanes) {
            for block in 0..size.bundle_rows {
                let out = columns.add(block * top_rows * len);
                fold.block(
                    Pass::Second { row: first },
                    block * top_rows,
                    top_rows,
                    out,
                    room,
                );
            }
            digest = digest.wrapping_add(match size.bundle_rows {
                2 => fold.finish::<Two<S>>(first, columns),
                3 => fold.finish::<Three<S>>(first, columns),
                4 => fold.finish::<Four<S>>(first, columns),
                5 => fold.finish::<Five<S>>(first, columns),
                6 => fold.finish::<Six<S>>(first, columns),
                _ => fold.finish::<Seven<S>>(first, columns),
            });
        }
    }
    digest
}

/// A pass, with what its first lane works on.
#[derive(Clone, Copy)]
enum Pass {
    First { block: usize },
    Second { row: usize },
}

struct Fold<'a, 'b, 'c, S: Simd> {
    simd: S,
    task: &'a mut Task<'b>,
    pace: &'a mut Pace<'c>,
    /// The rows in a block of the first pass.
    rows: usize,
    /// Where those blocks lie, `stride` apart. Each row has a halo of one tile.
    between: *mut i16,
    stride: usize,
    runs: Runs,
    screen: Screen,
}

impl<S: Simd> Fold<'_, '_, '_, S> {
    /// Transforms `count` of the inputs of a pass, from number `first` on.
    ///
    /// # Safety
    ///
    /// `out` must have room for `count` rows and a tile.
    unsafe fn block(
        &mut self,
        pass: Pass,
        first: usize,
        count: usize,
        out: *mut i16,
        mut room: Room,
    ) {
        let (bins, lanes) = (self.task.size.bins, S::i16s::LEN);
        let len = bins * lanes;
        let rows_in_each = match pass {
            Pass::First { .. } => 1,
            Pass::Second { .. } => self.rows,
        };
        // SAFETY: the caller vouches for `out`, and `take` for the parts.
        unsafe {
            if first * rows_in_each >= self.task.size.filled {
                return out.write_bytes(0, count * len);
            }
            if count == 1 {
                return self.fetch(pass, first, 1, out);
            }
            let radix = 4 >> (count.trailing_zeros() % 2);
            let (parts, each) = (room.take(count * len + TILE * lanes), count / radix);
            match each {
                1 => self.fetch(pass, first, count, parts),
                _ => (0..radix).for_each(|part| {
                    self.block(
                        pass,
                        first + part * each,
                        each,
                        parts.add(part * each * len),
                        room,
                    );
                }),
            }
            let requantiser = self.task.requantiser(count * rows_in_each);
            Step::joining(
                (radix, each),
                (bins, lanes),
                (parts, len),
                (out, len),
                requantiser,
            )
            .run::<S, true>(self.simd);
        }
        self.pace.count(count * len);
    }

    /// Transposes `count` of the inputs of a pass, from number `first` on.
    ///
    /// # Safety
    ///
    /// As for [`Fold::block`].
    #[inline(never)]
    unsafe fn fetch(&self, pass: Pass, first: usize, count: usize, out: *mut i16) {
        let (simd, bins, lanes) = (self.simd, self.task.size.bins, S::i16s::LEN);
        simd.vectorize(
            #[inline(always)]
            || match pass {
                Pass::First { block } => {
                    let mut runs = [std::ptr::null(); WIDEST];
                    for (lane, run) in runs[..lanes].iter_mut().enumerate() {
                        *run = self.runs.at((block + lane) * self.rows + first);
                        fetch_ahead(run.wrapping_add(count * bins + 2 * LINE), count * bins);
                    }
                    for bin in (0..count * bins).step_by(TILE) {
                        // SAFETY: a run has a margin, and the caller vouches for `out`.
                        unsafe {
                            to_columns(simd, |lane| runs[lane].add(bin), out.add(bin * lanes))
                        };
                    }
                }
                Pass::Second { row } => {
                    for index in 0..count {
                        // SAFETY: the caller vouches for `out`.
                        unsafe {
                            self.fetch_rotated(first + index, row, out.add(index * bins * lanes))
                        };
                    }
                }
            },
        );
    }

    /// Transposes the rows of `block` from number `row` on, each with its rotation.
    ///
    /// # Safety
    ///
    /// `out` must have room for a row and a tile.
    #[inline(always)]
    unsafe fn fetch_rotated(&self, block: usize, row: usize, out: *mut i16) {
        let (simd, bins, lanes) = (self.simd, self.task.size.bins, S::i16s::LEN);
        if block * self.rows >= self.task.size.filled {
            // SAFETY: the caller vouches for `out`.
            return unsafe { out.write_bytes(0, bins * lanes) };
        }
        let (pitch, turn) = (bins + TILE, (block as u32 % bins as u32) as usize);
        let rows = self.between.wrapping_add(block * self.stride + row * pitch);
        fetch_ahead(rows.wrapping_add(2 * self.stride), lanes * pitch);
        // Lanes beyond the block's rows repeat its last.
        let (mut starts, mut ends) = ([0_u32; WIDEST], [0_u32; WIDEST]);
        let mut rotation = ((turn * row) as u32 % bins as u32) as usize;
        for lane in 0..lanes {
            let offset = lane.min(self.rows - 1) * pitch;
            (starts[lane], ends[lane]) = ((offset + rotation) as u32, (offset + bins) as u32);
            rotation = wrap(rotation + turn, bins);
        }
        for bin in (0..bins).step_by(TILE) {
            let now = starts;
            for lane in 0..lanes {
                let next = starts[lane].wrapping_add(TILE as u32);
                starts[lane] = if next < ends[lane] {
                    next
                } else {
                    next.wrapping_sub(bins as u32)
                };
            }
            // SAFETY: a tile starts within its row, which has a halo. Rows that are shorter than a
            // tile are read only once.
            unsafe {
                to_columns(
                    simd,
                    |lane| rows.add(now[lane] as usize),
                    out.add(bin * lanes),
                )
            };
        }
    }

    /// Stores the blocks from number `first` on, whose rows are in `columns`.
    ///
    /// # Safety
    ///
    /// `columns` must hold those rows and a tile more.
    #[inline(never)]
    unsafe fn put_between(&self, first: usize, columns: *const i16) {
        let (simd, bins, lanes, stride) =
            (self.simd, self.task.size.bins, S::i16s::LEN, self.stride);
        simd.vectorize(
            #[inline(always)]
            // SAFETY: `between` has a block for each lane, and no tile passes its row's halo.
            || unsafe {
                for row in 0..self.rows {
                    let from = columns.add(row * bins * lanes);
                    let to = self.between.add(first * stride + row * (bins + TILE));
                    for lane in 0..lanes {
                        fetch_ahead(
                            to.wrapping_add(lane * stride + 4 * (bins + TILE)),
                            bins + TILE,
                        );
                    }
                    for bin in (0..bins).step_by(TILE) {
                        to_rows(simd, from.add(bin * lanes), to.add(bin), stride);
                    }
                    for start in (0..lanes).map(|lane| to.add(lane * stride)) {
                        match bins {
                            TILE.. => start.copy_to_nonoverlapping(start.add(bins), TILE),
                            _ => (0..TILE).for_each(|bin| *start.add(bins + bin) = *start.add(bin)),
                        }
                    }
                }
            },
        );
    }

    /// The last step and the screen, for the lanes whose first is row number `row` of the first
    /// pass. Returns their share of the digest.
    ///
    /// # Safety
    ///
    /// `columns` must hold the blocks that the last step joins.
    #[inline(never)]
    unsafe fn finish<B: Butterfly<S>>(&mut self, row: usize, columns: *const i16) -> u32 {
        let (simd, size, lanes) = (self.simd, self.task.size, S::i16s::LEN);
        let (len, count, used) = (
            size.bins * lanes,
            size.bundles / self.rows,
            self.rows.min(lanes),
        );
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the inputs wrap within their rows, and the middle row has room for one.
            || unsafe {
                let bundle = |lane: usize, index: usize| (row + lane) * count + index;
                let zero = S::i32s::splat(simd, 0);
                let (mut digests, mut totals, mut turn) = ([zero; 2], [zero; 2], 0);
                for index in 0..count {
                    let (first, stride) = (columns.add(index * len), count * len);
                    let rows = &mut Wrapping::<true>::new(first, stride, len, (0, turn));
                    let mut butterfly = B::start(simd, rows, 0);
                    let (mut highest, mut sums) = (S::i16s::splat(simd, i16::MIN), [zero; 2]);
                    let (mut place, end) = (self.screen.middle, self.screen.middle.add(len));
                    while place < end {
                        let outputs = butterfly.next(simd, rows, 0);
                        unrolled!(ROW < B::ROWS, { highest = highest.max(outputs[ROW]) });
                        store::<S>(place, outputs[B::ROWS / 2]);
                        let [even, odd] = squares::<S>(outputs[B::ROWS / 2]);
                        sums = [sums[0] + even, sums[1] + odd];
                        place = place.add(lanes);
                    }
                    for half in 0..2 {
                        digests[half] += sums[half] * (2 * index as i32 + 1);
                        totals[half] += sums[half];
                    }
                    let passed = self.screen.passes(simd, highest).to_bitmask();
                    for lane in (0..used).take_while(|lane| passed >> lane != 0) {
                        if passed >> lane & 1 == 1 {
                            self.task.pass(bundle(lane, index), |block, out| {
                                for (bin, value) in out.iter_mut().enumerate() {
                                    let place = (bin * lanes + block * turn) % len;
                                    *value = *first.add(block * stride + place + lane);
                                }
                            });
                        }
                    }
                    turn = wrap(turn + lanes, len);
                    self.pace.count(B::ROWS * len);
                }
                // Each lane's bundles were numbered from 0, so its first one's number is added now.
                let share = |lane: usize| {
                    let [digest, total] =
                        [digests, totals].map(|all| all[lane % 2].as_slice()[lane / 2] as u32);
                    digest.wrapping_add(total.wrapping_mul(2 * bundle(lane, 0) as u32))
                };
                (0..used).map(share).fold(0, u32::wrapping_add)
            },
        )
    }
}
