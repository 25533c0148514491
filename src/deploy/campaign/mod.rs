//! A campaign: many beams that a daemon splits, sends to volunteers, merges and clears away.
//!
//! The [`journal`] records how far each beam is. How far each *task* is, is not recorded: it is
//! read from BOINC's database and from the results on disk. Every step can be repeated, so the
//! daemon may be killed at any moment.

pub mod add;
mod beam;
mod child;
pub mod daemon;
mod disk;
pub mod folder;
mod journal;
pub mod status;
mod steps;
mod tally;
