//! The command line.

mod bench;
mod demo;
mod devices;
mod install;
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

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::exit::Exit;

/// A Fast Folding Algorithm pulsar search for OpenCL and SIMD CPUs, standalone or under BOINC
#[derive(Parser, Debug)]
#[command(name = "pulsefold", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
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

/// Runs the program with this process's command line.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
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
            eprintln!("error: {error:#}");
            ExitCode::from(Exit::of(&error) as u8)
        }
    }
}
