//! The worker process: the only one that computes, or loads a driver to do so.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::protocol::{self, Assignment, Blame, Order, Report};
use super::signals;
use pulsefold_core::job::Job;
use pulsefold_core::result::{SCORE_ONE, TrialResult};
use pulsefold_engine::{self as engine, Observer, TrialState};
use pulsefold_formats::npz;
use pulsefold_opencl::process;
use pulsefold_opencl::{self as devices, Fault};
use pulsefold_support::files;

const BEAT: Duration = Duration::from_millis(100);

/// The worker's end of its pipes. It is global because the logger and the panic hook are.
static LINK: Link = Link {
    reports: OnceLock::new(),
    unsent: Mutex::new(BTreeMap::new()),
    paused: AtomicBool::new(false),
    gate: Mutex::new(()),
    resumed: Condvar::new(),
    on_device: AtomicBool::new(false),
    busy: AtomicBool::new(false),
};

struct Link {
    reports: OnceLock<Mutex<File>>,
    /// The latest state of each trial. States can be large and frequent, so they go with the beats.
    unsent: Mutex<BTreeMap<usize, TrialState>>,
    paused: AtomicBool,
    gate: Mutex<()>,
    resumed: Condvar,
    on_device: AtomicBool,
    busy: AtomicBool,
}

impl Link {
    fn send(&self, report: &Report) {
        let sent = protocol::encode(report).is_ok_and(|line| {
            self.reports.get().is_some_and(|pipe| {
                let mut pipe = pipe.lock().unwrap_or_else(PoisonError::into_inner);
                pipe.write_all(&line).is_ok()
            })
        });
        if !sent {
            process::exit_now(1);
        }
    }

    fn unsent(&self) -> MutexGuard<'_, BTreeMap<usize, TrialState>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn beat(&self) {
        let states = std::mem::take(&mut *self.unsent());
        for (trial, state) in states {
            self.send(&Report::Advanced(trial, state));
        }
        let cpu_seconds = process::cpu_seconds();
        self.send(&Report::Beat { cpu_seconds });
    }

    /// Leaves without unwinding: after a reset, releasing a handle can hang or crash.
    fn fail(&self, blame: Blame, cause: String) -> ! {
        self.beat();
        self.send(&Report::Failed(blame, cause));
        process::exit_now(1)
    }

    fn pause(&self, paused: bool) {
        let _gate = self.gate.lock();
        self.paused.store(paused, Ordering::Relaxed);
        self.resumed.notify_all();
    }
}

impl Observer for Link {
    fn pause_point(&self) {
        if self.paused.load(Ordering::Relaxed) {
            let gate = self.gate.lock().unwrap_or_else(PoisonError::into_inner);
            drop((self.resumed).wait_while(gate, |()| self.paused.load(Ordering::Relaxed)));
        }
    }

    fn advanced(&self, trial: usize, state: &TrialState) {
        let state = state.clone();
        self.unsent().insert(trial, state);
    }

    fn finished(&self, trial: usize, result: TrialResult) {
        self.unsent().remove(&trial);
        self.send(&Report::Finished(trial, result));
    }

    fn audit_passed(&self) {
        self.send(&Report::Audited);
    }

    /// A wrong answer is told at once, or a crash or a hang in another lane could bury it.
    fn failed(&self, error: &anyhow::Error) {
        if blame_for(error) == Blame::WrongAnswer {
            self.fail(Blame::WrongAnswer, format!("{error:#}"));
        }
    }
}

impl log::Log for Link {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("pulsefold")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            let (level, text) = (record.level().to_string(), record.args().to_string());
            self.send(&Report::Log(level, text));
        }
    }

    fn flush(&self) {}
}

