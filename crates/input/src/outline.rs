//! The job as far as the options and the headers tell, and the reading that completes it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{Input, Job, Observation, PulseInput, PulseSearch, Shape};
use pulsefold_core::{CheckedJob, Science};
use pulsefold_formats::rffa::DmSelect;
use pulsefold_support::cancel::{CancelFlag, Cancelled};

use crate::accelerations::accelerations;
use crate::data::Data;
use crate::dm_bounds::DmBounds;
use crate::filterbank::{self, FilterbankPlan, PulsePlan, Recording, SpectraFile};
use crate::inputs::Inputs;
use crate::memory::InMemory;
use crate::provenance::Provenance;
use crate::request::{Preparation, Request, UsageError};
use crate::series::{self, SeriesFile};
use crate::settings::{Settings, narrowest_pulse};
use crate::source::{Source, remove_spools};
use crate::version::Version;
use crate::warnings::Warnings;
use crate::{defaults, orbits, pulse_options, same_observation, thresholds, zap};

/// A search whose headers have been read and checked, but whose samples have not.
#[derive(Debug)]
pub struct Outline {
    /// The job so far. Its hashes are zero, and a filterbank still has its dead channels.
    pub job: CheckedJob,
    source: Source,
    version: Version,
    /// What the outline was made from, so that it can be made again in another version.
    request: Request,
    memory: Option<InMemory>,
}

/// What the headers of the inputs give.
struct Outlined {
    observation: Observation,
    /// The settings and the input of the search for periods, if there is one.
    periods: Option<(Settings, Input)>,
    pulses: Option<PulseSearch>,
    source: Source,
}

impl Outline {
    /// Reads the settings and the files' headers, and logs the science version and then whatever is
    /// assumed or adapted. A fault in the request itself is a [`UsageError`]. Uses the current
    /// rayon pool.
    pub fn new(request: &Request) -> Result<Outline> {
        if request.files.is_empty() {
            return Err(UsageError::tag("no input file was given"));
        }
        Outline::open(request, None)
    }

    /// Like [`Outline::new`], for samples that the caller holds. `request` must name no files.
    pub fn of_memory(request: &Request, samples: InMemory) -> Result<Outline> {
        if !request.files.is_empty() || request.format.is_some() {
            return Err(UsageError::tag(
                "samples in memory cannot be combined with input files or a file format",
            ));
        }
        Outline::open(request, Some(samples))
    }

    /// The files of a filterbank, in order of time. Time series and samples in memory have none.
    pub fn filterbank_files(&self) -> Vec<PathBuf> {
        let files = self
            .source
            .recording()
            .into_iter()
            .flat_map(|own| &own.files);
        files
            .filter_map(|file| file.place.path().map(Path::to_owned))
            .collect()
    }

    /// What the headers say beyond the job.
    pub fn provenance(&self) -> Provenance {
        self.source.provenance()
    }

    /// Whether the science version is that of a checkpoint, and would be another without it.
    pub fn follows_checkpoint(&self) -> bool {
        matches!(self.version, Version::OfCheckpoint(_))
    }

    /// The same search outlined again for a checkpoint of version `saved`, or for none. Returns
    /// `None` if that leaves the science version as it is. Uses the current rayon pool.
    pub fn with_checkpoint(&self, saved: Option<Science>) -> Result<Option<Outline>> {
        let request = Request {
            checkpoint: saved,
            ..self.request.clone()
        };
        let version = Version::choose(&request, matches!(self.source, Source::Series(_)));
        (version.science() != self.job.science)
            .then(|| Outline::open(&request, self.memory.clone()))
            .transpose()
    }

    /// Checks the request, opens `memory` or else the request's files, and chooses the version.
    fn open(request: &Request, memory: Option<InMemory>) -> Result<Outline> {
        let request = request.checked()?;
        pulse_options::check(&request)?;
        let mut warnings = Warnings::default();
        let inputs = match memory.clone() {
            Some(samples) => Inputs::of_memory(samples)?,
            None => Inputs::of_files(&request, &mut warnings)?,
        };
        let version = Version::choose(&request, matches!(inputs, Inputs::Series(_)));
        if request.to_fold.is_none() {
            log::info!("{version}");
        }
        warnings.log();
        match Outline::job_of(&request, version.science(), inputs) {
            Ok((job, source)) => Ok(Outline {
                job,
                source,
                version,
                request,
                memory,
            }),
            // The checkpoint cannot be that of a search which does not work in its version.
            Err(_) if matches!(version, Version::OfCheckpoint(_)) => {
                let request = Request {
                    checkpoint: None,
                    ..request
                };
                Outline::open(&request, memory)
            }
            Err(error) => Err(error),
        }
    }

