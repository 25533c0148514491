//! Discovery inside a program that is not pulsefold, as this test program is not.

use std::io::Write;
use std::path::PathBuf;

use pulsefold_opencl::process::Launcher;
use pulsefold_opencl::{
    Arg, Depth, Gpu, Inventory, Settings, Work, discover, discover_in_this_process,
};

/// Checks that the launcher alone is blamed, and only once, with `words` in the cause.
#[track_caller]
fn blames_the_launcher(launcher: Launcher, words: &str) {
    for depth in [Depth::Quick, Depth::Thorough] {
        let inventory = discover(depth, &launcher);
        assert!(inventory.drivers.is_empty(), "{inventory:?}");
        let [first, others @ ..] = &inventory.problems[..] else {
            panic!("no problem is told");
        };
        assert_eq!(first.kind, "no_probe");
        assert!(first.cause.contains(words), "{first}");
        assert!(!first.to_string().contains("driver"), "{first}");
        let is_repeated_or_wrong = |kind: &str| ["no_probe", "no_opencl"].contains(&kind);
        assert!(
            !others.iter().any(|other| is_repeated_or_wrong(&other.kind)),
            "{others:?}"
        );
        assert!(inventory.explain().starts_with(&first.cause));
    }
}

#[test]
fn a_launcher_that_cannot_start_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing");
    let words = format!("{} cannot be started", missing.display());
    blames_the_launcher(Launcher::Program(missing), &words);
}

#[test]
fn a_launcher_that_is_another_program_is_named() {
    // This program's test harness takes `probe` for a filter, which no test here matches.
    blames_the_launcher(Launcher::ThisProgram, "did not answer as pulsefold does");
    if cfg!(unix) {
        for program in ["true", "false", "echo"] {
            let words = format!("{program} was started to look for GPUs, but did not answer");
            blames_the_launcher(Launcher::Program(PathBuf::from(program)), &words);
        }
    }
}

/// The inventory, or `None` and a visible skip on a computer without OpenCL.
fn with_a_device() -> Option<Inventory> {
    let inventory = discover_in_this_process();
    if inventory.best().is_none() {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI lacks an OpenCL device"
        );
        let _ = std::io::stderr().write_all(b"SKIPPED a test: needs an OpenCL device\n");
        return None;
    }
    Some(inventory)
}

#[test]
fn a_device_found_in_this_process_runs_a_kernel_here() {
    const SOURCE: &str = "
        kernel void square(global uint* launch_counter, uint first_group, global uint* words) {
            uint at = first_group + get_global_id(0);
            words[at] = at * at;
        }";
    let stdout = || std::fs::read_link("/proc/self/fd/1").ok();
    let loader_variables = || ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"].map(std::env::var_os);
    let before = (stdout(), loader_variables());
    let Some(inventory) = with_a_device() else {
        return;
    };
    assert!(inventory.loader.is_some());
    assert_eq!(inventory.devices(), discover_in_this_process().devices());

    let device = inventory.best().unwrap();
    let gpu = Gpu::open(&device.id, Settings::default()).unwrap();
    assert_eq!(gpu.info().name, device.info.name);
    let kernel = gpu
        .program("test", SOURCE, "")
        .unwrap()
        .kernel("square")
        .unwrap();
    let (buffer, mut queue) = (gpu.buffer(4).unwrap(), gpu.queue().unwrap());
    let work = Work {
        groups: 0..4,
        group_size: 1,
        cost: 4.0,
        elements_per_group: 0,
        fetch: false,
        stage: "square",
    };
    queue
        .launch(&kernel, &[Arg::Buffer(&buffer)], work)
        .unwrap();
    let mut words = [0; 4];
    queue.read(&buffer, 0, &mut words).unwrap();
    assert_eq!(words, [0, 1, 4, 9]);
    assert_eq!((stdout(), loader_variables()), before);
}

/// The loader reads its variables once, so each case needs a process of its own.
#[test]
#[cfg(target_os = "linux")]
fn a_process_that_finds_no_device_is_told_why_and_lives_on() {
    const NAME: &str = "a_process_that_finds_no_device_is_told_why_and_lives_on";
    const EXPECTED: &str = "EXPECTED_PROBLEM";
    if let Ok(kind) = std::env::var(EXPECTED) {
        let inventory = discover_in_this_process();
        assert!(inventory.devices().is_empty());
        assert_eq!(inventory.problems[0].kind, kind);
        return;
    }
    if with_a_device().is_none() {
        return;
    }
    let vendors = tempfile::tempdir().unwrap();
    for kind in ["no_opencl", "no_devices"] {
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", NAME])
            .env("OCL_ICD_VENDORS", vendors.path())
            .env_remove("OCL_ICD_FILENAMES")
            .env(EXPECTED, kind)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("1 passed"), "{said}");
        std::fs::write(vendors.path().join("gone.icd"), "libgone.so\n").unwrap();
    }
}
