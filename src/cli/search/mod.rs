//! `pulsefold search`.

mod forecast;
mod workspace;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::logger;
use super::memory::Memory;
use super::run_options::{Place, RunOptions, SaveOptions};
use super::search_options::SearchOptions;
use super::terminal::Terminal;
use crate::exit::Exit;
use crate::supervisor::{self, Errand, Halt, Ledger, Outcome, Work};
use pulsefold_core::WorkUnit;
use pulsefold_core::job::Job;
use pulsefold_support::text::counted;

pub use workspace::Workspace;

/// Search time series or a filterbank for pulsars, and print the candidates, best first
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Write the result, tables, plots and report here; an interrupted search resumes from here
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Save every score as riptide's Periodogram holds them (one series and one range)
    #[arg(long, value_name = "FILE.npz")]
    periodogram: Option<PathBuf>,

    /// Print the plan, its memory and its estimated time, and search nothing
    #[arg(long)]
    dry_run: bool,

    /// Print how long each stage took
    #[arg(long)]
    timings: bool,

    #[command(flatten)]
    options: SearchOptions,

    #[command(flatten)]
    run: RunOptions,

    #[command(flatten)]
    save: SaveOptions,
}

/// What a search leaves to be shown.
pub struct Findings {
    pub table: String,
    pub outcomes: Vec<Outcome>,
    /// Wall time of each stage in seconds.
    stages: Vec<(&'static str, f64)>,
}

pub fn run(mut args: Args) -> Result<()> {
    if args.save.exit_after.is_some() && args.out.is_none() {
        return Err(Exit::Usage.error("--exit-after needs --out, where the checkpoint is kept"));
    }
    let start = Instant::now();
    let place = Place::default();
    supervisor::use_threads(args.run.threads(&place))?;
    let outline = args.options.outline()?;
    if let Some(path) = &args.periodogram {
        check_periodogram(&outline, path, args.out.as_deref())?;
    }
    let memory = Memory::of_this_computer();
    args.run
        .fit_threads(&place, |threads| memory.is_free_for(&outline, threads));
    let threads = args.run.threads(&place);
    if args.dry_run {
        super::print(&forecast::describe(&outline, threads))?;
    }
    memory.check(&outline, threads)?;
    if args.dry_run {
        return Ok(());
    }

    let headers = start.elapsed().as_secs_f64();
    let mut terminal = Terminal::new(&args.save);
    let workspace = Workspace::open(args.out.as_deref())?;
    let findings = search(
        args.options,
        &args.run,
        &workspace,
        args.periodogram,
        &mut terminal,
    )?;
    terminal.clear();
    super::print(&findings.table)?;
    if args.timings {
        show_timings(headers, &findings, start);
    }
    Ok(())
}

fn check_periodogram(job: &Job, path: &Path, out: Option<&Path>) -> Result<()> {
    let (trials, ranges) = (job.trial_count(), job.ranges.len());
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

/// Loads, searches and publishes.
pub fn search(
    options: SearchOptions,
    run: &RunOptions,
    workspace: &Workspace,
    periodogram: Option<PathBuf>,
    terminal: &mut Terminal,
) -> Result<Findings> {
    stages(options, run, workspace, periodogram, terminal).map_err(|halt| match halt {
        Halt::Failed(error) => error,
        _ if workspace.out().is_some() => Exit::Interrupted.error(super::RESUMABLE),
        _ => Exit::Interrupted.error("interrupted; only a search with --out can be resumed"),
    })
}

fn stages(
    options: SearchOptions,
    run: &RunOptions,
    workspace: &Workspace,
    periodogram: Option<PathBuf>,
    terminal: &mut Terminal,
) -> Result<Findings, Halt> {
    let mut stages = Vec::new();
    let mut clock = Instant::now();
    let mut lap = |name| {
        stages.push((name, clock.elapsed().as_secs_f64()));
        clock = Instant::now();
    };

    // The files are read while the devices are probed and opened.
    terminal.stage("reading");
    let spool = workspace.spool();
    let loading = Errand::start(move || options.load(&spool));
    let run = run.clone();
    let choice = Errand::start(move || run.choose(&Place::default())).finish(terminal)?;
    let mut crew = choice.into_crew(false);
    crew.start_workers()?;
    lap("choosing the device, while loading");
    let (job, data) = loading.finish(terminal)?;
    let loaded = Arc::new((WorkUnit::whole(job), data));
    let (unit, data) = &*loaded;
    let mut ledger = Ledger::open(unit, workspace.checkpoint().as_deref());
    lap("rest of loading");

    let work = Work {
        job: &unit.job,
        data,
        periodogram: periodogram.as_deref(),
    };
    let outcomes = crew.run(work, &mut ledger, terminal)?;
    lap("searching");

    terminal.stage("sifting and folding the candidates");
    let (trials, out) = (ledger.results(), workspace.out().map(PathBuf::from));
    let publishing =
        Errand::start(move || supervisor::publish(&loaded.0, &loaded.1, trials, out.as_deref()));
    let table = publishing.finish(terminal).inspect_err(|_| {
        ledger.save();
    })?;
    ledger.close();
    lap("candidates");
    drop(crew);
    lap("closing the device");
    Ok(Findings {
        table,
        outcomes,
        stages,
    })
}

fn show_timings(headers: f64, findings: &Findings, start: Instant) {
    let row = |name: &str, seconds: f64| logger::line(&format!("{seconds:10.3} s  {name}"));
    row("reading the headers", headers);
    for (name, seconds) in &findings.stages {
        row(name, *seconds);
    }
    row("total", start.elapsed().as_secs_f64());
    for outcome in &findings.outcomes {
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
