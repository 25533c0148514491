//! OpenCL devices: finding them safely, and driving one without upsetting its driver.
//!
//! The supervisor's half ([`discover`], [`Inventory`], [`Profile`]) never loads OpenCL: it asks one
//! child process per vendor. The worker's half ([`Gpu`], [`Queue`]) loads one vendor and makes
//! OpenCL 1.0 calls only. `docs/gpus.md` describes both for users.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod api;
mod buffer;
mod cache;
mod context;
mod discovery;
mod fault;
mod gpu;
mod host;
mod info;
mod inventory;
mod lock;
mod outcome;
mod pace;
mod probe;
mod problem;
pub mod process;
mod profile;
mod program;
mod queue;
#[cfg(windows)]
mod registry;
pub mod report;
mod route;
mod settings;
mod staging;
mod vendors;
mod watch;

pub use buffer::Buffer;
pub use cache::cache_dir;
pub use discovery::{Depth, discover, discover_in_this_process};
pub use fault::Fault;
pub use gpu::Gpu;
pub use info::Info;
pub use inventory::{Device, DeviceId, Driver, Inventory, Platform};
pub use probe::probe;
pub use problem::Problem;
pub use profile::Profile;
pub use program::{Kernel, Program};
pub use queue::{Arg, Queue, Timings, Work};
pub use settings::{Settings, Sleep};
pub use watch::{patience, watch};
