//! Flags, configurations, accelerations and zap lists.

use crate::common::{self, Ran, Scratch};
use crate::fixtures::{Sigproc, config, floats};
use crate::{PERIOD, SEARCH, TSAMP, assert_first, column, pulsar, work_unit};

fn with_pulsar() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.tim", Sigproc::tim(TSAMP).file(&floats(&pulsar())));
    scratch
}

#[test]
fn a_wrong_option_is_named() {
    let scratch = with_pulsar();
    let cases = [
        ("--Pmn 1", "--Pmin"),
        ("--Pmin 3 --Pmax 2", "less than"),
        ("--Pmin 0,5", "decimals with a point"),
        ("--Pmin nan", "not a number"),
        ("--bmin 50 --bmax 40", "--bmax"),
        ("--dm 0-500", "LO:HI"),
        ("--dm 5:1", "backwards"),
        ("--wtsp 1", "above 1"),
        ("--clrad 0", "above 0"),
        ("--acc -5:5:0", "step"),
        ("--config a.yml --Pmin 1", "cannot be used with"),
        ("--zero-dm", "need a filterbank"),
        ("--data-bits 3", "1, 2, 4 or 8"),
    ];
    for (options, cause) in cases {
        scratch
            .run(&format!("search a.tim {options}"))
            .fails(2, cause);
    }
    scratch
        .run("search a.tim --acc -1000:1000:1e-9")
        .fails(2, "past the limit");
    scratch.run("simulate a.txt").fails(2, ".tim");
    scratch
        .run("simulate b.tim --period 1,2 --snr 1,2,3")
        .fails(2, "--snr has 3");
}

#[test]
fn a_wrong_key_or_value_is_named() {
    let scratch = with_pulsar();
    let cases = [
        (
            config("").replace("period_min", "perod_min"),
            "\"ranges[0].ffa_search.perod_min\"; did you mean `period_min`?",
        ),
        (
            config("clusterring: {radius: 1}"),
            "did you mean `clustering`?",
        ),
        (
            config("").replace("      bins_max: 52\n", ""),
            "bins_max` is missing",
        ),
        (config("").replace("0.25", "0,25"), "period_min"),
        (config("").replace("48", "48.5"), "whole number"),
        (config("candidate_filters: {snr_min: .nan}"), "nan"),
        (config("processes: 2"), "processes"),
        (config("").replace("0.25", "0.01"), "period_min"),
        (String::new(), "ranges"),
    ];
    for (yaml, cause) in cases {
        scratch.write("a.yml", yaml);
        scratch.run("search a.tim --config a.yml").fails(1, cause);
    }
}

#[test]
fn a_configuration_has_rffas_defaults_however_it_was_saved() {
    let scratch = with_pulsar();
    let yaml = config("candidate_filters:\n  remove_harmonics: True\n  max_number:");
    scratch.write("a.yml", &yaml);
    let xml = work_unit(&scratch, "a.tim -c a.yml");
    for setting in [
        "ducy_max=\"0.2\"",
        "smin=\"6.0\"",
        "clrad=\"0.1\"",
        "rmed_width=\"5.0\"",
        "subints=\"32\"",
        "remove_harmonics=\"true\"",
    ] {
        assert!(xml.contains(setting), "no {setting} in {xml}");
    }
    let typed = yaml
        .replace("'only'", "\u{2018}only\u{2019}")
        .replace("- ", "\u{2013}\u{a0}")
        .replace("    ", "\t\t")
        .replace("presto", "PRESTO")
        .replace("0.25", "25e-2");
    scratch.write("b.yml", format!("\u{feff}{}", typed.replace('\n', " \r\n")));
    assert_eq!(work_unit(&scratch, "a.tim -c b.yml"), xml);
    assert_first(
        &scratch.run("search --backend cpu a.tim -c b.yml").ok(),
        "period",
        PERIOD,
        3e-4,
    );
}

#[test]
fn dmselect_caps_the_dm_by_galactic_latitude() {
    let scratch = Scratch::new();
    for dm in [0, 10, 440, 450] {
        let header = Sigproc::tim(TSAMP).real("refdm", dm.into());
        scratch.write(&format!("{dm}.tim"), header.file(&floats(&pulsar())));
    }
    // The position is the Crab's, where sin b is 0.1008.
    scratch.write(
        "a.yml",
        config("dmselect: {min: 5, max: 1000, dmsinb_max: 45}"),
    );
    assert_eq!(
        work_unit(&scratch, "0.tim 10.tim 440.tim 450.tim -c a.yml"),
        work_unit(&scratch, "10.tim 440.tim -c a.yml")
    );
    assert_eq!(
        work_unit(&scratch, "10.tim 440.tim -c a.yml")
            .matches("<series")
            .count(),
        2
    );
    scratch
        .run("search 450.tim -c a.yml")
        .fails(1, "no time series has a DM");
}

#[test]
fn the_search_finds_the_acceleration_that_was_simulated() {
    let scratch = Scratch::new();
    scratch
        .run("simulate a.inf --nsamples 100000 --tsamp 0.002 --period 0.371 --snr 40 --acc 3000")
        .ok();
    let ran = scratch
        .run(&format!("{SEARCH} a.dat --acc -4000:4000"))
        .ok()
        .says("15 accelerations");
    assert_first(&ran, "acc", 3000.0, 450.0);
    assert_first(&ran, "period", 0.371, 3e-5);
    assert_first(&ran, "snr", 35.0, 5.0);
}

#[test]
fn zapping_a_birdie_uncovers_the_pulsar() {
    let scratch = Scratch::new();
    scratch.run("simulate a.tim --nsamples 40000 --tsamp 0.001 --period 0.371 --snr 15 --hum 10 --hum-snr 150").ok();
    assert!(
        (column(&scratch.run(&format!("{SEARCH} a.tim")).ok(), "period")[0] - PERIOD).abs() > 0.01
    );
    scratch.write("rfi.birds", "10 0.2 2\n");
    assert_first(
        &scratch
            .run(&format!("{SEARCH} a.tim --zap rfi.birds"))
            .ok()
            .says("zapping 2"),
        "period",
        PERIOD,
        3e-4,
    );
    scratch.write("rfi.birds", "10 0.2\n20,0 0,2\n");
    scratch
        .run(&format!("{SEARCH} a.tim --zap rfi.birds"))
        .fails(1, "rfi.birds: line 2");
}

#[test]
fn riptide_reads_what_simulate_writes() {
    let Some(python) = common::installed("venv/bin/python") else {
        return;
    };
    let scratch = Scratch::new();
    for name in ["a.tim", "a.inf", "b.tim --nbits 8"] {
        scratch
            .run(&format!("simulate {name} --nsamples 5000 --dm 12.5"))
            .ok();
    }
    let script = "from riptide import TimeSeries as T\n\
        a, b, c = T.from_sigproc('a.tim'), T.from_presto_inf('a.inf'), T.from_sigproc('b.tim')\n\
        print((a.data == b.data).all(), abs(c.data - 64 - 12 * a.data).max() <= 0.501, b.nsamp, b.tsamp, a.metadata['dm'], b.metadata['dm'])";
    let ran = Ran::from(
        std::process::Command::new(python)
            .args(["-c", script])
            .current_dir(scratch.dir()),
    )
    .ok();
    assert_eq!(ran.stdout.trim(), "True True 5000 0.00025 12.5 12.5");
}
