//! Folding and scoring one transform.
//!
//! The tree is walked depth first, two levels at a step, so that all but the top steps work in
//! cache. The top step's rows are never stored: they are scored a strip at a time as they are made.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::boxcars::Boxcars;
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
/// Bins of the top step's rows that are made at a time.
const STRIP: usize = 128;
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
        let sizes = [
            Self::LANES * STRIP,
            Boxcars::<S>::room(self.bins, task.widths),
            (rows + rows / 3 + 32) * self.stride,
        ];
        let scratch = room(scratch, sizes.iter().sum::<usize>() + LINE);
        let skip = scratch.as_ptr().align_offset(4 * LINE).min(LINE);
        let (strip, scratch) = scratch[skip..].split_at_mut(sizes[0]);
        let (sums, scratch) = scratch.split_at_mut(sizes[1]);
        let (parts, scratch) = scratch.split_at_mut(rows * self.stride);
        self.fold_quarters(task.samples, rows, parts, scratch);

        let mut boxcars = Boxcars::new(self.simd, self.bins, task.widths, sums);
        let mut total = 0;
        for first in task.wanted.clone().step_by(Self::LANES) {
            if first * self.bins % BETWEEN_PAUSES < Self::LANES * self.bins {
                (self.context.pause)();
            }
            let batch = first..task.wanted.end.min(first + Self::LANES);
            match rows {
                2 => self.make_rows::<2>(parts, rows, batch.clone(), strip, &mut boxcars),
                3 => self.make_rows::<3>(parts, rows, batch.clone(), strip, &mut boxcars),
                _ => self.make_rows::<4>(parts, rows, batch.clone(), strip, &mut boxcars),
            }
            // Every row has the same total.
            total = boxcars.finish(&mut task.scores, first - task.wanted.start, batch.len());
        }
        for (scores, factor) in task.scores.iter_mut().zip(task.factors) {
            for score in scores.iter_mut() {
                *score = factor.score(*score, total);
            }
        }
    }

    /// Feeds `boxcars` the rows `batch` of a transform of `rows` rows.
    #[inline(always)]
    fn make_rows<const TERMS: usize>(
        self,
        parts: &[i32],
        rows: usize,
        batch: Range<usize>,
        strip: &mut [i32],
        boxcars: &mut Boxcars<S>,
    ) {
        let mut cursors = [Cursor {
            rows: [parts; TERMS],
            bins: [0; TERMS],
        }; LINE];
        let cursors = &mut cursors[..batch.len()];
        for (cursor, row) in cursors.iter_mut().zip(batch) {
            *cursor = self.cursor(parts, rows, row);
        }
        for first in (0..self.bins).step_by(STRIP) {
            let len = STRIP.min(self.bins - first);
            for (cursor, out) in cursors.iter_mut().zip(strip.chunks_exact_mut(STRIP)) {
                *cursor = self.gather(*cursor, len, out);
            }
            boxcars.feed::<STRIP>(strip, first..first + len);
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
                    match rows {
                        2 => self.add_rows(self.cursor::<2>(parts, rows, row), out),
                        3 => self.add_rows(self.cursor::<3>(parts, rows, row), out),
                        _ => self.add_rows(self.cursor::<4>(parts, rows, row), out),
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

    /// The start of row `row` of a block of `rows` rows, which has `TERMS` quarters with any rows.
    #[inline(always)]
    fn cursor<const TERMS: usize>(
        self,
        parts: &[i32],
        rows: usize,
        row: usize,
    ) -> Cursor<'_, TERMS> {
        let [a, b, c, d] = Term::root(rows, row).quarters();
        let terms = match TERMS {
            2 => [b, d, d, d],
            3 => [b, c, d, d],
            _ => [a, b, c, d],
        };
        let mut cursor = Cursor {
            rows: [parts; TERMS],
            bins: [0; TERMS],
        };
        for (
            term,
            Term {
                first, row, shift, ..
            },
        ) in terms.into_iter().enumerate().take(TERMS)
        {
            cursor.rows[term] = &parts[(first + row) * self.stride..][..self.stride];
            let fraction = self.inverse.wrapping_mul(shift as u64);
            cursor.bins[term] = ((u128::from(fraction) * self.bins as u128) >> 64) as usize;
        }
        cursor
    }

    /// Sums the next `len` bins, and the rest of their last chunk, into `out`.
    #[inline(always)]
    fn gather<'c, const TERMS: usize>(
        self,
        mut cursor: Cursor<'c, TERMS>,
        len: usize,
        out: &mut [i32],
    ) -> Cursor<'c, TERMS> {
        for out in out[..len.next_multiple_of(Self::CHUNK)].chunks_exact_mut(Self::CHUNK) {
            let mut chunks = cursor.rows;
            for (term, chunk) in chunks.iter_mut().enumerate() {
                let bin = cursor.bins[term];
                // SAFETY: a row is `stride >= self.bins + CHUNK` long, and the bin is under
                // `self.bins`. It starts as a remainder, and is used again only if `CHUNK` is
                // under `self.bins`, when one subtraction brings it back. The first term has no
                // shift, so it ends with the row.
                *chunk = unsafe { chunk.get_unchecked(bin..bin + Self::CHUNK) };
                let next = bin + Self::CHUNK;
                cursor.bins[term] = if term == 0 {
                    next
                } else {
                    next.min(next.wrapping_sub(self.bins))
                };
            }
            for vector in 0..VECTORS {
                let mut sum = self.load(chunks[0], vector * Self::LANES);
                for chunk in &chunks[1..] {
                    sum += self.load(chunk, vector * Self::LANES);
                }
                sum.store_slice(&mut out[vector * Self::LANES..][..Self::LANES]);
            }
        }
        cursor
    }

    /// Makes a stored row, with its start repeated after its end.
    #[inline(always)]
    fn add_rows<const TERMS: usize>(self, cursor: Cursor<TERMS>, out: &mut [i32]) {
        self.gather(cursor, self.bins, out);
        if self.bins < Self::CHUNK {
            for bin in 0..Self::CHUNK {
                out[self.bins + bin] = out[bin];
            }
        } else {
            let (row, rest) = out.split_at_mut(self.bins);
            self.copy_chunk(row, rest);
        }
    }
}

/// The stored rows that add up to one row, and the bin that each has come to.
#[derive(Clone, Copy)]
struct Cursor<'a, const TERMS: usize> {
    rows: [&'a [i32]; TERMS],
    bins: [usize; TERMS],
}
