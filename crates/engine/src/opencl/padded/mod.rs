//! Driving `kernels/padded`, which folds and screens the transforms of science 2 for pairs of trials.
//!
//! `padded_layout` has given each transform its kernels. `passes` lists the launches of a chunk,
//! `screener` runs them, and `report` checks and decodes what comes back.

mod passes;
mod report;
mod screener;
mod wide;

pub use passes::largest;
pub use screener::{ChunkKey, Screener};
pub use wide::wide_profiles;
