//! The job as far as the options and the headers tell.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::detect::{self, Opened};
use super::filterbank::{Plan, Recording, SpectraFile};
use super::notes::Warnings;
use super::series::{self, SeriesFile};
use super::{Data, Preparation, Request, steps};
use crate::memory::{InMemory, MemorySeries};
use crate::request::UsageError;
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{DEFAULT_MAX_PEAKS, Input, Job, Observation, ZapBand, check_settings};
use pulsefold_formats::rffa::{self, Config, DmSelect};
use pulsefold_formats::{sky, zaplist};
use pulsefold_support::cancel::{CancelFlag, Cancelled};
use pulsefold_support::{files, text};

/// A checked job whose samples have not been read, so that its hashes are zero.
#[derive(Debug)]
pub struct Outline {
    pub job: CheckedJob,
    source: Source,
    clip: Option<f64>,
}

#[derive(Debug)]
enum Source {
    Series(Vec<SeriesFile>),
    Filterbank(Box<Plan>),
}

impl Outline {
    /// Reads the settings and the files' headers, and logs whatever is assumed or adapted.
    /// A fault in the request itself is a [`UsageError`]. Uses the current rayon pool.
    pub fn new(request: &Request) -> Result<Outline> {
        if request.files.is_empty() {
            return Err(UsageError::tag("no input file was given"));
        }
        Outline::of_inputs(request, open_all)
    }

    /// Like [`Outline::new`], for samples that the caller holds. `request` must name no files.
    pub fn of_memory(request: &Request, samples: InMemory) -> Result<Outline> {
        if !request.files.is_empty() || request.format.is_some() {
            return Err(UsageError::tag(
                "samples in memory cannot be combined with input files or a file format",
            ));
        }
        Outline::of_inputs(request, |_| open_memory(samples))
    }

    fn of_inputs(
        request: &Request,
        open: impl FnOnce(&Request) -> Result<(Vec<SeriesFile>, Vec<SpectraFile>)>,
    ) -> Result<Outline> {
        let request = &request.checked()?;
        let config = request.config.as_deref().map(read_config).transpose()?;
        let zap = read_zap_lists(&request.zap)?;
        let (series, spectra) = open(request)?;
        let (config, mut observation, input, source) = match (series.first(), spectra.first()) {
            (_, None) => outline_series(request, config, series)?,
            (None, _) => outline_filterbank(request, config, spectra)?,
            (Some(series), Some(spectra)) => bail!(
                "{} is a time series and {} is a filterbank; search them separately",
                series.name,
                spectra.name
            ),
        };
        observation.band = observation.band.or(config.band);
        let mut job = Job {
            observation,
            dereddening: config.dereddening,
            zap,
            max_peaks: request.max_peaks.unwrap_or(DEFAULT_MAX_PEAKS),
            sifting: config.sifting,
            ..Job::new(input, config.ranges)
        };
        job.sifting.remove_harmonics &= !request.keep_harmonics;
        let shapes = (0..job.series_count()).map(|series| job.shape(series));
        let longest = shapes
            .max_by(|a, b| a.duration().total_cmp(&b.duration()))
            .context("no series")?;
        let width = steps::narrowest_pulse(&job.ranges);
        job.accelerations = steps::accelerations(request.acc, longest, width)?;
        Ok(Outline {
            job: CheckedJob::new(job)?,
            source,
            clip: request.clip,
        })
    }

    /// Reads the samples, on the current rayon pool. A filterbank is prepared into the new file
    /// `spool`, which is also its task `data`, and which the caller removes after the search.
    ///
    /// Soon after `cancel` is raised this fails with [`Cancelled`]. No failure leaves a spool.
    pub fn load(&self, spool: &Path, cancel: &CancelFlag) -> Result<(CheckedJob, Data)> {
        cancel.check()?;
        self.read_samples(spool, cancel).map_err(|error| {
            if matches!(self.source, Source::Filterbank(_)) {
                files::remove(spool);
            }
            // Which file was being read is of no interest to someone who cancelled.
            if error.is::<Cancelled>() {
                Cancelled.into()
            } else {
                error
            }
        })
    }

