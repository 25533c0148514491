//! Transforms of many short rows, with the upper levels' rows along the vectors.
//!
//! A short row fills its vectors badly, and has as much bookkeeping as a long one. So above the
//! smallest blocks a transform is stored as columns: one for each bin, with a value for each row.
//!
//! Neighbouring rows shift their tails by different amounts, which would part the lanes. A shear
//! undoes that: row `s` of a block with shear `k` is stored rotated left by `k s`. If its quarters
//! have the shears `4 k` to `4 k + 3`, every fourth row takes the same columns of them, and the
//! next row of each. The whole transform has no shear.

mod block;
mod step;
mod top;
mod walk;

pub use top::{fold, room};

use crate::rows::LINE;

/// The most rows in a block that is folded as rows.
const SMALL: usize = 256;
/// Rows of this many bins fill their vectors well enough.
const LONG: usize = 128;

/// Whether columns are the quicker way. The top two steps must be theirs, and places must fit in
/// 31 bits.
pub fn suit(bins: usize, rows: usize) -> bool {
    (LINE..LONG).contains(&bins) && rows > 4 * SMALL && rows * bins <= 1 << 30
}
