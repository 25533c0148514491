//! `pulsefold campaign add`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args as _, Command, FromArgMatches};
use indicatif::DecimalBytes;
use log::LevelFilter;
use pulsefold_core::job::{Input, Series};
use pulsefold_support::text::counted;
use rayon::prelude::*;

use crate::cli::output::print;
use crate::cli::search_options::SearchOptions;
use crate::cli::sizing::Sizing;
use crate::deploy::campaign::add::{self, Size};
use crate::deploy::campaign::folder::Campaign;
use crate::deploy::{observations, split};

/// The options whose value is a file.
const FILE_OPTIONS: [&str; 3] = ["config", "zap", "mask"];
/// The most observations whose errors are printed.
const MOST_ERRORS: usize = 20;

/// Add observations, all with the same search options
///
/// Only their headers are read now, so leave the files where they are. An observation that the
/// campaign already has with these options is skipped.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Take each folder as one observation, and the files that are named as another
    #[arg(long)]
    as_one: bool,

    #[command(flatten)]
    typed: Typed,
}

#[derive(clap::Args, Debug)]
struct SplitOptions {
    #[command(flatten)]
    sizing: Sizing,
    #[command(flatten)]
    search: SearchOptions,
}

/// [`SplitOptions`] as they were typed, so that the daemon can pass them to `split`.
#[derive(Debug)]
struct Typed {
    paths: Vec<PathBuf>,
    /// Each option's long name, and its value if it takes one.
    options: Vec<(String, Option<OsString>)>,
}

impl clap::Args for Typed {
    fn augment_args(command: Command) -> Command {
        let help = "Observations, or folders with .fil, .fits, .sf, .tim or .inf files under them";
        SplitOptions::augment_args(command).mut_arg("files", |files| files.help(help))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Typed::augment_args(command)
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Typed, clap::Error> {
        let mut options = Vec::new();
        for option in split_command().get_arguments() {
            let id = option.get_id().as_str();
            let Some(name) = option.get_long() else {
                continue;
            };
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                let takes_value = option.get_action().takes_values();
                let values = matches.get_raw(id).into_iter().flatten();
                options
                    .extend(values.map(|value| (name.into(), takes_value.then(|| value.into()))));
            }
        }
        let paths = SplitOptions::from_arg_matches(matches)?.search.files;
        Ok(Typed { paths, options })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Typed::from_arg_matches(matches).map(|new| *self = new)
    }
}

fn split_command() -> Command {
    SplitOptions::augment_args(Command::new("split").no_binary_name(true))
}

impl Typed {
    /// Has the campaign keep each file that an option names. Returns the options as words, once with
    /// the copies' paths from the project's root, and once with their whole paths.
    fn words(&self, campaign: &Campaign) -> Result<(Vec<String>, Vec<String>)> {
        let word = |(name, value): &(String, Option<OsString>)| {
            let (short, whole) = match value {
                None => return Ok((format!("--{name}"), format!("--{name}"))),
                Some(file) if FILE_OPTIONS.contains(&name.as_str()) => {
                    let copy = add::keep_option_file(campaign, file.as_ref())?;
                    (
                        copy.clone(),
                        campaign.project.path(copy).display().to_string(),
                    )
                }
                Some(value) => (value.display().to_string(), value.display().to_string()),
            };
            Ok((format!("--{name}={short}"), format!("--{name}={whole}")))
        };
        self.options.iter().map(word).collect()
    }
}

pub fn run(args: Args, campaign: &Campaign) -> Result<()> {
    let found = observations::find(&args.typed.paths, args.as_one)?;
    let (options, from_here) = args.typed.words(campaign)?;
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
    let matches = split_command().try_get_matches_from(words);
    let options = SplitOptions::from_arg_matches(&matches.context("internal error")?)?;
    let job = &options.search.plan()?.outline.job;
    Ok(Size {
        tasks: options.sizing.task_count(&split::trials_of(job))?,
        bytes: match &job.input {
            Input::Series(all) => all.iter().map(Series::stored_bytes).sum(),
            Input::Filterbank(filterbank) => filterbank.stored_bytes(),
        },
    })
}
