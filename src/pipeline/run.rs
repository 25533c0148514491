//! From a checked job to the outcome of every trial.

use std::path::PathBuf;
use std::sync::{Arc, RwLock};
use std::time::Instant;

use anyhow::Result;
use pulsefold_core::{CheckedJob, WorkUnit};
use pulsefold_input::{Data, Outline};
use pulsefold_opencl::process::Launcher;
use pulsefold_opencl::{Depth, discover, discover_in_this_process};
use pulsefold_support::files::CannotWrite;
use rayon::ThreadPool;

use super::advice::suggest_science_2;
use super::earlier::{EarlierResult, is_own_checkpoint, spare_checkpoint};
use super::finished::{Finished, RunRecord};
use super::packing::packed;
use super::store::Store;
use super::turn;
use super::workspace::{Workspace, spool};
use crate::deploy::result_file::ResultFile;
use crate::run_options::{Choice, Extras, Memory, Place, RunOptions};
use crate::runner::{
    Background, Halt, Host, InProcess, Progress, Request, Target, TrialRunner, Work, thread_pool,
};
use crate::supervisor::{Policy, WorkerPool};

/// A checked job, and where its samples are.
pub enum Input {
    /// A whole search, whose samples are in the user's files or in memory.
    Observation {
        outline: Arc<Outline>,
        workspace: Option<Arc<Workspace>>,
        /// Whether the checkpoint of another search may be replaced.
        force: bool,
    },
    /// One task of a split, with the path of its data file.
    Task { unit: Box<WorkUnit>, data: PathBuf },
}

/// The search took its science version from a checkpoint that turns out to be another search's. It
/// should be planned again without that checkpoint.
#[derive(Debug, thiserror::Error)]
#[error("the checkpoint belongs to another search")]
pub struct ForeignCheckpoint;

/// Which processes compute the trials.
#[derive(Clone, Debug)]
pub enum Processes {
    /// This one, which then also loads any OpenCL driver.
    This,
    /// Supervised workers, one for each device, started by this launcher.
    Workers(Launcher),
}

/// How a job is run. Nothing here changes a result.
pub struct Pipeline<'a> {
    pub processes: Processes,
    pub options: RunOptions,
    pub place: Place,
    /// Whether a BOINC client is there to start the program again after a wait.
    pub can_postpone: bool,
    /// The file to resume from and save to, if any.
    pub checkpoint: Option<PathBuf>,
    /// Where to write the first trial's periodogram, if anywhere.
    pub periodogram: Option<PathBuf>,
    /// The file whose lock is the turn on the devices, if other searches share them.
    pub turn: Option<PathBuf>,
    /// Told of each target once it has been chosen.
    pub announce: &'a dyn Fn(&Target),
}

