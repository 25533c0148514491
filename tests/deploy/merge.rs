//! `split`, the tasks and `merge` give what `search` gives.

use std::collections::BTreeSet;

use super::*;

fn assert_merge_equals_search(scratch: &Scratch, job: &str) {
    scratch.run("merge work --out merged").ok();
    scratch
        .run(&format!("search {job} --backend cpu --out searched"))
        .ok();
    assert!(scratch.text("merged/candidates.csv").lines().count() > 1);
    assert_eq!(
        snapshot(&scratch.path("merged")),
        snapshot(&scratch.path("searched"))
    );
}

fn distinct_data_files(tasks: &[PathBuf]) -> usize {
    let inodes = tasks
        .iter()
        .map(|task| task.join("data").metadata().unwrap().ino());
    inodes.collect::<BTreeSet<_>>().len()
}

#[test]
fn the_tasks_of_a_filterbank_share_one_file_and_merge_in_any_order() {
    let scratch = observed();
    let said = scratch
        .run(&format!("split {JOB} --tasks 4 --out work"))
        .ok()
        .stdout;
    assert!(
        said.contains("4 tasks share") && said.contains("on one CPU core"),
        "{said}"
    );
    let tasks = run_tasks(&scratch);
    assert_eq!((tasks.len(), distinct_data_files(&tasks)), (4, 1));
    assert_merge_equals_search(&scratch, JOB);

    fs::remove_file(scratch.path("obs.fil")).unwrap();
    let merge = |out: &str, order: &[usize]| {
        let results = order.iter().map(|&task| tasks[task].join("result"));
        Ran::from(
            scratch
                .command(&format!("merge work --out {out}"))
                .args(results),
        )
    };
    merge("merged", &[3, 1, 3, 0, 2, 1])
        .ok()
        .says("duplicates ignored: 2");
    assert_eq!(
        snapshot(&scratch.path("merged")),
        snapshot(&scratch.path("searched"))
    );

    let partial = merge("partial", &[2, 0]).fails(6, "missing for 2 of 4 tasks");
    assert_eq!(
        partial.stdout,
        format!("{}\n{}\n", name_of(&tasks[1]), name_of(&tasks[3]))
    );
    assert!(!scratch.path("partial").exists());

    scratch.write("forged", with_invented_digests(&tasks[0].join("result")));
    scratch
        .run("merge work work/tasks forged --out partial")
        .fails(5, "disagree on task");
    scratch.write("junk", "junk");
    scratch
        .run("merge work work/tasks junk --out partial")
        .fails(5, "junk is not valid");
    assert!(!scratch.path("partial").exists());

    // Another split's result is read only as far as its heading, so damage further on goes unseen.
    let hash = "0".repeat(64);
    let foreign = format!("pulsefold-result 1\nscience 2\nworkunit {hash}\ntrials 0 1\njunk");
    scratch.write("work/tasks/other_0000.result", &foreign);
    let merge = || scratch.run("merge work --out merged");
    merge().ok().says("other splits ignored: 1");
    fs::write(tasks[0].with_extension("result"), foreign).unwrap();
    merge().fails(5, "is not valid");
}

#[test]
fn time_series_are_stored_once_however_they_are_cut() {
    for (count, files) in [(2, 2), (5, 3)] {
        let scratch = Scratch::new();
        for (dm, samples) in [(10, 16384), (20, 20000), (30, 16384)] {
            let pulsar = format!("--period 1.2345 --snr {} --dm {dm} --seed {dm}", 40 - dm);
            scratch
                .run(&format!(
                    "simulate {dm}.tim --nsamples {samples} --tsamp 0.002 {pulsar}"
                ))
                .ok();
        }
        let job = "30.tim 10.tim 20.tim --acc 0:500:500 --Pmin 1 --Pmax 1.5";
        scratch
            .run(&format!("split {job} --tasks {count} --out work"))
            .ok();
        let tasks = run_tasks(&scratch);
        assert_eq!((tasks.len(), distinct_data_files(&tasks)), (count, files));
        assert_merge_equals_search(&scratch, job);

        let mut manifest: serde_json::Value =
            serde_json::from_str(&scratch.text("work/split.json")).unwrap();
        manifest["tasks"][count - 1]["series"]["end"] = 99.into();
        scratch.write("work/split.json", manifest.to_string());
        scratch
            .run("merge work --out edited")
            .fails(1, "`series` is");
    }
}