    /// Reads the settings, and makes the job that searches `inputs` in `science`.
    fn job_of(request: &Request, science: Science, inputs: Inputs) -> Result<(CheckedJob, Source)> {
        let request = &Request {
            science: Some(science),
            ..request.clone()
        };
        let read = |path| Settings::read(path, science);
        let (config, unused) = request.config.as_deref().map(read).transpose()?.unzip();
        if science == Science::Two {
            let is_series = matches!(inputs, Inputs::Series(_));
            note_unused(request, is_series, &unused.unwrap_or_default());
        }
        let zap = zap::read_lists(&request.zap)?;
        let Outlined {
            mut observation,
            periods,
            pulses,
            source,
        } = match inputs {
            Inputs::Series(files) => outline_series(request, config, files)?,
            Inputs::Spectra(files) => outline_filterbank(request, config, files)?,
        };
        let Some((settings, input)) = periods else {
            let mut job = Job::of_pulses(pulses.context("there is nothing to search for")?);
            (job.observation, job.sifting.snr_min) = (observation, request.flags.smin);
            (job.sifting.false_alarms, job.sifting.fold) = (request.false_alarms, request.fold);
            return Ok((pulse_options::settle(&job)?, source));
        };
        observation.band = observation.band.or(settings.band);
        let mut job = Job {
            science,
            observation,
            dereddening: settings.dereddening,
            zap,
            max_peaks: request.max_peaks.unwrap_or(science.default_max_peaks()),
            sifting: settings.sifting,
            ..Job::new(input, settings.ranges)
        };
        job.sifting.remove_harmonics &= !request.keep_harmonics;
        (job.sifting.false_alarms, job.sifting.fold) = (request.false_alarms, request.fold);
        let shapes = (0..job.series_count()).map(|series| job.shape(series));
        let longest = shapes
            .max_by(|a, b| a.duration().total_cmp(&b.duration()))
            .context("no series")?;
        let width = narrowest_pulse(&job.ranges);
        job.accelerations = accelerations(request.acc, longest, width)?;
        let is_barycentric = source.provenance().is_barycentric == Some(true);
        orbits::settle(
            &mut job,
            (request, is_barycentric),
            (longest.duration(), width),
        )?;
        let mut job = CheckedJob::new(job)?;
        zap::check_leaves_something(&job, &request.zap)?;
        if science == Science::Two {
            job = thresholds::settle(job, &settings.own_smin)?;
        }
        if pulses.is_some() {
            job = pulse_options::settle(&Job {
                pulses,
                ..Job::clone(&job)
            })?;
        }
        Ok((job, source))
    }

    /// Reads the samples, on the current rayon pool. A filterbank is prepared into the new file
    /// `spool` and its [`pulse_spool`](crate::pulse_spool). Each is also a task's `data`, and the
    /// caller removes them after the search. No series is packed yet.
    ///
    /// Soon after `cancel` is raised this fails with [`Cancelled`]. No failure leaves a spool.
    pub fn load(&self, spool: &Path, cancel: &CancelFlag) -> Result<(CheckedJob, Data)> {
        self.read_samples(spool, cancel).map_err(|error| {
            if self.job.is_of_filterbank() {
                remove_spools(spool);
            }
            // Which file was being read is of no interest to someone who cancelled.
            if error.is::<Cancelled>() {
                Cancelled.into()
            } else {
                error
            }
        })
    }

    /// About the most bytes that [`Outline::load`] holds in large buffers.
    pub fn memory(&self) -> u64 {
        self.source.memory()
    }

    /// Fails if a filterbank's file has been rewritten or replaced since its header was read. Time
    /// series are searched where they lie, so [`Data::check_unchanged`] answers for them.
    pub fn check_unchanged(&self) -> Result<()> {
        self.source.check_unchanged()
    }

    /// Whether the files, as they are now, still give `job`. A filterbank is prepared into `spool`
    /// for this, which is removed again. Uses the current rayon pool.
    pub fn still_gives(&self, job: &Job, spool: &Path, cancel: &CancelFlag) -> bool {
        let again = Outline::open(&self.request, self.memory.clone());
        let loaded = again.and_then(|outline| outline.load(spool, cancel));
        let is_same = loaded.is_ok_and(|(now, _)| now.is_same_search(job));
        remove_spools(spool);
        is_same
    }

    fn read_samples(&self, spool: &Path, cancel: &CancelFlag) -> Result<(CheckedJob, Data)> {
        let mut job = Job::clone(&self.job);
        let data = self
            .source
            .read(&mut job, self.request.clip, spool, cancel)?;
        // Dropping dead channels at the edge of the band shortens the delay and so lengthens the
        // series. The job must therefore be checked again.
        Ok((CheckedJob::new(job)?, data))
    }
}

/// Gives one note of the options that science 2 has no use for. `keys` are the configuration's.
fn note_unused(request: &Request, is_series: bool, keys: &[&str]) {
    let flags = [
        ("--rmed_width", request.flags.rmed_width.is_some()),
        ("--rmed_minpts", request.flags.rmed_minpts.is_some()),
        ("--wtsp", request.flags.wtsp.is_some()),
    ];
    let mut unused: Vec<String> = (flags.into_iter())
        .filter(|flag| flag.1)
        .map(|flag| flag.0.to_owned())
        .collect();
    if !keys.is_empty() {
        unused.push(format!("the configuration's {}", keys.join(", ")));
    }
    if is_series && request.no_clean {
        unused.push("--no-clean on time series".to_owned());
    }
    if !unused.is_empty() {
        log::info!("science 2 has no use for {}", unused.join(" or "));
    }
}

