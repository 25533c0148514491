//! The plan of a search for single pulses. `docs/single-pulses.md` describes the method.
//!
//! A tier's time is cut into *blocks* (`trials`). At each DM a block is dedispersed in two stages
//! (`delays`) and then *scanned* with boxcars (`scan`).

mod delays;
mod scan;
mod significance;
mod trials;

pub use delays::Delays;
pub use scan::{CELL, Key, LEVELS, REACH, RUN, SEGMENT, Scan, WIDTHS};
pub use significance::PulseSignificance;
pub use trials::{Blocks, PulseTrial, PulseTrials, rungs};
