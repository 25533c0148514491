//! The digest, the high points and the quartiles of a unit's scores.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::Context;
use super::isa::vectorised;
use crate::engine::arithmetic::{digest, quartile_ranks};
use crate::engine::interface::{Point, Quartiles, Summary};

/// Scores that a thread takes at a time.
const CHUNK: usize = 1 << 13;

/// `scores` is widths by `rows`.
pub fn summarise(context: Context, scores: &[i32], rows: Range<usize>, floor: i32) -> Summary {
    let chunk = |width: usize, index: usize, scores: &[i32]| {
        let first = (rows.start + index * CHUNK) as u32;
        let (sum, highest) = vectorised!(context, {
            let (mut sum, mut highest, mut row) = (0_u64, i32::MIN, first);
            for &score in scores {
                sum = sum.wrapping_add(digest(row, width as u32, score));
                highest = highest.max(score);
                row = row.wrapping_add(1);
            }
            (sum, highest)
        });
        let points = (first..).zip(scores).map(|(row, &score)| Point(row, score));
        (
            sum,
            if highest > floor {
                points.filter(|point| point.1 > floor).collect()
            } else {
                Vec::new()
            },
        )
    };
    let columns: Vec<Vec<(u64, Vec<Point>)>> = scores
        .par_chunks(rows.len())
        .enumerate()
        .map(|(width, column)| {
            (context.pause)();
            column
                .par_chunks(CHUNK)
                .enumerate()
                .map(|(index, scores)| chunk(width, index, scores))
                .collect()
        })
        .collect();
    Summary {
        digest: columns
            .iter()
            .flatten()
            .fold(0, |total, (sum, _)| total.wrapping_add(*sum)),
        points: columns
            .into_iter()
            .map(|column| column.into_iter().flat_map(|chunk| chunk.1).collect())
            .collect(),
    }
}

pub fn quartiles(context: Context, scores: &[i32]) -> Quartiles {
    (context.pause)();
    dispatch!(context.isa.level, simd => bisect(simd, scores))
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
    // A lane counts down from its number of scores, by a mask's -1 for each that is too high.
    let turns = (whole.len() / S::i32s::LEN + 1) as i32;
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
    for_each!(scores, {
        lowest = lowest.min(scores);
        highest = highest.max(scores.simd_lt(i32::MAX).select(scores, highest));
    });
    let highest = highest.reduce_max();
    let (mut low, mut high) = ([lowest.reduce_min(); 3], [highest; 3]);
    while (0..3).any(|q| low[q] < high[q]) {
        let (mut middle, mut counts) = ([0; 3], [splat(turns); 3]);
        for q in 0..3 {
            middle[q] = low[q] + (high[q] - low[q]) / 2;
        }
        for_each!(scores, {
            for (count, &middle) in counts.iter_mut().zip(&middle) {
                *count += scores.simd_gt(middle).to_vector();
            }
        });
        let [a, b, c] = counts;
        for (q, count) in [a.reduce_sum(), b.reduce_sum(), c.reduce_sum()].into_iter().enumerate() {
            // With just the wanted count at or below it, the middle parts the two ranks: done.
            let next = middle[q] + i32::from(count < wanted[q]);
            low[q] = select_unpredictable(count <= wanted[q], next, low[q]);
            high[q] = select_unpredictable(count >= wanted[q], middle[q], high[q]);
        }
    }
    let mut quartiles = [[0; 2]; 3];
    for q in 0..3 {
        let (mut below, mut above, mut count) = (splat(i32::MIN), splat(highest), splat(turns));
        for_each!(scores, {
            let over = scores.simd_gt(low[q]);
            below = over.select(below, below.max(scores));
            above = over.select(above.min(scores), above);
            count += over.to_vector();
        });
        let (below, tied) = (below.reduce_max(), count.reduce_sum() > wanted[q]);
        quartiles[q] = [below, if tied { below } else { above.reduce_min() }];
    }
    quartiles
}
