//! Commands that drive an engine themselves, yet must not load a driver in the user's process.

use anyhow::{Context, Result};

use super::{Place, RunOptions};
use crate::exit::Exit;
use crate::supervisor::Target;
use pulsefold_engine::Backend;
use pulsefold_opencl::process;
use pulsefold_opencl::{self as devices, Fault};

/// Holds the target of a child, which otherwise has its parent's command line.
const TARGET: &str = "PULSEFOLD_ISOLATED_TARGET";

impl RunOptions {
    /// Runs `action` once for each chosen target, with its engine and name, in a child that
    /// repeats this command line. Whatever the command does before this call, it does twice.
    pub fn isolated(&self, action: impl FnOnce(&Backend, &str) -> Result<()>) -> Result<()> {
        if let Ok(target) = std::env::var(TARGET) {
            act(&serde_json::from_str(&target)?, action);
        }
        let mut failure = None;
        for target in self.choose(&Place::default())?.targets {
            let mut command = process::Launcher::ThisProgram.command()?;
            command.args(std::env::args_os().skip(1));
            command.env(TARGET, serde_json::to_string(&target)?);
            target.confine(&mut command);
            let mut child = process::spawn(&mut command).context("cannot start a child process")?;
            let status = child.wait()?;
            match status.code() {
                Some(0) => {}
                // The child has said why.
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
}

fn act(target: &Target, action: impl FnOnce(&Backend, &str) -> Result<()>) -> ! {
    fn fail(error: anyhow::Error) -> ! {
        log::error!("{error:#}");
        let exit = match error.downcast_ref::<Fault>() {
            Some(_) => Exit::Device,
            None => Exit::of(&error),
        };
        process::exit_now(exit as i32)
    }

    if target.device.is_some() {
        devices::watch(|fault| fail(fault.into()));
    }
    let backend = target.open().unwrap_or_else(|error| fail(error));
    action(&backend, &target.name).unwrap_or_else(|error| fail(error));
    let _ = std::io::Write::flush(&mut std::io::stdout());
    process::exit_now(0)
}
