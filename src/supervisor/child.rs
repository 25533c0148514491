//! A worker process, as its supervisor sees it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pulsefold_opencl::process::{self, Launcher};
use pulsefold_support::text;

use super::protocol::{self, Blame, Order, Report};
use crate::error::ErrorKind;
use crate::runner::Target;

/// How much of what a driver prints is logged. More could fill the disk, or push our own messages
/// out of the 63 KiB of a task's log that a BOINC client sends.
const STRAY_BYTES_SHOWN: u64 = 8 << 10;
const STRAY_LINES_SHOWN: usize = 50;

/// A report from the worker with this serial number, or `None` once its output has closed.
pub type Event = (u64, Option<Report>);

/// A running worker, which is killed when this is dropped. No method waits on its pipes.
pub struct Worker {
    child: Child,
    orders: Option<Sender<Vec<u8>>>,
}

impl Worker {
    /// Starts a worker on `target`. Its reports arrive on `events`, marked with `serial`.
    pub fn start(
        launcher: &Launcher,
        target: &Target,
        serial: u64,
        events: SyncSender<Event>,
    ) -> Result<Worker> {
        let failed = |error| {
            ErrorKind::Worker.not_started(format!("cannot start a worker process: {error}"))
        };
        let mut command = launcher.command().map_err(failed)?;
        command.arg("worker");
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        target.confine(&mut command);
        let mut child = process::spawn(&mut command).map_err(failed)?;
        let mut input = child.stdin.take().expect("piped");
        let output = child.stdout.take().expect("piped");
        let stray = child.stderr.take().expect("piped");

        let (orders, queue) = mpsc::channel::<Vec<u8>>();
        let worker = Worker {
            child,
            orders: Some(orders),
        };
        let feed = move || drop(queue.iter().try_for_each(|line| input.write_all(&line)));
        (thread::Builder::new().spawn(feed))
            .and_then(|_| thread::Builder::new().spawn(move || listen(output, serial, &events)))
            .and_then(|_| thread::Builder::new().spawn(move || relay(stray)))
            .map_err(failed)?;
        let level = log::max_level().to_string();
        worker.send(&Order::Open(Box::new(target.clone()), level))?;
        Ok(worker)
    }

    /// Queues an order. A dead worker is no error here: it shows when its reports end.
    pub fn send(&self, order: &Order) -> Result<()> {
        let line = protocol::encode(order).context("cannot pass the job to a worker")?;
        if let Some(orders) = &self.orders {
            let _ = orders.send(line);
        }
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Asks the worker to leave, by closing its input.
    pub fn dismiss(&mut self) {
        self.orders = None;
    }

    /// How the worker ended, if it does so within `patience`.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if start.elapsed() < patience => thread::sleep(Duration::from_millis(1)),
                outcome => return outcome.ok().flatten(),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.orders.take().is_none() {
            // A dismissed worker gets time to finish its launch, because some drivers misbehave if a
            // process is killed while its kernel runs.
            self.wait(Duration::from_millis(80));
        }
        let _ = self.child.kill();
        // A process that is stuck inside a driver may never die.
        self.wait(Duration::from_secs(3));
    }
}

/// Passes on the worker's reports until its output closes.
fn listen(output: impl Read, serial: u64, events: &SyncSender<Event>) {
    let mut output = BufReader::with_capacity(1 << 16, output);
    let mut line = Vec::new();
    while output.read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
        let report = protocol::decode(&line).unwrap_or_else(|error| {
            let cause = format!("the worker's report is garbled: {error}");
            Some(Report::Failed(Blame::Device, cause))
        });
        if report.is_some() && events.send((serial, report)).is_err() {
            return;
        }
        line.clear();
    }
    let _ = events.send((serial, None));
}

/// Passes on the beginning of what drivers and the runtime print.
fn relay(stray: impl Read) {
    let mut stray = BufReader::new(stray);
    let lines = (&mut stray).take(STRAY_BYTES_SHOWN).split(b'\n');
    for line in lines.take(STRAY_LINES_SHOWN) {
        let Ok(line) = line else { return };
        let line = text::decode(&line);
        if !line.trim().is_empty() {
            log::info!("worker: {}", line.trim_end());
        }
    }
    let _ = std::io::copy(&mut stray, &mut std::io::sink());
}
