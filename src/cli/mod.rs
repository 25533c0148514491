//! The command line.

mod bench;
mod demo;
mod devices;
mod install;
mod logger;
mod manual;
mod merge;
mod probe;
mod run_options;
mod search;
mod search_options;
mod selftest;
mod simulate;
mod split;
mod task;
mod uninstall;
mod validate;
mod worker;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::Exit;

/// A Fast Folding Algorithm pulsar search for OpenCL and SIMD CPUs, standalone or under BOINC
#[derive(Parser, Debug)]
#[command(name = "pulsefold", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Say more about what is being done
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 900)]
    verbose: u8,

    /// Print no notes and no progress bar; twice, no warnings either
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 901)]
    quiet: u8,
}

/// Each command's help is the comment on its `Args`.
#[derive(Subcommand, Debug)]
enum Command {
    Demo(demo::Args),
    Simulate(simulate::Args),
    Search(search::Args),
    Split(split::Args),
    Task(task::Args),
    Validate(validate::Args),
    Merge(merge::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Devices(devices::Args),
    Selftest(selftest::Args),
    Bench(bench::Args),
    Manual(manual::Args),
    #[command(hide = true)]
    Worker(worker::Args),
    #[command(hide = true)]
    Probe(probe::Args),
}

/// The whole command line, for the man page and the completions.
fn command() -> clap::Command {
    Cli::command()
}

/// Writes `text` as it is to the standard output. A reader that has gone away is no error.
fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to the standard output"),
    }
}

/// Runs the program with this process's command line.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logger::start(i32::from(cli.verbose) - i32::from(cli.quiet));
    let outcome = match cli.command {
        Command::Demo(args) => demo::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Search(args) => search::run(args),
        Command::Split(args) => split::run(args),
        Command::Task(args) => task::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Install(args) => install::run(args),
        Command::Uninstall(args) => uninstall::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Selftest(args) => selftest::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Manual(args) => manual::run(args),
        Command::Worker(args) => worker::run(args),
        Command::Probe(args) => probe::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::from(Exit::of(&error) as u8)
        }
    }
}
