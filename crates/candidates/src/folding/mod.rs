//! Folds the data at a candidate's period, and measures the pulse.
//!
//! The search works in integers on a grid of periods. Here one period at a time is folded exactly,
//! in floating point. `samples` supplies the data, `fold` folds them, `profile` measures the folded
//! rows, and `refine` uses all three to fit a cluster's parameters.

mod estimate;
pub mod fold;
mod folded;
pub mod profile;
pub mod refine;
pub mod samples;

pub use estimate::Estimate;
pub use folded::Folded;
