//! Pulsars in tight orbits.

use std::f64::consts::TAU;

use super::common::Scratch;
use super::{Row, csv_rows};

/// A pulsar of 0.1 s with a pulse of 3 ms, for 150 s. The slow test has the real thing.
const PULSAR: &str = "--tsamp 0.001 --nsamples 150000 --period 0.1 --width 0.003";
const PERIODS: &str = "--science 2 --Pmin 0.096 --Pmax 0.104 --bmin 32 --backend cpu";
const ORBIT: &str = "--orbit-period 600 --orbit-phase 0.37";

/// The candidates of `search` with `line`, which also writes to `out`.
fn search(scratch: &Scratch, line: &str) -> Vec<Row> {
    scratch.run(&format!("search {line} --out out")).ok();
    csv_rows(&scratch.text("out/candidates.csv"))
}

/// The delays at 30 moments of `seconds` in an orbit, less the straight line between the first and the last.
fn bend([period, radius, phase]: [f64; 3], seconds: f64) -> Vec<f64> {
    let delay = |step: u32| {
        let time = seconds * f64::from(step) / 29.0;
        (0..4).fold(0.0, |late, _| {
            radius * (TAU * (phase + (time - late) / period)).sin()
        })
    };
    Vec::from_iter(
        (0..30)
            .map(|step| delay(step) - delay(0) - (delay(29) - delay(0)) * f64::from(step) / 29.0),
    )
}

fn orbit_of(row: &Row) -> [f64; 3] {
    ["orbit_period", "orbit_radius", "orbit_phase"].map(|column| row.get(column))
}

#[test]
fn a_binary_is_one_candidate_whose_orbit_folds_it_again() {
    let scratch = Scratch::new();
    let beam = format!(
        "simulate a.fil --nchans 16 --dm 30 --snr 30 --hum 50 {PULSAR} {ORBIT} --orbit-radius 0.2"
    );
    scratch.run(&beam).ok();
    let place = "--position 06:29:05.7,+24:15:41.5 --telescope parkes";
    let line =
        format!("a.fil {PERIODS} --dm 28:32:2 --orbit-min 500 --candidate-files par {place}");
    let rows = search(&scratch, &line);
    assert_eq!(rows.len(), 1, "{rows:?}");
    rows[0].near("dm", 30.0, 0.1).near("snr_off", 28.0, 4.0);
    let (found, real) = (
        bend(orbit_of(&rows[0]), 150.0),
        bend([600.0, 0.2, 0.37], 150.0),
    );
    assert!(
        found.iter().zip(&real).all(|(a, b)| (a - b).abs() < 1e-3),
        "{rows:?}"
    );
    assert!(scratch.text("out/report.html").contains("orbit_radius"));

    for what in [
        "--candidates out/candidates.csv",
        "--par out/candidate_0000.par",
    ] {
        let ran = scratch
            .run(&format!("fold a.fil {what} {place} --out again"))
            .ok();
        assert!(!ran.stderr.contains("smeared"), "{}", ran.stderr);
        let again = &csv_rows(&scratch.text("again/candidates.csv"))[0];
        again.near("snr_off", rows[0].get("snr_off"), 3.0).near(
            "period",
            rows[0].get("period_fit"),
            1e-8,
        );
        again.near("orbit_phase", rows[0].get("orbit_phase"), 1e-5);
    }
    std::fs::rename(
        scratch.path("out/candidate_0000.par"),
        scratch.path("known.par"),
    )
    .unwrap();
    scratch.write("known.txt", "# period radius phase\r\n600 0.2 0.37\r\n");
    for file in ["known.par", "known.txt"] {
        let known = search(
            &scratch,
            &format!("a.fil {PERIODS} --dm 30 --orbits {file}"),
        );
        known[0].near("snr_off", rows[0].get("snr_off"), 3.0).near(
            "period_fit",
            rows[0].get("period_fit"),
            5e-7,
        );
    }
}

#[test]
fn a_pulsar_at_rest_gets_no_orbit_and_does_not_hide_a_faint_binary() {
    let scratch = Scratch::new();
    let both =
        "--period 0.1,0.1027 --width 0.003 --snr 13,80 --orbit-period 600,0 --orbit-phase 0.6";
    scratch
        .run(&format!(
            "simulate a.tim --tsamp 0.001 --nsamples 150000 {both}"
        ))
        .ok();
    let rows = search(&scratch, &format!("a.tim {PERIODS} --orbit-min 500"));
    assert_eq!(rows.len(), 2, "{rows:?}");
    assert_eq!(
        rows[0]
            .near("period_fit", 0.1027, 1e-6)
            .near("acc", 0.0, 0.0)
            .0["orbit_period"],
        ""
    );
    assert!(rows[1].near("period", 0.1, 3e-4).get("orbit_radius") > 0.05);
}

