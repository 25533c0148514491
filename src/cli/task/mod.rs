//! `pulsefold task`.

mod client;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use boinc_api::{InitData, Message, Task};

use super::logger;
use super::memory::Memory;
use super::run_options::{Allotment, Place, RunOptions, SaveOptions, words};
use super::terminal::Terminal;
use crate::exit::Exit;
use crate::supervisor::{self, Errand, Halt, Host, Ledger, Work, signals};
use client::Client;
use pulsefold_core::WorkUnit;
use pulsefold_engine::Isa;
use pulsefold_input::Data;
use pulsefold_support::files;
use pulsefold_support::text::{self, counted};

const CHECKPOINT: &str = "checkpoint";
const MAX_WORK_UNIT_BYTES: u64 = 256 << 20;
/// Seconds to wait for what only the volunteer can put right. The client allows 100 such waits.
const LONG_WAIT: f64 = 600.0;

/// Run the work unit in this folder: read workunit.xml and data, write result
///
/// This is also what runs when no command is given and a BOINC client's init_data.xml is here.
/// Without a client it runs standalone, and resumes from its checkpoint all the same.
#[derive(clap::Args, Debug, Default)]
pub struct Args {
    #[command(flatten)]
    run: RunOptions,

    #[command(flatten)]
    save: SaveOptions,
}

/// Runs a task whose options come from a client, so that a slip in them must not fail it.
pub fn run_leniently(options: &[String]) -> Result<()> {
    // A task without a log is better than no task.
    let _ = boinc_api::redirect_stderr();
    run(words::read_leniently(options, "command line"))
}

pub fn run(args: Args) -> Result<()> {
    let launched = InitData::exists_in(".");
    let task = match boinc_api::Options::new().start() {
        Ok(task) => task,
        Err(error) if launched => {
            let exit = boinc_api::Exit::not_started(&error);
            log::error!("{:#}", anyhow::Error::new(error));
            exit.now()
        }
        Err(error) => return Err(error.into()),
    };
    let outcome = match task.is_standalone() {
        true => compute(&task, launched, args.run, &mut Terminal::new(&args.save)),
        false => compute(
            &task,
            launched,
            args.run,
            &mut Client::new(&task, &args.save),
        ),
    };

    let halt = match outcome {
        Ok(()) if launched => task.end(Ok(())).now(),
        Ok(()) => return Ok(()),
        Err(halt) => halt,
    };
    let ending = match halt {
        Halt::Failed(error) if !launched => return Err(error),
        Halt::Failed(error) => {
            let text = format!("error: {error:#}");
            match Exit::of(&error) {
                Exit::Device => boinc_api::Halt::fail(Exit::Device as u8, Message::notice(text)),
                exit => boinc_api::Halt::fail(exit as u8, text),
            }
        }
        Halt::Postponed {
            seconds,
            reason,
            notice,
        } => {
            let message = if notice {
                Message::notice(reason)
            } else {
                reason.into()
            };
            boinc_api::Halt::retry(Duration::from_secs_f64(seconds), message)
        }
        Halt::Asked if task.is_standalone() => {
            return Err(Exit::Interrupted.error(super::RESUMABLE));
        }
        Halt::Asked => match task.state() {
            boinc_api::State::Stopping(stop) => stop.into(),
            // Our own exit code for a signal would fail the task for good.
            _ => {
                drop(task);
                signals::yield_to_caught();
                return Ok(());
            }
        },
    };
    task.end(Err(ending)).now()
}

fn compute(
    task: &Task,
    launched: bool,
    mut run: RunOptions,
    host: &mut dyn Host,
) -> Result<(), Halt> {
    let start = Instant::now();
    let attached = !task.is_standalone();
    // Projects publish the report. Standalone, a good run is quiet.
    let report = |line: String| match launched {
        true => logger::line(&line),
        false => log::debug!("{line}"),
    };
    let resolve = |name| task.resolve(name).map_err(anyhow::Error::new);
    let (os, processor) = (std::env::consts::OS, std::env::consts::ARCH);
    let (version, vectors) = (env!("CARGO_PKG_VERSION"), Isa::best().name);
    report(format!(
        "pulsefold {version} on {os} {processor} with {vectors}"
    ));

    let place = place_of(task, launched);
    supervisor::use_threads(run.threads(&place))?;
    let unit = Arc::new(read_work_unit(&resolve("workunit.xml")?)?);
    let (data_path, result_path) = (resolve("data")?, resolve("result")?);
    let memory = Memory::of_this_computer();
    run.fit_threads(&place, |threads| memory.is_free_for(&unit.job, threads));
    memory.check(&unit.job, run.threads(&place))?;

    // The data is checked while the devices are probed and opened.
    let checking = {
        let unit = Arc::clone(&unit);
        Errand::start(move || Data::open_task(&unit.job, &data_path))
    };
    let choice = match Errand::start(move || run.choose(&place)).finish(host) {
        Err(Halt::Failed(why)) if attached => return Err(wait_for_volunteer(&why)),
        choice => choice?,
    };
    for target in &choice.targets {
        report(format!(
            "{} on {}",
            counted(unit.trials.len(), "trial", "trials"),
            target.description
        ));
    }
    let mut crew = choice.into_crew(attached);
    let mut ledger = Ledger::open(&unit, Some(Path::new(CHECKPOINT)));
    crew.recall_failures(&ledger)?;
    crew.start_workers()?;
    let data = checking.finish(host)?;

    let work = Work {
        job: &unit.job,
        data: &data,
        periodogram: None,
    };
    crew.run(work, &mut ledger, host)?;

    let result = unit.result(ledger.results());
    if let Err(error) = files::write_atomic(&result_path, &result.to_bytes()) {
        ledger.save();
        return Err(if attached {
            wait_for_volunteer(&error)
        } else {
            error.into()
        });
    }
    // A client may yet restart the task, and clears the slot itself.
    if !attached {
        ledger.close();
    }
    let peaks: usize = result.trials.iter().map(|trial| trial.peaks.len()).sum();
    let peaks = counted(peaks, "peak", "peaks");
    let seconds = start.elapsed().as_secs_f64();
    report(format!(
        "finished with {peaks}; this run took {seconds:.1} s"
    ));
    Ok(())
}

fn wait_for_volunteer(why: &anyhow::Error) -> Halt {
    Halt::Postponed {
        seconds: LONG_WAIT,
        reason: format!("{why:#}"),
        notice: true,
    }
}

fn read_work_unit(path: &Path) -> Result<WorkUnit> {
    anyhow::ensure!(
        path.exists(),
        "{} is missing; run `task` in one of the folders that `split` makes under tasks/",
        path.display()
    );
    let read = || -> Result<WorkUnit> {
        let unit = WorkUnit::from_xml(&text::read_bounded(path, MAX_WORK_UNIT_BYTES)?)?;
        Ok(unit)
    };
    read().context("workunit.xml")
}

fn place_of(task: &Task, launched: bool) -> Place {
    let init = task.init_data();
    Place {
        options_dir: Some(task.project_dir().unwrap_or_else(|| ".".into())),
        allotment: launched.then(|| Allotment {
            project_dir: task.project_dir(),
            slot: init.slot as usize,
            threads: init.threads(),
            gpu: init.gpu.clone(),
        }),
    }
}
