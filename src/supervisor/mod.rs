//! Computes trials in worker processes, and survives whatever happens to them.
//!
//! The *supervisor* is the process that BOINC or the user started, and it never loads OpenCL. Its
//! [`WorkerPool`] keeps one worker on each target. A worker is the `pulsefold` program again,
//! running [`serve`]. `docs/gpus.md` tells what happens when one fails.

mod child;
mod history;
mod policy;
mod pool;
mod protocol;
mod sharing;
pub mod signals;
mod supervised;
mod worker;

pub use policy::Policy;
pub use pool::WorkerPool;
pub use worker::serve;
