//! Running a job on other people's computers: cutting it into tasks, judging and joining what
//! comes back, and setting up a volunteer's client.

pub mod install;
pub mod kit;
pub mod manifest;
pub mod merge;
pub mod partition;
pub mod split;
pub mod validate;
