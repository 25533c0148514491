//! A second run into a folder that holds the work of a first.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::common::{PROGRAM, Ran, Scratch};
use crate::{BRIEF, names};

const PERIODS: &str = "--Pmin 1 --Pmax 1.5 --bmin 60 --bmax 64";
const USED: &str = "out/result is the result of this search";
const REPLACING: &str = "warning: replacing the finished work of another search";

fn observed() -> Scratch {
    let scratch = Scratch::new();
    let shape = "--nsamples 4096 --tsamp 0.008";
    scratch.run(&format!("simulate a.tim {shape}")).ok();
    scratch
        .run(&format!("simulate a.fil {shape} --nchans 8"))
        .ok();
    scratch
}

fn search(options: &str) -> String {
    format!("search {options} {PERIODS} --backend cpu --threads 1 --out out --timings")
}

/// The bytes of each file in `out`, and its inode, which a new copy would not have.
fn files(scratch: &Scratch) -> BTreeMap<String, (Vec<u8>, u64)> {
    let describe = |name: String| {
        let path = scratch.path("out").join(&name);
        (
            name,
            (fs::read(&path).unwrap(), path.metadata().unwrap().ino()),
        )
    };
    names(scratch.path("out"))
        .into_iter()
        .map(describe)
        .collect()
}

/// Runs the program as on a disk that takes no file of more than `blocks` times 512 bytes.
fn on_a_full_disk(scratch: &Scratch, blocks: usize, line: &str) -> Ran {
    let script = format!("ulimit -f {blocks}; exec \"$0\" {line}");
    let mut shell = Command::new("sh");
    Ran::from(
        shell
            .args(["-c", &script, PROGRAM])
            .current_dir(scratch.dir()),
    )
}

/// Leaves all the trials of a search in its checkpoint, and no result.
fn leave_checkpoint(scratch: &Scratch, options: &str) -> Vec<u8> {
    fs::create_dir_all(scratch.path("out/result")).unwrap();
    scratch.run(&search(options)).fails(1, "cannot write");
    fs::remove_dir(scratch.path("out/result")).unwrap();
    scratch.read("out/checkpoint")
}

#[test]
fn after_success_only_what_is_missing_is_made() {
    for options in ["a.tim --science 1", "a.fil --dm 50 --science 2"] {
        let scratch = observed();
        let first = scratch.run(&search(options)).ok().says("1 trial on");
        let before = files(&scratch);
        fs::remove_file(scratch.path("out/candidate_0000.png")).unwrap();
        scratch.write("out/peaks.csv", "period");
        let again = scratch
            .run(&search(options))
            .ok()
            .says(USED)
            .says("0 trials on");
        assert_eq!(again.stdout, first.stdout);
        let after = files(&scratch);
        assert!(after.keys().eq(before.keys()));
        for (name, (bytes, inode)) in after {
            assert!(bytes == before[&name].0, "{name}");
            let was_lost = ["candidate_0000.png", "peaks.csv"].contains(&name.as_str());
            assert!(was_lost || inode == before[&name].1, "{name}");
        }
    }
}

#[test]
fn after_a_full_disk_no_trial_is_computed_again() {
    let (scratch, line) = (observed(), search("a.tim --science 2"));
    on_a_full_disk(&scratch, 8, &line).fails(1, "cannot write out/candidate_0000");
    // The disk may have had no room for a checkpoint either.
    fs::remove_file(scratch.path("out/checkpoint")).unwrap();
    scratch.run(&line).ok().says(USED).says("0 trials on");
    assert!(scratch.path("out/report.html").exists());
    on_a_full_disk(&scratch, 0, &line).ok();
}

#[test]
fn a_missing_periodogram_is_made_beside_the_result() {
    let (scratch, line) = (observed(), search("a.tim --periodogram out/p.npz"));
    scratch.run(&line).ok();
    let periodogram = scratch.read("out/p.npz");
    fs::remove_file(scratch.path("out/p.npz")).unwrap();
    scratch.run(&line).ok().says(USED);
    assert!(scratch.read("out/p.npz") == periodogram);
}

