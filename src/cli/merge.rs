//! `pulsefold merge`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Result;

use super::follow_up::FollowUpOptions;
use super::output::print;
use super::pulse_files::{self, PULSES};
use super::run_file::{Kind, RunFile};
use super::typed::Typed;
use crate::api::Findings;
use crate::deploy::joint_table::Pointing;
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
    follow_up: Typed<FollowUpOptions>,

    /// The observation's file, for the list for `your`; repeat it for several, in order of time
    #[arg(long, value_name = "FILE", requires = "pulse_files", help_heading = PULSES)]
    observation: Vec<PathBuf>,
}

pub fn run(mut args: Args) -> Result<()> {
    let manifest = Manifest::read(&args.split)?;
    let whole = manifest.read_job(&args.split)?;
    log::info!("science {}, as the split asks", whole.job.science);
    let options = args.follow_up.after(&manifest.labels.follow_up)?;
    let files =
        (options.pulse_files).check(&whole.job, &args.observation, "so give --observation")?;
    let follow_up =
        (options.follow_up()).read_for(&whole.job, manifest.is_barycentric(&whole.job))?;
    let pointing = Pointing::of(&whole.job, manifest.labels.beam);
    let inputs = [std::slice::from_ref(&args.split), &args.observation].concat();
    let record = RunFile::new(Kind::Merge, &inputs, options.words()?, pointing);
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
    let findings = Findings::new(finished, None, follow_up.into());
    let candidates =
        findings.write(
            &args.out,
            &findings.sifting(),
            |_| ControlFlow::Continue(()),
        )?;
    pulse_files::write(&files, &args.out, &findings, &candidates)?;
    record.write(&args.out)?;
    print(&candidates.to_string())
}
