//! The worker process: the only one that computes, or loads a driver to do so.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use pulsefold_core::result::{TrialResult, snr_of};
use pulsefold_engine::{Observer, Periodogram, Search, TrialState};
use pulsefold_formats::npz;
use pulsefold_opencl::{Fault, process};
use pulsefold_support::files;

use super::protocol::{self, Assignment, Blame, Order, Report};
use super::signals;
use crate::runner::thread_pool;

/// How often the worker shows that it is alive.
const BEAT: Duration = Duration::from_millis(100);

/// Trials that the CPU finishes within this time of the last report wait for the next one.
const QUICK: Duration = Duration::from_millis(2);

/// The worker's end of its pipes. It is global because the logger and the panic hook are.
static REPORTER: Reporter = Reporter {
    reports: OnceLock::new(),
    unsent: Mutex::new(BTreeMap::new()),
    paused: AtomicBool::new(false),
    gate: Mutex::new(()),
    resumed: Condvar::new(),
    on_device: AtomicBool::new(false),
    busy: AtomicBool::new(false),
};

/// The pipe to the supervisor, and when it last carried anything.
struct Pipe {
    out: BufWriter<File>,
    flushed: Instant,
}

struct Reporter {
    reports: OnceLock<Mutex<Pipe>>,
    /// The latest state of each trial. States can be large and frequent, so they go with the beats.
    unsent: Mutex<BTreeMap<usize, TrialState>>,
    paused: AtomicBool,
    /// Held to change `paused` or to wait for `resumed`.
    gate: Mutex<()>,
    resumed: Condvar,
    on_device: AtomicBool,
    /// Whether an assignment is in hand.
    busy: AtomicBool,
}

impl Reporter {
    /// Sends a report, or ends the process if the supervisor has gone.
    fn send(&self, report: &Report) {
        let sent = protocol::encode(report).is_ok_and(|line| {
            self.reports.get().is_some_and(|pipe| {
                let mut pipe = pipe.lock().unwrap_or_else(PoisonError::into_inner);
                let may_wait = matches!(report, Report::Finished(..))
                    && !self.on_device.load(Ordering::Relaxed)
                    && pipe.flushed.elapsed() < QUICK;
                if !may_wait {
                    pipe.flushed = Instant::now();
                }
                pipe.out.write_all(&line).is_ok() && (may_wait || pipe.out.flush().is_ok())
            })
        });
        if !sent {
            process::exit_now(1);
        }
    }

    fn unsent(&self) -> MutexGuard<'_, BTreeMap<usize, TrialState>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends the latest states and a sign of life.
    fn beat(&self) {
        let states = std::mem::take(&mut *self.unsent());
        for (trial, state) in states {
            self.send(&Report::Advanced(trial, state));
        }
        let cpu_seconds = process::cpu_seconds();
        self.send(&Report::Beat { cpu_seconds });
    }

    /// Reports a failure and ends the process without unwinding, because releasing an OpenCL handle
    /// after a reset can hang or crash.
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

impl Observer for Reporter {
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

    /// A wrong answer is reported at once. If another engine thread crashed or hung first, the
    /// supervisor would never learn that it must withdraw the unconfirmed work.
    fn failed(&self, error: &anyhow::Error) {
        if blame_for(error) == Blame::WrongAnswer {
            self.fail(Blame::WrongAnswer, format!("{error:#}"));
        }
    }
}

impl log::Log for Reporter {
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
    let _ = REPORTER.reports.set(Mutex::new(Pipe {
        out: BufWriter::new(reports),
        flushed: start,
    }));
    let _ = log::set_logger(&REPORTER);
    signals::leave_to_supervisor();
    std::panic::set_hook(Box::new(|panic| {
        // With a driver loaded, a panic may be the driver's doing, so a new worker is worth a try.
        // On the CPU it would only happen again.
        let message = panic.payload_as_str().unwrap_or_default();
        if message.starts_with("failed to spawn thread") {
            REPORTER.fail(Blame::System, message.to_owned());
        }
        let blame = match REPORTER.on_device.load(Ordering::Relaxed) {
            true => Blame::Device,
            false => Blame::Job,
        };
        let cause = format!("internal error: the worker {panic}");
        REPORTER.fail(blame, cause.replace('\n', " "))
    }));

    REPORTER.beat();
    let (queue, orders) = mpsc::channel();
    thread::spawn(move || take_orders(&queue));
    thread::spawn(|| {
        loop {
            thread::sleep(BEAT);
            REPORTER.beat();
        }
    });

