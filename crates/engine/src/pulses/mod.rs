//! What all engines share of the search for single pulses.
//!
//! An engine is given a `block` of a filterbank, or blocks of a series, and returns the keys of their
//! cells (`stage`). `thin` makes a trial's detections of those, and `example` is the known-answer
//! test.

mod block;
mod example;
mod stage;
mod thin;

pub use block::{Block, series_blocks};
pub use example::{Example, Size};
pub use stage::{PulseEngine, pieces, summary_of};
pub use thin::Found;
