//! Starting a task.

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::channel::TICK;
use crate::error::describe;
use crate::monitor::{Listener, Monitor};
use crate::shared::{Log, Shared};
use crate::sys::{self, Lock, Segment};
use crate::{Error, Event, Exit, Halt, InitData, Task, crash, fs, names};

/// Starts a task in the current directory, runs `work`, and tells the client how that ended.
///
/// Return the result from `main`. The [crate's documentation](crate) has an example.
pub fn run(work: impl FnOnce(&Task) -> Result<(), Halt>) -> Exit {
    Options::new().run(work)
}

/// Appends standard error to the `stderr.txt` that the client reports, if a client started this
/// program in the current directory.
///
/// Only Windows needs it, and starting a [`Task`] does it. Call it first thing in `main` if the
/// program can fail before then, for example on its command line.
pub fn redirect_stderr() -> Result<(), Error> {
    redirect_into(Path::new(""))
}

fn redirect_into(slot: &Path) -> Result<(), Error> {
    let path = slot.join(names::STDERR);
    match InitData::exists_in(slot) {
        true => sys::redirect_stderr(&path).map_err(Error::file("append to", &path)),
        false => Ok(()),
    }
}

/// How to start a [`Task`]. The defaults suit an application that calls [`Task::poll`].
#[must_use]
pub struct Options {
    slot: PathBuf,
    listener: Listener,
    log: Log,
    lock_wait: Option<Duration>,
    stop_deadline: Option<Duration>,
    redirect_stderr: bool,
    report_crashes: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            slot: PathBuf::new(),
            listener: Box::new(drop),
            log: Arc::new(log_to_stderr),
            lock_wait: None,
            stop_deadline: Some(Duration::from_secs(30)),
            redirect_stderr: true,
            report_crashes: true,
        }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Uses this slot directory, not the current directory.
    pub fn slot(self, slot: impl Into<PathBuf>) -> Options {
        Options {
            slot: slot.into(),
            ..self
        }
    }

    /// Calls `listener` with each [`Event`], within 25 ms of the client's message.
    ///
    /// It runs on the thread that talks to the client, so it should only pass the event on.
    pub fn on_event(self, listener: impl FnMut(Event) + Send + 'static) -> Options {
        Options {
            listener: Box::new(listener),
            ..self
        }
    }

    /// Gives this crate's few log lines to `log`, in place of standard error.
    pub fn log(self, log: impl Fn(&str) + Send + Sync + 'static) -> Options {
        Options {
            log: Arc::new(log),
            ..self
        }
    }

    /// How long to wait for another process to release the slot. The default is 35 s under a
    /// client, which lets a run left over from a crashed client notice and go, and 1 s standalone.
    pub fn lock_wait(self, wait: Duration) -> Options {
        Options {
            lock_wait: Some(wait),
            ..self
        }
    }

    /// How long the application may take to act on a [`Stop`](crate::Stop) before this crate ends
    /// the process, outside any critical section. The default is 30 s. With `None` it never does.
    ///
    /// Without a deadline, a program that hangs would stay for ever: a dead client kills nothing,
    /// and a live one can forget an aborted task.
    pub fn stop_deadline(self, stop_deadline: Option<Duration>) -> Options {
        Options {
            stop_deadline,
            ..self
        }
    }

    /// Leaves standard error as it is on Windows; see [`redirect_stderr`].
    pub fn keep_stderr(self) -> Options {
        Options {
            redirect_stderr: false,
            ..self
        }
    }

    /// Leaves the handling of crashes as it is. Otherwise a crash under a client is reported in
    /// `stderr.txt`, with its cause and the addresses on the stack, and then takes its usual course.
    pub fn keep_crash_handlers(self) -> Options {
        Options {
            report_crashes: false,
            ..self
        }
    }

    /// As [`run`], with these options.
    pub fn run(self, work: impl FnOnce(&Task) -> Result<(), Halt>) -> Exit {
        let log = Arc::clone(&self.log);
        match self.start() {
            Ok(task) => {
                let outcome = work(&task);
                task.end(outcome)
            }
            Err(error) => {
                log(&describe(&error));
                Exit::not_started(&error)
            }
        }
    }

    /// Takes the slot's lock, reads `init_data.xml` and attaches to the client. Without a client the
    /// task is [standalone](Task::is_standalone). End it with [`Task::end`].
    ///
    /// # Errors
    /// [`Error::SlotBusy`], or a failure to write in the slot. [`Exit::not_started`] tells the client.
    pub fn start(self) -> Result<Task, Error> {
        // Keeps the linker from dropping the mark.
        std::hint::black_box(&crate::API_VERSION_MARK);
        let Options { slot, log, .. } = self;
        if self.redirect_stderr {
            // A failure is ignored. The task can run without a log, and there is nowhere to report
            // the error.
            let _ = redirect_into(&slot);
        }
        let launched = InitData::exists_in(&slot);
        if launched && self.report_crashes {
            crash::report_crashes();
        }
        let default_wait = Duration::from_secs(if launched { 35 } else { 1 });
        let lock = take_lock(&slot, self.lock_wait.unwrap_or(default_wait))?;

        let mut init = InitData::default();
        let mut segment = None;
        if launched {
            // A run that the client killed may have left these files, which the client would take
            // for this run's.
            fs::remove(slot.join(names::FINISH))?;
            fs::remove(slot.join(names::TEMPORARY_EXIT))?;
            let attached = InitData::read(&slot).and_then(|read| {
                init = read;
                Segment::attach(&slot, &init.segment_name)
                    .map_err(Error::system("attach to the client's shared memory"))
            });
            segment = attached
                .inspect_err(|error| log(&format!("running standalone: {}", describe(error))))
                .ok();
        }

        let shared = Arc::new(Shared::new(slot, launched, init, segment, log));
        let monitor = shared.segment.is_some().then(|| {
            let monitor = Monitor::new(Arc::clone(&shared), self.listener, self.stop_deadline);
            std::thread::Builder::new()
                .name("boinc_api".into())
                .spawn(|| monitor.run())
        });
        let monitor = monitor
            .transpose()
            .map_err(Error::system("start a thread"))?;
        Ok(Task {
            shared,
            monitor,
            _lock: lock,
        })
    }
}

