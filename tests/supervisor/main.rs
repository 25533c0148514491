//! `search`, `task` and `demo` as processes: their output, their checkpoints, and their workers.

#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
#[path = "../opencl_double/mod.rs"]
mod opencl_double;

#[cfg(target_os = "linux")]
mod changed;
#[cfg(target_os = "linux")]
mod gpus;
#[cfg(target_os = "linux")]
mod guest;
#[cfg(target_os = "linux")]
mod kills;
#[cfg(target_os = "linux")]
mod many;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod rerun;
mod search;
mod task;
#[cfg(target_os = "linux")]
mod workers;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use common::Scratch;

/// A search of one simulated series, as a task and as a command line.
struct Fixture {
    series: Vec<u8>,
    /// The search options, without the file.
    options: String,
    work_unit: Vec<u8>,
    data: Vec<u8>,
    /// Of an undisturbed run; empty for [`ENDLESS`].
    result: Vec<u8>,
}

/// Science 2 over the one range that science 1 searches by default. A ladder would take longer, and
/// would have more kernels to compile.
const SCIENCE_2: &str = "--science 2 --Pmin 1 --Pmax 10 --bmin 240";

/// Three trials, over in a moment.
static BRIEF: LazyLock<Fixture> =
    LazyLock::new(|| Fixture::new(&format!("{SCIENCE_2} --acc -50:50:50")).solved());
/// Many trials, long enough to be interrupted.
static MANY: LazyLock<Fixture> =
    LazyLock::new(|| Fixture::new("--science 1 --acc -99:99:1").solved());
/// Never run to its end.
#[cfg(target_os = "linux")]
static ENDLESS: LazyLock<Fixture> =
    LazyLock::new(|| Fixture::new(&format!("{SCIENCE_2} --acc 0:500:0.01")));

impl Fixture {
    fn new(options: &str) -> Fixture {
        let scratch = Scratch::new();
        scratch.run("simulate a.tim --nsamples 131072").ok();
        scratch
            .run(&format!("split a.tim {options} --out split --tasks 1"))
            .ok();
        let mut tasks = std::fs::read_dir(scratch.path("split/tasks")).unwrap();
        let task = tasks.next().unwrap().unwrap().path();
        Fixture {
            series: scratch.read("a.tim"),
            options: options.to_owned(),
            work_unit: std::fs::read(task.join("workunit.xml")).unwrap(),
            data: std::fs::read(task.join("data")).unwrap(),
            result: Vec::new(),
        }
    }

    fn solved(self) -> Fixture {
        let scratch = self.task_folder();
        scratch.run("task --backend cpu").ok();
        Fixture {
            result: scratch.read("result"),
            ..self
        }
    }

    fn task_folder(&self) -> Scratch {
        let scratch = Scratch::new();
        scratch.write("workunit.xml", &self.work_unit);
        scratch.write("data", &self.data);
        scratch
    }

    /// A folder with the series, and the command that searches it there.
    fn search_folder(&self) -> (Scratch, String) {
        let scratch = Scratch::new();
        scratch.write("a.tim", &self.series);
        (scratch, format!("search a.tim {}", self.options))
    }

    #[track_caller]
    fn check(&self, result: impl AsRef<std::path::Path>) {
        assert!(
            std::fs::read(result).unwrap() == self.result,
            "the result differs"
        );
    }
}

/// The names in a folder, in order.
fn names(folder: impl AsRef<std::path::Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let name = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let mut names: Vec<_> = entries.map(|entry| name(entry.unwrap())).collect();
    names.sort();
    names
}

#[track_caller]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(240),
            "waited in vain for {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}
