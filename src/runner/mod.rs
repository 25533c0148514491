//! What every way of computing trials has in common.
//!
//! A [`TrialRunner`] computes a work unit's trials, enters them in a [`Progress`], and answers to a
//! [`Host`]. [`InProcess`] does so on this process's threads. The other runner is the supervisor's
//! pool of workers.

mod background;
mod checkpoint;
mod host;
mod in_process;
mod progress;
mod target;
mod trial_runner;

pub use background::Background;
pub use checkpoint::Owner;
pub use host::{Halt, Host, Request, Stage, Status, TICK, Watcher};
pub use in_process::InProcess;
pub use progress::Progress;
pub use target::{Target, thread_pool};
pub use trial_runner::{Outcome, TrialRunner, Work, chunk_seconds};
