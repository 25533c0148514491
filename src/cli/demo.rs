//! `pulsefold demo`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use pulsefold_input::simulate::{Interference, Pulsar, Simulation};
use pulsefold_support::text::counted;

use super::output::print;
use super::search;
use super::search_options::SearchOptions;
use super::typed::Typed;
use crate::pipeline::Workspace;
use crate::run_options::RunOptions;
use crate::supervisor::signals;

const SEARCH: &str = "--dm 0:300 --Pmin 0.5 --Pmax 3";

/// Simulate an observation with interference, search it on the best device at hand, and show the pulsar
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Keep the observation, the tables, the plots and the report here
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Search even if that destroys the checkpoint of another search in --out
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    run: RunOptions,
}

pub fn run(args: Args) -> Result<()> {
    use Interference::{Bursts, Drift, Hum, Radar, Ticks};
    let pulsar = Pulsar {
        ducy: 0.02,
        snr: 20.0,
        dm: 120.0,
        ..Pulsar::default()
    };
    let simulation = Simulation {
        nsamples: 1 << 15,
        tsamp: 2e-3,
        nchans: 32,
        foff: -8.0,
        pulsars: vec![pulsar],
        interference: vec![Drift, Hum, Radar, Bursts, Ticks],
        ..Simulation::default()
    };
    print(&format!(
        "Simulating {:.0} s in {} channels, with drift, hum, a radar, bursts and a train of\n\
         interfering pulses. In it is a pulsar: period {} s, DM {}, S/N {}.\n\
         Searching it as `pulsefold search demo.fil {SEARCH}` would.\n\n",
        simulation.nsamples as f64 * simulation.tsamp,
        simulation.nchans,
        pulsar.period,
        pulsar.dm,
        pulsar.snr
    ))?;
    // A Ctrl-C must not leave the temporary folder behind.
    signals::catch();
    let workspace = Workspace::open(args.out.as_deref())?;
    let observation = workspace.path("demo.fil");
    simulation.write(&observation)?;
    // The search locks `--out` itself. A temporary folder has to last until the search is over.
    let _temporary = args.out.is_none().then_some(workspace);

    let start = Instant::now();
    let words = SEARCH.split(' ').map(OsString::from);
    let options = Typed::<SearchOptions>::parse(words.chain(["--".into(), observation.into()]))?;
    let runner = search::runner(args.run, args.out.clone()).force(args.force);
    let plan = options.plan()?;
    let (findings, table) = search::search(&plan, &runner, None)?;
    if let Some(out) = &args.out {
        search::record(&options, &plan)?.write(out)?;
    }

    let used = (findings.finished.record.outcomes.iter()).filter(|outcome| outcome.trials > 0);
    let used: Vec<_> = used
        .map(|o| format!("{} on {}", counted(o.trials, "trial", "trials"), o.name))
        .collect();
    let next = match &args.out {
        Some(out) => format!("The plots are in {}.", out.join("report.html").display()),
        None => "Add `--out DIR` for the plots and a report.".to_owned(),
    };
    let seconds = start.elapsed().as_secs_f64();
    let work = match used.is_empty() {
        true => "The trials had been searched before".to_owned(),
        false => format!("Searched {} in {seconds:.1} s", used.join(", ")),
    };
    print(&format!("{table}\n{work}. {next}\n"))
}
