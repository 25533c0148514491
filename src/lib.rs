//! A Fast Folding Algorithm pulsar search that gives the same bits on every machine.
//!
//! The interface is the command line; `docs/architecture.md` describes the modules. Imports run
//! one way, down this list: `cli`; `deploy`; `supervisor` and `candidates`; `engine`; `devices`
//! and `input`; `result` and `plan`; `job` and `formats`.

mod cli;
mod deploy;
mod exit;
mod supervisor;

pub use cli::main;