    let Order::Open(target, level) = orders.recv()? else {
        bail!("the worker was not told which engine to use");
    };
    log::set_max_level(level.parse().unwrap_or(log::LevelFilter::Info));
    if target.device.is_some() {
        REPORTER.on_device.store(true, Ordering::Relaxed);
        pulsefold_opencl::watch(|fault: Fault| REPORTER.fail(Blame::Device, fault.to_string()));
        pulsefold_opencl::on_compiling(|program| REPORTER.send(&Report::Compiling(program)));
    }
    // The threads start second, so that they inherit the pinning and priority that `open` sets.
    let backend =
        (target.open()).unwrap_or_else(|error| REPORTER.fail(Blame::Setup, format!("{error:#}")));
    let threads = thread_pool(target.threads)
        .unwrap_or_else(|error| REPORTER.fail(Blame::System, format!("{error:#}")));
    REPORTER.send(&Report::Ready(start.elapsed().as_secs_f64()));

    let mut order = orders.recv()?;
    if let Order::Rehearse(job) = &order {
        REPORTER.busy.store(true, Ordering::Relaxed);
        match backend.rehearse(job, &threads) {
            // The run will go on with less memory, or fail in its turn.
            Err(error) if error.downcast_ref().is_some_and(Fault::is_out_of_memory) => {}
            Err(error) => REPORTER.fail(blame_for(&error), format!("{error:#}")),
            Ok(()) => {}
        }
        REPORTER.busy.store(false, Ordering::Relaxed);
        order = orders.recv()?;
    }
    let Order::Load {
        job,
        data,
        chunk_seconds,
    } = order
    else {
        bail!("the worker was not given a job");
    };
    let search = Search {
        backend: &backend,
        job: &job,
        samples: &data,
        threads: &threads,
    };
    while let Order::Assign(assignment) = orders.recv()? {
        REPORTER.busy.store(true, Ordering::Relaxed);
        REPORTER.pause_point();
        let outcome = match assignment {
            Assignment::Trials(trials) => {
                search.run(trials.into_states(), chunk_seconds, &REPORTER)
            }
            Assignment::Periodogram(path) => {
                save_periodogram(search, Path::new(&path)).map(|()| Vec::new())
            }
        };
        REPORTER.busy.store(false, Ordering::Relaxed);
        match outcome {
            Ok(timings) => {
                REPORTER.beat();
                REPORTER.send(&Report::Idle(timings));
            }
            Err(error) => REPORTER.fail(blame_for(&error), format!("{error:#}")),
        }
    }
    bail!("the worker was given an order out of turn")
}

fn blame_for(error: &anyhow::Error) -> Blame {
    match error.downcast_ref() {
        Some(Fault::Unavailable(_) | Fault::Build { .. } | Fault::Uncompilable(_)) => Blame::Setup,
        Some(Fault::NoKernels(_)) => Blame::Driver,
        Some(Fault::WrongAnswer(_)) => Blame::WrongAnswer,
        Some(Fault::TooLarge(_)) => Blame::Size,
        // A reset can surface as any other error, lack of memory included.
        Some(_) => Blame::Device,
        None => Blame::Job,
    }
}

/// Reads the orders. Suspending and resuming take effect at once, and the rest are queued.
fn take_orders(queue: &Sender<Order>) -> ! {
    let mut input = std::io::stdin().lock();
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
        match protocol::decode(&line) {
            Ok(None) => {}
            Ok(Some(Order::Suspend)) => REPORTER.pause(true),
            Ok(Some(Order::Resume)) => REPORTER.pause(false),
            Ok(Some(order)) => drop(queue.send(order)),
            Err(error) => REPORTER.fail(
                Blame::Job,
                format!("the worker's order is garbled: {error}"),
            ),
        }
        line.clear();
    }
    // The supervisor is done with us, or dead. Let the device finish what it has been given.
    if REPORTER.on_device.load(Ordering::Relaxed) && REPORTER.busy.load(Ordering::Relaxed) {
        REPORTER.pause(true);
        thread::sleep(Duration::from_millis(40));
    }
    process::exit_now(0)
}

fn save_periodogram(search: Search, path: &Path) -> Result<()> {
    let Periodogram {
        periods,
        foldbins,
        widths,
        scores,
    } = search.periodogram(0, 0)?;
    let snrs: Vec<f32> = scores.into_iter().map(|s| snr_of(s) as f32).collect();
    let (tobs, dm) = (search.job.shape(0).duration(), search.job.dm(0));
    files::write_atomic_with(path, |out| {
        npz::write_periodogram(out, &periods, &foldbins, &widths, &snrs, tobs, dm)
    })
}
