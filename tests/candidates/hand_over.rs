//! The files that take candidates on to other programs.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::common::{Ran, Scratch, installed};
use crate::{Row, candidates};

const LABELS: &str = "--position 16:16:00,-21:18:00 --telescope Parkes";
const SPEED_OF_LIGHT: f64 = 299_792_458.0;

/// A folder in which `run` has the files of a pulsar with this acceleration, and its row.
fn searched(acc: i32) -> (Scratch, Row) {
    let scratch = Scratch::new();
    let pulsar = format!("--period 0.4321 --snr 40 --dm 150 --acc {acc} --source-name it's");
    let line = format!("simulate a.fil --nsamples 32768 --tsamp 0.002 --nchans 32 {pulsar}");
    scratch.run(&line).ok();
    let search = format!("--dm 140:160:10 --acc {acc} --Pmin 0.4 --Pmax 0.5 --backend cpu");
    let files = "--candidate-files par,archive,pulsarx --out run";
    scratch
        .run(&format!("search a.fil {search} {LABELS} {files}"))
        .ok();
    let found = candidates(&scratch, "run").remove(0);
    (scratch, found)
}

#[test]
fn the_par_file_and_pulsarxs_list_have_the_tables_values() {
    let (scratch, found) = searched(3000);
    let text = scratch.text("run/candidate_0000.par");
    let lines = text.lines().map(|line| line.split_once(' ').unwrap());
    let par = Row(BTreeMap::from_iter(
        lines.map(|(key, value)| (key.into(), value.trim().into())),
    ));
    let words = ["PSRJ", "UNITS", "TZRSITE"].map(|key| par.text(key));
    assert_eq!(words, ["J1616-2118", "TDB", "pks"]);
    let frequency = 1.0 / found.get("period_bary");
    let late = found.get("dm_fit") / 2.41e-4 / (1500.0 * 1500.0);
    par.near("F0", frequency, 1e-10)
        .near("F1", -frequency * 3000.0 / SPEED_OF_LIGHT, 1e-9)
        .near("PEPOCH", found.get("epoch_bary") - late / 86_400.0, 2e-9)
        .near("DM", found.get("dm_fit"), 1e-4);

    let line = "fold a.fil --par run/candidate_0000.par --telescope Parkes --out back";
    scratch.run(line).ok();
    // One DM gives a series of another length, and so another middle.
    let back = &candidates(&scratch, "back")[0];
    let later = (back.get("epoch") - found.get("epoch")) * 86_400.0;
    let period = found.get("period_fit") * (1.0 + 3000.0 * later / SPEED_OF_LIGHT);
    back.near("period", period, 2e-9)
        .near("acc", 3000.0, 0.01)
        .near("snr", found.get("snr"), 4.0);

    let list = scratch.text("run/candidates.candfile").replace(' ', ",");
    assert!(list.starts_with("#id,dm,acc,F0,F1,S/N\n0,"));
    crate::csv_rows(&list)[0]
        .near("F0", 1.0 / found.get("period_fit"), 1e-10)
        .near("acc", 3000.0, 0.0)
        .near("dm", found.get("dm_fit"), 1e-4);

    let page = scratch.text("run/report.html");
    assert!(page.contains("prepfold -topo -slow -p 0.43") && page.contains(" -pd 4.32"));
    assert!(page.contains("RA 16:16:00.0") && page.contains("Parkes"));
    assert!(page.contains("dspsr -E candidate_0000.par"));
    // No file stays behind to describe a candidate that the list no longer has.
    scratch.run("sift run --smin 100").ok();
    assert!(!scratch.path("run/candidate_0000.par").exists());
    assert!(!scratch.path("run/candidate_0000.ar").exists());
}

#[test]
fn the_archive_has_a_dispersed_pulse_in_every_subband() {
    let (scratch, _) = searched(0);
    let script = "
import numpy as np
from astropy.io import fits
with fits.open('run/candidate_0000.ar') as file:
    file.verify('exception')
    main, head, rows = file[0].header, file['SUBINT'].header, file['SUBINT'].data
    assert (main['OBS_MODE'], main['SRC_NAME'], main['TELESCOP']) == ('PSR', 'it_s', 'pks')
    assert rows['DATA'].shape == (32, 1, 32, head['NBIN'])
    bands = (rows['DATA'][:, 0] * rows['DAT_SCL'][..., None]).sum(axis=0)
    turns = 4148.8 * 150 * rows['DAT_FREQ'][0] ** -2.0 / rows['PERIOD'][0]
    aligned = [np.roll(x, -round(turn * len(x))) for x, turn in zip(bands, turns)]
    peaks = np.reshape(aligned, (4, 8, -1)).sum(axis=1).argmax(axis=1) / head['NBIN']
    assert np.ptp(turns) > 0.2 and np.all(abs((peaks - peaks[0] + 0.5) % 1 - 0.5) < 0.02), peaks
";
    if let Some(python) = installed("venv/bin/python") {
        let mut python = Command::new(python);
        Ran::from(python.args(["-c", script]).current_dir(scratch.dir())).ok();
    }
}

/// What a program of the environment with PSRCHIVE and tempo2 prints.
fn printed(scratch: &Scratch, program: &Path, arguments: &[&str]) -> String {
    let prefix = program.ancestors().nth(2).unwrap();
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(scratch.dir())
        .env("TEMPO2", prefix.join("share/tempo2"))
        .env("PSRCHIVE", prefix);
    Ran::from(&mut command).ok().stdout
}

