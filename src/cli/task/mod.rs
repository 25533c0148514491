//! `pulsefold task`.

mod client;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use boinc_api::{InitData, Message, Task};
use pulsefold_engine::Isa;
use pulsefold_opencl::process::Launcher;
use pulsefold_support::files;
use pulsefold_support::text::counted;

use self::client::Client;
use super::logger;
use super::terminal::{RESUMABLE, Terminal};
use crate::deploy::manifest::{DATA, RESULT, WORK_UNIT, read_work_unit};
use crate::error::Error;
use crate::exit::Exit;
use crate::pipeline::{EarlierResult, Input, Pipeline, Processes};
use crate::run_options::{Allotment, Place, RunOptions, SaveOptions, words};
use crate::runner::{Halt, Host, Watcher};
use crate::supervisor::signals;

const CHECKPOINT: &str = "checkpoint";
/// The wait after a process or thread could not be started. The client allows 100 such waits.
const START_AGAIN_AFTER: Duration = Duration::from_secs(300);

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

/// Runs a task whose options come from a client, where a mistake in them must not fail it.
pub fn run_leniently(options: &[String]) -> Result<()> {
    // A task without a log is better than no task.
    let _ = boinc_api::redirect_stderr();
    run(logger::after_next_line(|| {
        words::read_leniently(options, "command line", words::set_verbosity)
    }))
}

pub fn run(args: Args) -> Result<()> {
    // A client has *launched* the task if its init_data.xml is here. The task is *attached* if it also
    // reaches that client's shared memory, and standalone if not.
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
    let outcome = if task.is_standalone() {
        let mut terminal = Terminal::new(args.save.exit_after);
        let mut watch = |status| terminal.update(status);
        let mut host = Watcher::of_search(&mut watch, args.save.checkpoint_period);
        compute(&task, launched, args.run, &mut host)
    } else {
        compute(
            &task,
            launched,
            args.run,
            &mut Client::new(&task, &args.save),
        )
    };

    let halt = match outcome {
        Ok(()) if launched => task.end(Ok(())).now(),
        Ok(()) => return Ok(()),
        Err(halt) => halt,
    };
    let ending = match halt {
        Halt::Failed(error) if !launched => return Err(error),
        Halt::Failed(error) if Error::may_pass(&error) => {
            boinc_api::Halt::retry(START_AGAIN_AFTER, format!("{error:#}"))
        }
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
            return Err(Exit::Interrupted.error(RESUMABLE));
        }
        Halt::Asked => match task.state() {
            boinc_api::State::Stopping(stop) => stop.into(),
            // A signal stopped the run. The client restarts a task that dies of a signal, but would
            // fail it for good if it left with our exit code for an interruption.
            _ => {
                drop(task);
                signals::yield_to_caught();
                return Ok(());
            }
        },
    };
    task.end(Err(ending)).now()
}

/// Runs the work unit in the current folder, and writes its result.
fn compute(
    task: &Task,
    launched: bool,
    options: RunOptions,
    host: &mut dyn Host,
) -> Result<(), Halt> {
    let start = Instant::now();
    let attached = !task.is_standalone();
    // Projects publish a task's log, so it says what ran where. A standalone run gives only the
    // science version.
    let report = |line: String| match launched {
        true => logger::line(&line),
        false => log::debug!("{line}"),
    };
    let resolve = |name| task.resolve(name).map_err(anyhow::Error::new);
    let (os, processor) = (std::env::consts::OS, std::env::consts::ARCH);
    let (version, vectors) = (env!("CARGO_PKG_VERSION"), Isa::best().name);
    let program = format!("pulsefold {version} on {os} {processor} with {vectors}");

    let read_unit = || {
        let path = resolve(WORK_UNIT)?;
        check_present(&path)?;
        read_work_unit(&path)
    };
    let unit = Box::new(read_unit().inspect_err(|_| report(program.clone()))?);
    let science = format!("science {}, as the work unit asks", unit.job.science);
    if launched {
        report(format!("{science}; {program}"));
    } else {
        log::info!("{science}");
        report(program);
    }
    let (data, result_path) = (resolve(DATA)?, resolve(RESULT)?);
    match EarlierResult::at(&result_path, &unit) {
        EarlierResult::Own(_) => {
            log::info!("the result is there already, and is whole");
            files::remove(CHECKPOINT.as_ref());
            return Ok(());
        }
        other => other.warn_of_replacing(),
    }
    let trials = counted(unit.trials.len(), "trial", "trials");
    let pipeline = Pipeline {
        processes: Processes::Workers(Launcher::ThisProgram),
        options,
        place: place_of(task, launched),
        can_postpone: attached,
        checkpoint: Some(CHECKPOINT.into()),
        periodogram: None,
        turn: None,
        announce: &|target| report(format!("{trials} on {}", target.description)),
    };
    let finished = pipeline.run(Input::Task { unit, data }, host)?;

    let peaks = match finished.write_result(&result_path) {
        Err(error) if attached => return Err(Halt::wait_for_volunteer(&error)),
        outcome => counted(outcome? as usize, "peak", "peaks"),
    };
    match attached {
        // A client may yet restart the task, and a power cut may still lose the result.
        true => finished.leave_checkpoint(),
        false => finished.remove_checkpoint(),
    }
    let seconds = start.elapsed().as_secs_f64();
    report(format!(
        "finished with {peaks}; this run took {seconds:.1} s"
    ));
    Ok(())
}

fn check_present(work_unit: &Path) -> Result<()> {
    anyhow::ensure!(
        work_unit.exists(),
        "{} is missing; run `task` in one of the folders that `split` makes under tasks/",
        work_unit.display()
    );
    Ok(())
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
            only_gpu: init.only_gpu(),
        }),
    }
}
