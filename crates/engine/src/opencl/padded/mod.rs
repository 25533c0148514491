//! Driving `kernels/padded`, which folds and screens the transforms of science 2 for pairs of trials.
//!
//! `layout` fits a variant to a range and gives each transform its kernels, whose butterflies
//! `butterfly` writes. `passes` lists the launches of a chunk, `screener` runs them, and `report`
//! checks and decodes what comes back.

mod butterfly;
mod layout;
mod passes;
mod report;
mod screener;
mod wide;

pub use layout::{Layout, class_of};
pub use passes::largest;
pub use screener::{ChunkKey, Screener};
pub use wide::wide_profiles;
