//! Checks the candidates against riptide itself.

use std::process::Command;

use crate::common::{PROGRAM, Ran, Scratch, installed};

/// Runs the function `check` of `with_riptide.py` in a scratch folder.
fn run(check: &str) {
    let Some(python) = installed("venv/bin/python") else {
        return;
    };
    let scratch = Scratch::new();
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/candidates/with_riptide.py"
    );
    let mut command = Command::new(python);
    command
        .args([script, check, PROGRAM])
        .current_dir(scratch.dir());
    Ran::from(command.env("MPLBACKEND", "agg")).ok();
}

#[test]
fn load_json_opens_and_plots_the_candidates() {
    run("load_json");
}

#[test]
fn the_example_configuration_finds_every_fundamental_of_rffa() {
    run("example");
}
