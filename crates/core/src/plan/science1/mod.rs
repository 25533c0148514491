//! The rules of science 1: every integer that steers its engines. Science 2 shares its
//! downsamplings and its running sum.
//!
//! Science 1 is released. Nothing in this folder may change a byte of a result.

mod conditioning;
mod notch;
mod range;
mod scoring;

pub use conditioning::{Baseline, Normalisation, dedispersed_shift};
pub use notch::Notch;
pub use range::{Downsampling, RangePlan, Segments, Transform};
pub(super) use range::{downsamplings, widths};
pub use scoring::{Factor, MapDownsamplings};
pub(super) use scoring::{Noise, factors};
