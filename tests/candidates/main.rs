//! One candidate for each pulsar, and the files that describe it.

mod browser;
#[path = "../common/mod.rs"]
mod common;
mod files;
mod orbits;
mod pulse_files;
mod pulses;
mod ranking;
mod real;
mod real_sky;
mod riptide;
mod simulated;

use std::collections::BTreeMap;

use common::Ran;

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
