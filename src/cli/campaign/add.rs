//! `pulsefold campaign add`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args as _, Command, FromArgMatches};
use indicatif::DecimalBytes;
use log::LevelFilter;
use pulsefold_core::job::{Input, Series};
use pulsefold_core::plan;
use pulsefold_support::text::counted;
use rayon::prelude::*;

use crate::cli::output::print;
use crate::cli::search_options::SearchOptions;
use crate::cli::sizing::Sizing;
use crate::cli::typed::{Typed, named_file};
use crate::deploy::campaign::add::{self, Size};
use crate::deploy::campaign::folder::Campaign;
use crate::deploy::{observations, split};

/// About the bytes of an orbit in a work unit.
const ORBIT_BYTES: u64 = 22;
/// The most observations whose errors are printed.
const MOST_ERRORS: usize = 20;

/// Add observations, all with the same search options
///
/// Only their headers are read now, so leave the files where they are. An observation that the
/// campaign already has with these options is skipped.
#[derive(clap::Args, Debug)]
#[command(mut_arg("files", |files| files.help(observations::HELP)))]
pub struct Args {
    /// Take each folder as one observation, and the files that are named as another
    #[arg(long)]
    as_one: bool,

    #[command(flatten)]
    typed: Typed<SplitOptions>,
}

#[derive(clap::Args, Debug)]
struct SplitOptions {
    #[command(flatten)]
    sizing: Sizing,
    #[command(flatten)]
    search: SearchOptions,
}

pub fn run(args: Args, campaign: &Campaign) -> Result<()> {
    let found = observations::find(&args.typed.search.files, args.as_one)?;
    // The campaign keeps each file that an option names, and its daemon runs in the project's root.
    let options = (args.typed).words_with(|file| add::keep_option_file(campaign, file))?;
    let with_whole_path = |word: &String| match named_file(word) {
        Some((flag, copy)) => format!("{flag}={}", campaign.project.path(copy).display()),
        None => word.clone(),
    };
    let from_here = Vec::from_iter(options.iter().map(with_whole_path));
    let forecast = |files: &Vec<PathBuf>| {
        let (files, first) = (add::texts_of(files)?, files[0].display().to_string());
        let size = forecast(&from_here, &files).map_err(|error| {
            let is_named = format!("{error:#}").contains(&first);
            if is_named {
                error
            } else {
                error.context(first)
            }
        })?;
        anyhow::Ok((files, size))
    };
    // The first observation shows what the options mean. The notes on the rest go to their logs.
    let mut outcomes: Vec<_> = found.iter().take(1).map(forecast).collect();
    let level = log::max_level();
    log::set_max_level(level.min(LevelFilter::Error));
    outcomes.par_extend(found.par_iter().skip(1).map(forecast));
    log::set_max_level(level);

    let (mut sound, mut errors) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        match outcome {
            Ok(observation) => sound.push(observation),
            Err(error) => errors.push(error),
        }
    }
    if sound.is_empty() && !errors.is_empty() {
        return Err(errors
            .swap_remove(0)
            .context("no observation can be searched"));
    }
    let offered = sound.len();
    let (first, sizes) = add::add(campaign, &options, sound)?;
    if let known @ 1.. = offered - sizes.len() {
        let known = counted(known, "observation", "observations");
        log::info!("already in the campaign with these options: {known}");
    }
    let numbers = match sizes.len() {
        0 => String::new(),
        count => format!(" ({first}:{})", first + count - 1),
    };
    print(&format!(
        "added {}{numbers}: about {} and {} of data\n",
        counted(sizes.len(), "beam", "beams"),
        counted(sizes.iter().map(|size| size.tasks).sum(), "task", "tasks"),
        DecimalBytes(sizes.iter().map(|size| size.bytes).sum())
    ))?;
    for error in errors.iter().take(MOST_ERRORS) {
        log::error!("{error:#}");
    }
    ensure!(
        errors.is_empty(),
        "{} not added; mend them and run the same command again",
        counted(errors.len(), "observation was", "observations were")
    );
    Ok(())
}

/// Checks the search against the headers, as `split` will.
fn forecast(options: &[String], files: &[String]) -> Result<Size> {
    let words = [options, &["--".to_owned()], files].concat();
    let command = SplitOptions::augment_args(Command::new("split").no_binary_name(true));
    let matches = command.try_get_matches_from(words);
    let options = SplitOptions::from_arg_matches(&matches.context("internal error")?)?;
    let job = &options.search.plan()?.outline.job;
    let orbits = job.orbits.as_ref().map_or(0, |bank| bank.count as u64);
    let small = plan::packed_bytes(job) + ORBIT_BYTES * orbits * job.series_count() as u64;
    Ok(Size {
        tasks: options.sizing.task_count(&split::trials_of(job))?,
        bytes: small
            + match &job.input {
                Input::Series(all) => all.iter().map(Series::stored_bytes).sum(),
                Input::Filterbank(filterbank) => filterbank.stored_bytes(),
            },
    })
}
