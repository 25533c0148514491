//! A running task.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::shared::{Inner, Shared};
use crate::sporadic::Turn;
use crate::sys::Lock;
use crate::{CriticalSection, Error, Heartbeat, InitData, State, Stop, fs};

/// One run of a BOINC task: the slot's lock, and the connection to the client.
///
/// Any thread may use it. A task that is dropped without [`Task::end`] tells the client nothing, so
/// an exit with 0 then makes the client start it again.
pub struct Task {
    pub(crate) shared: Arc<Shared>,
    pub(crate) monitor: Option<JoinHandle<()>>,
    pub(crate) _lock: Lock,
}

impl Task {
    /// Whether the task runs without a client: there is no `init_data.xml`, or the client's shared
    /// memory could not be attached.
    pub fn is_standalone(&self) -> bool {
        self.shared.segment.is_none()
    }

    /// The client's description of the task. It is read again whenever the client changes it.
    pub fn init_data(&self) -> Arc<InitData> {
        Arc::clone(&self.shared.lock().init)
    }

    /// Reads `init_data.xml` again now. On an error, [`Task::init_data`] stays as it was.
    pub fn reread_init_data(&self) -> Result<Arc<InitData>, Error> {
        let init = Arc::new(InitData::read(&self.shared.slot)?);
        self.shared.lock().init = Arc::clone(&init);
        Ok(init)
    }

    /// The slot directory, for checkpoints and scratch files; empty if it is the current directory.
    /// Its files last until the task ends.
    pub fn slot(&self) -> &Path {
        &self.shared.slot
    }

    /// The project's directory, whose files outlast the task, or `None` if no client named one.
    ///
    /// The path is relative to the slot where that works, because a sandboxed application may be
    /// unable to use the absolute path.
    pub fn project_dir(&self) -> Option<PathBuf> {
        let absolute = self.init_data().project_dir.clone();
        let relative = self
            .slot()
            .join("..")
            .join("..")
            .join("projects")
            .join(absolute.file_name()?);
        Some(if relative.is_dir() {
            relative
        } else {
            absolute
        })
    }

    /// The file that an open name from the work unit's templates stands for.
    ///
    /// Read, write and rename onto this path, never onto the name itself, which is usually a link.
    pub fn resolve(&self, open_name: &str) -> Result<PathBuf, Error> {
        fs::resolve_link(self.slot().join(open_name))
    }

    /// Waits while the task is suspended, and returns a [`Stop`] once the process should end.
    ///
    /// Call it from every computing thread, ten times a second or more. While the task runs it costs
    /// one load from memory. It never waits while a [critical section](Task::critical_section) is open.
    #[inline]
    pub fn poll(&self) -> Result<(), Stop> {
        if self.shared.running.load(Ordering::Relaxed) {
            Ok(())
        } else {
            self.wait()
        }
    }

    /// The slow path of `poll`, taken when the task is not running.
    #[cold]
    fn wait(&self) -> Result<(), Stop> {
        let idle = |inner: &mut Inner| {
            inner.control.state == State::Suspended && inner.control.critical_sections == 0
        };
        let inner = self.shared.changed.wait_while(self.shared.lock(), idle);
        match inner.unwrap_or_else(PoisonError::into_inner).control.state {
            State::Stopping(stop) => Err(stop),
            State::Running | State::Suspended => Ok(()),
        }
    }

    /// What the application should be doing now. Unlike [`Task::poll`], this never waits.
    pub fn state(&self) -> State {
        self.shared.lock().control.state
    }

