//! `pulsefold validate`.

use std::path::PathBuf;

use anyhow::Result;

use super::output::print;
use crate::deploy::manifest::{self, DATA, WORK_UNIT};
use crate::deploy::result_file::ResultFile;
use crate::deploy::validate;
use crate::exit::Exit;
use pulsefold_core::result::MAX_RESULT_BYTES;
use pulsefold_input::Data;

/// Check that a result is whole, and that two results agree exactly
///
/// Exits with 0 if so, with 5 if a result is at fault, and with 1 if the check could not be made.
/// Anyone can write a whole result with invented numbers: a second result catches that, and so
/// does --workunit.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// A result file
    #[arg(value_name = "RESULT")]
    result: PathBuf,

    /// Another computer's result for the same task
    #[arg(value_name = "RESULT2")]
    other: Option<PathBuf>,

    /// The task's workunit.xml, or its folder: check the peaks against it and recompute a trial
    #[arg(long, value_name = "FILE")]
    workunit: Option<PathBuf>,

    /// The task's data file [default: `data` beside the work unit]
    #[arg(long, value_name = "FILE", requires = "workunit")]
    data: Option<PathBuf>,

    /// How many trials, or pieces of them in a search over orbits, to choose at random and recompute on the CPU: 0, a number, or `all`
    #[arg(long, value_name = "N", default_value = "1", value_parser = validate::recompute_count, requires = "workunit")]
    recompute: usize,
}

pub fn run(args: Args) -> Result<()> {
    let read_unit = |mut path: PathBuf| {
        if path.is_dir() {
            path.push(WORK_UNIT);
        }
        manifest::read_work_unit(&path).map(|unit| (unit, path))
    };
    let unit = args.workunit.map(read_unit).transpose()?;
    let limit = unit.as_ref().map_or(MAX_RESULT_BYTES, |(unit, _)| {
        validate::size_limit(&unit.job, &unit.trials)
    });
    let result = ResultFile::read(&args.result, limit)?;
    let mut checks = vec!["whole".to_owned()];
    if let Some(other) = &args.other {
        if let Some(how) = result.difference(&ResultFile::read(other, limit)?)? {
            let (one, other) = (args.result.display(), other.display());
            return Err(Exit::Invalid.error(format!("{one} and {other} disagree: {how}")));
        }
        checks.push("the two agree".into());
    }
    if let Some((unit, path)) = unit {
        validate::check_against(&result, &unit)?;
        checks.push("fits the work unit".into());
        if args.recompute > 0 {
            let data = args.data.unwrap_or_else(|| path.with_file_name(DATA));
            let data = Data::open_task(&unit.job, &data)?;
            checks.push(validate::recompute(&result, &unit, &data, args.recompute)?);
        }
    }
    print(&format!("valid: {}\n", checks.join("; ")))
}
