//! The inner loops of pulsefold's CPU engine: one transform, from samples to best boxcar sums.
//!
//! They are a crate of their own so that they are optimised in every profile and compiled once.
//! Nothing here is a stable interface.

mod boxcars;
mod columns;
mod hint;
mod leaf;
mod pace;
mod pair;
mod rows;
mod task;
mod top;
mod transpose;
pub mod tree;
mod walk;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

pub use hint::prefetch_far;
use pace::Pace;
pub use rows::LINE;
use rows::{Shape, Store};
pub use task::{Task, Weigh};
use walk::Walk;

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
