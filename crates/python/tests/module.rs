//! Puts the module together from this build, as a wheel would, and runs the tests beside this file.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

#[test]
fn the_python_tests_pass() {
    let tools = env::var_os("PULSEFOLD_TEST_TOOLS");
    let pytest = tools.map(|tools| Path::new(&tools).join("venv/bin/pytest"));
    let Some(pytest) = pytest.filter(|path| path.exists()) else {
        let what = "venv/bin/pytest, which tests/run.sh installs";
        assert!(env::var_os("CI").is_none(), "CI lacks {what}");
        // Straight to the descriptor, because the harness hides what a passing test prints.
        let _ = writeln!(std::io::stderr(), "SKIPPED the Python tests: needs {what}");
        return;
    };
    let (sources, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir());
    let scratch = scratch.unwrap();
    let package = scratch.path().join("pulsefold");
    fs::create_dir(&package).unwrap();
    for file in fs::read_dir(sources.join("pulsefold")).unwrap() {
        let path = file.unwrap().path();
        // An editable install leaves its own build of the library there.
        if path.is_file() && path.extension().is_some_and(|end| end != "so") {
            fs::copy(&path, package.join(path.file_name().unwrap())).unwrap();
        }
    }
    let library = (env::current_exe().unwrap()).with_file_name("libpulsefold_python.so");
    symlink(library, package.join("_native.abi3.so")).unwrap();

    let output = Command::new(pytest)
        .args(["-q", "-rsP", "-p", "no:cacheprovider"])
        .arg(sources.join("tests"))
        .current_dir(scratch.path())
        .env("PYTHONPATH", scratch.path())
        .env(
            "PULSEFOLD_PROGRAM",
            env!("CARGO_BIN_EXE_python_command_line"),
        )
        .env("PULSEFOLD_MANUAL", sources.join("../../docs/python.md"))
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{printed}");
    for line in printed.lines().filter(|line| line.starts_with("SKIPPED")) {
        assert!(env::var_os("CI").is_none(), "in CI: {line}");
        let _ = writeln!(std::io::stderr(), "{line}");
    }
    assert!(output.status.success());
}