#[test]
#[ignore = "slow tier: needs tempo2"]
fn slow_tempo2_gives_back_the_topocentric_period() {
    let Some(tempo2) = installed("psr/bin/tempo2") else {
        return;
    };
    for acc in [0, 3000] {
        let (scratch, found) = searched(acc);
        let (middle, half) = (found.get("epoch"), 0.0005);
        let (from, to) = (middle - half, middle + half);
        let span = format!("pks {from:.9} {to:.9} 1400 1600 6 2 100");
        printed(
            &scratch,
            &tempo2,
            &["-f", "run/candidate_0000.par", "-pred", &span],
        );
        let predictor = scratch.text("t2pred.dat");
        let terms = predictor
            .lines()
            .filter_map(|line| line.strip_prefix("COEFFS "));
        let first = |line: &str| line.split(' ').next().unwrap().parse::<f64>().unwrap();
        let terms = Vec::from_iter(terms.map(first));
        assert_eq!(terms.len(), 6, "{predictor}");
        // The slope of a Chebyshev series in its middle. The first term in frequency counts half.
        let turns = (terms[1] - 3.0 * terms[3] + 5.0 * terms[5]) / 2.0;
        let off = half * 86_400.0 / turns / found.get("period_fit") - 1.0;
        println!("at {acc} m/s^2, tempo2's period differs by {off:.1e}");
        // PEPOCH is good to a tenth of a second, which tells once the period changes. The predictor is for
        // 1500 MHz, which is the top of the band.
        assert!(
            off.abs() < 2e-8 + 0.1 * f64::from(acc) / SPEED_OF_LIGHT,
            "{off}"
        );
    }
}

#[test]
#[ignore = "slow tier: needs tempo2"]
fn slow_tempo2_keeps_the_pulses_of_a_binary_in_phase() {
    let Some(tempo2) = installed("psr/bin/tempo2") else {
        return;
    };
    let scratch = Scratch::new();
    let pulsar = "--period 0.1 --width 0.003 --snr 150 --dm 300 --orbit-period 700 --orbit-radius 0.27 --orbit-phase 0.55";
    scratch
        .run(&format!(
            "simulate a.fil --tsamp 0.001 --nsamples 150000 --nchans 16 {pulsar}"
        ))
        .ok();
    let arrival = |turn: u32| {
        let left = 0.1 * f64::from(turn);
        let seconds = left + 0.27 * (std::f64::consts::TAU * (0.55 + left / 700.0)).sin();
        format!(
            " a 1500 60000{} 1 pks\n",
            &format!("{:.15}", seconds / 86_400.0)[1..]
        )
    };
    scratch.write(
        "a.toa",
        "FORMAT 1\n".to_owned() + &String::from_iter((10..1490).step_by(148).map(arrival)),
    );
    let search = "search a.fil --dm 300 --Pmin 0.098 --Pmax 0.102 --bmin 32 --orbit-min 600 --backend cpu --out run";
    // Uranus and Neptune moved the Sun along the line between these two positions at that date.
    for position in ["00:45:00,+05:00:00", "12:45:00,-05:00:00"] {
        scratch
            .run(&format!(
                "{search} --position {position} --telescope Parkes --candidate-files par"
            ))
            .ok();
        let words = [
            "-output",
            "general2",
            "-s",
            "LATE {pre}\n",
            "-nofit",
            "-f",
            "run/candidate_0000.par",
            "a.toa",
        ];
        let said = printed(&scratch, &tempo2, &words);
        let late = said.lines().filter_map(|line| line.strip_prefix("LATE "));
        let late = Vec::from_iter(late.map(|word| word.trim().parse::<f64>().unwrap()));
        println!("{position}: {late:?}");
        assert!(
            late.len() == 10 && late.iter().all(|one| one.abs() < 3e-4),
            "{said}"
        );
    }
}

#[test]
#[ignore = "slow tier: needs PSRCHIVE"]
fn slow_psrchive_finds_the_pulsar_in_the_archive() {
    let Some(pdmp) = installed("psr/bin/pdmp") else {
        return;
    };
    let ((scratch, found), archive) = (searched(0), "run/candidate_0000.ar");
    let after = |text: &str, label: &str| {
        let rest = text
            .split_once(label)
            .unwrap_or_else(|| panic!("no {label} in {text}"));
        rest.1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let psrstat = pdmp.with_file_name("psrstat");
    let snr = |steps| {
        after(
            &printed(&scratch, &psrstat, &["-j", steps, "-c", "snr", archive]),
            "snr=",
        )
    };
    let (dedispersed, smeared) = (snr("DFT"), snr("e dm=0,DFT"));
    assert!(
        dedispersed > 30.0 && smeared < 0.7 * dedispersed,
        "{dedispersed} {smeared}"
    );

    let said = printed(&scratch, &pdmp, &["-g", "/null", archive]);
    let best = &said[said.find("Best S/N").unwrap()..];
    println!(
        "psrstat gives S/N {dedispersed}, and pulsefold {}\n{best}",
        found.get("snr")
    );
    assert!(after(best, "Best S/N =") > 30.0);
    found
        .near("dm_fit", after(best, "Best DM ="), 7.0)
        .near(
            "period_fit",
            after(best, "Best TC Period (ms) =") / 1e3,
            5e-5,
        )
        .near("period_bary", after(best, "\nBC Period (ms) =") / 1e3, 1e-8);
}
