//! The digest, the high points and the quartiles of a unit's scores.

use std::ops::Range;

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
    vectorised!(context, bisect(scores))
}

/// Bisects on the value, for all three ranks in each pass. Counting is all vector work and moves
/// nothing, which makes it several times faster than partitioning.
#[inline(always)]
fn bisect(scores: &[i32]) -> Quartiles {
    let wanted = quartile_ranks(scores.len()).map(|rank| rank as u32 + 1);
    let (mut lowest, mut highest) = (i32::MAX, i32::MIN);
    for &score in scores {
        (lowest, highest) = (lowest.min(score), highest.max(score));
    }
    let (mut low, mut high) = ([lowest; 3], [highest; 3]);
    while low != high {
        let middle = [0, 1, 2].map(|q| low[q] + (high[q] - low[q]) / 2);
        let (mut a, mut b, mut c) = (0_u32, 0_u32, 0_u32);
        for &score in scores {
            a = a.wrapping_add(u32::from(score <= middle[0]));
            b = b.wrapping_add(u32::from(score <= middle[1]));
            c = c.wrapping_add(u32::from(score <= middle[2]));
        }
        for (q, count) in [a, b, c].into_iter().enumerate() {
            // With just the wanted count at or below it, the middle parts the two ranks: done.
            low[q] = if count <= wanted[q] {
                middle[q] + i32::from(count < wanted[q])
            } else {
                low[q]
            };
            high[q] = if count >= wanted[q] {
                middle[q]
            } else {
                high[q]
            };
        }
    }
    let mut quartiles = [[0; 2]; 3];
    for q in 0..3 {
        let (mut below, mut above, mut count) = (i32::MIN, highest, 0_u32);
        for &score in scores {
            below = below.max(if score <= low[q] { score } else { i32::MIN });
            above = above.min(if score > low[q] { score } else { i32::MAX });
            count = count.wrapping_add(u32::from(score <= low[q]));
        }
        quartiles[q] = [below, if count > wanted[q] { below } else { above }];
    }
    quartiles
}
