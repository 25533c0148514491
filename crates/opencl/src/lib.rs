//! OpenCL devices: finding them safely, and driving one without upsetting its driver.
//!
//! The crate knows nothing of what the kernels compute. It has two halves, because a driver can
//! crash or hang the process that loads it.
//!
//! - A supervising process calls [`discover`], which loads no OpenCL. It starts one child, a
//!   [`probe()`], for each vendor, and gathers their reports in an [`Inventory`]. Whatever keeps a
//!   device from being used is a [`Problem`] with a cure.
//! - A worker process opens one [`Gpu`] by its [`DeviceId`], builds a [`Program`] through the cache
//!   of compiled kernels, and gives [`Work`] to a [`Queue`]. The queue cuts the work into launches
//!   short enough for the display's watchdog, which resets a driver that is busy for about 2 s.
//!   Whatever goes wrong is a [`Fault`]. Only OpenCL 1.0 calls are made.
//!
//! A program that accepts the risk can do both in one process, with [`discover_in_this_process`].
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.
#![deny(missing_docs)]

mod api;
mod buffer;
mod cache;
mod clock;
mod compiling;
mod context;
mod discovery;
mod fault;
mod gpu;
mod host;
pub mod htcondor;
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
pub use compiling::{Compilation, on_compiling};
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
