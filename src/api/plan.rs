//! A search that has been checked and not yet run.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use pulsefold_engine::{Backend, Isa, Search};
use pulsefold_input::Outline;
use pulsefold_support::cancel::CancelFlag;

use super::findings::Findings;
use super::follow_up::FollowUp;
use super::forecast;
use super::options::Science;
use super::orbit::Orbit;
use super::periodogram::Periodogram;
use super::runner::Runner;
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{
    ForeignCheckpoint, Input, Pipeline, Processes, Workspace, packed, saved_science, spool,
};
use crate::run_options::{Extras, Memory, Place};
use crate::runner::{Halt, Status, Watcher, thread_pool};

/// A search that has been checked against the headers. It can be run any number of times.
///
/// A *trial* is one time series, or one DM of a filterbank, at one acceleration. Trial `i` has DM
/// number `i / n` and acceleration number `i % n`, where there are `n` accelerations. If the series are
/// packed, as they are for orbits, a trial has a run of the accelerations or the orbits instead.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) outline: Arc<Outline>,
    pub(crate) follow_up: Arc<pulsefold_candidates::FollowUp>,
}

impl Plan {
    pub(crate) fn new(outline: Outline, follow_up: &FollowUp) -> anyhow::Result<Plan> {
        let follow_up = follow_up.read_for(&outline.job, outline.provenance().is_barycentric)?;
        Ok(Plan {
            outline: Arc::new(outline),
            follow_up: Arc::new(follow_up),
        })
    }

    /// The version of the search.
    pub fn science(&self) -> Science {
        match self.outline.job.science {
            pulsefold_core::Science::One => Science::One,
            pulsefold_core::Science::Two => Science::Two,
        }
    }

    /// The ranges of periods that every trial is searched over, in seconds.
    pub fn ranges(&self) -> Vec<RangeInclusive<f64>> {
        let ranges = self.outline.job.ranges.iter();
        (ranges.map(|range| range.ffa.period_min..=range.ffa.period_max)).collect()
    }

    /// The number of trials of the search for periods.
    pub fn trials(&self) -> usize {
        self.outline.job.periodic_trials()
    }

    /// The DM of each time series in pc/cm^3, in increasing order. A lone series may have none.
    pub fn dms(&self) -> Vec<Option<f64>> {
        let job = &self.outline.job;
        (0..job.series_count()).map(|s| job.dm(s)).collect()
    }

    /// The accelerations in m/s^2 at which each time series is searched.
    pub fn accelerations(&self) -> Vec<f64> {
        let grid = self.outline.job.accelerations;
        (0..grid.count).map(|index| grid.value(index)).collect()
    }

    /// The orbits at which each time series is searched, if any are. One at rest has a radius of 0.
    pub fn orbits(&self) -> Vec<Orbit> {
        let orbits = self.outline.job.orbits.iter().flat_map(|bank| &bank.held);
        orbits.copied().map(Orbit::of).collect()
    }

    /// The plan, its memory and its estimated time, as `--dry-run` prints them for people.
    pub fn forecast(&self, runner: &Runner) -> String {
        let (job, extras) = (&self.outline.job, self.extras(runner));
        let threads = Memory::of_this_computer().threads_for(&runner.options, job, extras);
        forecast::describe(job, extras.on_cpu(threads))
    }

    /// Searches every trial. If the runner's folder holds the whole `result` of this search, the
    /// findings are read from that instead.
    ///
    /// If the runner's folder holds a checkpoint of this search in another science version, and the
    /// options chose none, the search carries on in that version, with that version's trials.
    pub fn search(&self, runner: &Runner) -> Result<Findings> {
        self.search_with(runner, |_| ControlFlow::Continue(()))
    }

    /// Searches every trial, and shows the status to `watch` many times a second, on this thread.
    /// If that returns `Break`, the search ends with [`ErrorKind::Cancelled`].
    pub fn search_with(
        &self,
        runner: &Runner,
        mut watch: impl FnMut(Status) -> ControlFlow<()>,
    ) -> Result<Findings> {
        let mut attempt = |saved| {
            let again = thread_pool(1)?.install(|| self.outline.with_checkpoint(saved))?;
            let plan = Plan {
                outline: again.map_or_else(|| Arc::clone(&self.outline), Arc::new),
                ..self.clone()
            };
            plan.run(runner, &mut watch)
        };
        let outcome = match attempt(saved_science(runner.folder.as_deref())) {
            Err(error) if error.is::<ForeignCheckpoint>() => {
                log::info!("{error}, so its science version is not followed");
                attempt(None)
            }
            outcome => outcome,
        };
        outcome.map_err(Error::of)
    }