impl Pipeline<'_> {
    /// Computes every trial of `input`, unless a search's folder has their result. If it stops
    /// short, it has saved what it could.
    pub fn run(self, input: Input, host: &mut dyn Host) -> Result<Finished, Halt> {
        let mut record = RunRecord::default();
        let mut clock = Instant::now();
        let mut lap = |name| {
            record.laps.push((name, clock.elapsed().as_secs_f64()));
            clock = Instant::now();
        };

        // The samples are read while the devices are probed and opened.
        let threads = thread_pool(self.options.threads(&self.place))?;
        let loading = self.start_loading(&input, &threads);
        let (mut runner, fitting_threads) = self.choose_runner(&input, host)?;
        let resume = |unit: &WorkUnit| Progress::open(unit, self.checkpoint.as_deref());
        let resumed = match &input {
            Input::Task { unit, .. } => Some(resume(unit)),
            // The work unit holds the hashes of the samples, so it is not known until they are read.
            Input::Observation { .. } => None,
        };
        runner.prepare(resumed.as_ref())?;
        if let Input::Observation { outline, .. } = &input {
            runner.rehearse(&outline.job)?;
        }
        lap("choosing the device, while loading");
        let (unit, data) = loading.finish(host)?;
        let earlier = self.earlier_result(&input, &unit)?;
        let mut progress = match earlier {
            Some(_) => Progress::of_finished(&unit),
            None => resumed.unwrap_or_else(|| resume(&unit)),
        };
        lap("rest of loading");

        let turn = self.turn.as_deref().filter(|_| earlier.is_none());
        let turn = turn.map(|path| turn::wait_for(path, host)).transpose()?;
        let work = Work {
            job: &unit.job,
            data: &data,
            periodogram: self.periodogram.as_deref(),
        };
        let outcomes = runner.run(work, &mut progress, host);
        drop(turn);
        let ending = match outcomes {
            Ok(outcomes) => check_unchanged(&input, work, &threads, host).map(|()| outcomes),
            Err(Halt::Failed(why)) if self.can_postpone && why.is::<CannotWrite>() => {
                Err(Halt::wait_for_volunteer(&why))
            }
            halt => halt,
        };
        host.progress(progress.fraction_done(), progress.worker_seconds);
        match &ending {
            Ok(_) => {}
            Err(Halt::Asked) if host.request() == Request::Abort => {}
            Err(Halt::Failed(_)) if !progress.has_unsaved() => {}
            Err(_) => progress.save_and_tell(host),
        }
        lap("searching");
        record.outcomes = ending?;
        // Sifting takes memory for each thread too.
        let threads = match fitting_threads < threads.current_num_threads() {
            true => thread_pool(fitting_threads)?,
            false => threads,
        };
        let (trials, checkpoint) = match earlier {
            None => (Store::Run(Box::new(RwLock::new(progress))), self.checkpoint),
            Some(result) => {
                let own = (self.checkpoint).filter(|path| is_own_checkpoint(path, &unit));
                (Store::Results(vec![result]), own)
            }
        };
        let finished = Finished::new(unit, data, trials, threads);
        Ok(finished.after_run(record, checkpoint, runner))
    }

    /// The result that an earlier run of the same search left in its folder. Without one, it fails
    /// if searching would destroy the checkpoint of another.
    fn earlier_result(&self, input: &Input, unit: &WorkUnit) -> Result<Option<ResultFile>> {
        let Input::Observation {
            outline,
            workspace,
            force,
        } = input
        else {
            return Ok(None);
        };
        let checkpoint = self.checkpoint.as_deref();
        if outline.follows_checkpoint()
            && !checkpoint.is_some_and(|path| is_own_checkpoint(path, unit))
        {
            return Err(ForeignCheckpoint.into());
        }
        let path = workspace.as_deref().and_then(Workspace::result);
        let earlier = path.map_or(EarlierResult::None, |path| EarlierResult::at(&path, unit));
        if let EarlierResult::Own(result) = earlier {
            let path = result.path.display();
            log::info!("{path} is the result of this search, so only what is missing is made");
            return Ok(Some(result));
        }
        if let Some(path) = checkpoint.filter(|_| !force) {
            spare_checkpoint(path, unit)?;
        }
        earlier.warn_of_replacing();
        Ok(None)
    }

    fn start_loading(
        &self,
        input: &Input,
        threads: &Arc<ThreadPool>,
    ) -> Background<(WorkUnit, Data)> {
        match input {
            Input::Task { unit, data } => {
                let (unit, path, threads) = (unit.clone(), data.clone(), Arc::clone(threads));
                Background::start(move || {
                    let data = threads.install(|| Data::open_task(&unit.job, &path))?;
                    Ok((*unit, data))
                })
            }
            Input::Observation {
                outline, workspace, ..
            } => {
                // The loading shares the workspace, so that the folder stays locked and is cleared
                // afterwards even if it outlives a cancelled search.
                let (outline, workspace) = (Arc::clone(outline), workspace.clone());
                let for_workers = matches!(self.processes, Processes::Workers(_));
                Background::cancellable(threads, move |cancel| {
                    let spool = spool(workspace.as_deref());
                    let (job, mut data) = outline.load(&spool, cancel)?;
                    suggest_science_2(&job, &data);
                    if for_workers && data.is_in_memory() {
                        data.write_task(&job, 0..job.stored_count(), &spool)?;
                        cancel.check()?;
                        data = Data::open_tasks(&job, &[(0..job.stored_count(), spool.clone())])?;
                    }
                    let (job, data) = packed((job, data), &spool, cancel)?;
                    Ok((WorkUnit::whole(job), data))
                })
            }
        }
    }

    /// Chooses the targets, fits them to this computer's memory, and makes their runner. Returns it
    /// with the number of threads that fit.
    fn choose_runner(
        &self,
        input: &Input,
        host: &mut dyn Host,
    ) -> Result<(Box<dyn TrialRunner>, usize), Halt> {
        let (options, place) = (self.options.clone(), self.place.clone());
        let processes = self.processes.clone();
        let choosing = Background::start(move || {
            options.choose(&place, || match &processes {
                Processes::This => discover_in_this_process(),
                Processes::Workers(launcher) => discover(Depth::Quick, launcher),
            })
        });
        let mut choice: Choice = match choosing.finish(host) {
            Err(Halt::Failed(why)) if self.can_postpone => Err(Halt::wait_for_volunteer(&why)),
            choice => choice,
        }?;

        let (job, sifting, preparing): (&CheckedJob, _, _) = match input {
            Input::Observation { outline, .. } => (&outline.job, true, outline.memory()),
            Input::Task { unit, .. } => (&unit.job, false, 0),
        };
        let extras = Extras {
            periodogram: self.periodogram.is_some(),
            sifting,
            preparing,
        };
        Memory::of_this_computer().fit(&mut choice, job, extras)?;
        choice.targets.iter().for_each(self.announce);

        let threads = choice.targets.iter().map(|target| target.threads).sum();
        let runner: Box<dyn TrialRunner> = match &self.processes {
            Processes::This => Box::new(InProcess(choice.targets.remove(0))),
            Processes::Workers(launcher) => {
                let policy = Policy {
                    delay: choice.retry_delay,
                    can_postpone: self.can_postpone,
                };
                let (targets, launcher) = (choice.targets, launcher.clone());
                Box::new(WorkerPool::new(launcher, targets, choice.fallback, policy))
            }
        };
        Ok((runner, threads))
    }
}

/// Fails if an input has changed since it was last read. The finished trials are still right for
/// their work unit, but that is no longer what the user's files hold.
fn check_unchanged(
    input: &Input,
    work: Work,
    threads: &Arc<ThreadPool>,
    host: &mut dyn Host,
) -> Result<(), Halt> {
    if let Input::Observation {
        outline,
        workspace: Some(workspace),
        ..
    } = input
        && let Err(changed) = outline.check_unchanged()
    {
        log::info!("an input has a new date, so it is read again to see whether it has changed");
        let (outline, workspace) = (Arc::clone(outline), Arc::clone(workspace));
        let job = work.job.clone();
        let reading = Background::cancellable(threads, move |cancel| {
            Ok(outline.still_gives(&job, &workspace.second_spool(), cancel))
        });
        if !reading.finish(host)? {
            return Err(changed.into());
        }
    }
    Ok(work.data.check_unchanged(work.job)?)
}
