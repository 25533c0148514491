//! `pulsefold sift`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pulsefold_core::Science;
use pulsefold_core::job::Job;
use pulsefold_core::plan::Significance;
use pulsefold_input::allowed;
use pulsefold_support::text::{count, number};

use super::follow_up::FollowUpOptions;
use super::output::print;
use super::pulse_files;
use super::run_file::{Input, Kind, RUN_FILE, RunFile, command_line};
use super::search::NO_FILTERBANK;
use super::search_options::SearchOptions;
use super::terminal::Terminal;
use super::typed::Typed;
use crate::api::{Findings, PulseFile, Sifting};
use crate::deploy::manifest::Manifest;
use crate::deploy::merge;
use crate::exit::Exit;
use crate::pipeline::{Kept, Workspace};
use crate::run_options::Threads;
use crate::runner::Watcher;

const LIST: &str = "The list";

/// Make a finished search's candidates again with other settings, without searching
///
/// Whatever is not given is as it was in the search. The candidates are folded from the samples, so
/// the input is read again.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The --out of `search` or `merge`
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// The search's input files, or the folder of the split, if they have moved
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// Write the files here, and leave DIR as it is
    #[arg(long, short, value_name = "OUT")]
    out: Option<PathBuf>,

    #[command(flatten)]
    threads: Threads,

    /// Lowest S/N of a candidate
    #[arg(long, value_name = "SNR", value_parser = number, help_heading = LIST)]
    smin: Option<f64>,
    /// End the list where noise would give this many candidates; science 2 only
    #[arg(long, value_name = "X", value_parser = |word: &str| allowed::false_alarms(number(word)?), allow_negative_numbers = true, help_heading = LIST)]
    false_alarms: Option<f64>,
    /// Lowest DM of a candidate
    #[arg(long, value_name = "DM", value_parser = number, help_heading = LIST)]
    dm_min: Option<f64>,
    /// List only the N best candidates
    #[arg(long, value_name = "N", value_parser = count, help_heading = LIST)]
    max_candidates: Option<usize>,
    /// List harmonics as candidates of their own
    #[arg(long, help_heading = LIST)]
    keep_harmonics: bool,
    /// Give the N best candidates, and single pulses, a plot
    #[arg(long, value_name = "N", value_parser = |word: &str| allowed::fold(count(word)?), help_heading = LIST)]
    fold: Option<usize>,

    #[command(flatten)]
    follow_up: Typed<FollowUpOptions>,
}

pub fn run(args: Args) -> Result<()> {
    let folder = &args.folder;
    ensure!(
        folder.join(RUN_FILE).exists(),
        "{} has no {RUN_FILE}; give the --out of a finished `search` or `merge`, or run that again to complete it",
        folder.display()
    );
    let mut record = RunFile::read(folder)?;
    ensure!(
        record.kind != Kind::Fold,
        "{} holds a fold, which has no peaks to sift",
        folder.display()
    );
    if !args.inputs.is_empty() {
        record.inputs = args.inputs.iter().map(Input::of).collect();
    }
    let kept = Kept::read(folder)?;
    if args.false_alarms.is_some() && kept.unit.job.science == Science::One {
        return Err(
            Exit::Usage.error("only science 2 has --false-alarms, and this search is in science 1")
        );
    }
    let out = args.out.as_ref().unwrap_or(folder);
    let mut terminal = Terminal::new(None);
    let (findings, files) = reopen(&args, &record, kept, &mut terminal)?;
    let settings = args.settings(findings.sifting(), &findings.finished.unit.job);
    let candidates = findings.write(out, &settings, |status| terminal.update(status))?;
    pulse_files::write(&files, out, &findings, &candidates)?;
    record.sifted_by = Some(command_line());
    record.write(out)?;
    drop(terminal);
    print(&candidates.to_string())
}

/// The findings of the search of `record`, and the files of single pulses that are wanted.
fn reopen(
    args: &Args,
    record: &RunFile,
    kept: Kept,
    terminal: &mut Terminal,
) -> Result<(Findings, Vec<PulseFile>)> {
    const MOVED: &str = "cannot read the input again; if it has moved, name it after DIR";
    let inputs = Vec::from_iter(record.inputs.iter().map(|input| PathBuf::from(&input.path)));
    let (job, threads) = (&kept.unit.job, args.threads.pool()?);
    if record.kind == Kind::Merge {
        let (split, observation) = inputs.split_first().context(MOVED)?;
        let manifest = Manifest::read(split).context(MOVED)?;
        ensure!(
            manifest.read_job(split)? == kept.unit,
            "{} holds another split",
            split.display()
        );
        let options = args.follow_up.after(&record.options)?;
        let files =
            (options.pulse_files).check(job, observation, "so name it after the split's folder")?;
        let follow_up = (options.follow_up()).read_for(job, manifest.is_barycentric(job))?;
        let data = merge::open_data(split, &manifest, job)?;
        return Ok((
            Findings::new(kept.with_data(data, threads), None, follow_up.into()),
            files,
        ));
    }
    let last = vec![format!("--science={}", job.science), "--".to_owned()];
    let words = [record.options.clone(), args.follow_up.words()?, last].concat();
    let words = (words.into_iter().map(OsString::from)).chain(inputs.iter().map(Into::into));
    let options =
        Typed::<SearchOptions>::parse(words).with_context(|| format!("{RUN_FILE} is damaged"))?;
    if let Some(missing) = inputs.iter().find(|input| !input.exists()) {
        return Err(anyhow::anyhow!("{} is missing", missing.display()).context(MOVED));
    }
    let plan = options.plan_for(None, record.periodogram)?;
    let files = (options.follow_up.pulse_files).check(
        job,
        &plan.outline.filterbank_files(),
        NO_FILTERBANK,
    )?;
    let workspace = Arc::new(Workspace::open(Some(
        args.out.as_ref().unwrap_or(&args.folder),
    ))?);
    let mut watch = |status| terminal.update(status);
    let finished = kept.with_observation(
        (plan.outline, workspace.clone()),
        threads,
        &mut Watcher::of_search(&mut watch, None),
    );
    let finished = finished.map_err(|halt| halt.into_error())?;
    Ok((
        Findings::new(finished, Some(workspace), plan.follow_up),
        files,
    ))
}

impl Args {
    /// The settings `own` of the search of `job`, with those that are given in their place.
    fn settings(&self, own: Sifting, job: &Job) -> Sifting {
        let mut settings = Sifting {
            dm_min: self.dm_min.or(own.dm_min),
            max_candidates: self.max_candidates.or(own.max_candidates),
            keep_harmonics: self.keep_harmonics || own.keep_harmonics,
            fold: self.fold.or(own.fold),
            ..own
        };
        // As in a search, either limit alone says where the list ends.
        if self.smin.or(self.false_alarms).is_some() {
            (settings.snr_min, settings.false_alarms) = (self.smin, self.false_alarms);
        }
        let thresholds = job.ranges.iter().map(|range| range.peaks.smin);
        let Some(kept) = thresholds.reduce(f64::min) else {
            return settings;
        };
        let by_chance = (self.false_alarms).map(|limit| Significance::new(job).threshold(limit));
        let wanted = self.smin.into_iter().chain(by_chance).reduce(f64::max);
        if let Some(wanted) = wanted.filter(|&wanted| wanted < kept) {
            log::warn!(
                "the search kept no peak below S/N {kept:.2}, so the list ends there and not at {wanted:.2}"
            );
        }
        settings
    }
}
