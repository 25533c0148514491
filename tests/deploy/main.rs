//! Splitting, validating and merging; the operator's kit and campaigns; `install` and `uninstall`; and all of
//! them together under real BOINC clients.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

#[cfg(target_os = "linux")]
#[path = "../real_client/harness/mod.rs"]
mod harness;
#[cfg(target_os = "linux")]
#[path = "../opencl_double/mod.rs"]
mod opencl_double;

mod campaign;
#[cfg(target_os = "linux")]
mod clients;
mod install;
mod kit;
mod merge;
mod orbits;
mod pulses;
mod server;
mod setup;
mod validate;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::{Ran, Scratch};

/// Nine trials of science 2: three DMs at three accelerations.
const JOB: &str = "obs.fil --dm 40:60:10 --acc=-500:500:500 --Pmin 1 --Pmax 1.5";

/// A folder with `obs.fil`, which holds a pulsar.
fn observed() -> Scratch {
    let scratch = Scratch::new();
    let band = "--nsamples 16384 --tsamp 0.002 --nchans 16";
    scratch
        .run(&format!(
            "simulate obs.fil {band} --period 1.2345 --dm 50 --snr 25"
        ))
        .ok();
    scratch
}

/// The entries of a folder, in order.
fn listing(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
}

fn name_of(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// The hash, mode and owner of each file in a folder, apart from the one that records the command.
fn snapshot(folder: &Path) -> BTreeMap<String, (blake3::Hash, u32, u32)> {
    let about = |path: &PathBuf| {
        let file = path.metadata().unwrap();
        let hash = blake3::hash(&fs::read(path).unwrap());
        (name_of(path).to_owned(), (hash, file.mode(), file.uid()))
    };
    listing(folder)
        .iter()
        .filter(|path| path.is_file() && name_of(path) != "run.json")
        .map(about)
        .collect()
}

/// Runs every task of the split in `work`, and returns their folders.
fn run_tasks(scratch: &Scratch) -> Vec<PathBuf> {
    let tasks = listing(&scratch.path("work/tasks"));
    for task in &tasks {
        Ran::from(
            scratch
                .command("task --backend cpu --threads 1")
                .current_dir(task),
        )
        .ok();
    }
    tasks
}

/// The result at `path` with each line that starts with `keyword` edited, and a good checksum.
fn forge(path: &Path, keyword: &str, edit: impl Fn(&mut Vec<&str>)) -> String {
    let mut body = String::new();
    for line in fs::read_to_string(path).unwrap().lines() {
        let mut words: Vec<_> = line.split(' ').collect();
        if words[0] == keyword {
            edit(&mut words);
        }
        if words[0] != "checksum" {
            body += &(words.join(" ") + "\n");
        }
    }
    format!("{body}checksum {}\n", blake3::hash(body.as_bytes()))
}

fn with_invented_digests(path: &Path) -> String {
    forge(path, "trial", |words| words[2] = "0123456789abcdef")
}

#[test]
fn the_manual_has_a_page_for_each_command_and_completions() {
    let scratch = Scratch::new();
    scratch.run("manual --out share").ok();
    assert!(scratch.text("share/man/man1/pulsefold.1").contains("split"));
    assert!(
        scratch
            .text("share/man/man1/pulsefold-install.1")
            .contains("dry\\-run")
    );
    assert!(!scratch.path("share/man/man1/pulsefold-worker.1").exists());
    let complete = "source share/completions/pulsefold.bash; COMP_WORDS=(pulsefold split --ht); \
                    COMP_CWORD=2; _pulsefold pulsefold --ht split; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    let ran = Ran::from(bash.args(["-c", complete]).current_dir(scratch.dir())).ok();
    assert_eq!(ran.stdout, "--htcondor\n");
}
