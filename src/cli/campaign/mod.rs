//! `pulsefold campaign`.

mod add;
mod policy;
mod setup;
mod status;
mod submit;

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use pulsefold_support::text::{count, counted};

use super::output::print;
use crate::deploy::campaign::folder::Campaign;
use crate::deploy::campaign::{self, daemon};

/// Search many beams on a BOINC server
///
/// Run these in the root of the BOINC project: `setup` once, then `add`. A daemon splits the beams,
/// sends their tasks, merges the results into pulsefold/campaign/, and frees the disk.
#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// The root of the BOINC project
    #[arg(
        long,
        value_name = "DIR",
        default_value = ".",
        global = true,
        display_order = 899
    )]
    project: PathBuf,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    Setup(setup::Args),
    Add(Box<add::Args>),
    Status(status::Args),
    /// Try failed beams again; only their tasks without a result are sent
    Retry {
        /// Their numbers, such as 7 or 10:20 [default: all]
        #[arg(value_name = "BEAMS", value_parser = numbers)]
        beams: Vec<RangeInclusive<usize>>,
    },
    /// Give beams up; the daemon cancels their tasks and removes their data
    Drop {
        /// Their numbers, such as 7 or 10:20
        #[arg(value_name = "BEAMS", value_parser = numbers, required = true)]
        beams: Vec<RangeInclusive<usize>>,
    },
    /// Be the campaign's daemon; `setup` has the project start this
    Run {
        /// Make one pass and end, with exit code 1 if it met a problem
        #[arg(long)]
        once: bool,
    },
    Submit(submit::SubmitArgs),
    Free(submit::FreeArgs),
}

fn numbers(text: &str) -> Result<RangeInclusive<usize>> {
    let (first, last) = text.split_once(':').unwrap_or((text, text));
    let (first, last) = (count(first)?, count(last)?);
    ensure!(
        0 < first && first <= last,
        "beams are numbered from 1, and a range goes up"
    );
    Ok(first..=last)
}

pub fn run(Args { command, project }: Args) -> Result<()> {
    match command {
        Command::Setup(args) => setup::run(args, &project),
        Command::Add(args) => add::run(*args, &Campaign::open(&project)?),
        Command::Status(args) => status::run(args, &Campaign::open(&project)?),
        Command::Retry { beams } => {
            let count = campaign::add::retry(&Campaign::open(&project)?, &beams)?;
            print(&format!(
                "{} waiting again\n",
                counted(count, "beam is", "beams are")
            ))
        }
        Command::Drop { beams } => {
            let count = campaign::add::drop_beams(&Campaign::open(&project)?, &beams)?;
            print(&format!("dropped {}\n", counted(count, "beam", "beams")))
        }
        Command::Run { once } => daemon::run(&project, once),
        Command::Submit(args) => submit::submit(args, &project),
        Command::Free(args) => submit::free(args, &project),
    }
}
