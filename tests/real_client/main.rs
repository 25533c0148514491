//! pulsefold and the examples of `boinc_api` under Debian's BOINC client.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
mod examples;
mod harness;
