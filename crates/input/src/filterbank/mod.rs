//! Preparing a filterbank: from a telescope's files to the channels that the engines dedisperse.
//!
//! The files are joined into a `Recording`, and a `FilterbankPlan` says what to keep of it. Then
//! they are read twice. Short stretches, called probes, measure each channel's level and noise
//! (`bandpass`). One whole pass sums spectra in time, subtracts the levels, divides by the noise
//! and removes RFI (`clean`), and requantises the result into the spool (`spool`).
//!
//! The arithmetic is IEEE addition, multiplication, division and square roots in a fixed order, so
//! the spool is the same on every machine.

mod bandpass;
mod clean;
mod dms;
mod file;
mod masking;
mod plan;
mod prepare;
mod reader;
mod recording;
mod spool;

pub use dms::default_highest_dm;
pub use file::SpectraFile;
pub use plan::FilterbankPlan;
pub use prepare::prepare;
#[cfg(test)]
pub use reader::Reader;
pub use recording::Recording;
