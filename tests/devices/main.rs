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
mod client;
mod discovery;
mod faults;
mod listing;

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
    env: Vec<(&'static str, OsString)>,
}

/// The task's two inputs, and the CPU engine's result.
struct Task {
    workunit: Vec<u8>,
    data: Vec<u8>,
    result: Vec<u8>,
}

fn task() -> &'static Task {
    static TASK: OnceLock<Task> = OnceLock::new();
    TASK.get_or_init(|| {
        let scratch = Scratch::new();
        scratch.run(SIMULATE).ok();
        scratch
            .run(&format!("split psr.tim {SEARCH} --tasks 1 --out split"))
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
        let vendors = Vendors::new()?;
        let scratch = Scratch::new();
        scratch.write("workunit.xml", &task().workunit);
        scratch.write("data", &task().data);
        // A busy machine must not pass for a hung driver. The tests of hangs lower these.
        let patient =
            ["PULSEFOLD_PROBE_SECONDS", "PULSEFOLD_HANG_SECONDS"].map(|name| (name, "600".into()));
        Some(Computer {
            env: vendors.env().into_iter().chain(patient).collect(),
            vendors,
            scratch,
        })
    }

    fn with(card: Card) -> Option<(Computer, Driver)> {
        let computer = Computer::new()?;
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
            self.scratch.read("result") == task().result,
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
