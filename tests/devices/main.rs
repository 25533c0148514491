//! Searches on posed graphics cards, sound and broken, through the system's OpenCL loader.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../real_client/harness/mod.rs"]
mod harness;
#[path = "../opencl_double/mod.rs"]
mod opencl_double;

mod cache;
mod cards;
mod choice;
mod client;
mod compilers;
mod discovery;
mod faults;
mod listing;
mod orbits;
mod pulses;
mod runtimes;

use std::ffi::OsString;
use std::process::Command;
use std::sync::OnceLock;

use common::{Ran, Scratch};
use opencl_double::{Card, Driver, Vendors};

const SIMULATE: &str = "simulate psr.tim --nsamples 16384 --tsamp 0.002 --period 0.1371 --snr 30";
const SEARCH: &str = "--Pmin 0.128 --Pmax 0.15 --bmin 32 --bmax 36 --acc 0:200:200";

/// A computer with only the vendors that a test installs, and a small task to run on it.
struct Computer {
    vendors: Vendors,
    scratch: Scratch,
    task: &'static Task,
    env: Vec<(&'static str, OsString)>,
}

/// The task's two inputs, and the CPU engine's result.
struct Task {
    workunit: Vec<u8>,
    data: Vec<u8>,
    result: Vec<u8>,
}

/// The task in science version 1 or 2.
fn task(science: usize) -> &'static Task {
    static TASKS: [OnceLock<Task>; 2] = [const { OnceLock::new() }; 2];
    TASKS[science - 1].get_or_init(|| {
        let scratch = Scratch::new();
        scratch.run(SIMULATE).ok();
        scratch
            .run(&format!(
                "split psr.tim {SEARCH} --science {science} --tasks 1 --out split"
            ))
            .ok();
        let folder = scratch
            .path("split/tasks")
            .read_dir()
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        Ran::from(scratch.command("task --backend cpu").current_dir(&folder)).ok();
        let read = |name| std::fs::read(folder.join(name)).unwrap();
        Task {
            workunit: read("workunit.xml"),
            data: read("data"),
            result: read("result"),
        }
    })
}

impl Computer {
    fn new() -> Option<Computer> {
        Computer::in_science(1)
    }

    fn in_science(science: usize) -> Option<Computer> {
        let task = task(science);
        let vendors = Vendors::new()?;
        let scratch = Scratch::new();
        scratch.write("workunit.xml", &task.workunit);
        scratch.write("data", &task.data);
        // A busy machine must not pass for a hung driver. The tests of hangs lower these.
        let patient =
            ["PULSEFOLD_PROBE_SECONDS", "PULSEFOLD_HANG_SECONDS"].map(|name| (name, "600".into()));
        Some(Computer {
            env: vendors.env().into_iter().chain(patient).collect(),
            vendors,
            scratch,
            task,
        })
    }

    fn with(card: Card) -> Option<(Computer, Driver)> {
        Computer::in_science_with(1, card)
    }

    fn in_science_with(science: usize, card: Card) -> Option<(Computer, Driver)> {
        let computer = Computer::in_science(science)?;
        let driver = computer.vendors.add("card", card);
        Some((computer, driver))
    }

    fn set(&mut self, variable: &'static str, value: impl Into<OsString>) {
        self.env.push((variable, value.into()));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.scratch.command(line);
        command.envs(self.env.iter().cloned());
        command
    }

    fn run(&self, line: &str) -> Ran {
        Ran::from(&mut self.command(line))
    }

    /// Runs the task from its start.
    fn task(&self, options: &str) -> Ran {
        for name in ["result", "checkpoint"] {
            let _ = std::fs::remove_file(self.scratch.path(name));
        }
        self.run(&format!("task {options}"))
    }

    /// Runs the task, which must give the CPU engine's bytes without turning to that engine.
    #[track_caller]
    fn right_result(&self, options: &str) -> Ran {
        let ran = self.task(options).ok();
        assert!(
            self.scratch.read("result") == self.task.result,
            "a wrong result:\n{}",
            ran.stderr
        );
        assert!(!ran.stderr.contains("the CPU ("), "{}", ran.stderr);
        ran
    }

    /// The same, with no failure on the way.
    #[track_caller]
    fn right_at_once(&self, options: &str) -> Ran {
        let ran = self.right_result(options);
        assert!(!ran.stderr.contains("failure"), "{}", ran.stderr);
        ran
    }

    fn forget(&self) {
        let _ = std::fs::remove_dir_all(self.scratch.path("cache"));
    }
}
