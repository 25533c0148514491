//! Keeps README.md and docs/ true: their examples run, and the flags, pages and files that they
//! name exist.

#[path = "../common/mod.rs"]
mod common;
#[cfg(unix)]
mod examples;
mod flags;
mod markdown;
mod references;

/// Fails with every complaint at once, so that one run shows all that needs mending.
#[track_caller]
fn assert_none(complaints: &[String]) {
    assert!(complaints.is_empty(), "\n{}\n", complaints.join("\n"));
}
