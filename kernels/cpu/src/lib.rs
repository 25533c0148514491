//! The inner loops of pulsefold's CPU engine: one transform, from samples to best boxcar sums,
//! and for science 2 the [`padded`] transform and the [`fourier`] transform that whitens a series.
//! The loops of the search for single [`pulses`] are here too.
//!
//! They are a crate of their own so that they are optimised in every profile and compiled once.
//! Nothing here is a stable interface.
//!
//! # The transform
//!
//! The samples are cut into *rows* of `bins` values. The Fast Folding Algorithm turns a *block* of
//! consecutive rows into as many folded profiles, which are also called rows: row `s` is the sum of
//! all the block's rows, each rotated so that the last has drifted by `s` bins. It does so by
//! halving. Each row of a block's transform is a row of the transform of its first half, the
//! *head*, plus a rotated row of the transform of its second half, the *tail*. [`tree`] says which.
//!
//! The loops take two such levels in one *step*, which halves the traffic to memory. So a row is the
//! sum of one row from each of the block's four *quarters*. The rows of the quarters' transforms
//! are the block's *parts*.
//!
//! | Levels | Module | Method |
//! |---|---|---|
//! | The lowest | `leaf` | Up to 16 rows in registers, straight from the samples |
//! | The middle | `walk`, `pair` | Depth first, two rows at a time, stored by `rows` |
//! | The top two | `top`, `boxcars` | Never stored: the rows are transposed and searched at once |
//!
//! A transform of many short rows keeps its upper levels in another layout; see `columns`.
//!
//! A *line* is a cache line of [`LINE`] values, a *lane* is one element of a SIMD vector, and *room*
//! is scratch memory, counted in values.

mod boxcars;
mod columns;
pub mod fourier;
mod hint;
mod leaf;
mod pace;
pub mod padded;
mod pair;
pub mod pulses;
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

/// How many values of scratch memory [`fold`] needs for a transform of this size.
pub fn room(bins: usize, rows: usize, widths: &[u32]) -> usize {
    LINE + match columns::suit(bins, rows) {
        true => columns::room(bins, rows, widths),
        false => boxcars::room(widths) + Store::room(Shape::new(bins), rows),
    }
}

/// Computes the transform with the instruction set `level`, and fills `task.best`.
///
/// `scratch` must hold at least [`room`] values, whose contents do not matter. `pause` is called
/// after every 2^18 or so values that are made or searched, or after every few rows if those hold
/// more.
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

/// Does what [`fold`] does, with each row's bins along the vectors.
#[inline(always)]
fn fold_as_rows<S: Simd>(simd: S, task: &mut Task, room: &mut [i32], pace: &mut Pace) {
    let (shape, rows) = (Shape::new(task.bins), task.samples.len() / task.bins);
    let (sums, room) = room.split_at_mut(boxcars::room(task.widths));
    let mut walk = Walk::new(simd, shape, task.samples, rows, room);
    let zeros = walk.store.zeros;
    // The table of the rows' addresses is filled in pieces, so that `pause` is called even while
    // the table of a huge transform is being made.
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
