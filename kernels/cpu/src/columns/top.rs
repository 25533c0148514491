//! The top two steps, which are made a little at a time so that their rows stay in cache.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::block::{Block, Layout, MARGIN};
use super::step::{Sources, Traffic};
use super::walk::{self, Walk};
use crate::boxcars::{self, Boxcars};
use crate::hint::prefetch;
use crate::pace::Pace;
use crate::rows::{LINE, Shape};
use crate::task::Task;

/// How many bins the boxcars are fed at a time.
const BLOCK: usize = 8;

/// The rows of the whole transform's quarters are made in a window that slides along them. This is
/// how many rows it moves at a time. The window is `MARGIN` rows longer than that.
fn stride(bins: usize) -> usize {
    ((1 << 14) / bins).next_multiple_of(MARGIN)
}

/// The sizes of the five areas of scratch memory: the boxcars' sums, a tile of the top step's rows,
/// the window, the parts of all four quarters, and what the walk needs to make those parts.
fn sizes(bins: usize, rows: usize, widths: &[u32]) -> [usize; 5] {
    let shape = Shape::new(bins);
    let quarter = Block::whole(rows).quarter(0, shape);
    [
        boxcars::room(widths),
        (bins + BLOCK) * 4 * LINE,
        bins * Layout::new(stride(bins) + MARGIN).pitch,
        4 * bins * quarter.layout().pitch,
        walk::room(shape, quarter.most),
    ]
}

/// How many values of scratch memory `fold` needs.
pub fn room(bins: usize, rows: usize, widths: &[u32]) -> usize {
    sizes(bins, rows, widths).iter().sum()
}

/// Does what `crate::fold` does, for a task that columns suit.
#[inline(always)]
pub fn fold<S: Simd>(simd: S, task: &mut Task, room: &mut [i32], pace: &mut Pace) {
    let (bins, Range { start, end }) = (task.bins, task.wanted.clone());
    let (shape, whole) = (Shape::new(bins), Block::whole(task.samples.len() / bins));
    let [sums, tile, window, parts, _] = sizes(bins, whole.rows, task.widths);
    let (sums, room) = room.split_at_mut(sums);
    let (tile, room) = room.split_at_mut(tile);
    let (window, room) = room.split_at_mut(window);
    let (parts, room) = room.split_at_mut(parts);
    let each = parts.len() / 4;
    let mut walk = Walk {
        simd,
        shape,
        samples: task.samples,
        sources: Sources::new(shape),
    };
    for (index, parts) in parts.chunks_exact_mut(each).enumerate() {
        walk.quarters(whole.quarter(index, shape), parts, room, pace);
    }

    let (sources, stride, pitch) = (&mut walk.sources, stride(bins), 4 * S::i32s::LEN);
    let layout = Layout::new(stride + MARGIN);
    let mut boxcars = Boxcars::<S, BLOCK>::new(simd, shape, task.widths, sums);
    let (mut row, mut total) = (start, 0);
    while row < end {
        // Group `g` reads the quarters' rows on either side of row `g`, so the groups keep away
        // from the window's edges.
        let origin = (row / 4).saturating_sub(LINE) / MARGIN * MARGIN;
        let stop = end.min(4 * (origin + LINE + stride));
        for (index, parts) in parts.chunks_exact(each).enumerate() {
            let (rows, out) = (origin..stop / 4 + 2, &mut window[index * layout.extent..]);
            sources.step(
                simd,
                (whole.quarter(index, shape), parts),
                rows,
                (out, layout.pitch),
                Traffic::In,
                pace,
            );
        }
        for groups in whole.patterns() {
            let rows = row.max(4 * groups.start)..stop.min(4 * groups.end);
            if rows.is_empty() {
                continue;
            }
            sources.find(simd, whole, layout, groups.start);
            for first in (rows.start / pitch * pitch..rows.end).step_by(pitch) {
                sources.add(
                    simd,
                    &window[LINE + first / 4 - origin..],
                    tile,
                    pitch,
                    Traffic::Cached,
                );
                tile.copy_within(..(boxcars.bins() - bins) * pitch, bins * pitch);
                total = search(simd, &mut boxcars, tile, first, &rows, task);
                pace.count(pitch * bins);
            }
        }
        task.weigh(row..stop, total);
        row = stop;
    }
}

/// Searches those of `rows` that are in a tile. Each column of the tile is four vectors, which hold
/// the rows from `first` on. Returns the total of a row's bins.
#[inline(always)]
fn search<S: Simd>(
    simd: S,
    boxcars: &mut Boxcars<S, BLOCK>,
    tile: &[i32],
    first: usize,
    rows: &Range<usize>,
    task: &mut Task,
) -> i32 {
    let (lanes, pitch, start) = (S::i32s::LEN, 4 * S::i32s::LEN, task.wanted.start);
    let mut total = 0;
    for vector in 0..4 {
        let first = first + vector * lanes;
        let rows = first.max(rows.start)..rows.end.min(first + lanes);
        if rows.is_empty() {
            continue;
        }
        let mut bin = 0;
        while bin < boxcars.bins() {
            let tile = &tile[bin * pitch + vector * lanes..][..(BLOCK - 1) * pitch + lanes];
            let mut block = [S::i32s::splat(simd, 0); BLOCK];
            for (column, values) in block.iter_mut().enumerate() {
                *values = S::i32s::from_slice(simd, &tile[column * pitch..][..lanes]);
            }
            boxcars.feed(block, bin, || ());
            bin += BLOCK;
        }
        let totals = boxcars.finish(
            #[inline(always)]
            |width, best| {
                let out = &mut task.best[width][rows.start - start..rows.end - start];
                prefetch(out.as_ptr().wrapping_add(4 * LINE));
                if out.len() == lanes {
                    best.store_slice(out);
                } else {
                    out.copy_from_slice(&best.as_slice()[rows.start - first..][..out.len()]);
                }
            },
        );
        total = totals[rows.start - first];
    }
    total
}