/// The configuration if there is one. Otherwise the flags, with their defaults fitted to data of
/// this sample time and duration.
fn settings(
    request: &Request,
    config: Option<Settings>,
    tsamp: f64,
    duration: f64,
) -> Result<Settings> {
    if let Some(config) = config {
        return Ok(config);
    }
    let config = match &request.to_fold {
        Some(to_fold) => to_fold.settings(tsamp, duration)?,
        None => defaults::from_flags(request, tsamp, duration)?,
    };
    config.check().map_err(UsageError::tag)?;
    Ok(config)
}

/// The bounds on the DM in the configuration, if there is one.
fn dmselect(config: Option<&Settings>) -> DmSelect {
    config.map(|config| config.dmselect).unwrap_or_default()
}

/// Joins the files of a filterbank, and plans how it is prepared and dedispersed.
fn outline_filterbank(
    request: &Request,
    config: Option<Settings>,
    files: Vec<SpectraFile>,
) -> Result<Outlined> {
    if request.to_fold.is_some() && request.dm.is_none() {
        return Err(UsageError::tag(
            "a filterbank is folded at a DM, and none is given",
        ));
    }
    let recording = Recording::new(files)?;
    let observation = recording.observation();
    let select = dmselect(config.as_ref());
    let usual_highest = filterbank::default_highest_dm(select.min);
    let bounds = DmBounds::new(request.dm, select, observation.position, usual_highest);
    let plan = FilterbankPlan::new(request, recording)?;
    let dms = plan.dm_range(request, bounds)?;
    let (mut periods, mut for_periods) = (None, None);
    if !request.single_pulse_only {
        let settings = |tsamp, duration| settings(request, config, tsamp, duration);
        let (plan, config) = plan.clone().for_periods(request, dms, settings)?;
        periods = Some((config, Input::Filterbank(plan.outline()?)));
        for_periods = Some(Box::new(plan));
    }
    let (mut pulses, mut for_pulses) = (None, None);
    if request.has_pulses() {
        // A burst may come from beyond the Galaxy, whose DM `dmsinb_max` bounds.
        let beyond = |_| {
            plan.dm_range(
                request,
                DmBounds {
                    cap: None,
                    ..bounds
                },
            )
        };
        let dms = bounds.cap.map_or(Ok(dms), beyond)?;
        let plan = PulsePlan::new(request, plan, dms)?;
        pulses = Some(pulse_search(
            PulseInput::Filterbank(plan.outline()?),
            plan.max_width(),
        ));
        for_pulses = Some(Box::new(plan));
    }
    Ok(Outlined {
        observation,
        periods,
        pulses,
        source: Source::Filterbank(for_periods, for_pulses),
    })
}

/// A search whose lowest S/N has yet to be settled.
fn pulse_search(input: PulseInput, max_width: f64) -> PulseSearch {
    PulseSearch {
        input,
        max_width,
        smin: 6.0,
    }
}

/// Keeps the time series whose DM is wanted, which must be of one observation.
fn outline_series(
    request: &Request,
    config: Option<Settings>,
    mut files: Vec<SeriesFile>,
) -> Result<Outlined> {
    if request.preparation != Preparation::default() {
        return Err(UsageError::tag(
            "--mask, --mask-channels, --mask-freqs, --zero-dm, --ifs, --refdm, --downsample, --subbands and --data-bits need a filterbank, but the input is a time series",
        ));
    }
    series::sort(&mut files);
    // A fold takes the series that is nearest to its DM, so all are kept.
    let request = &Request {
        dm: request.dm.filter(|_| request.to_fold.is_none()),
        ..request.clone()
    };
    let first = files.first().context("no input file")?;
    let (select, position) = (dmselect(config.as_ref()), first.observation.position);
    let bounds = DmBounds::new(request.dm, select, position, f64::INFINITY);
    let low = bounds.low.unwrap_or(f64::NEG_INFINITY);
    let high = bounds.cap.or(bounds.high).unwrap_or(f64::INFINITY);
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
    same_observation::check(&files)?;
    let shapes = || files.iter().map(|file| file.series.shape);
    let tsamp = shapes().map(|shape| shape.tsamp).fold(0.0, f64::max);
    let duration = shapes()
        .map(|shape| shape.duration())
        .fold(f64::INFINITY, f64::min);
    let all = || files.iter().map(|file| file.series.clone()).collect();
    let (mut periods, mut pulses) = (None, None);
    if !request.single_pulse_only {
        periods = Some((
            settings(request, config, tsamp, duration)?,
            Input::Series(all()),
        ));
    }
    if request.has_pulses() {
        let nsamples = (duration / tsamp).round() as usize;
        let widest = pulse_options::widest(request, Shape { nsamples, tsamp })?;
        pulses = Some(pulse_search(
            PulseInput::Series(all()),
            widest as f64 * tsamp,
        ));
    }
    Ok(Outlined {
        observation,
        periods,
        pulses,
        source: Source::Series(files),
    })
}
