//! What several crates of pulsefold need and none owns: text as people type it, bounds on a value,
//! files that are written whole or not at all, large buffers, equal parts of a length, and a flag
//! that cancels work.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

pub mod bounds;
pub mod cancel;
pub mod files;
pub mod pages;
pub mod share;
pub mod text;
