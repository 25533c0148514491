//! Holds this build to what each release stored and accepted.
//!
//! `make_fixtures.sh` fills one folder under `fixtures/` for each release, and every test goes
//! through all of them. If a test fails, mend the program and leave the fixtures as they are.

#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
#[path = "../opencl_double/mod.rs"]
mod opencl_double;

mod checkpoints;
#[cfg(target_os = "linux")]
mod devices;
mod flags;
mod install;
mod json;
#[cfg(target_os = "linux")]
mod opencl;
mod option_files;
mod splits;
mod stored;
mod tasks;
