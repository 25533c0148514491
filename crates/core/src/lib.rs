//! What a search is, what it will compute and what it found, as plain data with stored forms.
//!
//! A [`job::Job`] holds everything that decides the numbers. Checking it gives a [`CheckedJob`], and
//! a [`WorkUnit`] is some of that job's trials. [`plan`] turns a job into the integers that steer an
//! engine, and [`result`] holds what comes back. Nothing here opens a file or starts a thread.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod checked;
pub mod job;
pub mod plan;
pub mod result;
pub mod samples;
mod science;
mod work_unit;

pub use checked::CheckedJob;
pub use science::Science;
pub use work_unit::{MAX_WORK_UNIT_BYTES, WorkUnit};