    fn read_samples(&self, spool: &Path, cancel: &CancelFlag) -> Result<(CheckedJob, Data)> {
        let (input, data) = match &self.source {
            Source::Series(files) => {
                let (series, data) = series::load(files.clone(), self.clip, cancel)?;
                (Input::Series(series), data)
            }
            Source::Filterbank(plan) => {
                let (bank, data) = plan.prepare(spool, cancel)?;
                (Input::Filterbank(bank), data)
            }
        };
        // Dead channels at the edge of the band make the series longer, so the job is checked again.
        let job = CheckedJob::new(Job {
            input,
            ..Job::clone(&self.job)
        })?;
        Ok((job, data))
    }
}

fn read_config(path: &Path) -> Result<Config> {
    let read = || -> Result<Config> {
        let config = rffa::parse(&text::read(path)?)?;
        check_settings(&config.dereddening, &config.ranges, &config.sifting)?;
        Ok(config)
    };
    let config = read().with_context(|| path.display().to_string())?;
    for pair in config.ranges.windows(2) {
        let (end, start) = (pair[0].ffa.period_max, pair[1].ffa.period_min);
        if end != start {
            log::warn!(
                "the range {:?} ends at {end} s, but the next starts at {start} s",
                pair[0].name
            );
        }
    }
    Ok(config)
}

/// The bands of all the lists, in order.
fn read_zap_lists(paths: &[PathBuf]) -> Result<Vec<ZapBand>> {
    let mut bands = Vec::new();
    for path in paths {
        let name = path.display();
        let list = text::read(path)
            .and_then(|list| zaplist::parse(&list))
            .with_context(|| name.to_string())?;
        if let Some(first) = list.pulsars.first() {
            log::warn!(
                "{name}: skipped {} named without a frequency, such as {first}; PRESTO's makezaplist.py expands them",
                text::counted(list.pulsars.len(), "pulsar", "pulsars")
            );
        } else if list.bands.is_empty() {
            log::warn!("{name}: the list is empty");
        }
        bands.extend(list.bands);
    }
    bands.sort_by(|a, b| a.low.total_cmp(&b.low).then(a.high.total_cmp(&b.high)));
    bands.dedup();
    if !bands.is_empty() {
        let add = |(total, reached): (f64, f64), band: &ZapBand| {
            (
                total + (band.high - band.low.max(reached)).max(0.0),
                reached.max(band.high),
            )
        };
        let (total, _) = bands.iter().fold((0.0, 0.0), add);
        log::info!(
            "zapping {}, {total:.3} Hz in all",
            text::counted(bands.len(), "frequency", "frequencies")
        );
    }
    Ok(bands)
}

/// Reads every header. A file named twice, or by both its `.inf` and its `.dat`, counts once.
fn open_all(request: &Request) -> Result<(Vec<SeriesFile>, Vec<SpectraFile>)> {
    let open = |path: &PathBuf| {
        let mut warnings = Vec::new();
        let opened = detect::open(path, request, &mut warnings);
        opened
            .map(|opened| (opened, warnings))
            .with_context(|| path.display().to_string())
    };
    let outcomes: Vec<Result<_>> = request.files.par_iter().map(open).collect();
    let (mut series, mut spectra) = (Vec::new(), Vec::new());
    let (mut seen, mut warnings) = (HashSet::new(), Warnings::default());
    for (path, outcome) in request.files.iter().zip(outcomes) {
        let (file, messages) = outcome?;
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if seen.insert(file.path().map(real)) {
            warnings.add(&path.display().to_string(), messages);
            match file {
                Opened::Series(file) => series.push(file),
                Opened::Spectra(file) => spectra.push(file),
            }
        }
    }
    warnings.log();
    Ok((series, spectra))
}

/// Describes the caller's samples as files, so that the same code reads both.
fn open_memory(samples: InMemory) -> Result<(Vec<SeriesFile>, Vec<SpectraFile>)> {
    let all = match samples {
        InMemory::Series(all) => all,
        // A SIGPROC file of one channel is read as a time series too.
        InMemory::Filterbank(given) if given.nchans == 1 => vec![MemorySeries {
            samples: given.spectra,
            tsamp: given.tsamp,
            dm: None,
        }],
        InMemory::Filterbank(given) => {
            return Ok((Vec::new(), vec![SpectraFile::in_memory(given)?]));
        }
    };
    ensure!(!all.is_empty(), "no time series was given");
    let series = (0..)
        .zip(all)
        .map(|(index, given)| SeriesFile::in_memory(index, given));
    Ok((series.collect::<Result<_>>()?, Vec::new()))
}

