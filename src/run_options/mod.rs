//! The run options: where and how a job is computed. None of them changes a result.
//!
//! They come from the command line and, for a task, from a volunteer's option files.
//! [`RunOptions::choose`] turns them into the targets of a run, and [`Memory::fit`] makes sure that
//! those targets fit this computer.

mod choice;
mod files;
mod memory;
mod options;
pub mod words;

pub use choice::{Allotment, Choice, Place};
pub use memory::{Extras, Memory, share_heap_if_limited};
pub use options::{Devices, Engine, MAX_THREADS, RunOptions, SaveOptions, Threads};
