//! The screen's boxcars on a bundle's middle row, and that row's share of the digest.
//!
//! Sums wrap at 16 bits, so no threshold is taken above 2^14. A sum that overflows then has a half
//! that has already passed, and no bundle that should pass is missed.

use fearless_simd::prelude::*;

use super::memory::{Room, WIDEST, load, store};
use super::task::Task;

pub struct Screen {
    /// For widths of 1, 2, 4 ... bins.
    thresholds: Vec<i16>,
    /// The values in a row, and in one of its bins.
    len: usize,
    unit: usize,
    /// Where the middle row goes. The sums of its boxcars alternate between there and `spare`.
    pub middle: *mut i16,
    spare: *mut i16,
}

impl Screen {
    /// The scratch memory that `new` takes for rows of `len` values.
    pub fn room(len: usize) -> usize {
        2 * (2 * len + 3 * WIDEST)
    }

    /// For rows that have `unit` values in a bin.
    pub fn new(task: &Task, unit: usize, room: &mut Room) -> Screen {
        let narrow = |&sum: &i32| sum.clamp(i16::MIN.into(), 1 << 14) as i16;
        let len = task.size.bins * unit;
        Screen {
            thresholds: task.thresholds.iter().map(narrow).collect(),
            len,
            unit,
            middle: room.take(2 * len + 2 * WIDEST),
            spare: room.take(2 * len + 2 * WIDEST),
        }
    }

    /// The lanes in which a boxcar passes. `highest` has the highest single bins of all the rows.
    /// Each sweep along the middle row doubles the width twice.
    #[inline(always)]
    pub fn passes<S: Simd>(&self, simd: S, highest: S::i16s) -> S::mask16s {
        let (len, lanes) = (self.len, S::i16s::LEN);
        let mut passed = highest.simd_ge(self.thresholds[0]);
        let (mut row, mut spare, mut width) = (self.middle, self.spare, self.unit);
        for thresholds in self.thresholds[1..].chunks(2) {
            let (mut twos, mut fours) = (
                S::i16s::splat(simd, i16::MIN),
                S::i16s::splat(simd, i16::MIN),
            );
            // SAFETY: no boxcar is wider than half a row, so all of this stays within the two rows
            // and two vectors that each buffer has. A row is at least a vector long.
            unsafe {
                for place in (0..(2 * thresholds.len() - 1) * width).step_by(lanes) {
                    store::<S>(row.add(len + place), load(simd, row.add(place)));
                }
                // The last vector overlaps the one before it, so that it ends with the row.
                let mut place = 0;
                loop {
                    let at = row.add(place.min(len - lanes));
                    let two = load(simd, at) + load(simd, at.add(width));
                    twos = twos.max(two);
                    if thresholds.len() == 2 {
                        let four =
                            two + load(simd, at.add(2 * width)) + load(simd, at.add(3 * width));
                        fours = fours.max(four);
                        store::<S>(spare.add(place.min(len - lanes)), four);
                    }
                    place += lanes;
                    if place >= len {
                        break;
                    }
                }
            }
            passed |= twos.simd_ge(thresholds[0]);
            if let Some(&threshold) = thresholds.get(1) {
                passed |= fours.simd_ge(threshold);
            }
            (row, spare, width) = (spare, row, 4 * width);
        }
        passed
    }
}

/// The squares of the even lanes, and those of the odd ones.
#[inline(always)]
pub fn squares<S: Simd>(values: S::i16s) -> [S::i32s; 2] {
    let pairs = S::i32s::from_bytes(values.to_bytes());
    let (even, odd) = ((pairs << 16) >> 16, pairs >> 16);
    [even * even, odd * odd]
}
