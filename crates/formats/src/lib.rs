//! Readers and writers of the file formats of other programs.
//!
//! Each reader returns plain values in its format's own terms and knows nothing of a search.
//! `pulsefold_input` turns those values into a job.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

pub mod archive;
pub mod catalogue;
pub mod ephemeris;
mod fits;
pub mod npz;
pub mod presto;
pub mod psrfits;
pub mod rffa;
pub mod rfifind;
pub mod sigproc;
pub mod sky;
pub mod spectra;
pub mod telescopes;
#[cfg(test)]
mod tests;
pub mod zaplist;
