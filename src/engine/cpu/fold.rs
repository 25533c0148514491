//! Folding and scoring one transform.
//!
//! The tree is walked depth first, two levels at a step, so that all but the top steps work in
//! cache. The top step's rows are never stored: each is summed and scored as it is made.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::{Context, room};
use crate::plan::Factor;
use crate::plan::tree::Term;

/// One transform, and where its scores go.
pub struct Task<'a> {
    pub samples: &'a [i32],
    pub bins: usize,
    pub widths: &'a [u32],
    pub factors: &'a [Factor],
    /// The rows to score.
    pub wanted: Range<usize>,
    /// For each width, a place for each wanted row.
    pub scores: Vec<&'a mut [i32]>,
}

/// Values in a cache line. Every row starts on one.
const LINE: usize = 16;
/// Values worked on between two looks at whether the run is suspended.
const BETWEEN_PAUSES: usize = 1 << 18;

pub fn run(context: Context, task: &mut Task) {
    thread_local!(static SCRATCH: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) });
    (context.pause)();
    SCRATCH.with_borrow_mut(|scratch| {
        dispatch!(context.isa.level, simd => choose_chunk(simd, context, task, scratch));
    });
}

/// Long rows take several vectors for each step of their wrapping indices; short ones would waste
/// too much of their last chunk.
#[inline(always)]
fn choose_chunk<S: Simd>(simd: S, context: Context, task: &mut Task, scratch: &mut Vec<i32>) {
    match (task.bins >= 128, S::i32s::LEN) {
        (false, _) => Folder::<S, 1>::new(simd, context, task.bins).transform(task, scratch),
        (true, 16) => Folder::<S, 2>::new(simd, context, task.bins).transform(task, scratch),
        (true, _) => Folder::<S, 4>::new(simd, context, task.bins).transform(task, scratch),
    }
}

/// Works on rows in chunks of `VECTORS` vectors. A stored row goes on into its own start for one
/// chunk, so a chunk can be loaded from any bin without wrapping.
#[derive(Clone, Copy)]
struct Folder<'a, S: Simd, const VECTORS: usize> {
    simd: S,
    context: Context<'a>,
    bins: usize,
    stride: usize,
    /// `2^64 / bins` rounded up, for remainders without a division.
    inverse: u64,
}

impl<'a, S: Simd, const VECTORS: usize> Folder<'a, S, VECTORS> {
    const LANES: usize = S::i32s::LEN;
    const CHUNK: usize = VECTORS * Self::LANES;

    #[inline(always)]
    fn new(simd: S, context: Context<'a>, bins: usize) -> Self {
        let stride = (bins + Self::CHUNK).next_multiple_of(Self::LANES);
        Folder {
            simd,
            context,
            bins,
            stride,
            inverse: u64::MAX / bins as u64 + 1,
        }
    }

    #[inline(always)]
    fn transform(self, task: &mut Task, scratch: &mut Vec<i32>) {
        let rows = task.samples.len() / self.bins;
        let widest = task.widths[task.widths.len() - 1] as usize;
        // A running sum reaches past the profile's end by the widest boxcar.
        let pitch = (self.bins + widest + 2 * Self::CHUNK).next_multiple_of(LINE);
        // Scoring lags a few short rows behind, or its loads would wait for the stores just made.
        let together = (1024 / pitch).max(1);
        let len = together * pitch + (rows + rows / 3 + 32) * self.stride;
        let scratch = room(scratch, len + LINE);
        let skip = scratch.as_ptr().align_offset(4 * LINE).min(LINE);
        let (sums, scratch) = scratch[skip..].split_at_mut(together * pitch);
        let (parts, scratch) = scratch.split_at_mut(rows * self.stride);
        self.fold_quarters(task.samples, rows, parts, scratch);

        let mut total = 0;
        for first in task.wanted.clone().step_by(together) {
            if first * self.bins % BETWEEN_PAUSES < together * self.bins {
                (self.context.pause)();
            }
            let batch = first..task.wanted.end.min(first + together);
            for (row, sum) in batch.clone().zip(sums.chunks_exact_mut(pitch)) {
                let [a, b, c, d] = Term::root(rows, row).quarters();
                match rows {
                    2 => self.running_sum(parts, [b, d], sum),
                    3 => self.running_sum(parts, [b, c, d], sum),
                    _ => self.running_sum(parts, [a, b, c, d], sum),
                }
            }
            // Every row has the same total.
            total = sums[self.bins - 1];
            for sum in sums.chunks_exact_mut(pitch).take(batch.len()) {
                self.repeat(sum, widest + Self::LANES, total);
            }
            for (row, sum) in batch.zip(sums.chunks_exact(pitch)) {
                self.boxcars(sum, task.widths, &mut task.scores, row - task.wanted.start);
            }
        }
        for (scores, factor) in task.scores.iter_mut().zip(task.factors) {
            for score in scores.iter_mut() {
                *score = factor.score(*score, total);
            }
        }
    }

