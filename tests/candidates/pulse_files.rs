//! The options of the search for single pulses, and the files that it writes.

use std::process::Command;

use crate::common::{Ran, Scratch, data, installed};
use crate::csv_rows;
use crate::pulses::{ALONE, tables};

/// A folder with `a.fil`, in which a burst of DM 300 and 8 ms peaks at sample 5000.
fn observed() -> Scratch {
    let scratch = Scratch::new();
    let burst = "--burst 5 --burst-width 0.008 --burst-snr 40 --source-name <b>=1";
    scratch
        .run(&format!(
            "simulate a.fil --nsamples 12000 --tsamp 0.001 {burst}"
        ))
        .ok();
    scratch
}

#[test]
fn other_programs_get_their_own_layouts() {
    let scratch = observed();
    let line = format!("search a.fil {ALONE} --downsample 2 --pulse-files heimdall,presto,your");
    scratch.run(&line).ok();
    assert!(
        scratch
            .text("out/pulses.csv")
            .starts_with("snr,time,sample,width,dm,")
    );
    let [events, ..] = tables(&scratch);
    let event = events[0]
        .near("time", 5.0, 0.002)
        .near("sample", 5000.0, 2.0)
        .near("width", 10.0, 2.0);

    let cand = scratch.text("out/pulses.cand");
    let cells = Vec::from_iter(
        cand.trim_end()
            .split('\t')
            .map(|cell| cell.parse::<f64>().unwrap()),
    );
    let own = ["snr", "sample", "time", "dm", "members"].map(|name| event.get(name));
    assert_eq!([cells[0], cells[1], cells[2], cells[5], cells[6]], own);
    assert!(cells.len() == 9 && cells[3] == 3.0 && cells[7] < cells[1] && cells[1] < cells[8]);

    let files = scratch.path("out/singlepulse").read_dir().unwrap();
    let texts =
        Vec::from_iter(files.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()));
    assert!(texts.len() > 10);
    for text in &texts {
        let (header, lines) = text.split_once('\n').unwrap();
        assert_eq!(
            header,
            "# DM      Sigma      Time (s)     Sample    Downfact"
        );
        assert!(
            lines
                .lines()
                .all(|line| line.len() == 48 && line.split_whitespace().count() == 5)
        );
    }

    let list = &csv_rows(&scratch.text("out/pulses_your.csv"))[0];
    list.near("stime", 5.0, 0.002)
        .near("width", 3.0, 0.0)
        .near("num_files", 1.0, 0.0);
    assert!(std::path::Path::new(&list.0["file"]).is_file());
}

#[test]
fn the_report_shows_the_events_and_a_later_search_leaves_none_of_their_files() {
    let scratch = observed();
    scratch.run(&format!("search a.fil {ALONE}")).ok();
    let page = scratch.text("out/report.html");
    for part in [
        "1 single pulse<",
        "DM against time",
        "id=\"pulse_0000\"",
        "&#60;b&#62;=1",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!scratch.path("out/candidates.csv").exists());
    scratch
        .run("search a.fil --dm 0:10 --Pmin 1 --Pmax 1.1 --backend cpu --out out")
        .ok();
    for name in ["pulses.csv", "pulse_0000.png", ".pulsefold-spool.pulses"] {
        assert!(!scratch.path("out").join(name).exists(), "{name}");
    }
}

#[test]
fn the_widest_pulse_bounds_the_widths() {
    let scratch = observed();
    scratch
        .run(&format!("search a.fil {ALONE} --max-width 0.003"))
        .ok();
    tables(&scratch)[0][0]
        .near("width", 3.0, 0.0)
        .near("time", 5.0, 0.004);
}

#[test]
fn options_that_have_no_meaning_are_refused() {
    let scratch = observed();
    scratch.run("simulate a.tim --nsamples 4096").ok();
    for (line, cause) in [
        ("a.fil --max-width 0.1", "needs --single-pulse"),
        (
            "a.fil --single-pulse --max-width 4",
            "a quarter of the data",
        ),
        ("a.fil --single-pulse --max-width 0.0001", "from one sample"),
        ("a.fil --single-pulse --max-width -1", "--max-width"),
        (
            "a.fil --single-pulse --science 1",
            "only science 2 has --single-pulse",
        ),
        ("a.fil --single-pulse-only --Pmin 1", "takes no --Pmin"),
        ("a.fil --single-pulse-only --acc 0:5", "takes no --acc"),
        ("a.fil --single-pulse-only --pulse-files your", "--out"),
        (
            "a.fil --pulse-files presto --out out",
            "needs a search for single pulses",
        ),
        (
            "a.tim --single-pulse-only --pulse-files your --out out",
            "the input is time series",
        ),
    ] {
        scratch.run(&format!("search {line}")).fails(2, cause);
    }
}

#[test]
#[ignore = "slow"]
fn slow_your_cuts_candidates_from_the_list() {
    let (Some(program), Some(frb)) = (
        installed("your/bin/your_candmaker.py"),
        data("pulsar/real/28.fil"),
    ) else {
        return;
    };
    let scratch = Scratch::new();
    scratch
        .run_on(&format!("search {ALONE} --pulse-files your"), frb)
        .ok();
    let mut command = Command::new(&program);
    Ran::from(
        command
            .args(["-c", "out/pulses_your.csv", "-n", "1", "-o", "."])
            .current_dir(scratch.dir()),
    )
    .ok();
    // The burst must lie in the middle of what was cut.
    let check = "import glob, h5py; [name] = glob.glob('*.h5'); \
                 print(h5py.File(name)['data_freq_time'][:].sum(axis=1).argmax())";
    let mut python = Command::new(program.with_file_name("python"));
    let said = Ran::from(python.args(["-c", check]).current_dir(scratch.dir()))
        .ok()
        .stdout;
    assert!(
        (126..=130).contains(&said.trim().parse::<i32>().unwrap()),
        "{said}"
    );
}
