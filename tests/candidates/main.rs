//! One candidate for each pulsar, and the files that describe it.

mod browser;
#[path = "../common/mod.rs"]
mod common;
mod files;
mod fold;
mod frames;
mod hand_over;
mod orbits;
mod pulse_files;
mod pulses;
mod ranking;
mod real;
mod real_sky;
mod riptide;
mod sift;
mod simulated;
mod survey;

use std::collections::BTreeMap;

use common::{Ran, Scratch};

/// One line of the table or of a CSV file.
#[derive(Debug)]
struct Row(BTreeMap<String, String>);

impl Row {
    #[track_caller]
    fn get(&self, column: &str) -> f64 {
        let number = self
            .0
            .get(column)
            .and_then(|cell| cell.trim_end_matches('%').parse().ok());
        number.unwrap_or_else(|| panic!("no number for {column} in {self:?}"))
    }

    #[track_caller]
    fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    /// The word in the `flag` column of the table, or `None` if it has none.
    fn flag(&self) -> Option<&str> {
        Some(self.0["flag"].as_str()).filter(|&flag| flag != "-")
    }

    #[track_caller]
    fn near(&self, column: &str, value: f64, tolerance: f64) -> &Row {
        let off = (self.get(column) - value).abs();
        assert!(
            off <= tolerance,
            "{column} is not {value} +- {tolerance} in {self:?}"
        );
        self
    }
}

fn rows(mut lines: impl Iterator<Item = Vec<String>>) -> Vec<Row> {
    let header = lines.next().unwrap();
    lines
        .map(|cells| Row(header.iter().cloned().zip(cells).collect()))
        .collect()
}

fn table(ran: &Ran) -> Vec<Row> {
    rows(
        ran.stdout
            .lines()
            .map(|line| line.split_whitespace().map(String::from).collect()),
    )
}

fn csv_rows(text: &str) -> Vec<Row> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes());
    rows(
        reader
            .into_records()
            .map(|record| record.unwrap().iter().map(String::from).collect()),
    )
}

/// The bytes of each file in `folder`, by its name.
fn contents(scratch: &Scratch, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let entries = scratch.path(folder).read_dir().unwrap().map(Result::unwrap);
    let files = entries.filter(|entry| entry.path().is_file());
    let named = |entry: std::fs::DirEntry| {
        (
            entry.file_name().into_string().unwrap(),
            std::fs::read(entry.path()).unwrap(),
        )
    };
    files.map(named).collect()
}

/// Two folders have the same files, of which only `run.json` may differ.
#[track_caller]
fn assert_same_files(scratch: &Scratch, one: &str, other: &str) {
    let (one, other) = (contents(scratch, one), contents(scratch, other));
    assert_eq!(Vec::from_iter(one.keys()), Vec::from_iter(other.keys()));
    for (name, bytes) in &one {
        assert!(
            name == "run.json" || *bytes == other[name],
            "{name} differs"
        );
    }
}

/// The rows of `candidates.csv` in `folder`.
fn candidates(scratch: &Scratch, folder: &str) -> Vec<Row> {
    csv_rows(&scratch.text(&format!("{folder}/candidates.csv")))
}
