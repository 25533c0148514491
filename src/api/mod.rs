//! The library's interface, whose names `lib.rs` exports.
//!
//! It has types of its own, so that the inner crates can change without breaking a caller. A struct
//! or enum that may grow is `non_exhaustive`.

mod candidates;
mod findings;
mod follow_up;
mod forecast;
mod options;
mod orbit;
mod periodogram;
mod plan;
mod pulses;
mod runner;
mod source;
mod span;

pub use candidates::{Candidate, Candidates, Estimate, Flag, Fold, KnownPulsar, Sifting};
pub use findings::{Findings, Peak};
pub use follow_up::{CandidateFile, FollowUp};
pub use options::{ByteOrder, Format, Ifs, Options, Refdm, Science};
pub use orbit::Orbit;
pub use periodogram::Periodogram;
pub use plan::Plan;
pub use pulses::{Pulse, PulseFile, PulseSource, Pulses};
pub use runner::Runner;
pub use source::Source;
pub use span::Span;
