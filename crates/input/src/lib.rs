//! From the user's files to a job and the samples that it searches.
//!
//! A [`Request`] becomes an [`Outline`] from the headers alone, and the outline becomes a job and
//! its [`Data`] by reading the samples. `docs/input.md` says what is assumed on the way.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

pub mod allowed;
mod data;
mod detect;
mod filterbank;
mod flat;
mod memory;
mod notes;
mod outline;
mod quantise;
mod request;
mod scan;
mod series;
pub mod simulate;
mod span;
mod steps;
mod store;
#[cfg(test)]
mod tests;

pub use data::{Channels, Data};
pub use memory::{InMemory, MemoryFilterbank, MemorySeries};
pub use outline::Outline;
pub use pulsefold_core::samples::SAMPLE_LIMIT;
pub use request::{Flags, Format, Ifs, Preparation, Request, UsageError};
pub use span::Span;
