//! The search itself: three engines, and the loop that drives any of them.
//!
//! [`Search`] is the way in. It hands a job's trials to *engine threads* (`schedule`), each of which
//! owns one engine and takes its series through the stages of the search (`stages`). A trial is
//! scored in *chunks*, runs of trial periods, after each of which it can be saved and resumed
//! (`trial`). The engines are `reference`, which is slow and obvious, `cpu` and `opencl`. All three
//! give the same integers, and [`audit`] says how a device is held to that while it works.
//! A trial of a series that has been packed (`packing`) runs through many `templates`.
//! The search for single `pulses` has stages and a schedule of its own, on the same engines.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod arithmetic;
pub mod audit;
mod boxcars;
mod bright;
mod cpu;
mod known_answer;
mod lock;
pub mod memory;
mod observer;
mod opencl;
mod packing;
mod peaks;
mod planning;
mod pulse_schedule;
mod pulses;
mod reference;
mod schedule;
mod screened;
mod search;
mod self_test;
mod stages;
mod templates;
#[cfg(test)]
mod tests;
mod timings;
mod trial;
mod whitened;

pub use cpu::Isa;
pub use observer::Observer;
pub use opencl::{Overrides, Variant};
pub use packing::pack_series;
pub use search::{Backend, Periodogram, Search, conditioned_series};
pub use self_test::{code_paths, self_test};
pub use timings::Timings;
pub use trial::TrialState;
pub use whitened::{PowerSpectrum, Whitened, Whiteners, raw_series, raw_series_group, whiten};
