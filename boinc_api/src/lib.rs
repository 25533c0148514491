//! Write [BOINC](https://boinc.berkeley.edu) applications in Rust.
//!
//! The BOINC client on a volunteer's computer starts an application in a *slot* directory, and
//! talks to it through files there and through shared memory. This crate is the application's side
//! of that protocol, for Linux, Windows and macOS. It links no C++.
//!
//! # A simple application
//!
//! [`run`] starts a [`Task`], lends it to your code, and tells the client how that ended.
//! [`Task::poll`] is the one call that the work must make often: it waits while the task is
//! suspended, and returns a [`Stop`] when the process should go.
//!
//! ```no_run
//! fn main() -> boinc_api::Exit {
//!     boinc_api::run(|task| {
//!         let input = std::fs::read_to_string(task.resolve("in")?)?;
//!         let mut words = 0;
//!         for line in input.lines() {
//!             task.poll()?;
//!             words += line.split_whitespace().count();
//!         }
//!         boinc_api::fs::write_atomic(task.resolve("out")?, words.to_string())?;
//!         Ok(())
//!     })
//! }
//! ```
//!
//! With no client the same program runs *standalone*: open names stand for themselves, and nothing
//! ever asks it to pause or stop.
//!
//! # An application with its own event loop
//!
//! A wrapper that leaves the computing to child processes takes [`Event`]s instead.
//!
//! ```no_run
//! use boinc_api::{Event, Options};
//!
//! fn main() -> boinc_api::Exit {
//!     let (sender, events) = std::sync::mpsc::channel();
//!     let options = Options::new().stop_deadline(None).on_event(move |event| {
//!         let _ = sender.send(event);
//!     });
//!     options.run(|task| {
//!         for event in events {
//!             match event {
//!                 Event::Suspend => { /* pause the children */ }
//!                 Event::Resume => { /* let them go on */ }
//!                 Event::Stop(stop) => return Err(stop.into()),
//!                 _ => {}
//!             }
//!         }
//!         Ok(())
//!     })
//! }
//! ```
//!
//! # Where things are
//!
//! | To | Use |
//! |---|---|
//! | Find input and output files | [`Task::resolve`], [`fs`] |
//! | Read the work unit's and the volunteer's settings | [`Task::init_data`], [`InitData`], [`Section`] |
//! | Find the assigned GPU | [`GpuAssignment::pick`] |
//! | Report progress and CPU time | [`Task::set_progress`], [`Task::add_worker_cpu_time`] |
//! | Report a child process and its memory | [`Task::set_other_pid`], [`Task::set_memory_used`] |
//! | Feed a graphics application | [`Task::graphics_memory`], [`GraphicsMemory`] |
//! | Compute only now and then | [`Task::want_to_compute`], [`Turn`] |
//! | Save state | [`Task::checkpoint_due`], [`Task::checkpoint`] |
//! | Put off a suspension or stop | [`Task::critical_section`] |
//! | Fail, or try again later | [`Halt`], [`Message`] |
//! | Talk to the project mid-task | [`Task::trickle_up`], [`Task::trickle_down`], [`Task::upload`] |
//! | Know why the client was taken for dead | [`Evidence`] |
//! | Change priority | [`Priority`] |
//! | Test an application | `stand_in`, behind the feature `stand-in` |
#![deny(missing_docs)]

mod channel;
mod control;
mod crash;
mod critical_section;
mod ending;
mod error;
mod exit;
pub mod fs;
mod gpu;
mod graphics;
mod halt;
mod heartbeat;
mod init_data;
mod monitor;
mod names;
mod options;
mod priority;
mod report;
mod retry;
mod shared;
mod sporadic;
#[cfg(feature = "stand-in")]
pub mod stand_in;
mod sys;
mod task;
mod transfer;
mod watchdog;
mod xml;

pub use control::{Event, State, Stop};
pub use critical_section::CriticalSection;
pub use error::Error;
pub use exit::Exit;
pub use gpu::{DeviceKind, GpuAssignment, GpuDriver, GpuVendor, OpenClDevice};
pub use graphics::GraphicsMemory;
pub use halt::{Halt, Message};
pub use heartbeat::Heartbeat;
pub use init_data::{Bounds, InitData, Secret, User};
pub use options::{Options, redirect_stderr, run};
pub use priority::Priority;
pub use sporadic::Turn;
pub use task::Task;
pub use transfer::{Upload, UploadStatus};
pub use watchdog::Evidence;
pub use xml::Section;

/// What to give as `api_version` in `app_info.xml` and `version.xml`.
///
/// A program that starts a [`Task`] also holds it in the form that the server's `update_versions`
/// looks for.
pub const API_VERSION: &str = "7.20.5";

/// The version as it is embedded in the program. The server's `update_versions` looks for it as a
/// whole line in the output of `strings`, which is why it has a NUL on each side.
static API_VERSION_MARK: [u8; 20] = *b"\0API_VERSION_7.20.5\0";
