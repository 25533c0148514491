//! The transform of science 2: 16-bit samples on the padded tree, with the screen.
//!
//! A step of radix r joins r neighbouring blocks. Its row `s r + q` is the sum of their rows `s`,
//! with that of block `j` rotated by `j s` bins and by a small shift that depends only on `q` and
//! `j`. So a step is one rotation for each input, and then a fixed *butterfly* (`butterfly`,
//! `step`). The last step makes the rows of a *bundle*. It stores only the middle one, which
//! `screen` searches.
//!
//! Long rows lie along the vectors (`rows`). Short ones would leave many lanes idle, so each lane
//! gets a row of its own instead (`columns`, `transpose`).

mod butterfly;
mod columns;
mod memory;
mod rows;
mod screen;
mod step;
mod task;
mod transpose;

use fearless_simd::{Level, dispatch};

use self::memory::{Room, SLACK};
pub use self::task::{MARGIN, Passed, Requantiser, Size, Task};
use crate::pace::Pace;

/// Rows of fewer bins than this are folded in columns.
const SHORT: usize = 96;

/// How many values of scratch memory [`fold`] needs for a transform of this size.
pub fn room(size: Size) -> usize {
    2 * SLACK
        + match size.bins < SHORT {
            true => columns::room(size),
            false => rows::room(size),
        }
}

/// Computes the transform with the instruction set `level`, and returns its digest: the wrapping
/// sum over the bundles of (2 × the bundle's number + 1) × the sum of its middle row's squares.
///
/// `scratch` must hold at least [`room`] values, whose contents do not matter. `pause` is called
/// after every 2^18 or so values that are made, or after every few rows if those hold more.
pub fn fold(level: Level, task: &mut Task, scratch: &mut [i16], pause: &dyn Fn()) -> u32 {
    task.check();
    let (room, pace) = (Room::new(scratch), &mut Pace { pause, work: 0 });
    match task.size.bins < SHORT {
        true => dispatch!(level, simd => columns::fold(simd, task, room, pace)),
        false => dispatch!(level, simd => rows::fold(simd, task, room, pace)),
    }
}
