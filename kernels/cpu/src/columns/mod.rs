//! Transforms of many short rows, whose upper levels are stored with the rows along the vectors.
//!
//! A short row fills its vectors badly, and has as much bookkeeping as a long one. So above the
//! smallest blocks a transform is stored as columns: one for each bin, with a value for each row.
//!
//! Neighbouring rows shift their tails by different amounts, so the lanes of a vector would need
//! different columns. A *shear* undoes that: row `s` of a block with shear `k` is stored rotated
//! left by `k s` bins. If the block's quarters have the shears `4 k` to `4 k + 3`, then rows `s`
//! and `s + 4` read the same columns of each quarter, from consecutive rows. So the rows are made
//! in *groups* of four, with consecutive groups in the lanes of a vector. The whole transform has a
//! shear of 0, so its rows come out unrotated.

mod block;
mod step;
mod top;
mod walk;

pub use top::{fold, room};

use crate::rows::LINE;

/// The most rows in a block that is folded as rows.
const SMALL: usize = 256;
/// Rows of this many bins or more fill their vectors well enough without columns.
const LONG: usize = 128;

/// Whether columns are the quicker way for this transform. It must be large enough for its top two
/// steps to be made in columns, and small enough for an offset to fit in 31 bits.
pub fn suit(bins: usize, rows: usize) -> bool {
    (LINE..LONG).contains(&bins) && rows > 4 * SMALL && rows * bins <= 1 << 30
}