/// Obeys the orders on the standard input, and ends the process when they end.
pub fn serve() -> Result<()> {
    let start = Instant::now();
    let reports = process::private_stdout().context("the worker has no standard output")?;
    let _ = LINK.reports.set(Mutex::new(reports));
    let _ = log::set_logger(&LINK);
    signals::leave_to_supervisor();
    std::panic::set_hook(Box::new(|panic| {
        // A panic over a driver may well be the driver's doing. On the CPU it would only recur.
        let blame = match LINK.on_device.load(Ordering::Relaxed) {
            true => Blame::Device,
            false => Blame::Job,
        };
        let cause = format!("internal error: the worker {panic}");
        LINK.fail(blame, cause.replace('\n', " "))
    }));

    let (queue, orders) = mpsc::channel();
    thread::spawn(move || take_orders(&queue));
    thread::spawn(|| {
        loop {
            thread::sleep(BEAT);
            LINK.beat();
        }
    });

    let Order::Open(target, level) = orders.recv()? else {
        bail!("the worker was not told which engine to use");
    };
    log::set_max_level(level.parse().unwrap_or(log::LevelFilter::Info));
    if target.device.is_some() {
        LINK.on_device.store(true, Ordering::Relaxed);
        devices::watch(|fault: Fault| LINK.fail(Blame::Device, fault.to_string()));
    }
    let backend = match target.open() {
        Ok(backend) => backend,
        Err(error) => LINK.fail(Blame::Setup, format!("{error:#}")),
    };
    LINK.send(&Report::Ready(start.elapsed().as_secs_f64()));

    let Order::Load {
        job,
        data,
        unit_seconds,
    } = orders.recv()?
    else {
        bail!("the worker was not given a job");
    };
    let job = pulsefold_core::CheckedJob::new(Job::clone(&job))?;
    let threads = std::sync::Arc::new(
        rayon::ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads())
            .build()?,
    );
    let search = engine::Search {
        backend: &backend,
        job: &job,
        samples: &data,
        threads: &threads,
    };
    while let Order::Assign(assignment) = orders.recv()? {
        LINK.busy.store(true, Ordering::Relaxed);
        LINK.pause_point();
        let outcome = match assignment {
            Assignment::Trials(trials) => search.run(trials, unit_seconds, &LINK),
            Assignment::Periodogram(path) => {
                save_periodogram(search, Path::new(&path)).map(|()| Vec::new())
            }
        };
        LINK.busy.store(false, Ordering::Relaxed);
        match outcome {
            Ok(timings) => {
                LINK.beat();
                LINK.send(&Report::Idle(timings));
            }
            Err(error) => LINK.fail(blame_for(&error), format!("{error:#}")),
        }
    }
    bail!("the worker was given an order out of turn")
}

fn blame_for(error: &anyhow::Error) -> Blame {
    match error.downcast_ref() {
        Some(Fault::Unavailable(_) | Fault::Build { .. }) => Blame::Setup,
        Some(Fault::WrongAnswer(_)) => Blame::WrongAnswer,
        Some(Fault::TooLarge(_)) => Blame::Size,
        // A reset can surface as any other error, lack of memory included.
        Some(_) => Blame::Device,
        None => Blame::Job,
    }
}

/// Acts at once on what cannot wait for the assignment in hand, and queues the rest.
fn take_orders(queue: &Sender<Order>) -> ! {
    let mut input = std::io::stdin().lock();
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
        match protocol::decode(&line) {
            Ok(None) => {}
            Ok(Some(Order::Suspend)) => LINK.pause(true),
            Ok(Some(Order::Resume)) => LINK.pause(false),
            Ok(Some(order)) => drop(queue.send(order)),
            Err(error) => LINK.fail(
                Blame::Job,
                format!("the worker's order is garbled: {error}"),
            ),
        }
        line.clear();
    }
    // The supervisor is done with us, or dead. Let the device finish what it has been given.
    if LINK.on_device.load(Ordering::Relaxed) && LINK.busy.load(Ordering::Relaxed) {
        LINK.pause(true);
        thread::sleep(Duration::from_millis(40));
    }
    process::exit_now(0)
}

fn save_periodogram(search: engine::Search, path: &Path) -> Result<()> {
    let engine::Periodogram {
        periods,
        foldbins,
        widths,
        scores,
    } = search.periodogram(0, 0)?;
    let snr = |&score: &i32| (f64::from(score) / f64::from(SCORE_ONE)) as f32;
    let snrs: Vec<f32> = scores.iter().map(snr).collect();
    files::write_atomic_with(path, |out| {
        npz::write_periodogram(out, &periods, &foldbins, &widths, &snrs)
    })
}
