//! The top step of a transform, whose rows go to the boxcars as they are made and are never stored.

use std::ops::Range;

use fearless_simd::i32x8;
use fearless_simd::prelude::*;

use crate::boxcars::Boxcars;
use crate::hint::prefetch_far;
use crate::pace::Pace;
use crate::pair::{self, BATCH, Pair, Recipes};
use crate::rows::{LINE, Row, Shape};
use crate::task::Task;
use crate::transpose::{transpose, unzip};

/// The most pairs that are searched together.
const PAIRS: usize = LINE / 2;

/// How many best sums may gather before they are passed to `Task::weigh`. Few enough that they are
/// still in cache.
const UNWEIGHED: usize = 1 << 13;

/// The current line of each of the rows that are searched together, one row for each lane.
#[repr(align(64))]
struct Lines<'a> {
    /// Each pair's two rows, a vector of each at a time, after the first round of `transpose`.
    values: [[i32; 2 * LINE]; PAIRS],
    /// The bins that each pair reads next from the last three quarters. They are kept here and not
    /// in `pairs`, so that vector instructions can advance them all together.
    bins: [[i32; PAIRS]; 3],
    /// The first bin of the current line.
    bin: usize,
    pairs: [Pair<'a>; PAIRS],
    /// The parts to prefetch, which the next rows will need.
    ahead: [[*const i32; 2]; PAIRS],
}

impl Lines<'_> {
    /// Computes the current line of the pair at `index`.
    #[inline(always)]
    fn make<S: Simd>(&mut self, simd: S, index: usize) {
        let (lanes, values) = (S::i32s::LEN, &mut self.values[index]);
        let bin = |quarter: usize| self.bins[quarter][index] as u32 as usize;
        let pair = self.pairs[index].at([bin(0), bin(1), bin(2)]);
        for row in self.ahead[index] {
            prefetch_far(row.wrapping_add(self.bin));
        }
        // SAFETY: `search` makes only lines that start within the period, and `advance` keeps the
        // other bins under it.
        unsafe {
            pair.line(
                simd,
                self.bin,
                #[inline(always)]
                |lane, one, two| {
                    let (even, odd) = unzip::<S, 0>(one, two);
                    even.store_slice(&mut values[2 * lane..][..lanes]);
                    odd.store_slice(&mut values[2 * lane + lanes..][..lanes]);
                },
            );
        }
    }

    /// Moves every pair on by a line.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, shape: Shape) {
        self.bin += LINE;
        for bins in &mut self.bins {
            let wrapped = i32x8::load_array(simd, *bins) - (shape.period - LINE) as i32;
            *bins = (wrapped + ((wrapped >> 31) & shape.period as i32)).to_array();
        }
    }

    /// Finishes the transposition of the `BLOCK` bins that start `first` bins into the line.
    /// Returns a vector for each bin, with one row in each lane.
    #[inline(always)]
    fn block<S: Simd, const BLOCK: usize>(&self, simd: S, first: usize) -> [S::i32s; BLOCK] {
        let lanes = S::i32s::LEN;
        let mut block = [S::i32s::splat(simd, 0); BLOCK];
        for part in 0..BLOCK / lanes {
            let mut square = [block[0]; LINE];
            for pair in 0..lanes / 2 {
                let values = &self.values[pair][2 * (first + part * lanes)..];
                square[pair] = S::i32s::from_slice(simd, &values[..lanes]);
                square[pair + lanes / 2] = S::i32s::from_slice(simd, &values[lanes..2 * lanes]);
            }
            transpose::<S, 1>(&mut square);
            block[part * lanes..][..lanes].copy_from_slice(&square[..lanes]);
        }
        block
    }
}

/// Searches the wanted rows of the transform whose quarters' rows are `parts`. `sums` is the
/// boxcars' scratch memory. `BLOCK` must be a line or half a line, and a multiple of the number of
/// lanes.
#[inline(always)]
pub fn search<S: Simd, const BLOCK: usize>(
    simd: S,
    task: &mut Task,
    parts: &[Row],
    zeros: Row,
    sums: &mut [i32],
    pace: &mut Pace,
) {
    let (shape, lanes, rows) = (Shape::new(task.bins), S::i32s::LEN, parts.len());
    let Range { start, end } = task.wanted;
    let numbers = pair::number(rows, start)..pair::number(rows, end - 1) + 1;
    let mut boxcars = Boxcars::<S, BLOCK>::new(simd, shape, task.widths, sums);
    let mut recipes = Recipes::new(simd, shape, rows, numbers.start);
    let mut lines = Lines {
        values: [[0; 2 * LINE]; PAIRS],
        bins: [[0; PAIRS]; 3],
        bin: 0,
        pairs: [recipes.pair(0, parts); PAIRS],
        ahead: [[std::ptr::null(); 2]; PAIRS],
    };
    let mut weighed = start;
    for number in numbers.clone().step_by(lanes / 2) {
        let offset = (number - numbers.start) % BATCH;
        if offset == 0 && number > numbers.start {
            recipes = Recipes::new(simd, shape, rows, number);
        }
        let count = (lanes / 2).min(numbers.end - number);
        lines.bin = 0;
        for index in 0..count {
            let mut pair = recipes.pair(offset + index, parts);
            pair.fill_gaps(rows, zeros);
            for (bins, bin) in lines.bins.iter_mut().zip(pair.bins()) {
                bins[index] = bin as i32;
            }
            lines.pairs[index] = pair;
            for (quarter, ahead) in (index % 2 * 2..).zip(&mut lines.ahead[index]) {
                *ahead = recipes.ahead(offset + count - 1, quarter, 1 + index / 2, parts);
            }
            lines.make(simd, index);
        }
        let mut bin = 0;
        while bin < boxcars.bins() {
            if BLOCK < LINE {
                boxcars.feed(lines.block::<S, BLOCK>(simd, 0), bin, || ());
                bin += BLOCK;
                if bin == boxcars.bins() {
                    break;
                }
            }
            let block = lines.block::<S, BLOCK>(simd, LINE - BLOCK);
            lines.advance(simd, shape);
            let mut left = 0..if lines.bin < shape.period { count } else { 0 };
            boxcars.feed(
                block,
                bin,
                #[inline(always)]
                || {
                    if let Some(index) = left.next() {
                        lines.make(simd, index);
                    }
                },
            );
            for index in left {
                lines.make(simd, index);
            }
            bin += BLOCK;
        }

        let firsts = &recipes.rows[offset..][..count];
        let (first, last) = (firsts[0] as usize, firsts[count - 1] as usize + 1);
        let whole = first >= start && last < end && last + 1 - first == lanes;
        let totals = boxcars.finish(
            #[inline(always)]
            |width, best| {
                let column = &mut *task.best[width];
                if whole {
                    return best.store_slice(&mut column[first - start..][..lanes]);
                }
                for (lane, &best) in best.as_slice().iter().enumerate().take(2 * count) {
                    let row = firsts[lane / 2] as usize + lane % 2;
                    if (start..end).contains(&row) {
                        column[row - start] = best;
                    }
                }
            },
        );
        // The last row is not done until the end, because an overlapping pair may make it again.
        let done = if number + count == numbers.end {
            end
        } else {
            last
        };
        if done == end || (done - weighed) * task.widths.len() > UNWEIGHED {
            task.weigh(weighed..done, totals[0]);
            weighed = done;
        }
        pace.count(lanes * shape.stride * task.widths.len().div_ceil(LINE));
    }
}
