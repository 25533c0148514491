//! Handing trials to engines that run side by side, each on a thread of its own: a *lane*.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::interface::{Audit, Engine, Samples, Stopwatch};
use super::outlet::{Outlet, Stopped};
use super::trial::{self, Pace};
use super::{Observer, Timings, TrialState};
use pulsefold_core::job::{Input, Job};
use pulsefold_core::plan::{Resampling, SeriesPlan};
use pulsefold_core::samples::SampleSource;
use pulsefold_opencl::Fault;
use pulsefold_support::cancel::Cancelled;

/// A panic on another thread ends the process soon; until then its data is as good as any.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub job: &'a Job,
    pub data: &'a dyn SampleSource,
    pub threads: &'a Arc<rayon::ThreadPool>,
    pub unit_seconds: f64,
    pub observer: &'a dyn Observer,
}

/// What the lanes share.
struct Queue<Batch> {
    trials: VecDeque<(usize, TrialState)>,
    /// The most trials that a lane takes at once.
    share: usize,
    plan: Option<Arc<SeriesPlan>>,
    /// The series dedispersed last, by their numbers.
    batch: Option<(Vec<usize>, Arc<Batch>)>,
}

/// The same accelerations of some consecutive series.
struct Assignment<Batch> {
    series: Range<usize>,
    /// Series by accelerations.
    trials: Vec<(usize, TrialState)>,
    plan: Arc<SeriesPlan>,
    batch: Option<(Arc<Batch>, usize)>,
}

