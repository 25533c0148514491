//! The OpenCL engine. A trial stays on the device from its samples to its peaks.
//!
//! `run` gets a device ready: it works out what the trials need (`demands`), and picks kernels that
//! work (`choose`, `tune`, `session`). `engine` then implements the stages through `dedisperse`,
//! `condition` and `scores`. A `variant` is fitted to a range by `layout`, and `passes` lists the
//! launches of a chunk. `padded` does the work of those three for science 2. `pulses` is the search for single
//! pulses. What the host and the kernels must agree on is in `kernels` and `records`.

mod choose;
mod chunk_cache;
mod condition;
mod dedisperse;
mod demands;
mod device;
mod engine;
mod kernels;
mod layout;
#[cfg(test)]
mod offline;
mod padded;
mod padded_layout;
mod passes;
mod program;
mod pulses;
mod queue;
mod records;
mod run;
mod scores;
mod session;
mod table;
mod tune;
mod variant;
mod whiten;

#[cfg(test)]
pub use choose::test_around;
pub use choose::{Overrides, choose_kernels};
pub use demands::Demands;
pub use pulses::OpenClPulses;
pub use run::{run, run_pulses};
pub use session::Session;
pub use variant::Variant;
