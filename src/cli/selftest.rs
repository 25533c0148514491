//! `pulsefold selftest`.

use anyhow::Result;
use pulsefold_engine::{code_paths, self_test};

use super::isolated::on_each_target;
use super::output::print;
use crate::exit::Exit;
use crate::run_options::RunOptions;

/// Check a device against the reference engine
///
/// Runs seeded cases of awkward sizes through every kernel variant of the device, or every set of
/// vector instructions of the CPU, and compares each integer. Exits with 4 if any differs.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Cases for each of four ranges of bins
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=1000))]
    rounds: u64,

    #[command(flatten)]
    run: RunOptions,
}

pub fn run(args: Args) -> Result<()> {
    on_each_target(&args.run, |opened| {
        let (name, backend) = (opened.name, opened.backend);
        if opened.resume_at.is_none() {
            print(&format!("{name}\n"))?;
        }
        let mut has_failed = false;
        let paths = code_paths(backend).into_iter().enumerate();
        for (number, path) in paths.skip(opened.resume_at.unwrap_or(0)) {
            opened.begin(number, &path);
            let outcome = self_test(backend, opened.threads, args.rounds, &path);
            has_failed |= outcome.is_err();
            let verdict =
                outcome.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into());
            // The exit code tells the outcome even if nobody reads this.
            let _ = print(&format!("  {path}: {verdict}\n"));
        }
        match has_failed {
            false => Ok(()),
            true => Err(Exit::Device.error(format!("{name} failed the self-test"))),
        }
    })
}
