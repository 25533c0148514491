//! `pulsefold campaign status`.

use std::fmt::Write;

use anyhow::Result;
use indicatif::DecimalBytes;

use crate::cli::output::{duration, print};
use crate::deploy::campaign::folder::Campaign;
use crate::deploy::campaign::status::{Counts, Status};

/// The failed beams that the text names. The JSON names all.
const MOST_FAILURES: usize = 20;

/// Show the beams and tasks that are waiting, running, failed and done, and the time left
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, campaign: &Campaign) -> Result<()> {
    let status = Status::of(campaign)?;
    print(&match args.json {
        true => serde_json::to_string_pretty(&status)? + "\n",
        false => describe(&status)?,
    })
}

fn describe(status: &Status) -> Result<String> {
    let mut text = String::from("              waiting   running    failed      done\n");
    for (name, counts) in [("beams", &status.beams), ("tasks", &status.tasks)] {
        let Counts {
            waiting,
            running,
            failed,
            done,
        } = counts;
        writeln!(
            text,
            "{name:11}{waiting:10}{running:10}{failed:10}{done:10}"
        )?;
    }
    let unknown = || "not known".to_owned();
    let rate = (status.tasks_per_day).map_or_else(unknown, |rate| format!("{rate:.1} tasks a day"));
    let left = match status.seconds_left {
        Some(0.0) => "none".into(),
        seconds => seconds.map_or_else(unknown, duration),
    };
    let daemon = match status.daemon_running {
        true => "running",
        false => "not running; bin/start starts it",
    };
    writeln!(text, "\nrate        {rate}\ntime left   {left}")?;
    writeln!(text, "data        {}", DecimalBytes(status.disk_bytes))?;
    writeln!(
        text,
        "candidates  {} in {}",
        status.candidates, status.table
    )?;
    writeln!(text, "daemon      {daemon}")?;
    for problem in &status.problems {
        writeln!(text, "problem     {problem}")?;
    }
    for failure in status.failures.iter().take(MOST_FAILURES) {
        let (number, file) = (failure.beam, failure.file.escape_debug());
        writeln!(text, "failed      beam {number}, {file}: {}", failure.why)?;
    }
    if let more @ 1.. = status.failures.len().saturating_sub(MOST_FAILURES) {
        writeln!(text, "failed      {more} more, which --json lists")?;
    }
    Ok(text)
}
