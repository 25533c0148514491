//! What happens to a worker, and what a worker's library does, stays with the worker.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use boinc_api::stand_in::{StandIn, Verdict};

use crate::common::{self, Ran, Scratch};
use crate::processes::{Running, signal, worker_of};
use crate::{BRIEF, ENDLESS, Fixture};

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

fn client_of(scratch: &Scratch, task: &Fixture) -> StandIn {
    let mut client = StandIn::new(scratch.path("client")).unwrap();
    client.input("workunit.xml", &task.work_unit).unwrap();
    client.input("data", &task.data).unwrap();
    client.output("result").unwrap();
    client
}

/// BOINC's `boinc_temporary_exit` (api/boinc_api.cpp) is for a task that lacks a resource for now.
/// Any other exit with an error fails the task for good (client/app_control.cpp, `handle_exited_app`).
#[test]
fn a_worker_that_cannot_be_started_is_a_temporary_exit() {
    let scratch = Scratch::new();
    let client = client_of(&scratch, &BRIEF);
    // The first cannot be run at all, and the second ends before it has become a worker.
    for launcher in ["/no/such/program", "false"] {
        let mut command = scratch.command("");
        let verdict = client
            .launch(command.env("PULSEFOLD_LAUNCHER", launcher))
            .unwrap()
            .wait();
        let Verdict::TemporaryExit { message, .. } = verdict.unwrap() else {
            panic!("{}", client.stderr());
        };
        assert!(
            message.text().contains("cannot start a worker"),
            "{message:?}"
        );
    }
}

/// The same for a limit on processes and threads, wherever it is met.
#[test]
fn under_any_process_limit_a_task_finishes_or_waits() {
    // SAFETY: the call has no preconditions.
    if unsafe { libc::geteuid() } != 0 {
        return common::skip("root, to run as an account that has no other process");
    }
    let scratch = Scratch::new();
    let client = client_of(&scratch, &BRIEF);
    let account = 3_000_000 + std::process::id();
    let prepare = format!("cp '{}' program; chmod -R a+rwX .", common::PROGRAM);
    Ran::from(
        Command::new("sh")
            .args(["-c", &prepare])
            .current_dir(scratch.dir()),
    )
    .ok();
    for limit in 1.. {
        let mut command = Command::new("prlimit");
        command
            .arg(format!("--nproc={limit}"))
            .arg(scratch.path("program"))
            .uid(account + limit);
        drop(client.serve());
        Ran::from(
            Command::new("chmod")
                .args(["-R", "a+rwX"])
                .arg(scratch.path("client")),
        )
        .ok();
        match client.launch(&mut command).unwrap().wait().unwrap() {
            Verdict::TemporaryExit { .. } => assert!(limit < 50),
            Verdict::Success => return assert!(limit > 5),
            other => panic!("{other:?} with {limit} threads:\n{}", client.stderr()),
        }
    }
}

#[test]
fn the_client_is_told_the_memory_of_the_worker_too() {
    let scratch = Scratch::new();
    let mut run = client_of(&scratch, &ENDLESS)
        .launch(&mut scratch.command(""))
        .unwrap();
    let resident = |pid: u32| {
        let pages = std::fs::read_to_string(format!("/proc/{pid}/statm")).unwrap();
        4096 * pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap()
    };
    let supervisor = run.pid().unwrap();
    let worker = worker_of(supervisor);
    let has_both = |told: u64| told > resident(worker) + resident(supervisor) / 2;
    run.wait_until(|seen| seen.fraction_done > 0.0 && seen.memory_used.is_some_and(has_both))
        .unwrap();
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
