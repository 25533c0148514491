//! The best score of each cell of trial periods.

use std::ops::Range;

use rayon::prelude::*;

use super::context::Context;
use super::isa::vectorised;
use crate::stages::Point;

/// About this many trial periods are taken at a time, so that their best scores stay in cache.
const PIECE: usize = 2048;

/// For each cell of `cell` trial periods whose best score is above `floor`, the index of that
/// score's width and its point, by increasing row. `scores` has a column of `rows` for each width.
pub fn best(
    context: Context,
    scores: &[i32],
    rows: Range<usize>,
    cell: usize,
    floor: i32,
) -> Vec<(usize, Point)> {
    let columns = || scores.chunks(rows.len());
    let span = PIECE.next_multiple_of(cell);
    let in_piece = |piece: usize| {
        let first = rows.start.max(piece * span) - rows.start;
        let mut highest = vec![floor; rows.end.min((piece + 1) * span) - rows.start - first];
        vectorised!(context, {
            for column in columns() {
                for (highest, &score) in highest.iter_mut().zip(&column[first..]) {
                    *highest = score.max(*highest);
                }
            }
        });
        let mut found: Vec<Point> = Vec::new();
        for (row, &score) in (rows.start + first..).zip(&highest) {
            if score > floor {
                let point = Point(row as u32, score);
                match found.last_mut() {
                    Some(last) if last.0 as usize / cell < row / cell => found.push(point),
                    Some(last) if last.1 < score => *last = point,
                    Some(_) => {}
                    None => found.push(point),
                }
            }
        }
        let with_width = move |point: Point| {
            let index = point.0 as usize - rows.start;
            let width = columns().position(|column| column[index] == point.1);
            (width.unwrap_or(0), point)
        };
        found.into_iter().map(with_width)
    };
    let pieces = rows.start / span..rows.end.div_ceil(span);
    pieces.into_par_iter().flat_map_iter(in_piece).collect()
}
