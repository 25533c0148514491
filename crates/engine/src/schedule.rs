//! Handing trials to engines that run side by side, each on an *engine thread* of its own.
//!
//! Engine threads mostly wait, for the thread pool or for a device. Several are needed so that one's
//! reading and peak finding overlap another's folding.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use pulsefold_core::Science;
use pulsefold_core::job::{Filterbank, Input, Job, Shape};
use pulsefold_core::plan::{Reduction, Resampling, SeriesPlan};
use pulsefold_core::result::TrialResult;
use pulsefold_core::samples::SampleSource;
use pulsefold_opencl::Fault;
use pulsefold_support::cancel::Cancelled;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::audit::{HeldReports, Stopped};
use crate::lock::lock;
use crate::observer::Observer;
use crate::planning::plan_on;
use crate::stages::{Audited, Engine, Fold, Normalise, Samples};
use crate::templates::Templates;
use crate::timings::{Stopwatch, Timings};
use crate::trial::{self, Pace, TrialState};

/// Trials by number, each with the state that it starts from.
type Trials = Vec<(usize, TrialState)>;

/// What a run needs besides its engines and its trials.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub job: &'a Job,
    pub samples: &'a dyn SampleSource,
    pub threads: &'a Arc<ThreadPool>,
    /// About the longest that a chunk may last.
    pub chunk_seconds: f64,
    pub observer: &'a dyn Observer,
}

/// The trials that no engine thread has taken yet, and what the next of them will need.
struct Backlog<DmGroup> {
    trials: VecDeque<(usize, TrialState)>,
    /// The most trials that an engine thread takes at once, so that all end at about the same time.
    share: usize,
    /// The plan that was made last.
    plan: Option<Arc<SeriesPlan>>,
    /// The DM group that was made last, with the numbers of its series.
    dm_group: Option<(Vec<usize>, Arc<DmGroup>)>,
}

impl<DmGroup> Backlog<DmGroup> {
    /// The plan for series of `shape`.
    fn plan(&mut self, work: &Work, shape: Shape) -> Arc<SeriesPlan> {
        self.plan.take_if(|plan| plan.shape != shape);
        let new = || plan_on(work.threads, work.job, shape);
        self.plan.get_or_insert_with(new).clone()
    }

    /// How many of the next trials belong to `series`, up to one share.
    fn leading(&self, job: &Job, series: usize) -> usize {
        let next = self.trials.iter().take(self.share);
        next.take_while(|(trial, _)| job.series_of(*trial) == series)
            .count()
    }
}

/// Consecutive series that one engine takes through the stages together.
struct Batch<DmGroup> {
    series: Range<usize>,
    /// The first series' trials, then the same accelerations of the second, and so on.
    trials: Trials,
    plan: Arc<SeriesPlan>,
    /// For a filterbank, the group that holds the series, and the first one's index in it.
    dedispersed: Option<(Arc<DmGroup>, usize)>,
}

