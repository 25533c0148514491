//! pulsefold and the examples of `boinc_api` under Debian's BOINC client.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
mod examples;
mod harness;
mod lovell;
#[path = "../opencl_double/mod.rs"]
mod opencl_double;
mod orbits;
mod survival;

/// The folder of the one task that `split --tasks 1 --out split` made.
fn only_task(scratch: &common::Scratch) -> std::path::PathBuf {
    let mut folders = std::fs::read_dir(scratch.path("split/tasks")).unwrap();
    folders.next().unwrap().unwrap().path()
}
