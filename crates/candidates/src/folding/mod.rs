//! Folds the data at a candidate's period, and measures the pulse.
//!
//! The search works in integers on a grid of periods. Here one period at a time is folded exactly,
//! in floating point. `samples` supplies the data, `fold` folds them, `profile` measures the folded
//! rows, and `refine` uses all three to fit a cluster's parameters. `model` subtracts a signal,
//! and `cube` folds for an archive.
//!
//! Science 2 starts from `raw` series and folds `subbands` for many candidates at once. It also
//! measures `persistence` and the `chance` that bursts made a pulse, finds the `true_period`, and
//! puts a bright pulsar's `pulses` back. It fits an `orbit` where the search tried several.

pub mod chance;
pub mod cube;
mod estimate;
pub mod fold;
mod folded;
pub mod fourier;
pub mod model;
pub mod orbit;
pub mod persistence;
pub mod profile;
pub mod pulses;
pub mod raw;
pub mod refine;
pub mod samples;
pub mod subbands;
pub mod true_period;

pub use estimate::Estimate;
pub use folded::Folded;
