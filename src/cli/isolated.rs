//! Commands that drive an engine themselves, yet must not load a driver in the user's process.

use std::sync::Arc;

use anyhow::{Context, Result};
use pulsefold_engine::Backend;
use pulsefold_opencl::process::{self, Launcher};
use pulsefold_opencl::{Depth, discover};
use rayon::ThreadPool;

use crate::exit::Exit;
use crate::run_options::{Place, RunOptions};
use crate::runner::{Target, thread_pool};

/// The variable that tells a child its target. In all else the child has its parent's command line.
const TARGET: &str = "PULSEFOLD_ISOLATED_TARGET";

/// A target's engine, open in this process.
pub struct Opened<'a> {
    pub name: &'a str,
    pub backend: &'a Backend,
    pub threads: &'a Arc<ThreadPool>,
}

/// Runs `action` once for each target that `options` choose, each time in a child that repeats this
/// command line. Whatever the command does before this call is therefore done again in each child.
pub fn on_each_target(
    options: &RunOptions,
    action: impl FnOnce(Opened) -> Result<()>,
) -> Result<()> {
    if let Ok(target) = std::env::var(TARGET) {
        act(&serde_json::from_str(&target)?, action);
    }
    let launcher = Launcher::ThisProgram;
    let choice = options.choose(&Place::default(), || discover(Depth::Quick, &launcher))?;
    let mut failure = None;
    for target in choice.targets {
        let mut command = launcher.command()?;
        command.args(std::env::args_os().skip(1));
        command.env(TARGET, serde_json::to_string(&target)?);
        target.confine(&mut command);
        let mut child = process::spawn(&mut command).context("cannot start a child process")?;
        let status = child.wait()?;
        match status.code() {
            Some(0) => {}
            // These are our own exit codes, so the child has logged the cause.
            Some(code @ 1..=6) => failure = Some(code),
            _ => {
                log::error!(
                    "the process on {} ended unexpectedly ({status})",
                    target.name
                );
                failure = Some(Exit::Device as i32);
            }
        }
    }
    failure.map_or(Ok(()), |code| std::process::exit(code))
}

/// The child's part. It never returns, because a driver can hang or crash in an orderly exit.
fn act(target: &Target, action: impl FnOnce(Opened) -> Result<()>) -> ! {
    fn fail(error: anyhow::Error) -> ! {
        log::error!("{error:#}");
        process::exit_now(Exit::of(&error) as i32)
    }

    if target.device.is_some() {
        pulsefold_opencl::watch(|fault| fail(fault.into()));
    }
    let backend = target.open().unwrap_or_else(|error| fail(error));
    let opened = Opened {
        name: &target.name,
        backend: &backend,
        threads: &thread_pool(target.threads).unwrap_or_else(|error| fail(error)),
    };
    action(opened).unwrap_or_else(|error| fail(error));
    let _ = std::io::Write::flush(&mut std::io::stdout());
    process::exit_now(0)
}
