//! The quartiles of a segment's scores.

use std::hint::select_unpredictable;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::context::Context;
use crate::arithmetic::quartile_ranks;
use crate::stages::Quartiles;

/// The quartiles of `scores`, of which there is at least one.
pub fn find(context: Context, scores: &[i32]) -> Quartiles {
    (context.pause)();
    dispatch!(context.isa.level, simd => bisect(simd, scores))
}

/// Counts down from all the scores of a segment, with their padding, as comparisons pick some out.
#[derive(Clone, Copy)]
struct Count<S: Simd> {
    total: i32,
    lanes: S::i32s,
}

impl<S: Simd> Count<S> {
    #[inline(always)]
    fn new(simd: S, len: usize) -> Count<S> {
        Count {
            total: (len + 1).next_multiple_of(S::i32s::LEN) as i32,
            lanes: S::i32s::splat(simd, 0),
        }
    }

    /// Takes the picked lanes off the count. AVX-512's masks are bits, and in all others a picked
    /// lane is -1.
    #[inline(always)]
    fn drop(&mut self, picked: S::mask32s) {
        match S::i32s::LEN {
            16 => self.total -= picked.to_bitmask().count_ones() as i32,
            _ => self.lanes += picked.to_vector(),
        }
    }

    #[inline(always)]
    fn left(&self) -> i32 {
        self.total + self.lanes.reduce_sum()
    }
}

/// Bisects on the value, for all three ranks in each pass. Counting is all vector work and moves
/// nothing, which makes it several times faster than partitioning.
#[inline(always)]
fn bisect<S: Simd>(simd: S, scores: &[i32]) -> Quartiles {
    let wanted = quartile_ranks(scores.len()).map(|rank| rank as i32 + 1);
    let splat = |value: i32| S::i32s::splat(simd, value);
    let (whole, rest) = scores.split_at(scores.len() / S::i32s::LEN * S::i32s::LEN);
    // No score is as high as the padding.
    let mut last = splat(i32::MAX);
    last.as_mut_slice()[..rest.len()].copy_from_slice(rest);
    let all = Count::new(simd, scores.len());
    macro_rules! for_each {
        ($vector:ident, $body:block) => {
            for chunk in whole.chunks_exact(S::i32s::LEN) {
                let $vector = S::i32s::from_slice(simd, chunk);
                $body
            }
            let $vector = last;
            $body
        };
    }

    let (mut lowest, mut highest) = (splat(scores[0]), splat(scores[0]));
    for_each!(vector, {
        lowest = lowest.min(vector);
        highest = highest.max(vector.simd_lt(i32::MAX).select(vector, highest));
    });
    let highest = highest.reduce_max();
    let (mut low, mut high) = ([lowest.reduce_min(); 3], [highest; 3]);
    while (0..3).any(|q| low[q] < high[q]) {
        let mut middle = [0; 3];
        for q in 0..3 {
            middle[q] = low[q] + (high[q] - low[q]) / 2;
        }
        let mut counts = [all; 3];
        for_each!(vector, {
            for (count, &middle) in counts.iter_mut().zip(&middle) {
                count.drop(vector.simd_gt(middle));
            }
        });
        for (q, count) in counts.iter().enumerate() {
            let count = count.left();
            // If exactly the wanted count is at or below the middle, it lies between the two ranks,
            // and the search for this quartile ends.
            let next = middle[q] + i32::from(count < wanted[q]);
            low[q] = select_unpredictable(count <= wanted[q], next, low[q]);
            high[q] = select_unpredictable(count >= wanted[q], middle[q], high[q]);
        }
    }
    let mut quartiles = [[0; 2]; 3];
    for q in 0..3 {
        let (mut below, mut above) = (splat(i32::MIN), splat(highest));
        let mut count = all;
        for_each!(vector, {
            let over = vector.simd_gt(low[q]);
            below = over.select(below, below.max(vector));
            above = over.select(above.min(vector), above);
            count.drop(over);
        });
        let (below, repeated) = (below.reduce_max(), count.left() > wanted[q]);
        quartiles[q] = [below, if repeated { below } else { above.reduce_min() }];
    }
    quartiles
}
