//! The example against the command line, on the same samples.

#[allow(dead_code, reason = "its `main` is run as a program")]
#[path = "../src/main.rs"]
mod example;
#[path = "../../../tests/input/fixtures.rs"]
mod fixtures;

use std::process::Command;

use fixtures::{Sigproc, floats};

#[test]
fn the_example_finds_its_pulsar_with_the_command_lines_peaks() {
    let source = include_str!("../src/main.rs");
    assert!(source.lines().count() <= 25);
    assert!(include_str!("../../../docs/library.md").contains(source));

    let folder = tempfile::tempdir().unwrap();
    let file = Sigproc::tim(1e-3).file(&floats(&example::simulate()));
    std::fs::write(folder.path().join("a.tim"), file).unwrap();
    let search = Command::new(env!("CARGO_BIN_EXE_command_line"))
        .args("search a.tim --backend cpu --out out".split(' '))
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(search.status.success(), "{search:?}");
    let table = std::fs::read_to_string(folder.path().join("out/peaks.csv")).unwrap();
    let as_printed = |row: &str| {
        let cells: Vec<&str> = row.split(',').collect();
        format!("peak {} {} {}", cells[0], cells[3], cells[5])
    };
    let mut expected: Vec<String> = table.lines().skip(1).map(as_printed).collect();

    let ran = Command::new(env!("CARGO_BIN_EXE_find_pulsar")).output();
    let printed = String::from_utf8(ran.unwrap().stdout).unwrap();
    let mut peaks: Vec<&str> = printed.lines().collect();
    let pulsar = peaks.pop().unwrap();
    assert!(pulsar.starts_with("pulsar at 1.23"), "{pulsar}");
    peaks.sort();
    expected.sort();
    assert!(peaks.len() > 5);
    assert_eq!(peaks, expected);
}
