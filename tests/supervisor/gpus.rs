//! The supervisor with test GPUs. Faults inside a driver are tested with the devices.

use std::process::Command;

use crate::common::{Ran, Scratch};
use crate::opencl_double::{Card, Vendors};
use crate::processes::{Running, signal, worker_of};
use crate::{BRIEF, wait_for};

fn command(scratch: &Scratch, vendors: &Vendors, line: &str) -> Command {
    let mut command = scratch.command(line);
    command.envs(vendors.env());
    command
}

#[test]
fn all_gpus_share_a_search() {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    vendors.add("amd", Card::radeon_rv770().with("devices", 2));
    let (scratch, search) = BRIEF.search_folder();
    let line = format!("{search} --out out --device all --timings");
    let ran = Ran::from(&mut command(&scratch, &vendors, &line)).ok();
    assert!(!ran.stderr.contains("0 trials on"), "{}", ran.stderr);
    ran.says(" on device 0").says(" on device 1");
    BRIEF.check(scratch.path("out/result"));
}

#[test]
fn a_gpu_carries_on_from_the_cpus_checkpoint_with_the_option_files_settings() {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    let card = vendors.add("amd", Card::radeon_rv770());
    let scratch = BRIEF.task_folder();
    // A finished checkpoint, cut back to its first trial: so short a task cannot be stopped in time.
    std::fs::create_dir(scratch.path("result")).unwrap();
    scratch
        .run("task --backend cpu")
        .fails(1, "cannot write result");
    std::fs::remove_dir(scratch.path("result")).unwrap();
    let whole = scratch.text("checkpoint");
    let (first, _) = whole.split_once("trial 1 ").unwrap();
    // A checksum covers the lines from the checksum before it on.
    let checksum = blake3::hash(&first.as_bytes()[first.find("checksum ").unwrap()..]);
    scratch.write("checkpoint", format!("{first}checksum {checksum}\n"));
    let options = "-ffa_block 9\n[ATI]\n-ffa_block 4000\n[Radoen]\n-tt 1";
    scratch.write("pulsefold_cmdline.txt", options);
    let ran = Ran::from(&mut command(&scratch, &vendors, "task -v")).ok();
    ran.says("1 of 3 trials done")
        .says("-ffa_block 4000\n")
        .says("no device fits these headings in the option files: [radoen]");
    assert!(card.count("launch") > 0);
    BRIEF.check(scratch.path("result"));
}

#[test]
fn verbosity_under_a_heading_is_for_that_vendor_alone() {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    vendors.add("amd", Card::radeon_rv770());
    for (options, is_verbose) in [("[NVIDIA]\n-v", false), ("[ATI]\n-v\n[NVIDIA]\n-q", true)] {
        let scratch = BRIEF.task_folder();
        scratch.write("pulsefold_cmdline.txt", options);
        let ran = Ran::from(&mut command(&scratch, &vendors, "task")).ok();
        assert_eq!(ran.stderr.contains("debug: "), is_verbose, "{}", ran.stderr);
    }
}

#[test]
fn a_frozen_worker_is_replaced_and_only_workers_load_the_driver() {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    vendors.add("amd", Card::radeon_rv770());
    let scratch = BRIEF.task_folder();
    let mut task = command(&scratch, &vendors, "task -v --retry-delay 0");
    let running = Running::start(task.env("PULSEFOLD_HANG_SECONDS", "3"));
    let has_driver = |pid: u32| {
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        maps.contains("libOpenCL") || maps.contains("libpocl")
    };
    let worker = worker_of(running.pid());
    wait_for("the driver to be loaded", || has_driver(worker));
    signal(worker, libc::SIGSTOP);
    assert!(!has_driver(running.pid()));
    let ran = running.finish().ok();
    ran.says("the worker has been silent for 12 s")
        .says("caution 1");
    BRIEF.check(scratch.path("result"));
}

#[test]
fn other_tasks_failures_keep_this_one_off_the_gpu() {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    let card = vendors.add("amd", Card::radeon_rv770());
    let scratch = BRIEF.task_folder();
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    std::fs::create_dir(scratch.path("cache")).unwrap();
    scratch.write(
        "cache/failures-1",
        format!("{now}\n{}\n{}\n", now - 1, now - 2),
    );
    let mut task = command(&scratch, &vendors, "task --retry-delay 3600");
    task.stderr(std::fs::File::create(scratch.path("log")).unwrap());
    let mut child = task.spawn().unwrap();
    wait_for("the pause", || {
        assert_eq!(child.try_wait().unwrap(), None, "{}", scratch.text("log"));
        scratch.text("log").contains("for the driver to settle")
    });
    signal(child.id(), libc::SIGTERM);
    assert_eq!(child.wait().unwrap().code(), Some(85));
    assert_eq!(card.count("launch"), 0);
}