    fn run(
        &self,
        runner: &Runner,
        watch: &mut impl FnMut(Status) -> ControlFlow<()>,
    ) -> anyhow::Result<Findings> {
        runner.check()?;
        self.check_memory(runner)?;
        let workspace = self.workspace(runner)?;
        let pipeline = Pipeline {
            processes: runner.processes.clone(),
            options: runner.options.clone(),
            place: Place::default(),
            can_postpone: false,
            checkpoint: workspace.as_deref().and_then(Workspace::checkpoint),
            periodogram: runner.periodogram.clone(),
            turn: runner.turn.clone(),
            announce: &|target| log::debug!("searching on {}", target.description),
        };
        let input = Input::Observation {
            outline: Arc::clone(&self.outline),
            workspace: workspace.clone(),
            force: runner.force,
        };
        let host = &mut Watcher::of_search(watch, runner.checkpoint_period);
        let finished = pipeline.run(input, host).map_err(Halt::into_error)?;
        Ok(Findings::new(finished, workspace, self.follow_up.clone()))
    }

    /// Every S/N of one trial in one of [`Plan::ranges`]. In science 2 these are the values that
    /// peaks are picked from, in which a bright pulsar is capped. A trial of packed series gives those of
    /// its first acceleration or orbit.
    ///
    /// Every engine gives the same values, so these are computed on the CPU in this process.
    /// `runner` gives only the number of threads.
    pub fn periodogram(&self, trial: usize, range: usize, runner: &Runner) -> Result<Periodogram> {
        let attempt = || {
            let job = &self.outline.job;
            for (what, number, count) in [
                ("trial", trial, job.periodic_trials()),
                ("range", range, job.ranges.len()),
            ] {
                if number >= count {
                    let message = format!("there is no {what} {number}; the last is {}", count - 1);
                    return Err(ErrorKind::Options.error(message));
                }
            }
            let mut runner = Runner {
                processes: Processes::This,
                // The findings of a search may still hold the lock on the folder.
                folder: None,
                ..runner.clone()
            };
            runner.options.device = None;
            runner.check()?;
            let extras = Extras {
                periodogram: true,
                sifting: false,
                preparing: self.outline.memory(),
            };
            let memory = Memory::of_this_computer();
            let count = memory.threads_for(&runner.options, job, extras);
            memory.check(job, extras.on_cpu(count))?;
            let (workspace, threads) = (self.workspace(&runner)?, &thread_pool(count)?);
            let (job, data) = threads.install(|| {
                let (spool, cancel) = (spool(workspace.as_deref()), CancelFlag::default());
                packed(self.outline.load(&spool, &cancel)?, &spool, &cancel)
            })?;
            let search = Search {
                backend: &Backend::Cpu(Isa::best()),
                job: &job,
                samples: &data,
                threads,
            };
            search.periodogram(trial, range).map(Periodogram::new)
        };
        attempt().map_err(Error::of)
    }

    /// Refuses a search that is too large for this computer, before any device is probed.
    pub(crate) fn check_memory(&self, runner: &Runner) -> anyhow::Result<()> {
        let (job, extras) = (&self.outline.job, self.extras(runner));
        let memory = Memory::of_this_computer();
        let threads = memory.threads_for(&runner.options, job, extras);
        memory.check(job, extras.on_cpu(threads))
    }

    /// The folder for the working files. Time series that stay in this process need none.
    fn workspace(&self, runner: &Runner) -> anyhow::Result<Option<Arc<Workspace>>> {
        let may_spool = self.outline.job.is_of_filterbank()
            || self.outline.job.packing.is_some()
            || matches!(runner.processes, Processes::Workers(_));
        (may_spool || runner.folder.is_some())
            .then(|| Workspace::open(runner.folder.as_deref()).map(Arc::new))
            .transpose()
            .map_err(|error| ErrorKind::Output.error(error))
    }

    fn extras(&self, runner: &Runner) -> Extras {
        Extras {
            periodogram: runner.periodogram.is_some(),
            sifting: true,
            preparing: self.outline.memory(),
        }
    }
}
