//! The stand-in's side of one run of the application.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::files::{read_text, write_init_data};
use super::memory::Created;
use crate::channel::Channel;
use crate::{GraphicsMemory, Message, Section, names};

const TICK: Duration = Duration::from_millis(10);
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);

/// What the client has learnt from the application in this run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Seen {
    /// Every status message, oldest first.
    pub statuses: Vec<Section>,
    /// The latest progress.
    pub fraction_done: f64,
    /// The latest CPU time, in seconds.
    pub cpu_time: f64,
    /// How many checkpoints it has announced.
    pub checkpoints: usize,
    /// Its trickle messages, each beginning with its `<variety>`.
    pub trickles: Vec<String>,
    /// The open names that it asked to have uploaded early. Each is answered with success.
    pub uploads: Vec<String>,
    /// Its messages about graphics.
    pub graphics: Vec<String>,
    /// The other process that it has named as its own.
    pub other_pid: Option<u32>,
    /// The bytes of memory that it last said it holds.
    pub memory_used: Option<u64>,
    /// Whether it is a sporadic application that wants to compute.
    pub wants_turn: bool,
}

/// What the real client would make of the way the process ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It finished; the outputs would be uploaded.
    Success,
    /// It failed for good, with this exit code, or minus the number of a signal.
    Failed(i32),
    /// It asked to be started again later.
    TemporaryExit {
        /// After how long.
        delay: Duration,
        /// The reason that the application gave.
        message: Message,
    },
    /// It exited after being asked to quit.
    Quit,
    /// It exited after being aborted.
    Aborted,
    /// It exited with 0 but did not finish, as it should when the client is dead. A live client
    /// starts it again, and fails the task the 101st time.
    Unfinished,
    /// It was killed from outside, and would be started again.
    Killed,
}

/// One run of the application under a [`StandIn`](super::StandIn). Dropping it kills the process.
pub struct Run {
    pub(super) child: Option<Child>,
    client: Arc<Mutex<Client>>,
    thread: Option<JoinHandle<()>>,
    elements: BTreeMap<String, String>,
    /// The verdict, if a quit, an abort or a kill has already decided it.
    decided: Option<Verdict>,
    patience: Duration,
}