#[test]
fn what_is_replaced_is_named() {
    let scratch = observed();
    scratch.run(&search("a.tim --acc 0:2:1")).ok();
    let ran = scratch.run(&search("a.tim")).ok().says(REPLACING);
    ran.says("(3 trials in science 1): out/result");
    let whole = scratch.read("out/result");
    scratch.write("out/result", &whole[..whole.len() - 1]);
    let ran = scratch.run(&search("a.tim")).ok().says("1 trial on");
    ran.says("warning: out/result is not valid: the result is cut short");
    assert!(scratch.read("out/result") == whole);
}

#[test]
fn the_checkpoint_of_another_search_goes_only_by_force() {
    let scratch = observed();
    let saved = leave_checkpoint(&scratch, "a.tim");
    for (options, cause) in [
        ("a.tim --acc 5", "with other options or samples"),
        ("a.fil --dm 50", "in science 1"),
    ] {
        let refused = scratch.run(&search(options)).fails(1, cause);
        refused.says("--force");
        assert!(scratch.read("out/checkpoint") == saved);
        assert_eq!(names(scratch.path("out")), ["checkpoint"]);
    }
    // Its own search keeps it even under --force.
    let ran = scratch.run(&search("a.tim --force")).ok();
    ran.says("with 1 of 1 trials done");

    scratch.write("out/checkpoint", "pulsefold-checkpoint 3 of the future\n");
    let other = search("a.tim --acc 5");
    scratch.run(&other).fails(1, "a later version");
    scratch
        .run(&format!("{other} --force"))
        .ok()
        .says(REPLACING);
    assert!(!scratch.path("out/checkpoint").exists());
}

#[test]
fn a_finished_search_leaves_the_checkpoint_of_the_next_alone() {
    let scratch = observed();
    let saved = leave_checkpoint(&scratch, "a.tim --science 2 --acc 5");
    scratch.run(&search("a.tim --force")).ok();
    scratch.write("out/checkpoint", &saved);
    scratch.run(&search("a.tim")).ok().says(USED);
    assert!(scratch.read("out/checkpoint") == saved);
}

#[test]
fn merge_takes_the_lock_names_what_it_replaces_and_spares_a_checkpoint() {
    let scratch = observed();
    let saved = leave_checkpoint(&scratch, "a.tim --acc 5");
    scratch.run(&search("a.tim --acc 5")).ok();
    scratch.write("out/checkpoint", &saved);
    scratch
        .run(&format!("split a.tim {PERIODS} --out split"))
        .ok();
    let task = scratch
        .path("split/tasks")
        .join(&names(scratch.path("split/tasks"))[0]);
    Ran::from(scratch.command("task --backend cpu").current_dir(task)).ok();

    let lock = File::create(scratch.path("out/.pulsefold-lock")).unwrap();
    lock.lock().unwrap();
    let (before, merge) = (files(&scratch), "merge split --out out");
    scratch.run(merge).fails(1, "is writing to out");
    assert!(files(&scratch) == before);
    lock.unlock().unwrap();
    scratch.run(merge).ok().says(REPLACING);
    assert!(scratch.read("out/checkpoint") == saved);
    assert!(!scratch.run(merge).ok().stderr.contains("replacing"));
    scratch.run(&search("a.tim")).ok().says(USED);
}

#[test]
fn merge_can_write_into_the_folder_of_one_of_its_results() {
    let scratch = observed();
    scratch
        .run(&format!(
            "split a.tim {PERIODS} --acc 0:1:1 --tasks 2 --out split"
        ))
        .ok();
    let tasks = names(scratch.path("split/tasks"));
    for name in &tasks {
        let task = scratch.path("split/tasks").join(name);
        Ran::from(scratch.command("task --backend cpu").current_dir(task)).ok();
    }
    let elsewhere = scratch.run("merge split --out out").ok();
    let inside = scratch.run(&format!("merge split --out split/tasks/{}", tasks[0]));
    assert_eq!(inside.ok().says(REPLACING).stdout, elsewhere.stdout);
}

#[test]
fn a_task_keeps_its_own_result_and_replaces_any_other() {
    let scratch = BRIEF.task_folder();
    scratch.write("result", &BRIEF.result[..100]);
    scratch.run("task --backend cpu").ok().says("replacing it");
    BRIEF.check(scratch.path("result"));
    // Without its data it could compute nothing.
    fs::remove_file(scratch.path("data")).unwrap();
    scratch.run("task --backend cpu").ok().says("there already");
    BRIEF.check(scratch.path("result"));
}
