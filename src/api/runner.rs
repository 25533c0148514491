//! Where a search is computed.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use pulsefold_opencl::process::Launcher;
use pulsefold_support::bounds::within;

use crate::error::ErrorKind;
use crate::pipeline::Processes;
use crate::run_options::{Devices, Engine, MAX_THREADS, RunOptions};

/// Where and how a search is computed. No choice here changes a result.
#[derive(Clone, Debug)]
pub struct Runner {
    pub(crate) processes: Processes,
    pub(crate) options: RunOptions,
    pub(crate) folder: Option<PathBuf>,
    /// Whether another search's checkpoint in `folder` may be replaced.
    pub(crate) force: bool,
    /// Seconds.
    pub(crate) checkpoint_period: Option<f64>,
    /// Where the command line's `--periodogram` goes.
    pub(crate) periodogram: Option<PathBuf>,
    /// In a survey, the file whose lock is the turn on the devices.
    pub(crate) turn: Option<PathBuf>,
}

impl Runner {
    /// The CPU engine, on threads of this process. It starts no process and loads no driver.
    pub fn cpu() -> Runner {
        Runner::new(Processes::This, RunOptions::of(Engine::Cpu))
    }

    /// Supervised worker processes, as the command line uses: on the fastest GPU, or on the CPU if
    /// there is none. A driver that crashes, hangs or computes wrongly costs only a worker.
    ///
    /// `program` is the `pulsefold` executable of the same version as this library. A bare name is
    /// looked for on the `PATH`.
    pub fn workers(program: impl Into<PathBuf>) -> Runner {
        let processes = Processes::Workers(Launcher::Program(program.into()));
        Runner::new(processes, RunOptions::of(Engine::Auto))
    }

    /// The best OpenCL device, with its driver loaded into this process.
    ///
    /// The device's answers are checked as a worker's are, but a failure ends the search with an
    /// error, and a driver that crashes or hangs takes this process with it.
    pub fn opencl_in_this_process() -> Runner {
        Runner::new(Processes::This, RunOptions::of(Engine::Opencl))
    }

    /// Computes on these OpenCL devices, numbered as `pulsefold devices` lists them, and never on
    /// the CPU engine. [`Runner::cpu`] takes none. A runner in this process takes one, and counts in
    /// the OpenCL loader's order, which can be another if several vendors' drivers are installed.
    pub fn devices(mut self, numbers: impl IntoIterator<Item = usize>) -> Runner {
        self.options.device = Some(Devices::numbered(numbers));
        self
    }

    /// Uses this many threads. The default is one for each processor, or fewer if memory is short.
    pub fn threads(mut self, threads: usize) -> Runner {
        self.options.tuning.threads = Some(u32::try_from(threads).unwrap_or(u32::MAX));
        self
    }

    /// Keeps the working files in `folder`, in place of a temporary one, and a checkpoint with them.
    /// The same search resumes from that checkpoint, which stays until the findings are written.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Runner {
        self.folder = Some(folder.into());
        self
    }

    /// Lets a search replace another's checkpoint in the [folder](Runner::folder), as `--force`
    /// does. By default that search is refused, with [`ErrorKind::Output`].
    pub fn force(mut self, force: bool) -> Runner {
        self.force = force;
        self
    }

    /// Sets the time between checkpoints, which is a minute by default. A search that is cancelled
    /// or fails writes one at once.
    pub fn checkpoint_period(mut self, period: Duration) -> Runner {
        self.checkpoint_period = Some(period.as_secs_f64());
        self
    }

    pub(crate) fn new(processes: Processes, options: RunOptions) -> Runner {
        Runner {
            processes,
            options,
            folder: None,
            force: false,
            checkpoint_period: None,
            periodogram: None,
            turn: None,
        }
    }

    /// Refuses what the command line's parser would, and a worker program that cannot serve.
    pub(super) fn check(&self) -> Result<()> {
        let wrong = |message| Err(ErrorKind::Options.error(message));
        if let Some(threads) = self.options.tuning.threads {
            within("the number of threads", threads, 1..=MAX_THREADS)
                .map_err(|error| ErrorKind::Options.error(error))?;
        }
        let numbers = match &self.options.device {
            Some(Devices::Numbered(numbers)) => Some(numbers.len()),
            _ => None,
        };
        match (&self.processes, numbers) {
            (_, Some(0)) => wrong("the list of devices is empty"),
            (Processes::This, Some(_)) if self.options.backend == Some(Engine::Cpu) => {
                wrong("the CPU runner takes no device")
            }
            (Processes::This, Some(2..)) => wrong("only workers can compute on several devices"),
            (Processes::Workers(Launcher::Program(program)), _) => check_worker(program),
            _ => Ok(()),
        }
    }
}

/// The messages between a supervisor and its workers may change with any version.
fn check_worker(program: &Path) -> Result<()> {
    const WANTED: &str = concat!("pulsefold ", env!("CARGO_PKG_VERSION"));
    let name = program.display();
    let problem = match ask_version(program) {
        Ok(answer) if answer.trim_ascii() == WANTED.as_bytes() => return Ok(()),
        Ok(_) => format!("the worker program {name} is not {WANTED}"),
        Err(error) => format!("cannot start the worker program {name}: {error}"),
    };
    Err(ErrorKind::Worker.error(problem))
}

/// What `program --version` prints, or nothing if it does not end in time.
fn ask_version(program: &Path) -> io::Result<Vec<u8>> {
    const PATIENCE: Duration = Duration::from_secs(30);
    // A caller who names its own program would otherwise start it over and over.
    const NESTED: &str = "PULSEFOLD_ASKING_VERSION";
    if std::env::var_os(NESTED).is_some() {
        return Ok(Vec::new());
    }
    let mut command = Launcher::Program(program.to_owned()).command()?;
    command.arg("--version").env(NESTED, "1");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let (mut child, start) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if start.elapsed() > PATIENCE {
            child.kill()?;
            return child.wait().map(|_| Vec::new());
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(child.wait_with_output()?.stdout)
}
