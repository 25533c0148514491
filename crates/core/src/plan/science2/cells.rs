//! The cells of trial periods from which peaks are picked.

use crate::job::{SearchRange, Shape};
use crate::plan::science1::RangePlan;

/// Cells in one Fourier bin, unless a range would then have too many.
const PER_FOURIER_BIN: usize = 8;
/// The most cells in a range. An engine hands over one score for each, so this bounds its work.
const MOST: usize = 1 << 15;

/// The plan of a checked range, for a series that has already been reduced to `shape`.
pub fn range_plan(range: &SearchRange, shape: Shape) -> RangePlan {
    let plan = RangePlan::new(range, shape);
    // A drift of one whole turn, which is one Fourier bin, takes as many rows as there are bins.
    let rows = (range.ffa.bins_min / PER_FOURIER_BIN).max(plan.rows.div_ceil(MOST));
    RangePlan {
        segments: None,
        cell: Some(rows.max(1)),
        ..plan
    }
}
