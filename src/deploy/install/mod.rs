//! Setting up BOINC's anonymous platform in a volunteer's project folder, and undoing that.
//!
//! One rule outranks all others here: no queued task may be lost, whether it is ours or another
//! app's. [`install`] and [`uninstall`] only read. They return a plan, which makes the changes.

mod account;
mod advice;
mod app_config;
mod app_info;
mod changes;
mod client;
mod entries;
mod locate;
mod losses;
mod names;
mod plan;
mod record;
mod request;
mod setup;
mod undo;
mod versions;

pub use advice::with_access_hint;
pub use locate::Project;
pub use request::{Card, Request};
pub use setup::install;
pub use undo::uninstall;
