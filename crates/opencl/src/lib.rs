//! OpenCL devices: finding them safely, and driving one without upsetting its driver.
//!
//! The supervisor's half ([`discover`], [`Inventory`], [`Profile`]) never loads OpenCL: it asks one
//! child process per vendor. The worker's half ([`Gpu`], [`Queue`]) loads one vendor and makes
//! OpenCL 1.0 calls only. `docs/gpus.md` describes both for users.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod api;
mod cache;
mod discovery;
mod fault;
mod gpu;
mod host;
mod info;
mod inventory;
mod pace;
mod probe;
mod problem;
pub mod process;
mod program;
mod queue;
#[cfg(windows)]
mod registry;
pub mod report;
mod settings;
mod staging;
mod vendors;
mod watch;

pub use cache::{Profile, cache_dir};
pub use discovery::{Depth, discover, discover_in_this_process};
pub use fault::Fault;
pub use gpu::{Buffer, Gpu};
pub use info::Info;
pub use inventory::{Device, DeviceId, Inventory};
pub use probe::probe;
pub use problem::Problem;
pub use program::{Kernel, Program};
pub use queue::{Arg, Queue, Work};
pub use settings::{Settings, Sleep};
pub use watch::{patience, watch};