#[test]
fn a_smaller_data_file_is_part_of_the_job() {
    let scratch = observed();
    let job = format!("{JOB} --downsample 2 --subbands 8 --data-bits 4");
    scratch
        .run(&format!("split {JOB} --tasks 1 --out full"))
        .ok();
    scratch
        .run(&format!("split {job} --tasks 2 --out work"))
        .ok();
    let [full, small] = ["full/tasks", "work/tasks"].map(|tasks| {
        listing(&scratch.path(tasks))[0]
            .join("data")
            .metadata()
            .unwrap()
            .len()
    });
    assert!(small * 7 < full, "{small} of {full}");
    run_tasks(&scratch);
    assert_merge_equals_search(&scratch, &job);
}

#[test]
fn a_task_refuses_data_that_is_not_its_own() {
    let scratch = observed();
    scratch
        .run(&format!("split {JOB} --tasks 1 --out work"))
        .ok();
    let task = &listing(&scratch.path("work/tasks"))[0];
    let mut data = fs::read(task.join("data")).unwrap();
    data[100_000] ^= 1;
    fs::write(task.join("data"), data).unwrap();
    Ran::from(scratch.command("task --backend cpu").current_dir(task)).fails(1, "data");
    assert!(!task.join("result").exists());
}

#[test]
fn task_seconds_sizes_tasks_for_the_reference_device() {
    let scratch = observed();
    let tasks = |out: &str, options: &str| {
        scratch
            .run(&format!("split {JOB} --out {out} {options}"))
            .ok();
        listing(&scratch.path(out).join("tasks")).len()
    };
    assert_eq!(tasks("hour", ""), 1);
    let said = scratch.run(&format!("split {JOB} --out hour")).ok().stdout;
    let (before, _) = said.split_once(" operations").unwrap();
    let operations: f64 = before.rsplit(' ').next().unwrap().parse().unwrap();
    let seconds = operations / 1e6 / 2.9;
    assert_eq!(
        tasks(
            "third",
            &format!("--reference 1e6 --task-seconds {seconds}")
        ),
        3
    );
    assert_eq!(
        tasks(
            "fast",
            &format!("--reference h100 --task-seconds {seconds}")
        ),
        1
    );
    assert_eq!(tasks("tiny", "--task-seconds 1e-300"), 9);
    assert_eq!(tasks("many", "--tasks 50"), 9);
    for wrong in [
        "--tasks 0",
        "--task-seconds nan",
        "--reference z80",
        "--tasks 2 --task-seconds 1",
    ] {
        scratch
            .run(&format!("split {JOB} --out wrong {wrong}"))
            .fails(2, "error");
    }
}

#[test]
fn splitting_again_keeps_results_and_never_mixes_two_splits() {
    let scratch = observed();
    let split = |tasks: u32| scratch.run(&format!("split {JOB} --tasks {tasks} --out work"));
    split(2).ok();
    let tasks = run_tasks(&scratch);
    let before = (listing(&scratch.path("work")), snapshot(&tasks[1]));
    fs::remove_file(tasks[1].join("workunit.xml")).unwrap();
    fs::create_dir_all(scratch.path("work/.splitting/new/left by a killed run")).unwrap();
    split(2).ok();
    split(3).fails(1, "holds another split");
    assert_eq!(
        (listing(&scratch.path("work")), snapshot(&tasks[1])),
        before
    );

    scratch
        .run(&format!("split {JOB} --tasks 3 --out other"))
        .ok();
    scratch
        .run_on("merge other --out out", tasks[0].join("result"))
        .fails(5, "no task of this split");
    scratch
        .run("merge other work/tasks --out out")
        .fails(6, "other splits ignored: 2");
    fs::create_dir(scratch.path("linked")).unwrap();
    std::os::unix::fs::symlink("nowhere", scratch.path("linked/job.xml")).unwrap();
    scratch
        .run(&format!("split {JOB} --out linked"))
        .fails(1, "already has `job.xml`");
    scratch
        .run("merge . --out out")
        .fails(1, "not a folder that `split` wrote");
    scratch
        .run("split missing.fil --out none")
        .fails(1, "missing.fil");
    assert!(!scratch.path("none").exists());
}

