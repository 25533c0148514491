//! Which science version runs, and what the log says of it.

use crate::common::{Ran, Scratch};
use crate::fixtures::{Dice, Sigproc, config, floats};
use crate::{TSAMP, pulsar, work_unit};

/// A folder with a time series whose header gets a warning, a filterbank, and a configuration.
fn observed() -> Scratch {
    let scratch = Scratch::new();
    let stale = Sigproc::tim(TSAMP).int("nsamples", 5);
    scratch.write("a.tim", stale.file(&floats(&pulsar())));
    scratch.write("a.yml", config(""));
    (scratch.run("simulate a.fil --nsamples 8192 --tsamp 0.002 --nchans 8 --dm 50 --snr 30")).ok();
    scratch
}

fn first_line(ran: &Ran) -> &str {
    ran.stderr.lines().next().unwrap_or_default()
}

#[test]
fn the_first_line_gives_the_version_and_the_reason() {
    let scratch = observed();
    scratch.write("empty.birds", "");
    let mut cases = vec![
        ("a.tim", 2, "the default"),
        ("a.tim --acc 5 --max-peaks 9 --clip 9", 2, "the default"),
        ("a.tim --zap empty.birds -unroll 4", 2, "the default"),
        ("a.tim --science 1", 1, "--science"),
        ("a.tim --Pmin 0.5 --science 2", 2, "--science"),
        ("a.tim --Pmin 0.5 --false-alarms 1", 2, "--false-alarms"),
        ("a.tim --config a.yml --fold 3", 2, "--fold"),
        ("a.tim -f sigproc --no-clean", 2, "--no-clean"),
        ("a.fil", 2, "the default"),
        ("a.fil --Pmin 0.5 -f sigproc", 2, "the default"),
        ("a.fil --config a.yml", 2, "the default"),
        ("a.fil --science 1", 1, "--science"),
    ];
    let riptides = [
        "a.tim --Pmin 1",
        "a.tim --Pmax 5",
        "a.tim --bmin 240",
        "a.tim --bmax 260",
        "a.tim --smin 7",
        "a.tim --wtsp 1.5",
        "a.tim --rmed_width 4",
        "a.tim --rmed_minpts 101",
        "a.tim --clrad 0.2",
        "a.tim --format sigproc",
        "a.tim --config a.yml",
        "a.tim --periodogram a.npz",
    ];
    cases.extend(riptides.map(|line| (line, 1, line.split(' ').nth(1).unwrap())));
    for (options, science, reason) in cases {
        let ran = scratch.run(&format!("search --dry-run {options}")).ok();
        let line = first_line(&ran);
        assert!(
            line.starts_with(&format!("note: science {science}, ")) && line.contains(reason),
            "{options}: {}",
            ran.stderr
        );
        let row = format!("science         {science}\n");
        assert!(ran.stdout.starts_with(&row), "{options}: {}", ran.stdout);
    }
}

#[test]
fn split_task_and_merge_say_the_version_first() {
    for (options, science) in [("--Pmin 0.3 --Pmax 0.5", 1), ("", 2)] {
        let scratch = observed();
        let split = scratch.run(&format!("split a.tim {options} --out work"));
        let mut tasks = scratch.path("work/tasks").read_dir().unwrap();
        let mut task = scratch.command("task --backend cpu -unroll 4");
        let task = Ran::from(task.current_dir(tasks.next().unwrap().unwrap().path()));
        for ran in [split, task, scratch.run("merge work --out out")].map(Ran::ok) {
            let start = format!("note: science {science}, ");
            assert!(ran.stderr.starts_with(&start), "{}", ran.stderr);
        }
    }
}

#[test]
fn wrong_options_of_science_2_are_refused_before_a_file_is_opened() {
    for (options, cause) in [
        ("--science 3", "1, 2"),
        ("--science 1 --false-alarms 1", "2 has --false-alarms"),
        ("--science 1 --fold 1", "2 has --fold"),
        ("--science 1 --no-clean", "2 has --no-clean"),
        ("--false-alarms 0", "--false-alarms"),
        ("--false-alarms -1", "must be"),
        ("--false-alarms 0,1", "decimals with a point"),
        ("--fold 1001", "--fold"),
        ("--fold 1.5", "whole number"),
    ] {
        for command in ["search", "split --out work"] {
            let line = format!("{command} absent.fil {options}");
            Scratch::new().run(&line).fails(2, cause);
        }
    }
    let scratch = observed();
    for (options, cause) in [
        ("--smin 0", "above 0"),
        ("--clrad 0", "above 0"),
        ("--wtsp 1", "above 1"),
        ("--Pmin 0", "--Pmin"),
        ("--Pmin 3 --Pmax 2", "less than"),
        ("--bmin 50 --bmax 40", "--bmax"),
    ] {
        (scratch.run(&format!("search a.fil {options}"))).fails(2, cause);
    }
}

