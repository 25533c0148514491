//! The rules of science 2, where they differ from those of science 1.
//!
//! A series is reduced to the resolution that the search needs (`reduction`) and transformed
//! (`fourier`). From a summary of its spectrum the host works out a gain for every frequency
//! (`filter`), which flattens the `continuum`, caps strong lines and notches `birdies`. The series
//! is transformed back, and folded and scored as in science 1. Peaks are picked from cells of trial
//! periods (`cells`).

mod birdies;
mod cells;
mod continuum;
mod filter;
pub mod fourier;
mod reduction;
mod spectrum;
#[cfg(test)]
mod tests;
mod whitening;

pub(super) use cells::range_plan;
pub use continuum::Continuum;
pub use filter::{Filter, Gain, Lines};
pub use reduction::{Extent, Ramp, Reduction};
pub use spectrum::{Level, Spectrum};
pub use whitening::Whitening;
