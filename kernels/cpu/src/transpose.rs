//! Turning a square of vectors over.

use fearless_simd::prelude::*;

use crate::rows::LINE;

/// Transposes the first vectors of `square`, as many as one has lanes, but for the first `DONE`
/// rounds. A round splits each two neighbours into their even and odd lanes, which go to the first
/// and second half of the square.
#[inline(always)]
pub fn transpose<S: Simd, const DONE: u32>(square: &mut [S::i32s; LINE]) {
    let half = S::i32s::LEN / 2;
    macro_rules! rounds {
        ($($round:literal)*) => {$(
            if const { DONE <= $round && $round < S::i32s::LEN.ilog2() } {
                let before = *square;
                for row in 0..half {
                    (square[row], square[row + half]) =
                        before[2 * row].deinterleave(before[2 * row + 1]);
                }
            }
        )*};
    }
    rounds!(0 1 2 3);
}
