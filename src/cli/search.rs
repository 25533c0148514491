//! `pulsefold search`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use pulsefold_core::job::Job;
use pulsefold_opencl::process::Launcher;
use pulsefold_support::text::counted;

use super::logger;
use super::output::print;
use super::pulse_files;
use super::run_file::{Kind, RunFile};
use super::search_options::SearchOptions;
use super::terminal::{RESUMABLE, Terminal};
use super::typed::Typed;
use crate::api::{Candidates, Findings, Plan, Runner};
use crate::deploy::joint_table::Pointing;
use crate::error::ErrorKind;
use crate::exit::Exit;
use crate::pipeline::Processes;
use crate::run_options::{RunOptions, SaveOptions};
use crate::supervisor::signals;

/// Why a search may have no filterbank's file to name.
pub const NO_FILTERBANK: &str = "and the input is time series";

/// Search time series or a filterbank for pulsars, and print the candidates, best first
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Write the result, tables, plots and report here; the same search carries on from what is here
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Search even if that destroys the checkpoint of another search in --out
    #[arg(long)]
    force: bool,

    /// Save every score as riptide's Periodogram holds them (one series and one range)
    #[arg(long, value_name = "FILE.npz")]
    periodogram: Option<PathBuf>,

    /// Print the plan, its memory and its estimated time, and search nothing
    #[arg(long)]
    dry_run: bool,

    /// Print how long each stage took
    #[arg(long)]
    timings: bool,

    /// Wait for the lock on this file before computing, and stop when the standard input ends
    #[arg(long, value_name = "FILE", hide = true)]
    survey_turn: Option<PathBuf>,

    #[command(flatten)]
    options: Typed<SearchOptions>,

    #[command(flatten)]
    run: RunOptions,

    #[command(flatten)]
    save: SaveOptions,
}

pub fn run(args: Args) -> Result<()> {
    if args.save.exit_after.is_some() && args.out.is_none() {
        return Err(Exit::Usage.error("--exit-after needs --out, where the checkpoint is kept"));
    }
    if args.out.is_none() {
        args.options.follow_up.refuse_files()?;
    }
    if args.survey_turn.is_some() {
        signals::catch_end_of_input();
    }
    let start = Instant::now();
    let plan = (args.options).plan_for(args.out.as_deref(), args.periodogram.is_some())?;
    if let Some(path) = &args.periodogram {
        check_periodogram(&plan.outline.job, path, args.out.as_deref())?;
    }
    let (job, observation) = (&plan.outline.job, plan.outline.filterbank_files());
    let files = (args.options.follow_up.pulse_files).check(job, &observation, NO_FILTERBANK)?;
    let mut record = record(&args.options, &plan)?;
    record.periodogram = args.periodogram.is_some();
    let runner = Runner {
        checkpoint_period: args.save.checkpoint_period,
        periodogram: args.periodogram,
        force: args.force,
        turn: args.survey_turn,
        ..runner(args.run, args.out)
    };
    if args.dry_run {
        print(&plan.forecast(&runner))?;
        return plan.check_memory(&runner);
    }

    let headers = start.elapsed().as_secs_f64();
    let (findings, candidates) = search(&plan, &runner, args.save.exit_after)?;
    if let Some(out) = &runner.folder {
        pulse_files::write(&files, out, &findings, &candidates)?;
        record.write(out)?;
    }
    print(&candidates.to_string())?;
    if args.timings {
        show_timings(headers, &findings, start);
    }
    Ok(())
}

/// The `run.json` of a search.
pub fn record(options: &Typed<SearchOptions>, plan: &Plan) -> Result<RunFile> {
    let pointing = Pointing::of(&plan.outline.job, plan.outline.provenance().beam);
    Ok(RunFile::new(
        Kind::Search,
        &options.files,
        options.words()?,
        pointing,
    ))
}

/// The command line's runner: workers that are this program again, with `out` as their folder.
pub fn runner(options: RunOptions, out: Option<PathBuf>) -> Runner {
    Runner {
        folder: out,
        ..Runner::new(Processes::Workers(Launcher::ThisProgram), options)
    }
}

/// Searches and sifts under a progress bar, and writes the files if `runner` has a folder.
pub fn search(
    plan: &Plan,
    runner: &Runner,
    exit_after: Option<f64>,
) -> Result<(Findings, Candidates)> {
    let mut terminal = Terminal::new(exit_after);
    let mut watch = |status| terminal.update(status);
    let mut attempt = || -> crate::error::Result<(Findings, Candidates)> {
        let mut findings = plan.search_with(runner, &mut watch)?;
        let start = Instant::now();
        let candidates = match &runner.folder {
            Some(out) => findings.write(out, &findings.sifting(), &mut watch)?,
            None => findings.sift(&findings.sifting(), &mut watch)?,
        };
        let lap = ("candidates", start.elapsed().as_secs_f64());
        findings.finished.record.laps.push(lap);
        Ok((findings, candidates))
    };
    attempt().map_err(|error| match (error.kind(), &runner.folder) {
        (ErrorKind::Cancelled, Some(_)) => Exit::Interrupted.error(RESUMABLE),
        (ErrorKind::Cancelled, None) => {
            Exit::Interrupted.error("interrupted; only a search with --out can be resumed")
        }
        _ => error.into(),
    })
}

/// Refuses, before the search, a `--periodogram` that could not be written after it.
fn check_periodogram(job: &Job, path: &Path, out: Option<&Path>) -> Result<()> {
    let trials = job.series_count().saturating_mul(job.template_count());
    let ranges = job.ranges.len();
    if (trials, ranges) != (1, 1) {
        return Err(Exit::Usage.error(format!(
            "--periodogram is for one series and one range, but this search has {} and {}",
            counted(trials, "trial", "trials"),
            counted(ranges, "range", "ranges")
        )));
    }
    anyhow::ensure!(
        !path.is_dir(),
        "cannot write {}: it is a folder",
        path.display()
    );
    let folder = path
        .parent()
        .filter(|folder| *folder != "" && Some(*folder) != out);
    anyhow::ensure!(
        folder.is_none_or(Path::is_dir),
        "cannot write {}: there is no such folder",
        path.display()
    );
    Ok(())
}

fn show_timings(headers: f64, findings: &Findings, start: Instant) {
    let row = |name: &str, seconds: f64| logger::line(&format!("{seconds:10.3} s  {name}"));
    row("reading the headers", headers);
    for (name, seconds) in &findings.finished.record.laps {
        row(name, *seconds);
    }
    row("total", start.elapsed().as_secs_f64());
    for outcome in &findings.finished.record.outcomes {
        logger::line(&format!(
            "{} on {}:",
            counted(outcome.trials, "trial", "trials"),
            outcome.name
        ));
        row("worker start", outcome.start_seconds);
        for (name, seconds) in &outcome.timings {
            row(name, *seconds);
        }
    }
}
