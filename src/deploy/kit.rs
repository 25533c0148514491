//! What `split` writes for a scheduler: the kit for a BOINC server, and HTCondor's submit file.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_core::result::MAX_RESULT_BYTES;

use super::split::{Demand, Split};
use super::validate::largest_result;

macro_rules! server_files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../app_info/server/", $name)))),*]
    };
}

const SERVER_FILES: [(&str, &str); 10] = server_files![
    "add_version.sh",
    "bin/pulsefold_assimilate",
    "bin/pulsefold_common.sh",
    "bin/pulsefold_compare",
    "bin/pulsefold_validate",
    "daemons.xml",
    "plan_class_spec.xml",
    "templates/pulsefold_in",
    "templates/pulsefold_sticky_in",
    "version.xml",
];
const OUTPUT_TEMPLATE: &str = include_str!("../../app_info/server/templates/pulsefold_out");
const CREATE_WORK: &str = include_str!("../../app_info/server/create_work.sh.in");
const SUBMIT_FILE: &str = include_str!("../../app_info/htcondor/pulsefold.sub.in");

/// The client aborts a task that takes this many times its estimate. The margin is wide because a
/// host's speed is only a guess until it has returned work, and an abort wastes all that was done.
const OPERATIONS_MARGIN: f64 = 100.0;
/// Bytes beyond the forecast, which assumes noise: room for the high scores of RFI and bright
/// pulsars, and for a larger driver.
const MEMORY_MARGIN: u64 = 128 << 20;
/// Bytes for the program, the log, and the checkpointed state of the running trials.
const DISK_MARGIN: u64 = 100 << 20;

impl Split {
    /// BOINC's `rsc_memory_bound` and HTCondor's `request_memory`, in bytes.
    fn memory_bound(&self) -> u64 {
        self.memory + MEMORY_MARGIN
    }

    /// The size of the largest task's result if every trial keeps as many peaks as it may.
    fn result_bound(&self) -> u64 {
        let trials = self
            .manifest
            .tasks
            .iter()
            .map(|task| task.trials.len())
            .max();
        largest_result(trials.unwrap_or(0), self.max_peaks).min(MAX_RESULT_BYTES)
    }

    /// Bytes of disk for a task: its inputs, its result, and its checkpoint. That can grow to twice
    /// the result's size, and stays until the one that replaces it is complete.
    fn disk_bound(&self, demand: &Demand, result_bound: u64) -> u64 {
        let inputs = self.data_files[demand.data_file].bytes + demand.work_unit_bytes;
        inputs + 5 * result_bound + DISK_MARGIN
    }
}

/// Writes the kit for a BOINC server into `folder/boinc`: its scripts, its templates, and
/// `create_work.sh` with a line for each task.
pub fn write_boinc(folder: &Path, split: &Split) -> Result<()> {
    let kit = folder.join("boinc");
    for (name, text) in SERVER_FILES {
        write(&kit.join(name), text)?;
    }
    let result_bound = split.result_bound();
    let output = OUTPUT_TEMPLATE.replace(">100000000<", &format!(">{result_bound}<"));
    write(&kit.join("templates/pulsefold_out"), &output)?;

    let mut calls = String::new();
    for (task, demand) in split.manifest.tasks.iter().zip(&split.demands) {
        let data = &split.data_files[demand.data_file];
        writeln!(
            calls,
            "submit {} {} {} {:.3e} {:.3e} {} {}",
            task.name,
            data.name,
            if data.tasks > 1 {
                "pulsefold_sticky_in"
            } else {
                "pulsefold_in"
            },
            demand.operations,
            demand.operations * OPERATIONS_MARGIN,
            split.memory_bound(),
            split.disk_bound(demand, result_bound),
        )?;
    }
    let script = CREATE_WORK
        .replace("@SPLIT@", &split.manifest.name)
        .replace("@TASKS@", &calls);
    write(&kit.join("create_work.sh"), &script)
}

/// What an HTCondor job asks for.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Slot {
    /// One GPU and one core
    Gpu,
    /// Four cores
    Cpu,
}

/// Writes `pulsefold.sub`, its list of tasks, and the program that it sends, in `folder`.
pub fn write_htcondor(folder: &Path, split: &Split, slot: Slot) -> Result<()> {
    let (arguments, cpus, gpus) = match slot {
        Slot::Gpu => ("--backend opencl --threads 1", "1", "request_gpus = 1\n"),
        Slot::Cpu => ("--backend cpu --threads 4", "4", ""),
    };
    let result_bound = split.result_bound();
    let disks = split
        .demands
        .iter()
        .map(|demand| split.disk_bound(demand, result_bound));
    let mebibytes = |bytes: u64| bytes.div_ceil(1 << 20).to_string();
    let text = SUBMIT_FILE
        .replace("@SPLIT@", &split.manifest.name)
        .replace("@ARGUMENTS@", arguments)
        .replace("@CPUS@", cpus)
        .replace("@GPUS@", gpus)
        .replace("@MEMORY@", &mebibytes(split.memory_bound()))
        .replace("@DISK@", &mebibytes(disks.max().unwrap_or(0)));
    write(&folder.join("pulsefold.sub"), &text)?;
    let names = split
        .manifest
        .tasks
        .iter()
        .flat_map(|task| [&task.name, "\n"]);
    write(&folder.join("tasks.txt"), &names.collect::<String>())?;
    let program = std::env::current_exe()?;
    fs::copy(program, folder.join("pulsefold")).context("cannot copy the program")?;
    Ok(())
}

/// Writes a new text file with Unix line ends. A script is made executable.
fn write(path: &Path, text: &str) -> Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    let mut options = fs::File::options();
    #[cfg(unix)]
    if text.starts_with("#!") {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o777);
    }
    let mut file = options.write(true).create_new(true).open(path)?;
    // A Windows checkout may have changed the line ends, which would break the scripts.
    Ok(std::io::Write::write_all(
        &mut file,
        text.replace('\r', "").as_bytes(),
    )?)
}
