//! `pulsefold survey`.

use std::fs;

use crate::common::Scratch;
use crate::{assert_same_files, candidates, csv_rows, table};

const SIZE: &str = "--nsamples 16384 --tsamp 0.004";
const SEARCH: &str = "--backend cpu --science 2 --Pmin 0.5 --Pmax 1.5 --bmin 64 --bmax 70 --fold 1";

/// A folder with `count` series in `in/`, each with a pulsar of its own.
fn observed(count: usize) -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    for n in 0..count {
        let pulsar = format!("--period 1.{n}3 --snr {} --seed {n}", 20 + 10 * n);
        scratch
            .run(&format!("simulate in/{n}.inf {SIZE} {pulsar}"))
            .ok();
    }
    scratch
}

#[test]
fn of_13_beams_the_pulsar_in_one_comes_first_and_the_signal_in_all_is_marked() {
    let scratch = observed(0);
    for beam in 0..13 {
        // The shared signal is dispersed and the brighter, so nothing in one beam gives it away.
        let pulsar = if beam == 7 { 15 } else { 0 };
        let signals = format!("--period 0.7,1.13 --snr 30,{pulsar} --dm 60,60 --seed {beam}");
        let line = format!("simulate in/b{beam:02}.fil {SIZE} --nchans 16 {signals}");
        scratch.run(&line).ok();
    }
    let line = format!("survey in {SEARCH} --dm 0:90:30 --out all");
    let ran = scratch.run(&line).ok();
    assert_eq!(table(&ran)[0].text("folder"), "beams/b07");
    let found = candidates(&scratch, "all");
    let first = found[0].near("period", 1.13, 1e-3).near("mjd", 6e4, 0.0);
    assert!(first.text("file").ends_with("b07.fil"));
    assert_eq!([first.text("beams"), first.text("interference")], ["1", ""]);
    let shared = found
        .iter()
        .filter(|row| (row.get("period") - 0.7).abs() < 1e-3);
    let marks = shared.map(|row| ["beams", "interference", "flag"].map(|name| row.text(name)));
    assert_eq!(Vec::from_iter(marks), [["13", "beams", ""]; 13]);
    assert!(scratch.text("all/report.html").contains("13 observations"));

    let line = format!("search in/b07.fil {SEARCH} --dm 0:90:30 --out alone");
    scratch.run(&line).ok();
    fs::remove_file(scratch.path("all/beams/b07/log")).unwrap();
    assert_same_files(&scratch, "alone", "all/beams/b07");
}

#[test]
fn a_bad_file_holds_up_no_other_and_only_what_changed_is_searched_again() {
    let scratch = observed(2);
    scratch.write("in/=bad.tim", "no header");
    let survey = || scratch.run(&format!("survey in {SEARCH} --out all"));
    survey().fails(1, "1 of the 3 observations could not be searched");
    assert_eq!(candidates(&scratch, "all").len(), 2);
    let failed = csv_rows(&scratch.text("all/failed.csv"));
    assert!(
        failed.len() == 1 && failed[0].text("error").contains("=bad.tim"),
        "{failed:?}"
    );

    scratch
        .run(&format!(
            "simulate in/=bad.tim {SIZE} --period 0.6 --snr 60"
        ))
        .ok();
    survey().ok().says("3 observations, with 1 left");
    assert!(!scratch.path("all/failed.csv").exists());
    candidates(&scratch, "all")[0].near("period", 0.6, 1e-3);
    survey().ok().says("with 0 left");

    // The header of a PRESTO series stays as it is when its samples change.
    scratch.write("in/0.dat", scratch.read("in/1.dat"));
    survey().ok().says("with 1 left");
    let found = candidates(&scratch, "all");
    assert_eq!(found[1].text("period"), found[2].text("period"));
    let fold = scratch.run("fold in/0.inf --period 1.13 --out all");
    fold.fails(1, "holds a search");
}

#[cfg(unix)]
#[test]
fn a_survey_that_was_stopped_ends_as_one_that_was_not() {
    let scratch = observed(4);
    let line = format!("survey in {SEARCH} --out");
    let null = std::process::Stdio::null;
    let mut command = scratch.command(&format!("{line} stopped"));
    let mut survey = command.stdout(null()).stderr(null()).spawn().unwrap();
    let has_begun = || scratch.path("stopped/beams/0/result").exists();
    while !has_begun() && survey.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    if survey.try_wait().unwrap().is_none() {
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(survey.id() as i32, libc::SIGTERM) };
    }
    // On a busy computer it may have finished first.
    assert!(matches!(survey.wait().unwrap().code(), Some(85 | 0)));
    let resumed = scratch.run(&format!("{line} stopped --at-once 3")).ok();
    let whole = scratch.run(&format!("{line} whole --at-once 1")).ok();
    assert_eq!(table(&whole).len(), 4);
    assert_eq!(resumed.stdout, whole.stdout);
    assert_same_files(&scratch, "stopped", "whole");
}

#[test]
fn a_burst_in_every_beam_is_marked() {
    let scratch = observed(0);
    for beam in 0..4 {
        let times = if beam == 2 { "3,6" } else { "3" };
        let bursts = format!("--burst {times} --burst-dm 100 --burst-snr 25 --seed {beam}");
        let line = format!("simulate in/{beam}.fil --nsamples 8000 --tsamp 0.001 {bursts}");
        scratch.run(&line).ok();
    }
    scratch
        .run("survey in --single-pulse-only --dm 0:200 --fold 0 --backend cpu --out all")
        .ok();
    let found = csv_rows(&scratch.text("all/pulses.csv"));
    found[0].near("time", 6.0, 0.02).near("beams", 1.0, 0.0);
    let marked = found
        .iter()
        .filter(|row| row.text("interference") == "beams");
    assert_eq!(marked.count(), 4, "{found:?}");
}