/// The client's state, which the test's thread shares with the thread that serves the channels.
struct Client {
    slot: PathBuf,
    memory: Created,
    saved_cpu_time: Arc<Mutex<f64>>,
    seen: Seen,
    outbox: VecDeque<(Channel, &'static str)>,
    last_heartbeat: Option<Instant>,
    trickles_down: u64,
    /// For a sporadic application, whether the client would let it compute.
    has_room: Option<bool>,
    silent: bool,
    closed: bool,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Client {
    /// Sends a heartbeat if one is due and the next request, and reads what the application has
    /// sent.
    fn exchange(&mut self) {
        if self.silent {
            return;
        }
        let segment = &self.memory.segment;
        if self
            .last_heartbeat
            .is_none_or(|last| last.elapsed() >= HEARTBEAT_PERIOD)
        {
            let turn = match (self.has_room, self.seen.wants_turn) {
                (None, _) => "",
                (Some(false), _) => "<sporadic_ca>1</sporadic_ca>",
                (Some(true), false) => "<sporadic_ca>2</sporadic_ca>",
                (Some(true), true) => "<sporadic_ca>3</sporadic_ca>",
            };
            let memory = "<wss>1.0e+07</wss><max_wss>4.0e+09</max_wss>";
            segment.send(Channel::Heartbeat, &format!("<heartbeat/>{memory}{turn}"));
            self.last_heartbeat = Some(Instant::now());
        }
        if self
            .outbox
            .front()
            .is_some_and(|&(channel, message)| segment.send(channel, message))
        {
            self.outbox.pop_front();
        }
        self.seen
            .graphics
            .extend(segment.receive(Channel::Graphics));
        let note = segment.receive(Channel::TrickleUp).unwrap_or_default();
        if let Some(status) = segment.receive(Channel::Status) {
            self.take_status(Section::new(status));
        }
        if note.contains("<have_new_trickle_up/>") {
            let path = self.slot.join(names::TRICKLE_UP);
            self.seen.trickles.extend(read_text(&path));
            let _ = crate::fs::remove(path);
        }
        if note.contains("<have_new_upload_file/>") {
            self.take_uploads();
        }
    }

    fn take_status(&mut self, status: Section) {
        let number = |name| status.number(name).unwrap_or(0.0);
        self.seen.cpu_time = number("current_cpu_time");
        self.seen.fraction_done = number("fraction_done");
        let seen = &mut self.seen;
        seen.other_pid = (status.number("other_pid").map(|pid| pid as u32)).or(seen.other_pid);
        seen.memory_used = (status.number("wss").map(|bytes| bytes as u64)).or(seen.memory_used);
        seen.wants_turn = number("sporadic_ac") == 2.0;
        let checkpoint = number("checkpoint_cpu_time");
        if std::mem::replace(&mut *lock(&self.saved_cpu_time), checkpoint) != checkpoint {
            self.seen.checkpoints += 1;
        }
        self.seen.statuses.push(status);
    }

    fn take_uploads(&mut self) {
        for entry in std::fs::read_dir(&self.slot)
            .into_iter()
            .flatten()
            .flatten()
        {
            if let Some(name) = entry
                .file_name()
                .to_string_lossy()
                .strip_prefix(names::UPLOAD_REQUEST)
            {
                let _ = crate::fs::remove(entry.path());
                let status = self.slot.join(format!("{}{name}", names::UPLOAD_STATUS));
                let _ = std::fs::write(status, "<status>0</status>\n");
                self.seen.uploads.push(name.to_owned());
                self.outbox
                    .push_back((Channel::TrickleDown, "<upload_file_status/>\n"));
            }
        }
    }
}

impl Run {
    pub(super) fn new(
        slot: PathBuf,
        elements: BTreeMap<String, String>,
        memory: Created,
        saved_cpu_time: Arc<Mutex<f64>>,
        patience: Duration,
    ) -> io::Result<Run> {
        *lock(&saved_cpu_time) = elements["wu_cpu_time"].parse().unwrap_or(0.0);
        let client = Arc::new(Mutex::new(Client {
            slot,
            memory,
            saved_cpu_time,
            seen: Seen::default(),
            outbox: VecDeque::new(),
            last_heartbeat: None,
            trickles_down: 0,
            has_room: None,
            silent: false,
            closed: false,
        }));
        let served = Arc::clone(&client);
        let thread = std::thread::Builder::new()
            .name("stand-in".into())
            .spawn(move || {
                while !lock(&served).closed {
                    lock(&served).exchange();
                    std::thread::park_timeout(TICK);
                }
            })?;
        Ok(Run {
            child: None,
            client,
            thread: Some(thread),
            elements,
            decided: None,
            patience,
        })
    }

    /// The application's process, if this run launched one.
    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// What the application has said so far.
    pub fn seen(&self) -> Seen {
        let mut client = lock(&self.client);
        client.exchange();
        client.seen.clone()
    }

    fn post(&self, channel: Channel, message: &'static str) {
        let mut client = lock(&self.client);
        client.outbox.push_back((channel, message));
        client.exchange();
    }

    /// Asks the application to stop computing.
    pub fn suspend(&self) {
        self.post(Channel::Control, "<suspend/>");
    }

    /// Lets it compute again.
    pub fn resume(&self) {
        self.post(Channel::Control, "<resume/>");
    }

    /// Asks it to quit.
    pub fn quit(&mut self) {
        self.decided.get_or_insert(Verdict::Quit);
        self.post(Channel::Control, "<quit/>");
    }

    /// Aborts the task.
    pub fn abort(&mut self) {
        self.decided = Some(Verdict::Aborted);
        self.post(Channel::Control, "<abort/>");
    }

    /// Kills the process without warning.
    pub fn kill(&mut self) -> io::Result<()> {
        self.decided.get_or_insert(Verdict::Killed);
        self.process()?.kill()
    }

    /// Sends and reads nothing more, heartbeats included, as a client that has hung or died.
    pub fn fall_silent(&self) {
        lock(&self.client).silent = true;
    }

    /// Changes an element of `init_data.xml`, and tells the application to read it again.
    pub fn change(&mut self, element: &str, value: impl ToString) -> io::Result<()> {
        self.elements.insert(element.to_owned(), value.to_string());
        write_init_data(&self.slot(), &self.elements)?;
        self.post(Channel::Control, "<reread_app_info/>");
        Ok(())
    }

    /// Changes the project's preferences in `init_data.xml`. Like the real client, it does not tell
    /// the application.
    pub fn change_project_preferences(&mut self, xml: &str) -> io::Result<()> {
        self.elements
            .insert("project_preferences".into(), xml.into());
        write_init_data(&self.slot(), &self.elements)
    }

    /// Treats the application as a sporadic one. While `has_room`, it gets a turn whenever it asks.
    pub fn offer_turns(&self, has_room: bool) {
        lock(&self.client).has_room = Some(has_room);
    }

    /// Opens the task's memory for graphics, as its graphics application would.
    pub fn graphics_memory(&self, name: &str, len: usize) -> io::Result<GraphicsMemory> {
        GraphicsMemory::attach(self.slot(), name, len).map_err(io::Error::other)
    }

    /// Delivers a trickle message from the project.
    pub fn trickle_down(&self, message: &str) -> io::Result<()> {
        let mut client = lock(&self.client);
        client.trickles_down += 1;
        std::fs::write(
            client
                .slot
                .join(format!("{}{}", names::TRICKLE_DOWN, client.trickles_down)),
            message,
        )?;
        drop(client);
        self.post(Channel::TrickleDown, "<have_trickle_down/>\n");
        Ok(())
    }

    /// Waits until `condition` holds.
    ///
    /// # Errors
    /// If the process ends first or [patience](super::StandIn::set_patience) runs out. The message
    /// holds the task's log.
    pub fn wait_until(&mut self, mut condition: impl FnMut(&Seen) -> bool) -> io::Result<Seen> {
        let start = Instant::now();
        loop {
            let ended = self.exit_status()?;
            let seen = self.seen();
            if condition(&seen) {
                return Ok(seen);
            }
            if let Some(status) = ended {
                return Err(self.failure(
                    io::ErrorKind::UnexpectedEof,
                    &format!("ended first ({status})"),
                ));
            }
            self.pause(start, TICK)?;
        }
    }

    /// Waits for the process to end, and judges how it did.
    ///
    /// # Errors
    /// If [patience](super::StandIn::set_patience) runs out, or this run launched no process.
    pub fn wait(&mut self) -> io::Result<Verdict> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.process()?.try_wait()? {
                lock(&self.client).exchange();
                return Ok(self
                    .decided
                    .clone()
                    .unwrap_or_else(|| judge(&self.slot(), status)));
            }
            self.pause(start, TICK / 5)?;
        }
    }