    /// Holds back any suspension or stop until the guard is dropped. Sections may nest and overlap.
    ///
    /// Use one around GPU work in flight, or files that must change together.
    pub fn critical_section(&self) -> CriticalSection<'_> {
        CriticalSection::enter(&self.shared)
    }

    /// Reports how much of the whole task is done, earlier runs included, from 0 to 1.
    ///
    /// The client would show whatever it was sent, so a value that is lower than the last or is not
    /// a number is ignored, and one above 1 counts as 1.
    pub fn set_progress(&self, fraction: f64) {
        let mut inner = self.shared.lock();
        let (start, end) = inner.init.fraction_done_range;
        let done = start + fraction.clamp(0.0, 1.0) * (end - start);
        inner.report.fraction_done = inner.report.fraction_done.max(done);
    }

    /// Adds the CPU time that child processes have used since the last call. The time of this
    /// process's own threads is counted automatically.
    pub fn add_worker_cpu_time(&self, time: Duration) {
        let report = &mut self.shared.lock().report;
        report.other_cpu_time = report.other_cpu_time.saturating_add(time);
    }

    /// Names a process that works for the task but is not its descendant, such as a virtual machine.
    /// The client counts its memory, and kills it with the task. It keeps only the last one named.
    ///
    /// Do not name a child process: the client finds that by itself, and would count it twice.
    pub fn set_other_pid(&self, pid: u32) {
        // To the client's `kill`, 0 and negative numbers would mean whole groups of processes.
        if i32::try_from(pid).is_ok_and(|pid| pid > 0) {
            self.shared.lock().report.other_pid = Some(pid);
        }
    }

    /// Reports the bytes of memory that all the task's processes hold. A client from 8.2 on schedules
    /// by this figure. Older ones ignore it, and take that of the largest process.
    pub fn set_memory_used(&self, bytes: u64) {
        self.shared.lock().report.memory_used = bytes;
    }

    /// The task's CPU time as the client is told it: earlier runs, this process and its workers.
    pub fn cpu_time(&self) -> Duration {
        self.shared.lock().report.cpu_time()
    }

    /// Whether the volunteer's checkpoint period has passed since the start or the last checkpoint.
    pub fn checkpoint_due(&self) -> bool {
        self.until_checkpoint().is_zero()
    }

    /// How long until a checkpoint is due, for the time-out of an event loop.
    pub fn until_checkpoint(&self) -> Duration {
        let inner = self.shared.lock();
        let period = inner
            .init
            .checkpoint_period
            .max(inner.least_checkpoint_period);
        period.saturating_sub(inner.last_checkpoint.elapsed())
    }

    /// Keeps checkpoints at least this far apart whatever the volunteer asks, for state that is
    /// costly to write.
    pub fn set_least_checkpoint_period(&self, period: Duration) {
        self.shared.lock().least_checkpoint_period = period;
    }

    /// Runs `save` in a critical section and, if it succeeds, tells the client of the checkpoint.
    ///
    /// Whether it succeeds or not, the next checkpoint is due a period later, so a full disk is not
    /// tried in a tight loop.
    ///
    /// A checkpoint may also be written before it is due. Write one after a [`Stop`] that [will
    /// restart](Stop::will_restart).
    pub fn checkpoint<T, E>(&self, save: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let _section = self.critical_section();
        let outcome = save();
        let mut inner = self.shared.lock();
        inner.last_checkpoint = Instant::now();
        if outcome.is_ok() {
            inner.report.note_checkpoint();
        }
        drop(inner);
        outcome
    }

    /// The client's latest heartbeat, if one has come.
    pub fn heartbeat(&self) -> Option<Heartbeat> {
        self.shared.lock().heartbeat
    }

    /// Asks for a turn to compute, or gives it back. [`Event::Turn`](crate::Event::Turn) answers.
    pub fn want_to_compute(&self, is_wanted: bool) {
        let report = &mut self.shared.lock().report;
        report.urgent |= report.wants_turn.replace(is_wanted) != Some(is_wanted);
    }

    /// Whether a sporadic application may compute now. Standalone, it always may.
    pub fn turn(&self) -> Turn {
        match self.is_standalone() {
            true => Turn::Granted,
            false => self.heartbeat().unwrap_or_default().turn,
        }
    }

    /// Reports the floating-point and integer operations of the whole task so far, for projects that
    /// grant credit by them.
    pub fn set_operations(&self, floating: f64, integer: f64) {
        self.shared.lock().report.operations = Some((floating, integer));
    }

    /// Says whether the application is waiting for a network connection of its own.
    pub fn set_want_network(&self, wanted: bool) {
        self.shared.lock().report.want_network = wanted;
    }

    /// Reports the bytes that this run has itself sent and received, for the volunteer's quota.
    pub fn set_network_traffic(&self, sent: u64, received: u64) {
        self.shared.lock().report.traffic = Some((sent, received));
    }

    /// Names a page that BOINC Manager's "Show graphics" opens.
    pub fn set_web_graphics_url(&self, url: &str) {
        self.graphics_note("web_graphics_url", url);
    }

    /// Names the `host:port` that BOINC Manager's "Show VM console" connects to.
    pub fn set_remote_desktop_address(&self, address: &str) {
        self.graphics_note("remote_desktop_addr", address);
    }

    /// Queues a message for the graphics channel, in place of any unsent one of the same name.
    fn graphics_note(&self, name: &str, value: &str) {
        let notes = &mut self.shared.lock().report.graphics;
        notes.retain(|note| !note[1..].starts_with(name));
        notes.push(format!(
            "<{name}>{}</{name}>",
            quick_xml::escape::minimal_escape(value)
        ));
    }

    /// Ends the monitor thread and waits for it.
    pub(crate) fn stop_monitor(&mut self) {
        self.shared.lock().closing = true;
        if let Some(monitor) = self.monitor.take() {
            monitor.thread().unpark();
            // The thread can only have panicked in the listener, and that panic has already been
            // printed.
            let _ = monitor.join();
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.stop_monitor();
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("slot", &self.slot())
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
