//! Computing trials on this process's own threads.
//!
//! Nothing here can outlive a crash or a hang, so a device that fails is not tried again.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Instant;

use anyhow::Result;
use pulsefold_core::result::TrialResult;
use pulsefold_engine::audit::Unconfirmed;
use pulsefold_engine::memory::REPORTS_IN_TRANSIT;
use pulsefold_engine::{Observer, Search, Timings, TrialState};
use pulsefold_opencl::Fault;
use pulsefold_support::cancel::{CancelFlag, Cancelled};

use super::host::{Halt, Host, TICK};
use super::portion::Queue;
use super::progress::Progress;
use super::target::{Target, thread_pool};
use super::trial_runner::{Outcome, TrialRunner, Work, add_timings, chunk_seconds};

/// Runs the engine of one target in this process.
pub struct InProcess(pub Target);

/// What the engine's threads tell the thread that answers the host.
enum Event {
    Advanced(usize, TrialState),
    Finished(usize, TrialResult),
    Audited,
}

struct Relay {
    events: SyncSender<Event>,
    cancel: CancelFlag,
}

impl Observer for Relay {
    /// Only a BOINC client suspends a run, and its tasks use workers.
    fn pause_point(&self) {}

    fn advanced(&self, trial: usize, state: &TrialState) {
        let _ = self.events.send(Event::Advanced(trial, state.clone()));
    }

    fn finished(&self, trial: usize, result: TrialResult) {
        let _ = self.events.send(Event::Finished(trial, result));
    }

    fn audit_passed(&self) {
        let _ = self.events.send(Event::Audited);
    }

    fn cancelled(&self) -> bool {
        self.cancel.check().is_err()
    }
}

/// Cancels the engine if the host's function panics, so that the panic need not wait for the search.
struct CancelOnDrop(CancelFlag);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.raise();
    }
}

impl TrialRunner for InProcess {
    fn run(
        &mut self,
        work: Work,
        progress: &mut Progress,
        host: &mut dyn Host,
    ) -> Result<Vec<Outcome>, Halt> {
        let target = &self.0;
        let chunk_seconds = chunk_seconds(host);
        let mut queue = Queue::of(progress);
        let count = queue.len();
        let (sender, events) = mpsc::sync_channel(REPORTS_IN_TRANSIT);
        let cancel = CancelFlag::default();
        let relay = Relay {
            events: sender,
            cancel: cancel.clone(),
        };
        // The relay moves into this closure, so the events end when the engine does.
        let compute = move || -> Result<Timings> {
            let search = Search {
                backend: &target.open()?,
                job: work.job,
                samples: work.data,
                threads: &thread_pool(target.threads)?,
            };
            let mut timings = Timings::new();
            while let Some(portion) = queue.take(count) {
                let more = search.run(portion.into_states(), chunk_seconds, &relay)?;
                add_timings(&mut timings, more);
            }
            Ok(timings)
        };
        let (unconfirmed, ending) = std::thread::scope(|scope| {
            let cancel = CancelOnDrop(cancel.clone());
            let engine = scope.spawn(compute);
            let unconfirmed = follow(events, &cancel.0, target, progress, host);
            (unconfirmed, engine.join())
        });

        let ending = ending.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let unconfirmed = unconfirmed?;
        match ending {
            Ok(timings) => Ok(vec![Outcome {
                name: target.name.clone(),
                trials: count,
                start_seconds: 0.0,
                timings,
            }]),
            Err(error) if matches!(error.downcast_ref(), Some(Fault::WrongAnswer(_))) => {
                progress.withdraw(unconfirmed.revoke().0);
                Err(error.context(target.name.clone()).into())
            }
            Err(error) if error.is::<Fault>() => Err(error.context(target.name.clone()).into()),
            Err(error) if error.is::<Cancelled>() => Err(Halt::Asked),
            Err(error) => Err(error.into()),
        }
    }
}

/// Enters the engine's events in `progress` until they end. Returns the work that no audit has
/// confirmed. It owns `events`, so that no engine thread is left waiting to send one.
fn follow(
    events: Receiver<Event>,
    cancel: &CancelFlag,
    target: &Target,
    progress: &mut Progress,
    host: &mut dyn Host,
) -> Result<Unconfirmed> {
    let mut unconfirmed = Unconfirmed::default();
    let (mut last_tick, mut last_save) = (None::<Instant>, Instant::now());
    loop {
        if last_tick.is_none_or(|tick| tick.elapsed() >= TICK) {
            last_tick = Some(Instant::now());
            host.progress(progress.fraction_done(), 0.0);
            if host.request().stops() {
                cancel.raise();
            }
            let due = last_save.elapsed().as_secs_f64() >= host.checkpoint_period();
            if due && progress.has_unsaved() {
                progress.save_and_tell(host);
                last_save = Instant::now();
            }
        }
        let (trial, before) = match events.recv_timeout(TICK) {
            Ok(Event::Advanced(trial, state)) => (trial, progress.advance(trial, state)),
            Ok(Event::Finished(trial, result)) => (trial, progress.finish(trial, result)),
            Ok(Event::Audited) => {
                unconfirmed.audit_passed();
                continue;
            }
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return Ok(unconfirmed),
        };
        if let Some(before) = before.filter(|_| target.device.is_some()) {
            unconfirmed.note(trial, before);
        }
        progress.spill().inspect_err(|_| cancel.raise())?;
    }
}