impl Work<'_> {
    /// Runs `trials` with one engine thread for each of `engines`. A caller that has the first
    /// trial's plan passes it as `plan`, so that it is not made again.
    pub fn run<E: Engine>(
        &self,
        engines: Vec<E>,
        trials: Trials,
        plan: Option<Arc<SeriesPlan>>,
    ) -> Result<Timings> {
        self.run_in(engines, trials, plan, |work| work())
    }

    /// As [`Work::run`], but each engine thread is a rayon pool of one, for engines that use the
    /// current pool. It then never waits for another thread to take up a stage.
    pub fn run_apart<E: Engine>(&self, engines: Vec<E>, trials: Trials) -> Result<Timings> {
        self.run_in(engines, trials, None, |work| {
            let own = ThreadPoolBuilder::new().num_threads(1).build();
            own.context("cannot start a thread")?.install(work)
        })
    }

    /// Has each engine thread pass all its work to `enter`.
    fn run_in<E: Engine>(
        &self,
        engines: Vec<E>,
        trials: Trials,
        plan: Option<Arc<SeriesPlan>>,
        enter: fn(&mut (dyn FnMut() -> Result<()> + Send)) -> Result<()>,
    ) -> Result<Timings> {
        let together = engines
            .first()
            .map_or(1, |one| one.folded_together(self.job.science));
        let share = (trials.len() / (4 * engines.len().max(1))).max(1);
        let backlog = Mutex::new(Backlog {
            share: share.next_multiple_of(together),
            trials: trials.into(),
            plan,
            dm_group: None,
        });
        self.side_by_side(engines, |mut engine, reports| {
            enter(&mut || match self.job.packing {
                None => self.work_through(&mut engine, &backlog, reports),
                Some(_) => self.work_through_packed(&mut engine, &backlog, reports),
            })?;
            engine.timings()
        })
    }

    /// Has one engine thread `drive` each of `engines`, and adds up their timings.
    pub fn side_by_side<E: Send>(
        &self,
        engines: Vec<E>,
        drive: impl Fn(E, &HeldReports) -> Result<Timings> + Sync,
    ) -> Result<Timings> {
        let reports = HeldReports::new(self.observer);
        let engine_thread = |engine: E| {
            let outcome = drive(engine, &reports);
            if let Err(error) = &outcome
                && !error.is::<Stopped>()
                && !error.is::<Cancelled>()
            {
                reports.fail(error);
            }
            outcome
        };
        total(std::thread::scope(|scope| {
            let spawn = |engine| scope.spawn(move || engine_thread(engine));
            let threads: Vec<_> = engines.into_iter().map(spawn).collect();
            let outcomes = threads.into_iter().map(|thread| thread.join());
            outcomes
                .map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        }))
    }

    /// The loop of one engine thread.
    fn work_through<E: Engine>(
        &self,
        engine: &mut E,
        backlog: &Mutex<Backlog<E::DmGroup>>,
        reports: &HeldReports,
    ) -> Result<()> {
        let mut pace = Pace::new(self.chunk_seconds);
        let together = engine.folded_together(self.job.science);
        while let Some(batch) = self.next_batch(engine, backlog)? {
            let Batch {
                series,
                mut trials,
                plan,
                dedispersed,
            } = batch;
            self.observer.pause_point();
            self.may_go_on(reports)?;
            let read = |member, out: &mut [i32]| {
                self.samples
                    .read_series(self.job, series.start + member, out)
            };
            let read_reduced = |member, out: &mut [i32]| {
                let reduction = Reduction::new(&self.job.ranges, plan.shape);
                (self.samples).read_reduced(self.job, series.start + member, reduction, out)
            };
            let samples = match (&dedispersed, self.job.science) {
                (Some((group, index)), _) => Samples::Dedispersed(&**group, *index),
                (None, Science::One) => Samples::Stored(&read),
                (None, Science::Two) => Samples::Reduced(&read_reduced),
            };
            let mut conditioned = engine.condition(&plan, series.len(), samples)?;
            drop(dedispersed);
            while !trials.is_empty() {
                let (each, mut turn) = (trials.len() / series.len(), 0);
                while turn < each {
                    // A lone series folds several accelerations together, unless one has begun.
                    let fresh = trials[turn..].iter().take(together);
                    let fresh = fresh.take_while(|(_, state)| {
                        series.len() == 1 && *state == TrialState::default()
                    });
                    let turns = fresh.count().max(1);
                    let next = trials.chunks(each).flat_map(|own| &own[turn..turn + turns]);
                    self.search(
                        &mut conditioned,
                        &plan,
                        (next.cloned().collect(), turns),
                        &mut pace,
                        reports,
                    )?;
                    turn += turns;
                }
                trials.clear();
                // A series with more accelerations than one share need not be conditioned again.
                if series.len() == 1 {
                    let mut backlog = lock(backlog);
                    let count = backlog.leading(self.job, series.start);
                    trials.extend(backlog.trials.drain(..count));
                }
            }
        }
        Ok(())
    }

    /// The loop of one engine thread, where the series are packed.
    fn work_through_packed<E: Engine>(
        &self,
        engine: &mut E,
        backlog: &Mutex<Backlog<E::DmGroup>>,
        reports: &HeldReports,
    ) -> Result<()> {
        let (job, samples, mut pace) = (self.job, self.samples, Pace::new(self.chunk_seconds));
        let next = || {
            let backlog = &mut *lock(backlog);
            let (trial, state) = backlog.trials.pop_front()?;
            Some((
                trial,
                state,
                backlog.plan(self, job.shape(job.series_of(trial))),
            ))
        };
        while let Some((trial, state, plan)) = &next() {
            self.observer.pause_point();
            self.may_go_on(reports)?;
            let (trial, all, ranges) = (*trial, job.templates_of(*trial), plan.ranges.len());
            let report = |result: &TrialResult, next: usize, audited: Audited| {
                let audited = match audited {
                    Audited::Member(_) => Audited::Member(0),
                    other => other,
                };
                let (numbers, result) = ([trial], result.clone());
                let own = reports.of_batch(&numbers, audited);
                match next == all.end {
                    true => own.finished(vec![result], ranges)?,
                    false => {
                        let state =
                            TrialState::after_templates(result, next - all.start, all.len());
                        own.templates_done(&state, ranges)?;
                    }
                }
                self.may_go_on(reports)
            };
            let (result, done) = state.clone().into_templates();
            Templates {
                job,
                samples,
                plan,
                trial,
            }
            .search(
                (engine, &mut pace),
                (all.start.saturating_add(done)..all.end, result),
                || self.may_go_on(reports),
                report,
            )?;
        }
        Ok(())
    }

    /// Runs `trials`, which are those of each series of a batch at the same number of `accelerations`.
    fn search(
        &self,
        conditioned: &mut impl Normalise,
        plan: &SeriesPlan,
        (trials, accelerations): (Trials, usize),
        pace: &mut Pace,
        reports: &HeldReports,
    ) -> Result<()> {
        let (numbers, states): (Vec<usize>, _) = trials.into_iter().unzip();
        let resampling = |&trial: &usize| {
            Resampling::of_template(
                self.job,
                self.job.templates_of(trial).start,
                plan.searched(),
            )
        };
        let resamplings: Vec<_> = numbers[..accelerations].iter().map(resampling).collect();
        let mut sums = conditioned.normalise(&resamplings)?;
        self.may_go_on(reports)?;
        let reports_of_batch = reports.of_batch(&numbers, sums.audited());
        let advanced = |member: usize, state: &TrialState| {
            reports_of_batch.advanced(member, state)?;
            self.may_go_on(reports)
        };
        let results = trial::finish(states, &mut sums, plan, self.job.max_peaks, pace, advanced)?;
        Ok(reports_of_batch.finished(results, plan.ranges.len())?)
    }

    /// Fails if another engine thread has failed, or the run has been cancelled.
    pub fn may_go_on(&self, reports: &HeldReports) -> Result<()> {
        reports.check()?;
        match self.observer.cancelled() {
            true => Err(Cancelled.into()),
            false => Ok(()),
        }
    }

    /// Takes the next trials from the backlog. Planning and dedispersion happen under its lock,
    /// because the other engine threads would need their outcome next anyway.
    fn next_batch<E: Engine>(
        &self,
        engine: &mut E,
        backlog: &Mutex<Backlog<E::DmGroup>>,
    ) -> Result<Option<Batch<E::DmGroup>>> {
        let backlog = &mut *lock(backlog);
        let Some(&(first, _)) = backlog.trials.front() else {
            return Ok(None);
        };
        if self.observer.cancelled() {
            return Err(Cancelled.into());
        }
        let series = self.job.series_of(first);
        let (count, shape) = (backlog.leading(self.job, series), self.job.shape(series));
        let plan = backlog.plan(self, shape);

        let mut most = engine.batch_capacity(&plan).min(backlog.share / count);
        let mut dedispersed = None;
        if let Input::Filterbank(filterbank) = &self.job.input {
            let kept = backlog
                .dm_group
                .take()
                .filter(|(numbers, _)| numbers.contains(&series));
            let (numbers, group) = match kept {
                Some(kept) => kept,
                None => self.dedisperse(engine, filterbank, &backlog.trials)?,
            };
            let index = numbers.partition_point(|&number| number < series);
            most = most.min(numbers.len() - index);
            dedispersed = Some((group.clone(), index));
            backlog.dm_group = Some((numbers, group));
        }
        // A later series joins the batch if it has the same shape and the same accelerations left,
        // and neither it nor the first has begun any of them.
        let joins = |&member: &usize| {
            let alike = (0..count).all(|turn| {
                let (first, state) = &backlog.trials[turn];
                let fresh = (
                    first + member * self.job.accelerations.count,
                    TrialState::default(),
                );
                *state == fresh.1 && backlog.trials.get(member * count + turn) == Some(&fresh)
            });
            alike && self.job.shape(series + member) == shape
        };
        let members = 1 + (1..most).take_while(joins).count();
        Ok(Some(Batch {
            series: series..series + members,
            trials: backlog.trials.drain(..members * count).collect(),
            plan,
            dedispersed,
        }))
    }

    /// Dedisperses as many of the first series of `trials` as fit in a group and share a stretch.
    /// Returns their numbers with it.
    fn dedisperse<E: Engine>(
        &self,
        engine: &mut E,
        filterbank: &Filterbank,
        trials: &VecDeque<(usize, TrialState)>,
    ) -> Result<(Vec<usize>, Arc<E::DmGroup>)> {
        let shape = self.job.shape(self.job.series_of(trials[0].0));
        let upcoming = trials.iter().map(|(trial, _)| self.job.series_of(*trial));
        let mut upcoming = upcoming.take_while(|&series| self.job.shape(series) == shape);
        let mut numbers = Vec::new();
        while numbers.len() < engine.dm_group_capacity(shape.nsamples)
            && let Some(next) = upcoming.find(|other| Some(other) != numbers.last())
        {
            numbers.push(next);
        }
        let dms: Vec<f64> = numbers
            .iter()
            .map(|&number| filterbank.dms[number])
            .collect();
        let channels = self.samples.open_channels(self.job)?;
        let group = engine.dedisperse(filterbank, &*channels, &dms)?;
        Ok((numbers, Arc::new(group)))
    }
}

