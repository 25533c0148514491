//! `pulsefold survey`.

mod beam;
mod tables;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, bail};
use pulsefold_support::files;
use pulsefold_support::text::counted;

pub use self::beam::BEAMS;
use self::beam::{Beam, Failure};
use super::output::print;
use super::search_options::SearchOptions;
use super::terminal::RESUMABLE;
use super::typed::Typed;
use crate::deploy::manifest::RESULT;
use crate::deploy::observations;
use crate::exit::Exit;
use crate::pipeline::Workspace;
use crate::run_options::RunOptions;
use crate::supervisor::signals;

/// The file whose lock is the turn on the devices.
const TURN: &str = ".pulsefold-turn";

/// Search many observations, and list all their candidates in one table
///
/// Each gets a folder in DIR/beams. The same command carries on, and searches only what is new,
/// changed or unfinished. A signal in many beams or pointings is marked as interference.
#[derive(clap::Args, Debug)]
#[command(mut_arg("files", |files| files.help(observations::HELP)))]
pub struct Args {
    /// Write the joint table, its report and each observation's folder here
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,

    /// Take each folder as one observation, and the files that are named as another
    #[arg(long)]
    as_one: bool,

    /// Observations in hand together: one computes while the others are read or sifted
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=16))]
    at_once: u8,

    /// Search even if that destroys the checkpoints of a survey with other options
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    options: Typed<SearchOptions>,

    #[command(flatten)]
    run: Typed<RunOptions>,
}

pub fn run(args: Args) -> Result<()> {
    let (out, options) = (&args.out, args.options.words()?);
    args.options.follow_up.follow_up().read()?;
    if out.join(RESULT).exists() {
        bail!(
            "{} holds a search, whose candidates a survey would replace; give another --out",
            out.display()
        );
    }
    let mut found = observations::find(&args.options.files, args.as_one)?;
    signals::catch();
    let workspace = Workspace::open(Some(out))?;
    // The survey's folder may lie among its input, and may hold dedispersed series.
    let own = out.canonicalize()?.join(BEAMS);
    found
        .iter_mut()
        .for_each(|files| files.retain(|file| !file.starts_with(&own)));
    found.retain(|files| !files.is_empty());
    found.sort();
    found.dedup();
    let beams = Beam::all(found);
    let waiting = Vec::from_iter(
        beams
            .iter()
            .filter(|beam| beam.finished(out, &options).is_none()),
    );
    log::info!(
        "{}, with {} left to search",
        counted(beams.len(), "observation", "observations"),
        waiting.len()
    );

    let turn = std::path::absolute(workspace.path(TURN))?;
    let mut words = [options.clone(), args.run.words()?].concat();
    words.push(format!("--survey-turn={}", turn.display()));
    words.extend(args.force.then(|| "--force".to_owned()));
    let failures = search_all(&args, &waiting, &words);
    files::remove(&turn);
    let failures = failures?;

    print(&tables::write(out, &beams, &options, &failures)?)?;
    let no_device = failures
        .iter()
        .find(|(_, one)| one.code == Some(Exit::Device as i32));
    match (no_device, failures.len()) {
        _ if signals::caught() => Err(Exit::Interrupted.error(RESUMABLE)),
        (Some((_, failure)), _) => Err(Exit::Device.error(&failure.why)),
        (None, 0) => Ok(()),
        (None, count) => bail!(
            "{count} of the {} observations could not be searched; {} says why",
            beams.len(),
            out.join(tables::FAILED).display()
        ),
    }
}

/// Searches `beams` with the options `words`, and returns those that failed. A signal stops it, and so
/// does a fault that is not a beam's.
fn search_all<'a>(
    args: &Args,
    beams: &[&'a Beam],
    words: &[String],
) -> Result<Vec<(&'a Beam, Failure)>> {
    let (next, done, has_ended) = (
        AtomicUsize::new(0),
        AtomicUsize::new(0),
        AtomicBool::new(false),
    );
    let should_stop = || signals::caught() || has_ended.load(Relaxed);
    let work = || -> Result<Vec<(&Beam, Failure)>> {
        let mut failures = Vec::new();
        while let Some(&beam) = beams
            .get(next.fetch_add(1, Relaxed))
            .filter(|_| !should_stop())
        {
            let outcome = beam.search(&args.out, words, should_stop);
            let outcome = outcome.inspect_err(|_| has_ended.store(true, Relaxed))?;
            let count = format!("{} of {}", done.fetch_add(1, Relaxed) + 1, beams.len());
            match outcome {
                None => log::info!("{count}: searched {}", beam.file()),
                Some(_) if should_stop() => {}
                Some(failure) => {
                    log::warn!("{count}: {} failed: {}", beam.folder, failure.why);
                    has_ended.fetch_or(failure.code == Some(Exit::Device as i32), Relaxed);
                    failures.push((beam, failure));
                }
            }
        }
        Ok(failures)
    };
    let mut failures = Vec::new();
    std::thread::scope(|scope| -> Result<()> {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work);
        let others = Vec::from_iter((1..args.at_once).map(start));
        failures.extend(work()?);
        for other in others {
            let outcome = other.context("cannot start a thread")?.join();
            failures.extend(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(())
    })?;
    failures.sort_by_key(|(beam, _)| &beam.folder);
    Ok(failures)
}
