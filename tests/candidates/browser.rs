//! Uses `report.html` in headless Chromium.

use std::process::Command;

use crate::common::{PROGRAM, Ran, Scratch, installed, tool};

/// Runs the function `check` of `in_browser.py` in a scratch folder.
fn run(check: &str) {
    let (Some(playwright), Some(_)) = (installed("venv/bin/playwright"), tool("chromium")) else {
        return;
    };
    let scratch = Scratch::new();
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/candidates/in_browser.py"
    );
    let mut command = Command::new(playwright.with_file_name("python"));
    command
        .args([script, check, PROGRAM])
        .current_dir(scratch.dir())
        .env("PULSEFOLD_CACHE_DIR", scratch.path("cache"));
    Ran::from(&mut command).ok();
}

#[test]
fn a_long_list_is_sorted_filtered_and_stepped_through() {
    run("browsing");
}

#[test]
fn labels_stay_with_their_signals_and_are_exported() {
    run("labelling");
}

#[test]
fn single_pulses_are_triaged_beside_candidates_and_without_storage() {
    run("two_lists");
}
