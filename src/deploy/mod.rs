//! Running a job on other people's computers: cutting it into tasks, validating and merging their
//! results, and setting up a volunteer's BOINC client.

pub mod install;
pub mod kit;
pub mod manifest;
pub mod merge;
pub mod partition;
pub mod result_file;
pub mod split;
mod staging;
pub mod validate;
