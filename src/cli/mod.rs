//! The command line, with one file for each command. A command parses its flags, calls the library
//! or `deploy`, and prints.

mod bench;
#[cfg(unix)]
mod campaign;
mod demo;
mod devices;
mod fold;
mod follow_up;
mod input_options;
mod install;
mod isolated;
mod logger;
mod manual;
mod merge;
mod output;
mod probe;
mod pulse_files;
mod run_file;
mod search;
mod search_options;
mod selftest;
mod sift;
mod simulate;
mod sizing;
mod split;
mod survey;
mod task;
mod terminal;
mod typed;
mod uninstall;
mod validate;
mod worker;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::Exit;
use crate::run_options::{share_heap_if_limited, words};

/// A Fast Folding Algorithm pulsar search for OpenCL and SIMD CPUs, standalone or under BOINC
#[derive(Parser, Debug)]
#[command(name = "pulsefold", version, args_override_self = true)]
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
    Sift(sift::Args),
    Fold(fold::Args),
    Survey(survey::Args),
    Split(split::Args),
    Task(task::Args),
    Validate(validate::Args),
    Merge(merge::Args),
    #[cfg(unix)]
    Campaign(campaign::Args),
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

/// Runs the `pulsefold` program with this process's command line. Unlike the rest of the library, it
/// takes over the process: its logger, its signals and its standard streams.
pub fn main() -> ExitCode {
    share_heap_if_limited();
    for variable in pulsefold_opencl::htcondor::variables_in_the_way() {
        // SAFETY: this function is a program's `main`, so no other thread has been started.
        unsafe { std::env::remove_var(variable) };
    }
    let line: Vec<OsString> = std::env::args_os().collect();
    let outcome = match options_from_client(line.get(1..).unwrap_or_default()) {
        Some(options) => {
            logger::start(0);
            task::run_leniently(&options)
        }
        None => parse_and_run(line),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let exit = Exit::of(&error);
            match exit {
                Exit::Interrupted => log::info!("{error:#}"),
                _ => log::error!("{error:#}"),
            }
            ExitCode::from(exit as u8)
        }
    }
}

/// The options of a task, if this is a BOINC slot and `arguments` ask for nothing else.
fn options_from_client(arguments: &[OsString]) -> Option<Vec<String>> {
    if !boinc_api::InitData::exists_in(".") {
        return None;
    }
    let mut words: Vec<String> = arguments
        .iter()
        .map(|word| word.to_string_lossy().into())
        .collect();
    let is_global = |word: &&String| ["-v", "--verbose", "-q", "--quiet"].contains(&word.as_str());
    let first = words.iter().find(|word| !is_global(word));
    let is_other =
        |word: &String| word != "task" && (word == "help" || Command::has_subcommand(word));
    let asks = |word: &String| ["-h", "--help", "-V", "--version"].contains(&word.as_str());
    // Beside other options, `-h` is more likely a typing mistake for `-hp`.
    let only_asks = words.iter().any(asks) && words.iter().all(|word| asks(word) || word == "task");
    if first.is_some_and(is_other) || only_asks {
        return None;
    }
    words.retain(|word| word != "task");
    Some(words)
}

fn parse_and_run(line: Vec<OsString>) -> Result<()> {
    let (line, obsolete) = words::respell(line);
    let cli = Cli::parse_from(line);
    // A worker sends its messages to its supervisor.
    if !matches!(cli.command, Command::Worker(_)) {
        logger::start(i32::from(cli.verbose) - i32::from(cli.quiet));
    }
    let note = || words::note_obsolete(&obsolete, "command line");
    match cli.command {
        // These begin their log with the science version.
        Command::Search(_) | Command::Task(_) => logger::after_next_line(note),
        _ => note(),
    }
    match cli.command {
        Command::Demo(args) => demo::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Search(args) => search::run(args),
        Command::Sift(args) => sift::run(args),
        Command::Fold(args) => fold::run(args),
        Command::Survey(args) => survey::run(args),
        Command::Split(args) => split::run(args),
        Command::Task(args) => task::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Merge(args) => merge::run(args),
        #[cfg(unix)]
        Command::Campaign(args) => campaign::run(args),
        Command::Install(args) => install::run(args),
        Command::Uninstall(args) => uninstall::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Selftest(args) => selftest::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Manual(args) => manual::run(args, Cli::command()),
        Command::Worker(args) => worker::run(args),
        Command::Probe(args) => probe::run(args),
    }
}
