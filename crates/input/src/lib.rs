//! From the user's files, or samples in memory, to a job and the samples that it searches.
//!
//! A [`Request`] becomes an [`Outline`] from the headers alone. Loading the outline reads the
//! samples, and gives the finished job and its [`Data`]. Time series are searched where they lie.
//! A filterbank is first cleaned and reduced into a file that is called the spool.
//!
//! To add a format, write its reader in `pulsefold_formats`, recognise it in `detect`, and describe
//! its samples as a `SeriesFile` or a `SpectraFile`.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod accelerations;
pub mod allowed;
pub mod barycentre;
mod channels;
mod cleaning;
mod data;
mod defaults;
mod detect;
mod dm_bounds;
mod filterbank;
mod folding;
mod hashed_noise;
mod inputs;
mod jump;
pub mod kepler;
mod ladder;
mod median;
mod memory;
pub mod orbits;
mod outline;
mod packed;
pub mod picture;
mod provenance;
mod pulse_options;
mod pulse_series;
mod quantise;
mod reading;
mod request;
mod rounding;
mod same_observation;
mod scan;
mod series;
mod settings;
mod sigproc_file;
pub mod simulate;
mod source;
mod span;
mod stamp;
mod store;
#[cfg(test)]
mod tests;
mod thresholds;
pub mod untouched;
mod version;
mod warnings;
mod zap;

pub use pulsefold_core::samples::SAMPLE_LIMIT;

pub use channels::Channels;
pub use cleaning::{Burst, ChannelRecord, Cleaning, MaskMap, RestoredChannels};
pub use data::Data;
pub use folding::FEWEST_SAMPLES;
pub use memory::{InMemory, MemoryFilterbank, MemorySeries};
pub use outline::Outline;
pub use packed::{PackedSpool, packed_spool};
pub use provenance::Provenance;
pub use request::{ByteOrder, Flags, Format, Ifs, Preparation, Refdm, Request, ToFold, UsageError};
pub use source::{pulse_spool, remove_spools};
pub use span::Span;
