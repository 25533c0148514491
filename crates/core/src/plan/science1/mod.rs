//! The rules of science 1: its limits, its costs, and every integer that steers its engines.
//!
//! Science 1 is released. Nothing in this folder may change a byte of a result.

mod conditioning;
mod cost;
mod limits;
mod notch;
mod range;
mod scoring;
mod series;

pub use conditioning::{Baseline, Normalisation, Resampling, dedispersed_shift};
pub(super) use cost::trial_cost;
pub(super) use limits::check;
pub use notch::Notch;
pub use range::{Downsampling, RangePlan, Segments, Transform};
pub use scoring::{Factor, MapDownsamplings, ScoredRange};
pub use series::SeriesPlan;