    /// The process's exit status, if it has ended.
    pub fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.as_mut().map_or(Ok(None), Child::try_wait)
    }

    fn process(&mut self) -> io::Result<&mut Child> {
        self.child
            .as_mut()
            .ok_or_else(|| io::Error::other("this run launched no process"))
    }

    fn slot(&self) -> PathBuf {
        lock(&self.client).slot.clone()
    }

    fn pause(&self, start: Instant, pause: Duration) -> io::Result<()> {
        if start.elapsed() > self.patience {
            return Err(self.failure(io::ErrorKind::TimedOut, "took too long"));
        }
        std::thread::sleep(pause);
        Ok(())
    }

    fn failure(&self, kind: io::ErrorKind, what: &str) -> io::Error {
        let log = read_text(&self.slot().join(names::STDERR)).unwrap_or_default();
        io::Error::new(kind, format!("the application {what}; its log:\n{log}"))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
        lock(&self.client).closed = true;
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run")
            .field("pid", &self.pid())
            .finish_non_exhaustive()
    }
}

/// Applies the real client's rules to the exit status and the files in the slot.
fn judge(slot: &Path, status: ExitStatus) -> Verdict {
    #[cfg(unix)]
    match std::os::unix::process::ExitStatusExt::signal(&status) {
        Some(libc::SIGHUP | libc::SIGINT | libc::SIGQUIT | libc::SIGKILL | libc::SIGTERM) => {
            return Verdict::Killed;
        }
        Some(signal) => return Verdict::Failed(-signal),
        None => {}
    }
    let code = status.code().unwrap_or(-1);
    let finished = slot.join(names::FINISH).exists();
    let may_retry = cfg!(unix) || (code == 0 && !finished);
    match (temporary_exit(slot).filter(|_| may_retry), code) {
        (Some(verdict), _) => verdict,
        (None, 0) if finished => Verdict::Success,
        (None, 0) => Verdict::Unfinished,
        (None, code) => Verdict::Failed(code),
    }
}

/// The verdict that the slot's temporary-exit file gives, if the client would accept that file.
fn temporary_exit(slot: &Path) -> Option<Verdict> {
    let file = read_text(&slot.join(names::TEMPORARY_EXIT))?;
    let mut lines = file.lines().map(str::trim);
    let seconds = lines
        .next()?
        .parse()
        .ok()
        .filter(|&seconds| seconds <= 86_400)
        .unwrap_or(300);
    let reason = lines.next()?;
    let message = if lines.next() == Some("notice") {
        Message::notice(reason)
    } else {
        reason.into()
    };
    Some(Verdict::TemporaryExit {
        delay: Duration::from_secs(seconds),
        message,
    })
}
