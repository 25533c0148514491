//! Turns the peaks of a search into one candidate for each pulsar, and writes the files that
//! describe the candidates.
//!
//! [`sift`] returns the candidates as values. [`write_files`] and [`table`] present them.
//!
//! The crate has five parts, and each imports only those above it in this list:
//!
//! - `folding` folds the data at a cluster's period, and fits period, acceleration and DM.
//! - `follow_up` knows the barycentre and the catalogue.
//! - `sifting` clusters the peaks, finds the harmonics, and chooses the clusters to fold and report.
//! - `pulses` makes events of a search for single pulses, in [`sift_pulses`].
//! - `output` makes the table, the CSV and JSON files, the plots, the report, and the files for other
//!   programs.
//!
//! Those for periods use the types in `cluster`. In science 2, `spectrum` finds the birdies at DM 0 for a
//! note and for the report.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

#![deny(missing_docs)]

mod cluster;
mod dispersion;
mod folding;
mod follow_up;
mod output;
mod pulses;
mod sifting;
mod spectrum;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use folding::{Estimate, Folded};
pub use follow_up::{FollowUp, Frame, HandOver, Known, Timing};
pub use output::{
    Export, check_hand_over, export, pulse_table, survey_report, table, without_formulas,
    write_files,
};
pub use pulses::{Event, Period, Pulses, Reason, Source, sift_pulses};
pub use sifting::{Candidate, Flag, Note, Sifted, Spun, Wanted, fold_given, sift};
