//! From the user's files to a job and the samples that it searches.
//!
//! A [`Request`] becomes an [`Outline`] from the headers alone, and the outline becomes a job and
//! its [`Data`] by reading the samples. `docs/input.md` says what is assumed on the way.

mod data;
mod detect;
mod filterbank;
mod flat;
mod notes;
mod outline;
mod quantise;
mod request;
mod scan;
mod series;
pub mod simulate;
mod steps;
mod store;
#[cfg(test)]
mod tests;

pub use data::{Channels, Data};
pub use outline::Outline;
pub use request::*;

/// No quantised sample is larger in magnitude.
pub const SAMPLE_LIMIT: i32 = 1 << 23;