impl Task {
    /// Starts a task in the current directory with the default [`Options`].
    pub fn start() -> Result<Task, Error> {
        Options::new().start()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("slot", &self.slot)
            .finish_non_exhaustive()
    }
}

/// Takes the slot's lock, trying for up to `wait`.
fn take_lock(slot: &Path, wait: Duration) -> Result<Lock, Error> {
    let path = slot.join(names::LOCK);
    let start = Instant::now();
    loop {
        if let Some(lock) = Lock::try_take(&path).map_err(Error::file("lock", &path))? {
            return Ok(lock);
        }
        if start.elapsed() >= wait {
            let slot =
                std::path::absolute(Path::new(".").join(slot)).unwrap_or_else(|_| slot.to_owned());
            return Err(Error::SlotBusy { slot });
        }
        std::thread::sleep(TICK);
    }
}

/// Writes `HH:MM:SS (pid): line`, as the C++ library does, but in UTC.
fn log_to_stderr(line: &str) {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    // The client sends the log to the project in a CDATA section, which `]]>` or a NUL would cut
    // short.
    let line = line.replace("]]>", "]] >").replace('\0', " ");
    let (hour, minute, second) = (now / 3600 % 24, now / 60 % 60, now % 60);
    let line = format!(
        "{hour:02}:{minute:02}:{second:02} ({}): {line}\n",
        std::process::id()
    );
    // `eprintln` would panic on a full disk.
    let _ = std::io::stderr().write_all(line.as_bytes());
}
