//! One step of two levels in the column layout, for as many groups of four rows as a vector has
//! lanes.

use std::ops::Range;

use fearless_simd::i32x16;
use fearless_simd::prelude::*;

use super::LONG;
use super::block::{Block, Layout, MARGIN};
use crate::hint::{prefetch, prefetch_far};
use crate::pace::Pace;
use crate::rows::{LINE, Shape};
use crate::tree::Term;

/// Which side of a step is likely to be out of the second-level cache, and so needs prefetching:
/// neither, the parts that it reads, or the rows that it writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Cached,
    In,
    Out,
}

/// The table of where a step reads, for one pattern.
///
/// For each bin, each of a group's four rows and each quarter, it holds the offset of the value in
/// the block's parts, minus the group's number and minus `LINE`. A caller adds both back by slicing
/// the parts, which lets a vector start up to `LINE` groups early, in the margin.
#[repr(align(64))]
pub struct Sources {
    places: [[i32; 16]; LONG],
    shape: Shape,
    /// The largest offset in `places`.
    reach: usize,
}

impl Sources {
    pub fn new(shape: Shape) -> Sources {
        Sources {
            places: [[0; 16]; LONG],
            shape,
            reach: 0,
        }
    }

    /// Makes `rows` of a block from its parts. The range must start at a multiple of `MARGIN`, and
    /// the rows just outside it are overwritten with meaningless values.
    ///
    /// In each column of `out`, which are `pitch` apart, the first row goes just after the margin.
    #[inline(never)]
    pub fn step<S: Simd>(
        &mut self,
        simd: S,
        (block, parts): (Block, &[i32]),
        rows: Range<usize>,
        (out, pitch): (&mut [i32], usize),
        traffic: Traffic,
        pace: &mut Pace,
    ) {
        simd.vectorize(
            #[inline(always)]
            move || {
                let (lanes, bins, mut last) = (S::i32s::LEN, self.shape.bins, usize::MAX);
                for pattern in block.patterns() {
                    let groups =
                        pattern.start.max(rows.start / 4)..pattern.end.min(rows.end.div_ceil(4));
                    if groups.is_empty() {
                        continue;
                    }
                    self.find(simd, block, block.layout(), groups.start);
                    // A pattern's first vector may start before the pattern does, and so gets those
                    // earlier groups wrong. The patterns are made from last to first, and the next
                    // one's last vector is placed to overwrite exactly those groups.
                    for first in (groups.start / lanes * lanes..groups.end).step_by(lanes) {
                        let first = last.min(first + LINE);
                        let (parts, out) = (&parts[first..], &mut out[4 * first - rows.start..]);
                        match traffic {
                            Traffic::Cached => self.add(simd, parts, out, pitch, Traffic::Cached),
                            Traffic::In => self.add(simd, parts, out, pitch, Traffic::In),
                            Traffic::Out => self.add(simd, parts, out, pitch, Traffic::Out),
                        }
                        pace.count(4 * lanes * bins);
                    }
                    last = groups.start + LINE - lanes;
                }
            },
        );
    }

    /// Fills the table for the pattern that `group` follows.
    #[inline(always)]
    pub fn find<S: Simd>(&mut self, simd: S, block: Block, layout: Layout, group: usize) {
        let (shape, Layout { extent, pitch }) = (self.shape, layout);
        let mut places = [0; 16];
        for (row, places) in (4 * group..).zip(places.chunks_exact_mut(4)) {
            for (index, term) in Term::root(block.rows, row).quarters().iter().enumerate() {
                let forward = block.shear * shape.wrap(row) + shape.wrap(term.shift);
                let back = (4 * block.shear + index) * (shape.bins - shape.wrap(term.row));
                let place = index * extent + MARGIN - LINE + term.row - group;
                places[index] = (shape.wrap(forward + back) * pitch + place) as i32;
            }
        }
        let (mut places, turn) = (
            i32x16::load_array(simd, places),
            (shape.bins * pitch) as i32,
        );
        let (mut lowest, mut highest) = (places, places);
        for entry in &mut self.places[..shape.bins] {
            *entry = places.to_array();
            (lowest, highest) = (lowest.min(places), highest.max(places));
            places -= turn - pitch as i32;
            places += (places >> 31) & turn;
        }
        assert!(lowest.reduce_min() >= 0);
        self.reach = highest.reduce_max() as usize;
    }

    /// Makes one vector of groups, and stores their rows at the start of every column of `out`.
    #[inline(always)]
    pub fn add<S: Simd>(
        &self,
        simd: S,
        parts: &[i32],
        out: &mut [i32],
        pitch: usize,
        traffic: Traffic,
    ) {
        let lanes = S::i32s::LEN;
        let parts = &parts[..self.reach + lanes];
        for (bin, places) in self.places[..self.shape.bins].iter().enumerate() {
            let mut rows = [S::i32s::splat(simd, 0); 4];
            for (index, &place) in places.iter().enumerate() {
                let place = place as u32 as usize;
                // SAFETY: `find` has checked that no place is negative and has set `reach` to the
                // largest, and `parts` goes on for a vector after that.
                let values = unsafe { parts.get_unchecked(place..place + lanes) };
                rows[index / 4] += S::i32s::from_slice(simd, values);
                // Over all the bins, any one row of a group reads every column of every quarter. So
                // prefetching for the last row is enough.
                if traffic == Traffic::In && index >= 12 {
                    prefetch_far(values.as_ptr().wrapping_add(3 * LINE - 1));
                }
            }
            let (even, odd) = (rows[0].interleave(rows[2]), rows[1].interleave(rows[3]));
            let (low, high) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
            let out = &mut out[bin * pitch..][..4 * lanes];
            for (index, values) in [low.0, low.1, high.0, high.1].iter().enumerate() {
                values.store_slice(&mut out[index * lanes..][..lanes]);
                prefetch(out.as_ptr().wrapping_add(4 * pitch + index * lanes));
                if traffic == Traffic::Out {
                    prefetch_far(out.as_ptr().wrapping_add(4 * LINE + index * lanes));
                }
            }
        }
    }
}
