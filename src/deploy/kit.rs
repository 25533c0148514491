//! What `split` writes for a scheduler: the kit for a BOINC server, and HTCondor's submit file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::split::Split;

macro_rules! server_files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../../app_info/server/", $name)))),*]
    };
}

/// The name and text of each file of the kit that is the same for every split.
pub const SERVER_FILES: [(&str, &str); 11] = server_files![
    "add_version.sh",
    "bin/pulsefold_assimilate",
    "bin/pulsefold_common.sh",
    "bin/pulsefold_compare",
    "bin/pulsefold_validate",
    "create_work.sh",
    "daemons.xml",
    "plan_class_spec.xml",
    "templates/pulsefold_in",
    "templates/pulsefold_sticky_in",
    "version.xml",
];
const OUTPUT_TEMPLATE: &str = include_str!("../../app_info/server/templates/pulsefold_out");
const SUBMIT_FILE: &str = include_str!("../../app_info/htcondor/pulsefold.sub.in");

/// The text of one of the [`SERVER_FILES`].
#[cfg(unix)]
pub fn server_file(name: &str) -> &'static str {
    let file = SERVER_FILES.iter().find(|file| file.0 == name);
    file.map_or("", |file| file.1)
}

/// BOINC's template for the results of a split.
pub fn output_template(split: &Split) -> String {
    OUTPUT_TEMPLATE.replace(">100000000<", &format!(">{}<", split.result_bound()))
}

/// Writes the kit for a BOINC server into `folder/boinc`: its scripts and its templates.
pub fn write_boinc(folder: &Path, split: &Split) -> Result<()> {
    let kit = folder.join("boinc");
    for (name, text) in SERVER_FILES {
        write(&kit.join(name), text)?;
    }
    write(
        &kit.join("templates/pulsefold_out"),
        &output_template(split),
    )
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
        Slot::Gpu => ("--backend gpu --threads 1", "1", "request_gpus = 1\n"),
        Slot::Cpu => ("--backend cpu --threads 4", "4", ""),
    };
    let disks = split.demands.iter().map(|demand| split.disk_bound(demand));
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
