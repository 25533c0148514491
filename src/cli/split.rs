//! `pulsefold split`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::DecimalBytes;
use pulsefold_support::cancel::CancelFlag;

use super::follow_up::FollowUpOptions;
use super::output::{duration, print};
use super::search_options::SearchOptions;
use super::sizing::{Reference, Sizing};
use super::typed::Typed;
use crate::deploy::kit::{self, Slot};
use crate::deploy::manifest::Labels;
use crate::deploy::partition::Trials;
use crate::deploy::split::{self, Split, Staging};
use crate::pipeline::suggest_science_2;
use pulsefold_core::WorkUnit;
use pulsefold_core::plan::{CORE_SPEED, H100_SPEED};

/// The connection that download times are quoted for: 10 Mbit/s.
const DOWNLOAD_BYTES_PER_SECOND: f64 = 1.25e6;

/// Cut a search into tasks for BOINC or a cluster
///
/// Writes DIR/tasks/NAME/workunit.xml and DIR/tasks/NAME/data for each task, and in DIR/boinc what
/// a BOINC server needs. Run `task` in each folder, anywhere, and join the results with `merge`.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    #[command(flatten)]
    sizing: Sizing,

    /// What the tasks' names start with [default: the source's name]
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,

    /// Also write DIR/pulsefold.sub for HTCondor, whose jobs each ask for a GPU or for CPU cores
    #[arg(long, value_name = "SLOT", num_args = 0..=1, require_equals = true, default_missing_value = "gpu")]
    htcondor: Option<Slot>,

    #[command(flatten)]
    search: Typed<SearchOptions>,
}

pub fn run(args: Args) -> Result<()> {
    // What the headers can refuse is refused before a folder is made or a sample is read.
    let outline = args.search.plan()?.outline;
    args.sizing.task_count(&split::trials_of(&outline.job))?;
    (args.search.follow_up.pulse_files).check(
        &outline.job,
        &[],
        "so give it to `merge` with --observation",
    )?;
    let staging = Staging::new(&args.out)?;
    let (job, data) = outline.load(&staging.spool(), &CancelFlag::default())?;
    suggest_science_2(&job, &data);
    let whole = WorkUnit::whole(job);
    let trials = split::trials_of(&whole.job);
    let count = args.sizing.task_count(&trials)?;
    if args
        .sizing
        .tasks
        .is_some_and(|asked| asked as usize > count)
    {
        log::info!("the job has {count} trials, so it makes no more than {count} tasks");
    }
    if args
        .sizing
        .tasks
        .is_some_and(|asked| (asked as usize) < count)
    {
        log::info!("periods and single pulses have different data, so they take a task each");
    }
    let write = || -> Result<Split> {
        let split = split::write(
            &staging,
            &whole,
            &data,
            &trials,
            count,
            args.name.as_deref(),
        )?;
        kit::write_boinc(staging.path(), &split)?;
        if let Some(slot) = args.htcondor {
            kit::write_htcondor(staging.path(), &split, slot)?;
        }
        Ok(split)
    };
    let mut split =
        write().with_context(|| format!("cannot write the tasks to {}", args.out.display()))?;
    outline.check_unchanged()?;
    split.manifest.labels = Labels {
        barycentric: outline.provenance().is_barycentric,
        beam: outline.provenance().beam,
        follow_up: args.search.words_of::<FollowUpOptions>()?,
    };
    staging.commit(&split.manifest)?;
    print(&summary(&args, &split, &trials)?)
}

/// Sets the time that a task computes against the size of its download.
fn summary(args: &Args, split: &Split, trials: &Trials) -> Result<String> {
    let count = split.demands.len();
    let operations = || split.demands.iter().map(|demand| demand.operations);
    let (total, largest) = (operations().sum::<f64>(), operations().fold(0.0, f64::max));
    let mean = total / count as f64;
    let Reference { name, speed } = args.sizing.reference;
    let stored: u64 = split.data_files.iter().map(|file| file.bytes).sum();
    let files = split.data_files.len();
    let download = stored / files as u64;
    let download_seconds = download as f64 / DOWNLOAD_BYTES_PER_SECOND;

    let mut text = String::new();
    let folder = args
        .out
        .join("tasks")
        .join(format!("{}_*", split.manifest.name));
    writeln!(
        text,
        "tasks      {count}, of {} trials in all: {}",
        trials.count(),
        folder.display()
    )?;
    writeln!(
        text,
        "compute    {} a task on {name} (the longest {}, all {}); {mean:.2e} operations",
        duration(mean / speed),
        duration(largest / speed),
        duration(total / speed)
    )?;
    let sharing = if files < count {
        format!("a sticky file that {} tasks share", count.div_ceil(files))
    } else {
        "a task".into()
    };
    let (size, time) = (DecimalBytes(download), duration(download_seconds));
    writeln!(text, "download   {size} {sharing}; {time} at 10 Mbit/s")?;
    let per_megabyte = |speed: f64| duration(mean / speed / (download as f64 / 1e6));
    writeln!(
        text,
        "per MB     a task computes {} on one CPU core, {} on an H100",
        per_megabyte(CORE_SPEED),
        per_megabyte(H100_SPEED)
    )?;
    Ok(text)
}