#[test]
fn the_record_of_a_dirty_filterbanks_cleaning_reaches_merge_but_no_task() {
    let scratch = observed();
    let mut file = scratch.read("obs.fil");
    let start = file.len() - 16384 * 16;
    for (time, spectrum) in file[start..].chunks_mut(16).enumerate() {
        if time % 3001 == 700 {
            spectrum.fill(250);
        }
        if time % 2500 < 20 {
            spectrum[5] = 230 + (time % 7) as u8;
        }
    }
    scratch.write("obs.fil", file);
    let job = "obs.fil --science 2 --dm 0:60:10 --Pmin 1 --Pmax 1.5";
    let split = format!("split {job} --tasks 2 --out work");
    let said = scratch.run(&split).ok().says("cleaning masked").stderr;
    assert!(!said.contains(" 0.00%"), "{said}");
    for task in run_tasks(&scratch) {
        assert!(!task.join("cleaning").exists());
        let mut validate =
            scratch.command("validate result --workunit workunit.xml --recompute all");
        Ran::from(validate.current_dir(task)).ok();
    }
    assert_merge_equals_search(&scratch, job);

    let merge = || scratch.run("merge work --out again");
    scratch.write("work/cleaning", &scratch.read("work/cleaning")[..100]);
    merge().fails(1, "it is damaged");
    fs::remove_file(scratch.path("work/cleaning")).unwrap();
    merge().fails(1, "the record of the cleaning");
    assert!(!scratch.path("again").exists());
    scratch.run(&split).ok();
    merge().ok();
}

#[test]
fn each_stretch_of_dms_keeps_its_pulsars_signal_however_the_job_is_split() {
    // At DM 300 the delay takes 30 s of the 66, and a channel smears a pulse over 0.5 s.
    let band = "--nsamples 16384 --tsamp 0.004 --nchans 64 --fch1 170 --foff=-0.625";
    let search = "obs.fil --Pmin 1 --Pmax 5 --bmin 60";
    let snr = |ran: &Ran, dm: f64| {
        let row = ran.stdout.lines().nth(1).unwrap().split_whitespace();
        let row: Vec<f64> = row.map(|word| word.parse().unwrap_or(f64::NAN)).collect();
        assert!(
            (row[0] - 3.21).abs() < 0.01 && (row[4] - dm).abs() < 0.02 * dm,
            "{}",
            ran.stdout
        );
        row[5]
    };
    // `simulate` smears nothing within a channel, so the second pulse is made as wide as it would arrive.
    for (dm, ducy, alone) in [
        (10.0, 0.02, "--dm 10"),
        (200.0, 0.1, "--dm 200 --science 1"),
    ] {
        let scratch = Scratch::new();
        let pulsar = format!("--period 3.21 --ducy {ducy} --snr 20 --dm {dm}");
        scratch
            .run(&format!("simulate obs.fil {band} {pulsar}"))
            .ok();
        let run = |options: &str| {
            scratch
                .run(&format!("search {search} {options} --backend cpu"))
                .ok()
        };
        let (all, alone) = (snr(&run("--dm 0:300"), dm), snr(&run(alone), dm));
        assert!(all > 0.9 * alone, "{all} of {alone}");

        let job = format!("{search} --dm 0:300 --fold 1");
        scratch
            .run(&format!("split {job} --tasks 3 --out work"))
            .ok();
        assert!(scratch.text("work/job.xml").matches("<stretch ").count() > 10);
        run_tasks(&scratch);
        assert_merge_equals_search(&scratch, &job);
    }
}
