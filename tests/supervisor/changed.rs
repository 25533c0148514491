//! An input that is rewritten or replaced while a run uses it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::common::{Ran, Scratch};
use crate::processes::{Running, signal};
use crate::{names, wait_for};

const CHANGED: &str = "was rewritten or replaced while it was in use";
const JOB: &str = "--Pmin 1 --Pmax 1.5 --bmin 60 --bmax 64 --acc 0:999:1";
const RUN: &str = "--backend cpu --threads 1 --checkpoint-period 0";

/// Changes the last sample in place, and sets the file's time back as `cp -p` would.
fn rewrite(path: &Path) {
    let (file, old) = (
        File::options().write(true).open(path).unwrap(),
        fs::read(path).unwrap(),
    );
    let modified = file.metadata().unwrap().modified().unwrap();
    let at = old.len() - 3;
    file.write_all_at(&[old[at] ^ 0x20], at as u64).unwrap();
    file.set_modified(modified).unwrap();
}

/// Puts a new file of the same bytes in its place.
fn copy_anew(path: &Path) {
    fs::copy(path, path.with_extension("new")).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

fn replace(path: &Path) {
    copy_anew(path);
    rewrite(path);
}

/// Runs `line` in `folder`, and holds it at its first checkpoint while `change` is made to `input`.
fn disturbed(scratch: &Scratch, folder: &Path, line: &str, input: &str, change: fn(&Path)) -> Ran {
    let out = if line.starts_with("search") {
        "out"
    } else {
        ""
    };
    let running = Running::start(scratch.command(line).current_dir(folder));
    wait_for("a checkpoint", || {
        folder.join(out).join("checkpoint").exists()
    });
    signal(running.pid(), libc::SIGSTOP);
    change(&folder.join(input));
    signal(running.pid(), libc::SIGCONT);
    running.finish()
}

fn observed(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let channels = if name.ends_with("fil") {
        "--nchans 8"
    } else {
        ""
    };
    scratch
        .run(&format!(
            "simulate {name} --nsamples 4096 --tsamp 0.008 {channels}"
        ))
        .ok();
    scratch
}

#[test]
fn a_search_fails_and_keeps_only_the_work_of_the_first_contents() {
    for (name, options, change) in [
        ("a.tim", "--science 1", rewrite as fn(&Path)),
        ("a.dat", "--science 2", replace),
        ("a.fil", "--dm 50", replace),
    ] {
        let scratch = observed(name);
        let original = scratch.read(name);
        let search = format!("search {name} {options} {JOB} {RUN} --out");
        let ran = disturbed(
            &scratch,
            scratch.dir(),
            &format!("{search} out"),
            name,
            change,
        );
        ran.fails(1, &format!("{name} {CHANGED}"));
        assert_eq!(names(scratch.path("out")), ["checkpoint"]);

        scratch.write(name, original);
        scratch.run(&format!("{search} out")).ok().says("resuming");
        scratch.run(&format!("{search} undisturbed")).ok();
        assert!(scratch.read("out/result") == scratch.read("undisturbed/result"));
    }
}

#[test]
fn a_search_goes_on_if_its_input_was_only_copied_anew() {
    for (name, options) in [("a.tim", ""), ("a.fil", "--dm 50")] {
        let scratch = observed(name);
        let search = format!("search {name} {options} {JOB} {RUN} --fold 0 --out out");
        disturbed(&scratch, scratch.dir(), &search, name, copy_anew).ok();
        assert!(
            names(scratch.path("out"))
                .iter()
                .all(|name| !name.starts_with('.'))
        );
    }
}

#[test]
fn a_task_fails_on_other_data_but_not_on_a_new_copy_of_its_own() {
    for (name, options) in [("a.tim", ""), ("a.fil", "--dm 50")] {
        let scratch = observed(name);
        scratch
            .run(&format!("split {name} {options} {JOB} --out split"))
            .ok();
        let folder = scratch
            .path("split/tasks")
            .join(&names(scratch.path("split/tasks"))[0]);
        let run = |change| disturbed(&scratch, &folder, &format!("task {RUN}"), "data", change);
        run(copy_anew).ok();
        fs::remove_file(folder.join("result")).unwrap();
        run(rewrite).fails(1, &format!("data {CHANGED}"));
        assert!(!folder.join("result").exists());
    }
}
