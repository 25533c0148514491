//! What every way of computing trials has in common.
//!
//! A [`TrialRunner`] computes a work unit's trials, enters them in a [`Progress`], and answers to a
//! [`Host`]. [`InProcess`] does so on this process's threads. The other runner is the supervisor's
//! pool of workers.

mod background;
mod checkpoint;
mod host;
mod in_process;
mod portion;
mod progress;
mod shared_file;
mod target;
mod trial_runner;

pub use background::Background;
pub use checkpoint::Owner;
pub use host::{Halt, Host, Request, Stage, Status, TICK, Watcher};
pub use in_process::InProcess;
pub use portion::{Portion, Queue};
pub use progress::Progress;
pub use shared_file::SharedFile;
pub use target::{Target, thread_pool};
pub use trial_runner::{Outcome, TrialRunner, Work, add_timings, chunk_seconds};
