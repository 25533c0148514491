//! pulsefold against riptide, run live on the same series.

#[path = "../common/mod.rs"]
mod common;

use std::process::Command;

use common::{PROGRAM, Ran, Scratch};

#[test]
fn periods_scores_and_strong_peaks_are_riptides() {
    let Some(python) = common::installed("venv/bin/python") else {
        return;
    };
    let scratch = Scratch::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/riptide/compare.py");
    let ran = Ran::from(
        Command::new(python)
            .args([script, PROGRAM])
            .current_dir(scratch.dir()),
    )
    .ok();
    println!("{}", ran.stdout);
    assert_eq!(
        ran.stdout
            .lines()
            .filter(|line| line.starts_with("case "))
            .count(),
        12
    );
}
