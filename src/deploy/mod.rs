//! Running a job on other people's computers: cutting it into tasks, validating and merging their
//! results, running a campaign on a BOINC server, and setting up a volunteer's BOINC client.

#[cfg(unix)]
pub mod campaign;
mod coincidence;
pub mod install;
pub mod joint_table;
pub mod json_version;
pub mod kit;
pub mod manifest;
mod markup;
pub mod merge;
pub mod observations;
pub mod partition;
mod release;
pub mod result_file;
#[cfg(unix)]
pub mod server;
pub mod split;
mod staging;
pub mod validate;