impl Work<'_> {
    /// `plan` spares planning the first trial again.
    pub fn run<E: Engine>(
        &self,
        engines: Vec<E>,
        trials: Vec<(usize, TrialState)>,
        plan: Option<Arc<SeriesPlan>>,
    ) -> Result<Timings> {
        let share = (trials.len() / (4 * engines.len().max(1))).max(1);
        let queue = Mutex::new(Queue {
            trials: trials.into(),
            share,
            plan,
            batch: None,
        });
        let outlet = Outlet::new(self.observer);
        let outcomes: Vec<Result<Timings>> = std::thread::scope(|scope| {
            let lane = |mut engine: E| {
                let outcome = self
                    .lane(&mut engine, &queue, &outlet)
                    .and_then(|()| engine.timings());
                if let Err(error) = &outcome
                    && !error.is::<Stopped>()
                    && !error.is::<Cancelled>()
                {
                    outlet.fail();
                    self.observer.failed(error);
                }
                outcome
            };
            let lanes: Vec<_> = engines
                .into_iter()
                .map(|engine| scope.spawn(move || lane(engine)))
                .collect();
            let join = |lane: std::thread::ScopedJoinHandle<'_, _>| {
                lane.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            lanes.into_iter().map(join).collect()
        });
        total(outcomes)
    }

    fn go_on(&self) -> Result<(), Cancelled> {
        match self.observer.cancelled() {
            true => Err(Cancelled),
            false => Ok(()),
        }
    }

    fn lane<E: Engine>(
        &self,
        engine: &mut E,
        queue: &Mutex<Queue<E::Batch>>,
        outlet: &Outlet,
    ) -> Result<()> {
        let mut pace = Pace::new(self.unit_seconds);
        let mut loaded = None;
        while let Some(Assignment {
            series,
            trials,
            plan,
            batch,
        }) = self.next(engine, queue)?
        {
            self.observer.pause_point();
            self.go_on()?;
            outlet.check()?;
            let members = series.len();
            if loaded.replace(series.clone()).as_ref() != Some(&series) {
                let read = |member, out: &mut [i32]| {
                    self.data.read_series(self.job, series.start + member, out)
                };
                let dedispersed = batch
                    .as_ref()
                    .map(|(batch, index)| Samples::Dedispersed(&**batch, *index));
                engine.load(
                    &plan,
                    members,
                    dedispersed.unwrap_or(Samples::Stored(&read)),
                )?;
            }
            drop(batch);
            let each = trials.len() / members;
            for turn in 0..each {
                let (numbers, gang): (Vec<usize>, _) =
                    trials[turn..].iter().step_by(each).cloned().unzip();
                engine.accumulate(Resampling::new(
                    self.job.acceleration_of(numbers[0]),
                    plan.shape,
                ))?;
                self.go_on()?;
                outlet.check()?;
                // A unit that fails its audit is an error, and is never reported.
                let audit = engine.audit();
                let advanced = |member: usize, state: &TrialState| {
                    outlet.advanced(numbers[member], state, audit.covers(member))?;
                    Ok(self.go_on()?)
                };
                let results =
                    trial::finish(gang, engine, &plan, self.job.max_peaks, &mut pace, advanced)?;
                for (member, result) in results.into_iter().enumerate() {
                    self.observer.computed();
                    let ranges = plan.ranges.len();
                    outlet.finished(numbers[member], result, ranges, audit.covers(member))?;
                }
                if let Audit::Of(_) = audit {
                    self.observer.audit_passed();
                }
            }
        }
        Ok(())
    }

    /// Planning and dedispersion happen under the lock, since every lane wants their outcome next.
    fn next<E: Engine>(
        &self,
        engine: &mut E,
        queue: &Mutex<Queue<E::Batch>>,
    ) -> Result<Option<Assignment<E::Batch>>> {
        let queue = &mut *lock(queue);
        let mut upcoming = queue
            .trials
            .iter()
            .map(|(trial, _)| self.job.series_of(*trial));
        let Some(series) = upcoming.clone().next() else {
            return Ok(None);
        };
        let count = upcoming
            .clone()
            .take(queue.share)
            .take_while(|&other| other == series)
            .count();

        let shape = self.job.shape(series);
        let plan = queue.plan.take().filter(|plan| plan.shape == shape);
        let plan = queue
            .plan
            .insert(plan.unwrap_or_else(|| crate::plan_on(self.threads, self.job, shape)))
            .clone();

        let (mut batch, mut most) = (None, engine.gang_capacity(&plan).min(queue.share / count));
        if let Input::Filterbank(bank) = &self.job.input {
            let (numbers, held) = match queue
                .batch
                .take()
                .filter(|(numbers, _)| numbers.contains(&series))
            {
                Some(held) => held,
                None => {
                    let mut numbers = vec![series];
                    while numbers.len() < engine.batch_capacity(bank)
                        && let Some(next) = upcoming.find(|other| Some(other) != numbers.last())
                    {
                        numbers.push(next);
                    }
                    let dms: Vec<f64> = numbers.iter().map(|&number| bank.dms[number]).collect();
                    (
                        numbers,
                        Arc::new(engine.dedisperse(
                            bank,
                            &*self.data.open_channels(self.job)?,
                            &dms,
                        )?),
                    )
                }
            };
            let place = numbers.partition_point(|&number| number < series);
            most = most.min(numbers.len() - place);
            batch = Some((held.clone(), place));
            queue.batch = Some((numbers, held));
        }
        // A later series joins the gang if it stands just where the first does.
        let joins = |&member: &usize| {
            let twins = (0..count).all(|turn| {
                let (first, state) = &queue.trials[turn];
                let twin = (
                    first + member * self.job.accelerations.count,
                    TrialState::default(),
                );
                *state == twin.1 && queue.trials.get(member * count + turn) == Some(&twin)
            });
            twins && self.job.shape(series + member) == shape
        };
        let members = 1 + (1..most).take_while(joins).count();
        Ok(Some(Assignment {
            series: series..series + members,
            trials: queue.trials.drain(..members * count).collect(),
            plan,
            batch,
        }))
    }
}

/// The lanes' timings together, or the gravest of their errors. A lack of memory must hide no
/// other, because the run goes on after it.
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
        timings?
            .iter()
            .for_each(|(stage, seconds)| total.add(stage, *seconds));
    }
    Ok(total.0)
}

/// Loads one series outside any run.
pub fn load_alone(
    engine: &mut impl Engine,
    job: &Job,
    data: &dyn SampleSource,
    series: usize,
    plan: &Arc<SeriesPlan>,
) -> Result<()> {
    match &job.input {
        Input::Series(_) => engine.load(
            plan,
            1,
            Samples::Stored(&|_, out| data.read_series(job, series, out)),
        ),
        Input::Filterbank(bank) => {
            let batch =
                engine.dedisperse(bank, &*data.open_channels(job)?, &bank.dms[series..=series])?;
            engine.load(plan, 1, Samples::Dedispersed(&batch, 0))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_error_is_the_runs() {
        let errors = || -> [anyhow::Error; 4] {
            [
                Stopped.into(),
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
