//! The inner loops of pulsefold's CPU engine: one transform, from samples to best boxcar sums.
//!
//! They are a crate of their own so that they are optimised in every profile and compiled once.
//! Nothing here is a stable interface.

mod boxcars;
mod columns;
mod hint;
mod leaf;
mod pair;
mod rows;
mod top;
mod transpose;
pub mod tree;
mod walk;

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

pub use hint::prefetch_far;
pub use rows::LINE;
use rows::{Shape, Store};
use walk::Walk;

/// Is given a width's number, a first row, the best sums from that row on while they are still in
/// cache, and the total of a row, which is the same for all. It sees each sum once, in the order of
/// the rows, and may change it.
pub type Weigh<'a> = dyn FnMut(usize, usize, &mut [i32], i32) + 'a;

/// One transform, and where its results go.
pub struct Task<'a> {
    /// Two or more rows.
    pub samples: &'a [i32],
    pub bins: usize,
    /// The first is 1, and all are under `bins`.
    pub widths: &'a [u32],
    /// The rows to search: one or more.
    pub wanted: Range<usize>,
    /// For each width, a place for the best boxcar sum of each wanted row.
    pub best: Vec<&'a mut [i32]>,
    pub weigh: &'a mut Weigh<'a>,
}

impl Task<'_> {
    fn weigh(&mut self, rows: Range<usize>, total: i32) {
        let places = rows.start - self.wanted.start..rows.end - self.wanted.start;
        for (width, best) in self.best.iter_mut().enumerate() {
            (self.weigh)(width, rows.start, &mut best[places.clone()], total);
        }
    }
}

/// The values of scratch memory that `fold` needs.
pub fn room(bins: usize, rows: usize, widths: &[u32]) -> usize {
    LINE + match columns::suit(bins, rows) {
        true => columns::room(bins, rows, widths),
        false => boxcars::room(widths) + Store::room(Shape::new(bins), rows),
    }
}

/// Fills `task.best`. It calls `pause` after every 2^18 or so values made or searched, or
/// after every few rows if those have more.
pub fn fold(level: Level, task: &mut Task, scratch: &mut [i32], pause: &dyn Fn()) {
    let rows = task.samples.len() / task.bins;
    assert!((2..1 << 30).contains(&rows) && !task.wanted.is_empty() && task.wanted.end <= rows);
    let skip = scratch.as_ptr().align_offset(4 * LINE).min(LINE);
    let (room, pace) = (&mut scratch[skip..], &mut Pace { pause, work: 0 });
    match columns::suit(task.bins, rows) {
        true => dispatch!(level, simd => columns::fold(simd, task, room, pace)),
        false => dispatch!(level, simd => fold_as_rows(simd, task, room, pace)),
    }
}

#[inline(always)]
fn fold_as_rows<S: Simd>(simd: S, task: &mut Task, room: &mut [i32], pace: &mut Pace) {
    let (shape, rows) = (Shape::new(task.bins), task.samples.len() / task.bins);
    let (sums, room) = room.split_at_mut(boxcars::room(task.widths));
    let mut walk = Walk::new(simd, shape, task.samples, rows, room);
    let zeros = walk.store.zeros;
    let mut places = Vec::with_capacity(2 * rows);
    while places.len() < 2 * rows {
        let more = (2 * rows - places.len()).min(1 << 14);
        places.resize(places.len() + more, zeros);
        pace.count(2 * more);
    }
    let (parts, spare) = places.split_at_mut(rows);
    walk.quarters(0, parts, spare, pace);
    if const { S::i32s::LEN == LINE } {
        top::search::<S, LINE>(simd, task, parts, zeros, sums, pace)
    } else {
        top::search::<S, { LINE / 2 }>(simd, task, parts, zeros, sums, pace)
    }
}

/// Calls `pause` at even steps of work.
struct Pace<'a> {
    pause: &'a dyn Fn(),
    work: usize,
}

impl Pace<'_> {
    #[inline(always)]
    fn count(&mut self, values: usize) {
        self.work += values;
        if self.work > 1 << 18 {
            self.work = 0;
            (self.pause)();
        }
    }
}
