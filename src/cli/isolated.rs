//! Commands that drive an engine themselves, yet must not load a driver in the user's process.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use pulsefold_engine::Backend;
use pulsefold_opencl::process::{self, Launcher};
use pulsefold_opencl::{Compilation, Depth, discover};
use rayon::ThreadPool;
use serde::{Deserialize, Serialize};

use super::output::print;
use crate::exit::Exit;
use crate::run_options::{Place, RunOptions};
use crate::runner::{Target, thread_pool};

/// The variable that holds a child's [`Brief`]. In all else the child has its parent's command line.
const BRIEF: &str = "PULSEFOLD_ISOLATED_TARGET";

#[derive(Serialize, Deserialize)]
struct Brief {
    target: Target,
    /// The file for the child's [`Whereabouts`].
    whereabouts: PathBuf,
    /// The part to carry on from, if an earlier child has crashed.
    resume_at: Option<usize>,
}

/// What a child is doing. It keeps this in a file, for its parent to read if it crashes.
#[derive(Serialize, Deserialize)]
struct Whereabouts {
    /// The number and name of the part of the command.
    part: Option<(usize, String)>,
    compiling: Option<Compilation>,
}

fn note(file: &Path, change: impl FnOnce(&mut Whereabouts)) {
    static NOW: Mutex<Whereabouts> = Mutex::new(Whereabouts {
        part: None,
        compiling: None,
    });
    let mut now = NOW.lock().unwrap_or_else(PoisonError::into_inner);
    change(&mut now);
    // Without the file, a crash only ends the command early.
    let _ = std::fs::write(file, serde_json::to_vec(&*now).unwrap_or_default());
}

/// A target's engine, open in this process.
pub struct Opened<'a> {
    pub name: &'a str,
    pub backend: &'a Backend,
    pub threads: &'a Arc<ThreadPool>,
    /// The part to carry on from, if an earlier child has crashed.
    pub resume_at: Option<usize>,
    whereabouts: &'a Path,
}

impl Opened<'_> {
    /// Says that the part with this number and name begins. If it crashes, the parent prints that
    /// it has failed, and has the command carry on with the next.
    pub fn begin(&self, number: usize, name: &str) {
        note(self.whereabouts, |now| {
            now.part = Some((number, name.into()))
        });
    }
}

/// Runs `action` once for each target that `options` choose, each time in a child that repeats this
/// command line. Whatever the command does before this call is therefore done again in each child.
pub fn on_each_target(
    options: &RunOptions,
    action: impl FnOnce(Opened) -> Result<()>,
) -> Result<()> {
    if let Ok(brief) = std::env::var(BRIEF) {
        act(&serde_json::from_str(&brief)?, action);
    }
    let choice = options.choose(&Place::default(), || {
        discover(Depth::Quick, &Launcher::ThisProgram)
    })?;
    let mut failure = None;
    for target in choice.targets {
        failure = run_children(target)?.or(failure);
    }
    failure.map_or(Ok(()), |code| std::process::exit(code))
}

/// Starts children on `target` until one ends in order, and returns the exit code of any failure.
fn run_children(target: Target) -> Result<Option<i32>> {
    let file = tempfile::NamedTempFile::new()?.into_temp_path();
    let mut brief = Brief {
        target,
        whereabouts: file.to_path_buf(),
        resume_at: None,
    };
    let mut failure = None;
    loop {
        std::fs::write(&file, "")?;
        let mut command = Launcher::ThisProgram.command()?;
        command.args(std::env::args_os().skip(1));
        command.env(BRIEF, serde_json::to_string(&brief)?);
        brief.target.confine(&mut command);
        let mut child = process::spawn(&mut command).context("cannot start a child process")?;
        let status = child.wait()?;
        let last = serde_json::from_slice::<Whereabouts>(&std::fs::read(&file)?).ok();
        let (part, compiling) = (last.filter(|_| !process::was_killed(status)))
            .map_or((None, None), |last| (last.part, last.compiling));
        match (status.code(), part, compiling) {
            (Some(0), ..) => return Ok(failure),
            (_, part, Some(program)) => {
                log::warn!(
                    "the driver's compiler crashed on {} ({status})",
                    program.name
                );
                brief.target.avoid(&program);
                brief.resume_at = part.map(|(number, _)| number);
            }
            // These are our own exit codes, so the child has logged the cause.
            (Some(code @ 1..=6), ..) => return Ok(Some(code)),
            (_, Some((number, name)), None) => {
                print(&format!(
                    "  {name}: FAILED: the driver crashed ({status})\n"
                ))?;
                (failure, brief.resume_at) = (Some(Exit::Device as i32), Some(number + 1));
            }
            (_, None, None) => {
                let name = &brief.target.name;
                log::error!("the process on {name} ended unexpectedly ({status})");
                return Ok(Some(Exit::Device as i32));
            }
        }
    }
}

/// The child's part. It never returns, because a driver can hang or crash in an orderly exit.
fn act(brief: &Brief, action: impl FnOnce(Opened) -> Result<()>) -> ! {
    let file = brief.whereabouts.clone();
    let fail = move |error: anyhow::Error| -> ! {
        log::error!("{error:#}");
        note(&file, |now| now.compiling = None);
        process::exit_now(Exit::of(&error) as i32)
    };
    let target = &brief.target;
    if target.device.is_some() {
        let (fail, file) = (fail.clone(), brief.whereabouts.clone());
        pulsefold_opencl::watch(move |fault| fail(fault.into()));
        pulsefold_opencl::on_compiling(move |program| note(&file, |now| now.compiling = program));
    }
    let backend = target.open().unwrap_or_else(|error| fail(error));
    let opened = Opened {
        name: &target.name,
        backend: &backend,
        threads: &thread_pool(target.threads).unwrap_or_else(|error| fail(error)),
        resume_at: brief.resume_at,
        whereabouts: &brief.whereabouts,
    };
    action(opened).unwrap_or_else(|error| fail(error));
    let _ = std::io::Write::flush(&mut std::io::stdout());
    process::exit_now(0)
}
