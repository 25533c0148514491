//! `pulsefold campaign setup`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pulsefold_support::text::number;

use super::policy::PolicyOptions;
use crate::cli::output::print;
use crate::deploy::campaign::folder::Campaign;

/// Give the project the application, its versions, plan classes and daemons
///
/// This copies the program into bin/, edits project.xml, plan_class_spec.xml and config.xml, runs
/// xadd and update_versions, and checks the project's settings. Run it again to add a release or
/// to change an option.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Unpacked release archives, such as pulsefold_0.2.0_windows_x86_64
    #[arg(value_name = "RELEASE")]
    releases: Vec<PathBuf>,

    #[command(flatten)]
    policy: PolicyOptions,

    /// Split more beams while fewer tasks than this wait for a computer [default: as last time, or 1000]
    #[arg(long, value_name = "TASKS", value_parser = clap::value_parser!(u32).range(1..))]
    queue: Option<u32>,

    /// The most data to hold for running beams, or 0 for all the disk allows [default: as last time, or 0]
    #[arg(long, value_name = "GB", value_parser = gigabytes)]
    max_disk: Option<u64>,
}

fn gigabytes(text: &str) -> Result<u64> {
    let size = number(text)?;
    ensure!((0.0..1e9).contains(&size), "expected gigabytes, from 0 up");
    Ok((size * 1e9).ceil() as u64)
}

pub fn run(args: Args, project: &Path) -> Result<()> {
    let campaign = Campaign::set_up(project, &args.releases, |settings| {
        args.policy.apply(&mut settings.policy);
        settings.queue = args.queue.map_or(settings.queue, |tasks| tasks as usize);
        settings.max_disk = args
            .max_disk
            .or(settings.max_disk)
            .filter(|bytes| *bytes > 0);
    })?;
    print(&format!(
        "`{}` is set up; `bin/stop; bin/start` brings in new daemons and programs\n",
        campaign.settings.policy.app
    ))
}
