//! The rules of science 2, where they differ from those of science 1.
//!
//! A series is reduced to the resolution that the search needs (`reduction`) and transformed
//! (`fourier`). From a summary of its spectrum the host works out a gain for every frequency
//! (`filter`), which flattens the `continuum`, caps strong lines and notches `birdies`. The series
//! is transformed back, cut to 16 bits (`quantiser`) and folded on a padded tree (`range`). Only the
//! rows that pass a `screen` are scored, and peaks are picked from cells of them.

mod birdies;
mod continuum;
mod filter;
pub mod fourier;
mod quantiser;
mod range;
mod reduction;
mod screen;
mod spectrum;
#[cfg(test)]
mod tests;
mod whitening;

pub use continuum::Continuum;
pub use filter::{Filter, Gain, Lines};
pub use quantiser::{Quantiser, Requantiser};
pub use range::BUNDLE_ROWS;
pub(super) use range::range_plan;
pub use reduction::{Extent, Ramp, Reduction};
pub use screen::Screen;
pub use spectrum::{Level, Spectrum};
pub use whitening::Whitening;