/// Adds up the engine threads' timings, or returns the gravest of their errors. A lack of memory
/// must not hide another fault, because the run is tried again after it.
fn total(mut outcomes: Vec<Result<Timings>>) -> Result<Timings> {
    let mildness = |error: &anyhow::Error| match error.downcast_ref() {
        Some(Fault::WrongAnswer(_)) => 0,
        Some(fault) if fault.is_out_of_memory() => 2,
        _ if error.is::<Cancelled>() => 3,
        _ if error.is::<Stopped>() => 4,
        _ => 1,
    };
    outcomes.sort_by_key(|outcome| outcome.as_ref().err().map(mildness));
    let mut total = Stopwatch::default();
    for timings in outcomes {
        total.add_all(timings?);
    }
    Ok(total.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_error_is_the_runs() {
        let errors = || -> [anyhow::Error; 5] {
            [
                Stopped.into(),
                Cancelled.into(),
                Fault::OutOfMemory("full".into()).into(),
                Fault::Device("reset".into()).into(),
                Fault::wrong_answer("5").into(),
            ]
        };
        for (last, gravest) in errors().iter().enumerate() {
            let failed = errors().into_iter().take(last + 1).map(Err);
            let error = total(failed.chain([Ok(Timings::new())]).collect()).unwrap_err();
            assert_eq!(error.to_string(), gravest.to_string());
        }
    }
}
