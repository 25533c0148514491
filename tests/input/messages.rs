//! Mistakes in the choice of files, in lists and in headers, and what is said about them.

use crate::common::{Ran, Scratch};
use crate::fixtures::{Fits, Sigproc, config, floats, inf};
use crate::{SEARCH, TSAMP, example, pulsar, work_unit};

fn named(name: &str) -> Sigproc {
    let value = [&(name.len() as i32).to_le_bytes(), name.as_bytes()].concat();
    Sigproc::tim(TSAMP).raw("source_name", &value)
}

fn with_series() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a.tim", named("test").file(&floats(&pulsar())));
    scratch
}

#[test]
fn series_of_different_observations_are_refused() {
    let scratch = with_series();
    let run = |command: &str, other: Sigproc| {
        scratch.write("b.tim", other.real("refdm", 20.0).file(&floats(&pulsar())));
        scratch.run(&format!("{command} a.tim b.tim"))
    };
    let later = |seconds: f64| named("test").real("tstart", 60000.0 + seconds / 86400.0);
    for (other, cause) in [
        (named("B0329+54"), "sources, \"test\" and \"B0329+54\""),
        (later(86400.0), "dates, MJD 60000 and 60001"),
        (later(20.0), "different dates"),
        (named("test").real("src_dej", 221552.0), "0.250 degrees"),
    ] {
        for command in [SEARCH, "split --tasks 1 --out split"] {
            run(command, other.clone())
                .fails(1, cause)
                .says("a.tim and b.tim");
        }
    }
    for same in [
        named("TEST"),
        named("test_DM20.00"),
        later(3.0),
        named("test").real("src_raj", 53432.0),
        named("").without("tstart").without("src_raj"),
    ] {
        run(&format!("{SEARCH} --dry-run"), same).ok();
    }
}

#[test]
fn a_zap_list_must_leave_something() {
    let scratch = with_series();
    for science in [1, 2] {
        let line = format!("{SEARCH} a.tim --zap a.birds --science {science}");
        for list in ["250 500", "0 1e6", "1 1 600", "0.05 0 20000"] {
            scratch.write("a.birds", list);
            let ran = scratch.run(&line);
            ran.fails(1, "a.birds: zapping would remove every frequency");
        }
        scratch.write("a.birds", "260 500");
        scratch.run(&line).ok();
    }
}

#[test]
fn a_zap_list_may_come_from_a_spreadsheet() {
    let scratch = with_series();
    let unit = |list: &str| {
        scratch.write("zap.csv", list);
        work_unit(&scratch, "a.tim --zap zap.csv")
    };
    assert_eq!(
        unit("\u{feff}frequency,width,harmonics\r\n50,0.5,2\r\n\"60\",\"1\",\r\n"),
        unit("50 0.5 2\n60 1")
    );
    scratch.write("zap.csv", "60;1\n50,5;0,1");
    let ran = scratch.run("search a.tim --zap zap.csv");
    ran.fails(1, "line 2: the comma in \"50,5\" could be a decimal mark");
}

#[test]
fn yaml_errors_speak_to_the_user() {
    let scratch = with_series();
    for (more, cause) in [
        ("processes: 2", "`processes` is not allowed here at line 14"),
        ("---\nprocesses: 2", "single YAML document"),
        ("dmselect: {min: .inf}", "not a finite number"),
        ("dmselect: *other", "unknown"),
    ] {
        scratch.write("a.yml", config(more));
        let ran = scratch.run("search a.tim -c a.yml").fails(1, cause);
        for advice in ["Policy", "Options", "from_", "_float"] {
            assert!(!ran.stderr.contains(advice), "{}", ran.stderr);
        }
    }
}

#[test]
fn a_position_that_cannot_be_read_is_pointed_out() {
    let scratch = Scratch::new();
    let run = |name: &str| {
        scratch
            .run(&format!("{SEARCH} --dry-run --dm 10 {name}"))
            .ok()
    };
    scratch.write("a.dat", floats(&pulsar()));
    for (good, bad, words) in [
        (
            "05:34:31.9000",
            "05h34m",
            "line 4 (j2000 right ascension): \"05h34m\"",
        ),
        ("05:34:31.9000", "25:00:00", "line 4"),
        (
            "-00:30:00.0000",
            "-00:30:00,5",
            "line 5 (j2000 declination)",
        ),
    ] {
        scratch.write("a.inf", inf(20_000, TSAMP, &[]).replace(good, bad));
        run("a.inf").says(words);
    }
    let header = named("test").real("src_dej", 990000.0);
    scratch.write("a.tim", header.file(&floats(&pulsar())));
    run("a.tim").says("src_dej 990000.0 are no position");
    let mut fits = Fits::new(4, (1, ""), 8, &example::bytes(&pulsar()[..16_384]));
    fits.primary = vec![("RA", "'05:34:31.9'"), ("DEC", "'north'")];
    scratch.write("a.fits", fits.file());
    run("a.fits").says("the keyword DEC: \"north\" is not a declination");
}

#[test]
fn any_name_gives_a_task_that_runs() {
    let scratch = Scratch::new();
    let name = "a\u{ffff}b\u{fffe}\u{1}\u{85}<&\u{fdd0}\u{10ffff}";
    scratch.write("a.tim", named(name).file(&floats(&pulsar())));
    scratch.write("a.yml", config("").replace("'only'", "\"x\\uFFFFy\""));
    scratch.run("split a.tim -c a.yml --tasks 1 --out s").ok();
    let task = std::fs::read_dir(scratch.path("s/tasks")).unwrap().next();
    let mut command = scratch.command("task --backend cpu");
    Ran::from(command.current_dir(task.unwrap().unwrap().path())).ok();
    scratch.run("merge s --out merged").ok();
}
