//! Preparing a filterbank: from a telescope's files to the channels that the engines dedisperse.
//!
//! The files are joined into a `Recording`, and a `FilterbankPlan` says what to keep of it. Then
//! they are read twice. Short stretches, called probes, measure each channel's level and noise. One
//! whole pass sums spectra in time, subtracts the levels, divides by the noise, removes RFI, and
//! requantises the result (`packer`) into the spool (`spool`).
//!
//! Reading marks what the files lack, whether they say so or hold `dropouts`. The probes also show
//! `jumps` in level or gain.
//!
//! Science 1 removes only the RFI that the user names (`bandpass`, `clean`, `spooler`). Science 2
//! finds it by itself (`rfi`). The search for single `pulses` has a spool and a cleaning of its own.
//!
//! The arithmetic is IEEE addition, multiplication, division and square roots in a fixed order, so
//! the spool is the same on every machine.

mod bandpass;
mod clean;
mod dms;
mod dropouts;
mod file;
mod jumps;
mod masking;
mod memory;
mod packer;
mod plan;
mod prepare;
mod pulses;
mod reader;
mod recording;
mod removed;
mod rfi;
mod spool;
mod spooler;
mod stored;
mod stretches;
mod sweep;

pub use dms::default_highest_dm;
pub use file::SpectraFile;
pub use memory::memory;
pub use plan::FilterbankPlan;
pub use prepare::prepare;
pub use pulses::PulsePlan;
#[cfg(test)]
pub use reader::Reader;
pub use recording::Recording;
#[cfg(test)]
pub use stored::measure_dropouts;
#[cfg(test)]
pub use sweep::Sweep;