#[test]
fn what_science_2_has_no_use_for_gets_one_note_and_changes_nothing() {
    let scratch = observed();
    let tuned = "    find_peaks: {nstd: 3, clrad: 1, minseg: }\ndereddening: {rmed_width: 2}";
    scratch.write("tuned.yml", config(tuned));
    let note = |options: &str| {
        let ran = scratch.run(&format!("search --dry-run {options}")).ok();
        let notes = ran.stderr.lines();
        let notes = notes.filter_map(|line| line.strip_prefix("note: science 2 has no use for "));
        notes.collect::<Vec<_>>().join("\n")
    };
    assert_eq!(
        note("a.tim --rmed_width 2 --rmed_minpts 5 --no-clean"),
        "--rmed_width or --rmed_minpts or --no-clean on time series"
    );
    assert_eq!(
        note("a.fil -c tuned.yml"),
        "the configuration's rmed_width, nstd, clrad"
    );
    for quiet in [
        "a.fil -c a.yml --no-clean",
        "a.fil --clrad 0.3 --smin 8",
        "a.tim -c tuned.yml",
        "a.tim --rmed_width 2",
    ] {
        assert_eq!(note(quiet), "", "{quiet}");
    }
    assert_eq!(
        work_unit(&scratch, "a.fil --dm 50 --rmed_width 0.1"),
        work_unit(&scratch, "a.fil --dm 50")
    );
}

#[test]
fn a_dry_run_shows_the_ladder_and_the_threshold() {
    let scratch = observed();
    let plan = |options: &str| {
        scratch
            .run(&format!("search a.tim --dry-run {options}"))
            .ok()
    };
    let usual = plan("").says("periods from 0.1 to 4 s in 3 ranges, with 100 to 520 bins");
    for words in [
        "range           periods 0.1 to 0.4 s, 100 to 108 bins\n",
        "range           periods 1.6 to 4 s, 480 to 520 bins\n",
        "threshold       S/N 5.",
        ", for 0.1 false alarms; peaks are kept from S/N 5.",
    ] {
        assert!(usual.stdout.contains(words), "{}", usual.stdout);
    }
    let both = plan("--smin 8 --false-alarms 1").stdout;
    assert!(both.contains("threshold       S/N 8.00, for "), "{both}");
    let released = plan("--science 1").stdout;
    assert!(
        released.contains("threshold       S/N 7.00\n"),
        "{released}"
    );
}

#[test]
fn the_periodogram_of_a_filterbank_has_rseeks_one_range_in_both_versions() {
    let scratch = observed();
    let [one, two] = [("--science 1", 1), ("", 2)].map(|(option, science)| {
        let line = format!("search a.fil --dm 50 --backend cpu --periodogram p.npz {option}");
        scratch.run(&line).ok().says(&format!("science {science},"));
        scratch.read("p.npz")
    });
    // Science 2's padding and widths add a few scores.
    assert!((one.len() + 1..3 * one.len() / 2).contains(&two.len()));
}

/// What science 1 says of a series of 32 s, which is unit noise plus `signal` of the time.
fn advice(seed: u64, options: &str, mut signal: impl FnMut(f64) -> f64) -> Option<String> {
    let (scratch, mut dice) = (Scratch::new(), Dice(seed));
    let sample = |i: i32| dice.noise() + signal(f64::from(i) * TSAMP) as f32;
    let samples: Vec<f32> = (0..32_000).map(sample).collect();
    scratch.write("a.tim", Sigproc::tim(TSAMP).file(&floats(&samples)));
    scratch.write("mains.birds", "50 1\n");
    let ran = scratch.run(&format!("split a.tim --science 1 {options} --out work"));
    let log = ran.ok().stderr;
    let line = log.lines().find(|line| line.contains("--science 2"))?;
    Some(line.to_owned())
}

fn mains(seconds: f64) -> f64 {
    0.3 * (std::f64::consts::TAU * 50.0 * seconds).sin()
}

