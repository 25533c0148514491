//! What happens to a worker, and what a worker's library does, stays with the worker.

use std::os::unix::fs::PermissionsExt;

use crate::common::{Ran, Scratch};
use crate::processes::{Running, signal, worker_of};
use crate::{BRIEF, ENDLESS};

/// Runs a task whose workers are started through `script`.
fn run_through(scratch: &Scratch, script: &str) -> Ran {
    scratch.write("launcher", script);
    let mut command = scratch.command("task --backend cpu --retry-delay 0");
    Ran::from(command.env("PULSEFOLD_LAUNCHER", "sh launcher"))
}

#[test]
fn stray_output_neither_breaks_the_protocol_nor_floods_the_report() {
    let scratch = BRIEF.task_folder();
    let script = "printf 'banner\\n\\377no line end'; yes noise | head -n 100000 >&2; exec \"$@\"";
    let ran = run_through(&scratch, script).ok().says("worker: noise");
    assert!(ran.stderr.len() < 8 << 10, "{}", ran.stderr.len());
    BRIEF.check(scratch.path("result"));
}

#[test]
fn a_worker_that_always_dies_ends_in_a_clear_error() {
    let scratch = BRIEF.task_folder();
    let ran = run_through(&scratch, "kill -KILL $$");
    ran.fails(1, "failed 10 times in a row").says("SIGKILL");
    assert!(!scratch.path("result").exists());
}

#[test]
fn a_frozen_worker_dies_with_its_supervisor() {
    let scratch = ENDLESS.task_folder();
    let running = Running::start(&mut scratch.command("task --backend cpu --threads 1"));
    signal(worker_of(running.pid()), libc::SIGSTOP);
    signal(running.pid(), libc::SIGKILL);
    assert_eq!(running.finish().code, None);
}

/// Only Linux and Windows kill an orphan. Elsewhere a worker relies on this.
#[test]
fn a_worker_leaves_when_its_input_ends() {
    let ran = Scratch::new().run("worker").ok();
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_result_has_the_modes_of_any_new_file() {
    let scratch = BRIEF.task_folder();
    scratch.run("task --backend cpu").ok();
    let mode = |name| scratch.path(name).metadata().unwrap().permissions().mode();
    assert_eq!(mode("result"), mode("data"));
}
