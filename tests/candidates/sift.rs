//! `pulsefold sift`.

use std::fs;

use crate::common::Scratch;
use crate::{assert_same_files, candidates, contents, table};

const PERIODS: &str = "--backend cpu --Pmin 0.5 --Pmax 1.5 --bmin 64 --bmax 70";

/// A folder with a file that holds a pulsar of 0.7 s, and a fainter one of 1.13 s.
fn observed(file: &str) -> Scratch {
    let scratch = Scratch::new();
    let pulsars = "--period 0.7,1.13 --snr 40,15 --dm 30,70";
    let line = format!("simulate {file} --nsamples 16384 --tsamp 0.004 {pulsars}");
    scratch.run(&line).ok();
    scratch
}

#[test]
fn the_searchs_own_settings_give_the_searchs_files() {
    let handed = "--position 244,-21 --candidate-files par,archive,pulsarx";
    for (file, options) in [
        ("a.tim", "--smin 8".to_owned()),
        (
            "a.fil --nchans 16",
            format!("--dm 0:100:10 --zap hum.birds --single-pulse {handed}"),
        ),
    ] {
        let scratch = observed(file);
        scratch.write("hum.birds", "50 1\n");
        let line = format!("search {} {PERIODS} {options} --out run", &file[..5]);
        let searched = scratch.run(&line).ok();
        assert!(scratch.path("run/candidate_0001.png").exists());
        // From another folder, where the search's relative paths would lead nowhere.
        let mut sift = scratch.command("sift . --out ../again --threads 3");
        let sifted = crate::Ran::from(sift.current_dir(scratch.path("run"))).ok();
        assert_eq!(sifted.stdout, searched.stdout);
        assert_same_files(&scratch, "run", "again");

        scratch.run("sift again --smin 25 --fold 0").ok();
        assert!(!scratch.path("again/candidate_0000.png").exists());
        scratch.run("sift again").ok();
        assert_same_files(&scratch, "run", "again");
    }
}

#[test]
fn other_settings_give_other_lists_from_the_same_result() {
    for science in [1, 2] {
        let scratch = observed("a.fil --nchans 16");
        let line = format!("search a.fil {PERIODS} --dm 0:100:10 --science {science} --out run");
        scratch.run(&line).ok();
        let result = scratch.read("run/result");
        let periods = |options: &str| {
            let rows = table(&scratch.run(&format!("sift run {options}")).ok());
            assert_eq!(rows.len(), candidates(&scratch, "run").len());
            assert!((rows.iter().enumerate()).all(|(rank, row)| row.get("rank") == rank as f64));
            Vec::from_iter(rows.iter().map(|row| format!("{:.2}", row.get("period"))))
        };
        assert_eq!(periods("--smin 25"), ["0.70"]);
        assert_eq!(periods("--max-candidates 1"), ["0.70"]);
        assert_eq!(periods("--ignore-periods 0.7"), ["1.13"]);
        assert_eq!(periods("--ignore-periods 1.1:1.2"), ["0.70"]);
        assert_eq!(periods("--dm-min 50"), ["1.13"]);
        assert!(periods("--keep-harmonics --fold 0").contains(&"1.40".to_owned()));
        assert_eq!(periods("--fold 1"), ["0.70", "1.13"]);
        let plots = contents(&scratch, "run").into_keys();
        assert!(
            plots
                .filter(|name| name.ends_with(".png"))
                .eq(["candidate_0000.png"])
        );
        let low = scratch.run("sift run --smin 2 --fold 0").ok();
        low.says("the search kept no peak below");
        assert!(scratch.read("run/result") == result);
    }
}

#[test]
fn the_record_names_the_input_and_a_moved_or_changed_one_is_noticed() {
    let scratch = observed("a.tim");
    let line = format!("search a.tim {PERIODS} --out run");
    let searched = scratch.run(&line).ok();
    let record: serde_json::Value = serde_json::from_str(&scratch.text("run/run.json")).unwrap();
    assert_eq!(record["program"], env!("CARGO_PKG_VERSION"));
    assert!(
        record["command"].as_array().unwrap()[1..]
            .iter()
            .eq(line.split(' '))
    );
    let input = record["inputs"][0]["path"].as_str().unwrap();
    assert!(fs::read(input).unwrap() == scratch.read("a.tim"));

    fs::rename(scratch.path("a.tim"), scratch.path("b.tim")).unwrap();
    scratch.run("sift run").fails(1, "if it has moved, name it");
    assert_eq!(scratch.run("sift run b.tim").ok().stdout, searched.stdout);
    scratch
        .run("sift run --false-alarms 1")
        .fails(2, "only science 2");

    let before = contents(&scratch, "run");
    scratch
        .run("simulate b.tim --nsamples 16384 --tsamp 0.004")
        .ok();
    scratch
        .run("sift run")
        .fails(1, "no longer what was searched");
    assert!(contents(&scratch, "run") == before);
    scratch.write("run/result", &before["result"][..200]);
    scratch.run("sift run").fails(1, "missing or damaged");
    scratch.write("run/run.json", "{\"version\": 2}");
    scratch.run("sift run").fails(1, "it has format 2");
    scratch.run("sift .").fails(1, "has no run.json");
}
