//! A Fast Folding Algorithm pulsar search that gives the same bits on every machine.
//!
//! The interface is the command line; `docs/architecture.md` describes the modules. Imports run
//! one way, down this list: `cli`; `deploy`; `supervisor` and `candidates`; `engine`; `devices`
//! and `input`; `result` and `plan`; `job` and `formats`.

mod candidates;
mod cli;
mod deploy;
mod devices;
mod engine;
mod exit;
mod files;
mod formats;
mod input;
mod job;
mod pages;
mod plan;
mod process;
mod result;
mod supervisor;

pub use cli::main;