    /// Puts the transform of each quarter of a block in that quarter's rows of `out`.
    #[inline(always)]
    fn fold_quarters(self, samples: &[i32], rows: usize, out: &mut [i32], scratch: &mut [i32]) {
        for Term { first, rows, .. } in Term::root(rows, 0).quarters() {
            let (samples, out) = (
                &samples[first * self.bins..],
                &mut out[first * self.stride..],
            );
            match rows {
                0 => {}
                1 => self.copy_row(samples, out),
                _ => self.fold(samples, rows, out, scratch),
            }
        }
    }

    fn fold(&self, samples: &[i32], rows: usize, out: &mut [i32], scratch: &mut [i32]) {
        self.simd.vectorize(
            #[inline(always)]
            || {
                let (parts, scratch) = scratch.split_at_mut(rows * self.stride);
                self.fold_quarters(samples, rows, parts, scratch);
                let large = rows * self.bins > BETWEEN_PAUSES;
                for row in 0..rows {
                    if large && row % 256 == 0 {
                        (self.context.pause)();
                    }
                    let out = &mut out[row * self.stride..][..self.stride];
                    let [a, b, c, d] = Term::root(rows, row).quarters();
                    match rows {
                        2 => self.add_rows(parts, [b, d], out),
                        3 => self.add_rows(parts, [b, c, d], out),
                        _ => self.add_rows(parts, [a, b, c, d], out),
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn copy_row(self, samples: &[i32], out: &mut [i32]) {
        let (samples, out) = (&samples[..self.bins], &mut out[..self.stride]);
        if self.bins < Self::CHUNK {
            out.iter_mut()
                .zip(samples.iter().cycle())
                .for_each(|(out, sample)| *out = *sample);
            return;
        }
        let last = self.bins - Self::CHUNK;
        for (out, chunk) in out
            .chunks_exact_mut(Self::CHUNK)
            .zip(samples.chunks_exact(Self::CHUNK))
        {
            self.copy_chunk(chunk, out);
        }
        self.copy_chunk(&samples[last..], &mut out[last..]);
        self.copy_chunk(samples, &mut out[self.bins..]);
    }

    #[inline(always)]
    fn copy_chunk(self, from: &[i32], to: &mut [i32]) {
        for vector in 0..VECTORS {
            self.load(from, vector * Self::LANES)
                .store_slice(&mut to[vector * Self::LANES..][..Self::LANES]);
        }
    }

    #[inline(always)]
    fn load(self, values: &[i32], first: usize) -> S::i32s {
        S::i32s::from_slice(self.simd, &values[first..first + Self::LANES])
    }

    /// Hands `store` each vector of the sum of `terms`, in order, with its place in `out`.
    #[inline(always)]
    fn gather<const TERMS: usize>(
        self,
        parts: &[i32],
        terms: [Term; TERMS],
        out: &mut [i32],
        mut store: impl FnMut(S::i32s, &mut [i32]),
    ) {
        let mut rows = [parts; TERMS];
        let mut bins = [0; TERMS];
        for term in 0..TERMS {
            let Term {
                first, row, shift, ..
            } = terms[term];
            rows[term] = &parts[(first + row) * self.stride..][..self.stride];
            let fraction = self.inverse.wrapping_mul(shift as u64);
            bins[term] = ((u128::from(fraction) * self.bins as u128) >> 64) as usize;
        }
        // The first term is never shifted, so it never wraps.
        let mut bin = 0;
        while bin < self.bins {
            let out = &mut out[bin..bin + Self::CHUNK];
            bins[0] = bin;
            let mut chunks = rows;
            for term in 0..TERMS {
                // SAFETY: a row is `stride >= self.bins + CHUNK` long, and the bin is under
                // `self.bins`. It starts as a remainder; where a step can be taken, `CHUNK` is
                // under `self.bins`, so one subtraction brings it back.
                chunks[term] =
                    unsafe { rows[term].get_unchecked(bins[term]..bins[term] + Self::CHUNK) };
                let next = bins[term] + Self::CHUNK;
                bins[term] = next.min(next.wrapping_sub(self.bins));
            }
            for vector in 0..VECTORS {
                let mut sum = self.load(chunks[0], vector * Self::LANES);
                for chunk in &chunks[1..] {
                    sum += self.load(chunk, vector * Self::LANES);
                }
                store(sum, &mut out[vector * Self::LANES..][..Self::LANES]);
            }
            bin += Self::CHUNK;
        }
    }

    #[inline(always)]
    fn add_rows<const TERMS: usize>(self, parts: &[i32], terms: [Term; TERMS], out: &mut [i32]) {
        self.gather(
            parts,
            terms,
            out,
            #[inline(always)]
            |sum, out| sum.store_slice(out),
        );
        self.repeat(out, Self::CHUNK, 0);
    }

    #[inline(always)]
    fn running_sum<const TERMS: usize>(self, parts: &[i32], terms: [Term; TERMS], out: &mut [i32]) {
        // Each lane sums the window of one vector's length that ends at it, by doubling. Adding the
        // last vector's running sum then completes it, with no lane waiting on another.
        let zero = S::i32s::splat(self.simd, 0);
        let (mut last, mut running) = ([zero; 4], zero);
        self.gather(
            parts,
            terms,
            out,
            #[inline(always)]
            |values, out| {
                let mut window = values;
                macro_rules! double {
                    ($($step:literal: $shift:literal),*) => {{$(
                        let earlier = last[$step].slide::<$shift>(window);
                        last[$step] = window;
                        window += earlier;
                    )*}};
                }
                match Self::LANES {
                    4 => double!(0: 3, 1: 2),
                    8 => double!(0: 7, 1: 6, 2: 4),
                    16 => double!(0: 15, 1: 14, 2: 12, 3: 8),
                    _ => unreachable!("vectors have 128, 256 or 512 bits"),
                }
                running += window;
                running.store_slice(out);
            },
        );
    }

    /// Carries `row` on for `len` values past its last bin, each `gain` above the one a turn before.
    #[inline(always)]
    fn repeat(self, row: &mut [i32], len: usize, gain: i32) {
        if self.bins < Self::LANES {
            for bin in 0..len {
                row[self.bins + bin] = row[bin].wrapping_add(gain);
            }
            return;
        }
        for vector in 0..len.div_ceil(Self::LANES) {
            let bin = vector * Self::LANES;
            (self.load(row, bin) + gain).store_slice(&mut row[self.bins + bin..][..Self::LANES]);
        }
    }

    /// Puts the best boxcar sum of each width at `place` in its column.
    #[inline(always)]
    fn boxcars(
        self,
        sum: &[i32],
        mut widths: &[u32],
        mut columns: &mut [&mut [i32]],
        place: usize,
    ) {
        while !widths.is_empty() {
            let done = match widths.len() {
                1 => self.best::<1>(sum, widths, columns, place),
                2 => self.best::<2>(sum, widths, columns, place),
                3 => self.best::<3>(sum, widths, columns, place),
                4 | 8 => self.best::<4>(sum, widths, columns, place),
                5 | 9 | 10 => self.best::<5>(sum, widths, columns, place),
                6 | 11 | 12 => self.best::<6>(sum, widths, columns, place),
                _ => self.best::<7>(sum, widths, columns, place),
            };
            (widths, columns) = (&widths[done..], &mut columns[done..]);
        }
    }

    /// Does the first `WIDTHS` widths, which is as many as there are registers for.
    #[inline(always)]
    fn best<const WIDTHS: usize>(
        self,
        sum: &[i32],
        widths: &[u32],
        columns: &mut [&mut [i32]],
        place: usize,
    ) -> usize {
        let len = self.bins.next_multiple_of(Self::LANES);
        let starts = &sum[..len];
        let mut ends = [starts; WIDTHS];
        for width in 0..WIDTHS {
            ends[width] = &sum[widths[width] as usize..][..len];
        }
        // The least of start - end, since that order lets x86 subtract straight from memory.
        let mut least = [S::i32s::splat(self.simd, i32::MAX); WIDTHS];
        for vector in 0..len / Self::LANES {
            let lanes = vector * Self::LANES..(vector + 1) * Self::LANES;
            let start = S::i32s::from_slice(self.simd, &starts[lanes.clone()]);
            for width in 0..WIDTHS {
                // SAFETY: each of `ends` is as long as `starts`, which has these lanes.
                let end = unsafe { ends[width].get_unchecked(lanes.clone()) };
                least[width] = least[width].min(start - S::i32s::from_slice(self.simd, end));
            }
        }
        for width in 0..WIDTHS {
            columns[width][place] = least[width].reduce_min().wrapping_neg();
        }
        WIDTHS
    }
}
