//! A Fast Folding Algorithm pulsar search that gives the same bits on every machine.
//!
//! A search takes four steps, and the `pulsefold` command takes the same four:
//!
//! 1. A [`Source`] names files, or holds samples in memory.
//! 2. [`Source::plan`] reads the headers, checks the [`Options`] and gives a [`Plan`].
//! 3. [`Plan::search`] computes the plan's trials with a [`Runner`] and gives [`Findings`].
//! 4. The findings hold the [`Peak`]s, and sift them into [`Candidates`].
//!
//! ```no_run
//! use pulsefold::{Options, Runner, Source};
//!
//! let mut options = Options::default();
//! options.dm = Some((0.0..=500.0).into());
//! let plan = Source::files(["obs.fil"]).plan(&options)?;
//! let findings = plan.search(&Runner::cpu())?;
//! for candidate in findings.candidates()?.iter() {
//!     println!("{:.6} s, S/N {:.1}", candidate.period, candidate.snr);
//! }
//! # Ok::<(), pulsefold::Error>(())
//! ```
//!
//! The library is safe to use inside another program. It prints nothing, catches no signal, leaves
//! rayon's global pool alone, and starts a process or loads OpenCL only if the [`Runner`] says so.
//! Notes and warnings go to the [`log`] crate.
//!
//! This crate is the stable interface. The `pulsefold_*` crates that it is built from are not.

#![deny(missing_docs)]

// Each of these may import only those that are listed after it.
mod cli;

mod api;

mod pipeline;

mod deploy;
mod run_options;

mod supervisor;

mod runner;

mod exit;

mod error;

pub use api::{
    ByteOrder, Candidate, CandidateFile, Candidates, Estimate, Findings, Flag, Fold, FollowUp,
    Format, Ifs, KnownPulsar, Options, Orbit, Peak, Periodogram, Plan, Pulse, PulseFile,
    PulseSource, Pulses, Refdm, Runner, Science, Sifting, Source, Span,
};
pub use cli::main;
pub use error::{Error, ErrorKind, Result};
pub use runner::{Stage, Status};
