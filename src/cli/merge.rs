//! `pulsefold merge`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;

use super::output::print;
use super::pulse_files::{self, PulseFiles};
use super::search_options::PULSES;
use crate::api::Findings;
use crate::deploy::manifest::{Manifest, RESULT, TASKS};
use crate::deploy::merge::{self, Collector};
use crate::pipeline::{Finished, Store};
use crate::runner::thread_pool;

/// Gather the tasks' results and make the candidates, as if one `search` had run them all
///
/// Results may come in any order and more than once. If some are missing, the names of their tasks
/// are printed, one to a line, and nothing is written.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The folder that `split` wrote
    #[arg(value_name = "DIR")]
    split: PathBuf,

    /// Result files, or folders that hold NAME.result or NAME/result [default: DIR/tasks]
    #[arg(value_name = "RESULT")]
    results: Vec<PathBuf>,

    /// Where to write the joined result, the CSV files, the candidates and the report
    #[arg(long, value_name = "OUT")]
    out: PathBuf,

    #[command(flatten)]
    pulse_files: PulseFiles,

    /// The observation's file, for the list for `your`; repeat it for several, in order of time
    #[arg(long, value_name = "FILE", requires = "pulse_files", help_heading = PULSES)]
    observation: Vec<PathBuf>,
}

pub fn run(mut args: Args) -> Result<()> {
    let manifest = Manifest::read(&args.split)?;
    let whole = manifest.read_job(&args.split)?;
    log::info!("science {}, as the split asks", whole.job.science);
    let files = (args.pulse_files).check(&whole.job, &args.observation, "so give --observation")?;
    if args.results.is_empty() {
        args.results.push(args.split.join(TASKS));
    }
    let mut collector = Collector::new(&manifest, &whole.job);
    for path in &args.results {
        collector.add(path)?;
    }
    let missing: String = collector
        .missing()
        .iter()
        .flat_map(|name| [name, "\n"])
        .collect();
    print(&missing)?;
    let (mut results, joined) = (collector.finish()?, args.out.join(RESULT));
    for result in &mut results {
        result.hold_if_at(&joined)?;
    }
    let data = merge::open_data(&args.split, &manifest, &whole.job)?;
    let finished = Finished::new(
        whole,
        data,
        Store::Results(results),
        thread_pool(rayon::current_num_threads())?,
    );
    let findings = Findings::new(finished, None);
    let candidates =
        findings.write(
            &args.out,
            &findings.sifting(),
            |_| ControlFlow::Continue(()),
        )?;
    pulse_files::write(&files, &args.out, &findings, &candidates)?;
    print(&candidates.to_string())
}
