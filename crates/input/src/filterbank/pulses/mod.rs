//! Preparing a filterbank for single pulses. It keeps its time resolution, and nothing is clipped.
//!
//! The files are read twice. The first pass finds each channel's level and noise through time, and the
//! channels that are loud again and again (`levels`). The second stores the rest (`write`). Then
//! undispersed bursts are found in what was stored (`bursts`) and taken out of it (`undispersed`).
//! `tiers` chooses the trial DMs.

mod bursts;
mod levels;
mod plan;
mod summed;
mod tiers;
mod undispersed;
mod write;

pub use plan::PulsePlan;