#[test]
fn a_pulsar_of_the_shortest_period_is_found_while_it_approaches() {
    let scratch = Scratch::new();
    scratch
        .run(&format!("simulate a.tim --snr 20 {PULSAR} {ORBIT}"))
        .ok();
    let rows = search(
        &scratch,
        "a.tim --Pmin 0.1 --Pmax 0.104 --bmin 32 --orbit-min 600 --backend cpu",
    );
    rows[0].near("period", 0.09976, 3e-5).near("snr", 18.0, 3.0);
}

#[test]
fn packing_keeps_a_pulsar_that_has_its_snr_in_a_few_pulses() {
    let scratch = Scratch::new();
    for seed in 1..=3 {
        let pulsar = format!("--period 1.7 --width 0.008 --snr 16 --nulling 0.9 --seed {seed}");
        scratch
            .run(&format!(
                "simulate a.tim --tsamp 0.004 --nsamples 65536 {pulsar}"
            ))
            .ok();
        let periods = "a.tim --science 2 --Pmin 1 --Pmax 2 --fold 0 --backend cpu";
        let plain = search(&scratch, periods)[0].get("snr_search");
        search(&scratch, &format!("{periods} --series-bits 4"))[0].near(
            "snr_search",
            plain,
            0.05 * plain,
        );
    }
}

#[test]
fn options_that_cannot_work_are_refused_by_name() {
    let scratch = Scratch::new();
    scratch.run(&format!("simulate a.tim {PULSAR}")).ok();
    scratch.write("nowhere.par", "PB 0.01\nA1 0.2\nTASC 60000\n");
    scratch.write("bad.txt", "600 0.2\n");
    for (options, code, cause) in [
        ("--orbit-min 30", 2, "a quarter of the observation"),
        ("--orbit-min 600 --acc 5", 2, "only one of"),
        ("--companion-max 1", 2, "needs --orbit-min"),
        (
            "--orbit-min 600 --science 1",
            2,
            "only science 2 has --orbit-min",
        ),
        (
            "--orbit-min 600 --single-pulse-only",
            2,
            "need a search for periods",
        ),
        ("--orbits nowhere.par", 1, "give this file RAJ and DECJ"),
        ("--series-bits 3", 2, "2, 4 or 8"),
        (
            "--orbits bad.txt",
            1,
            "bad.txt: line 1: expected three numbers",
        ),
    ] {
        scratch
            .run(&format!("search a.tim {options}"))
            .fails(code, cause);
    }
    (scratch.run("simulate b.tim --orbit-period 60 --orbit-radius 5"))
        .says("1% of the speed of light");
}

#[test]
#[ignore = "slow: searches thousands of orbits"]
fn slow_a_pulsar_in_a_twenty_minute_orbit_comes_first_where_an_acceleration_loses_it() {
    let scratch = Scratch::new();
    let pulsar =
        "simulate a.tim --tsamp 0.00025 --nsamples 1200000 --period 0.1 --width 0.001 --snr 14";
    let periods = "a.tim --science 2 --Pmin 0.098 --Pmax 0.102 --bmin 98 --fold 1 --backend cpu";
    for (seed, phase) in [(1, 0.375), (2, 0.8)] {
        scratch.run(&format!("{pulsar} --seed {seed}")).ok();
        let at_rest = search(&scratch, periods)[0].get("snr");
        scratch
            .run(&format!(
                "{pulsar} --seed {seed} --orbit-period 1200 --orbit-phase {phase}"
            ))
            .ok();
        let rows = search(&scratch, &format!("{periods} --orbit-min 1200"));
        assert!(
            rows[0].near("period", 0.1, 3e-4).get("snr") >= 0.8 * at_rest,
            "{at_rest} {rows:?}"
        );
        let rows = search(&scratch, &format!("{periods} --acc=-4000:4000"));
        assert!(
            rows.iter().all(|row| row.get("snr") < 0.6 * at_rest),
            "{rows:?}"
        );
    }
}