/// The configuration if there is one, else the flags, fitted to the data.
fn settings(
    request: &Request,
    config: Option<Config>,
    tsamp: f64,
    duration: f64,
) -> Result<Config> {
    if let Some(config) = config {
        return Ok(config);
    }
    let config = steps::from_flags(&request.flags, tsamp, duration)?;
    check_settings(&config.dereddening, &config.ranges, &config.sifting)
        .map_err(|error| UsageError::tag(error))?;
    Ok(config)
}

/// The lowest and highest DM to search. `--dm` overrides the configuration.
fn dm_bounds(
    request: &Request,
    select: DmSelect,
    observation: &Observation,
) -> (Option<f64>, Option<f64>) {
    if let Some(span) = request.dm {
        return (Some(span.low), Some(span.high));
    }
    let cap = select.dmsinb_max.and_then(|most| {
        let Some(position) = observation.position else {
            log::warn!("the data have no sky position, so dmsinb_max is ignored");
            return None;
        };
        let cap = most / sky::sin_galactic_latitude(position).abs();
        let cap = if cap > 0.0 && cap < 1e9 {
            steps::round_down(cap, 6)
        } else {
            cap
        };
        let binds = cap < select.max.unwrap_or(1e4);
        binds.then(|| {
            log::info!("dmsinb_max caps the DM at {cap:.2} in this direction");
            cap
        })
    });
    (select.min, cap.or(select.max))
}

fn outline_filterbank(
    request: &Request,
    config: Option<Config>,
    files: Vec<SpectraFile>,
) -> Result<(Config, Observation, Input, Source)> {
    let recording = Recording::new(files)?;
    let observation = recording.observation();
    let select = config
        .as_ref()
        .map(|config| config.dmselect)
        .unwrap_or_default();
    let bounds = dm_bounds(request, select, &observation);
    let settings = |tsamp, duration| settings(request, config, tsamp, duration);
    let (plan, config) = Plan::new(request, recording, bounds, settings)?;
    let input = Input::Filterbank(plan.outline()?);
    Ok((
        config,
        observation,
        input,
        Source::Filterbank(Box::new(plan)),
    ))
}

fn outline_series(
    request: &Request,
    config: Option<Config>,
    mut files: Vec<SeriesFile>,
) -> Result<(Config, Observation, Input, Source)> {
    if request.preparation != Preparation::default() {
        return Err(UsageError::tag(
            "--mask, --mask-channels, --mask-freqs, --zero-dm, --ifs, --downsample, --subbands and --data-bits need a filterbank, but the input is a time series",
        ));
    }
    series::sort(&mut files);
    let first = files.first().context("no input file")?;
    let select = config
        .as_ref()
        .map(|config| config.dmselect)
        .unwrap_or_default();
    let (low, high) = dm_bounds(request, select, &first.observation);
    let (low, high) = (
        low.unwrap_or(f64::NEG_INFINITY),
        high.unwrap_or(f64::INFINITY),
    );
    if request.dm.is_some_and(|span| span.step.is_some()) {
        log::warn!("the DM step is ignored: every time series within the bounds is searched");
    }
    let given = files.len();
    files.retain(|file| file.series.dm.is_none_or(|dm| (low..=high).contains(&dm)));
    ensure!(
        !files.is_empty(),
        "no time series has a DM from {low} to {high}; widen --dm or dmselect"
    );
    if files.len() < given {
        log::info!(
            "left out {} of the {given} time series, whose DM is not from {low} to {high}",
            given - files.len()
        );
    }
    let observation = files[0].observation.clone();
    if observation.position.is_none() && files[0].place.path().is_some() {
        log::warn!(
            "{}: the header has no sky position; the search does not need one",
            files[0].name
        );
    }
    let differs = |other: &Observation| {
        let apart = observation
            .mjd
            .zip(other.mjd)
            .is_some_and(|(a, b)| (a - b).abs() > 0.01);
        apart || other.position != observation.position
    };
    if let Some(other) = files.iter().find(|file| differs(&file.observation)) {
        log::warn!(
            "{} and {} differ in position or date, but are searched as DM trials of one observation",
            files[0].name,
            other.name
        );
    }
    let shapes = || files.iter().map(|file| file.series.shape);
    let tsamp = shapes().map(|shape| shape.tsamp).fold(0.0, f64::max);
    let duration = shapes()
        .map(|shape| shape.duration())
        .fold(f64::INFINITY, f64::min);
    let config = settings(request, config, tsamp, duration)?;
    let input = Input::Series(files.iter().map(|file| file.series.clone()).collect());
    Ok((config, observation, input, Source::Series(files)))
}