#[test]
fn science_1_suggests_science_2_for_red_noise_and_hum() {
    let says = |found| {
        Some(format!(
            "note: the data show {found}, which --science 2 would remove"
        ))
    };
    for seed in 1..=4 {
        let (mut dice, mut level) = (Dice(100 + seed), 0.0);
        let walk = |_| {
            level += 0.02 * f64::from(dice.noise());
            level
        };
        assert_eq!(advice(seed, "", walk), says("red noise"), "{seed}");
        assert_eq!(advice(seed, "", mains), says("hum near 50 Hz"), "{seed}");
    }
    assert_eq!(advice(1, "--zap mains.birds", mains), None);
}

#[test]
fn white_noise_and_bright_pulsars_get_no_suggestion() {
    for seed in 1..=20 {
        assert_eq!(advice(seed, "", |_| 0.0), None, "{seed}");
    }
    for period in [0.1371, 0.53, 1.2345, 2.9] {
        for (ducy, height) in [(0.02, 3.0), (0.02, 100.0), (0.15, 1.0), (0.15, 30.0)] {
            let pulse = |seconds: f64| {
                let offset = ((seconds / period).fract() - 0.5) / (ducy / 2.355);
                height * (-offset * offset / 2.0).exp()
            };
            assert_eq!(advice(9, "", pulse), None, "{period} {ducy} {height}");
        }
    }
}

#[test]
fn a_search_of_a_filterbank_gets_the_suggestion_and_a_task_does_not() {
    let scratch = Scratch::new();
    let hum = "--hum 60 --hum-snr 40";
    (scratch.run(&format!(
        "simulate a.fil --nsamples 8192 --tsamp 0.002 --nchans 8 {hum}"
    )))
    .ok();
    let job = "a.fil --dm 0 --Pmin 1 --Pmax 2";
    let search = |more: &str| {
        scratch
            .run(&format!("search {job} --backend cpu {more}"))
            .ok()
    };
    search("--science 1 --out told").says("Hz, which --science 2");
    assert!(!search("").stderr.contains("--science 2"));
    search("--science 1 -q --out quiet");
    for name in ["result", "candidates.csv", "report.html"] {
        assert!(scratch.read(&format!("told/{name}")) == scratch.read(&format!("quiet/{name}")));
    }
    (scratch.run(&format!("split {job} --science 1 --out work"))).ok();
    let mut tasks = scratch.path("work/tasks").read_dir().unwrap();
    let mut task = scratch.command("task --backend cpu");
    let ran = Ran::from(task.current_dir(tasks.next().unwrap().unwrap().path())).ok();
    assert_eq!(ran.stderr, "note: science 1, as the work unit asks\n");
}

#[test]
fn a_checkpoint_settles_the_version_only_of_its_own_search() {
    let scratch = observed();
    let search = |options: &str| {
        let line = format!("search a.tim --backend cpu --out out {options}");
        scratch.run(&line)
    };
    // A search that cannot write its result leaves all its work in the checkpoint.
    let leave_checkpoint = |options: &str| {
        let _ = std::fs::remove_file(scratch.path("out/result"));
        std::fs::create_dir_all(scratch.path("out/result")).unwrap();
        search(options).fails(1, "cannot write");
        std::fs::remove_dir(scratch.path("out/result")).unwrap();
    };
    let science = || {
        scratch
            .text("out/result")
            .lines()
            .nth(1)
            .unwrap()
            .to_owned()
    };

    for (saved, options) in [("science 1", ""), ("science 2", "--Pmin 0.3 --Pmax 0.5")] {
        leave_checkpoint(&format!("--{saved} {options}"));
        let ran = search(options).ok().says("with 1 of 1 trials done");
        let reason = format!("note: {saved}, to carry on from the checkpoint");
        assert_eq!((first_line(&ran), &*science()), (&*reason, saved));
    }
    for (saved, options) in [
        ("--science 1", "--science 2"),
        ("--science 1", "--acc 7"),
        ("--science 1", "--fold 1"),
    ] {
        leave_checkpoint(saved);
        search(options).fails(1, "another search, in science 1");
        let forced = search(&format!("{options} --force"));
        forced.ok().says("warning: the checkpoint has");
        assert_eq!(science(), "science 2", "{options}");
    }
    leave_checkpoint("--science 1");
    scratch.write("out/checkpoint", &scratch.read("out/checkpoint")[..100]);
    let ran = search("").ok().says("the checkpoint is damaged");
    assert_eq!(first_line(&ran), "note: science 2, the default");
}
