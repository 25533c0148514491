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
use crate::pipeline::{packed, suggest_science_2};
use pulsefold_core::job::Job;
use pulsefold_core::plan::{CORE_SPEED, H100_SPEED};
use pulsefold_core::{Science, WorkUnit};

/// The connection that download times are quoted for: 10 Mbit/s.
const DOWNLOAD_BYTES_PER_SECOND: f64 = 1.25e6;
/// The speed that a mid-range GPU is taken to have. Folding is bound by memory, and such a card has about
/// a tenth of the bandwidth.
const MID_RANGE_SPEED: f64 = H100_SPEED / 10.0;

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
    let (spool, cancel) = (staging.spool(), CancelFlag::default());
    let (job, data) = packed(outline.load(&spool, &cancel)?, &spool, &cancel)?;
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
    warn_of_download(&whole.job, &split);
    print(&summary(&args, &split, &trials)?)
}

/// The mean size of a task's data and work unit.
fn mean_download(split: &Split) -> f64 {
    let each = (split.demands.iter())
        .map(|task| split.data_files[task.data_file].bytes + task.work_unit_bytes);
    each.sum::<u64>() as f64 / split.demands.len() as f64
}

/// Warns if the mean task is fetched more slowly than a volunteer's GPU computes it.
fn warn_of_download(job: &Job, split: &Split) {
    let operations: f64 = split.demands.iter().map(|task| task.operations).sum();
    let computing = operations / split.demands.len() as f64 / MID_RANGE_SPEED;
    let fetching = mean_download(split) / DOWNLOAD_BYTES_PER_SECOND;
    if fetching <= computing {
        return;
    }
    let has_channels = job.is_of_filterbank() && job.packing.is_none();
    let may_pack = job.is_periodic() && job.science == Science::Two;
    let cures = [
        (
            split.data_files.iter().any(|file| file.tasks > 1),
            "fewer tasks (--task-seconds, --tasks)",
        ),
        (
            job.orbits.is_some(),
            "more orbits (--orbit-min, --companion-max)",
        ),
        (
            job.is_periodic() && job.orbits.is_none(),
            "a search over orbits (--orbit-min) or many accelerations (--acc)",
        ),
        (
            may_pack && job.packing.as_ref().is_none_or(|own| own.bits > 2),
            "series in fewer bits (--series-bits)",
        ),
        (
            has_channels,
            "a smaller filterbank (--downsample, --subbands, --data-bits)",
        ),
    ];
    let cures = Vec::from_iter(cures.iter().filter(|cure| cure.0).map(|cure| cure.1));
    let advice = match cures.is_empty() {
        true => "`search` does this work without a download".to_owned(),
        false => format!("what changes that is {}", cures.join(", or ")),
    };
    log::warn!(
        "a task takes {} to download at 10 Mbit/s, and {} to compute on a mid-range GPU; {advice}",
        duration(fetching),
        duration(computing)
    );
}

/// Sets the time that a task computes against the size of its download.
fn summary(args: &Args, split: &Split, trials: &Trials) -> Result<String> {
    let count = split.demands.len();
    let operations = || split.demands.iter().map(|demand| demand.operations);
    let (total, largest) = (operations().sum::<f64>(), operations().fold(0.0, f64::max));
    let mean = total / count as f64;
    let Reference { name, speed } = args.sizing.reference;
    let (files, download) = (split.data_files.len(), mean_download(split) as u64);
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
    let sharing = if split.data_files.iter().any(|file| file.is_sticky) {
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
