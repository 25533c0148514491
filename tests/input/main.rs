//! From the user's files and options to the candidates, and the messages on the way.

#[path = "../common/mod.rs"]
mod common;
mod dedispersed;
mod example;
mod filterbanks;
mod fixtures;
mod jumps;
mod messages;
mod missing;
mod noise;
mod options;
mod real;
mod samples;
mod series;
mod times;
mod versions;

use common::{Ran, Scratch};
use fixtures::Dice;

/// A quick search that suits [`pulsar`]. It is of science 1 on time series, and 2 on a filterbank.
const SEARCH: &str = "search --backend cpu --Pmin 0.25 --Pmax 0.5 --bmin 48 --bmax 52";
const PERIOD: f64 = 0.371;
const TSAMP: f64 = 1e-3;

/// 20 s of unit noise with a pulsar of S/N 30 or so.
fn pulsar() -> Vec<f32> {
    let mut dice = Dice(7);
    let is_on = |sample: i32| (f64::from(sample) * TSAMP / PERIOD).fract() < 0.06;
    (0..20_000)
        .map(|sample| dice.noise() + f32::from(is_on(sample)))
        .collect()
}

/// The values in one column of the table of candidates.
#[track_caller]
fn column(ran: &Ran, name: &str) -> Vec<f64> {
    let mut lines = ran
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let index = lines
        .next()
        .and_then(|header| header.iter().position(|word| *word == name));
    let index = index.unwrap_or_else(|| panic!("no {name} in {ran:?}"));
    lines
        .map_while(|row| row.get(index)?.parse().ok())
        .collect()
}

#[track_caller]
fn assert_first(ran: &Ran, name: &str, expected: f64, tolerance: f64) {
    let found = column(ran, name)[0];
    assert!(
        (found - expected).abs() <= tolerance,
        "{name} is not {expected}:\n{}{}",
        ran.stderr,
        ran.stdout
    );
}

/// The work unit that these files and options make.
#[track_caller]
fn work_unit(scratch: &Scratch, arguments: &str) -> String {
    scratch
        .run(&format!("split --tasks 1 --out split {arguments}"))
        .ok();
    let task = std::fs::read_dir(scratch.path("split/tasks"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let xml = std::fs::read_to_string(task.path().join("workunit.xml")).unwrap();
    std::fs::remove_dir_all(scratch.path("split")).unwrap();
    xml
}
