//! The thread that talks to the client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::channel::Channel;
use crate::sys::Segment;
use crate::task::Shared;
use crate::watchdog::{Host, Watchdog};
use crate::{Event, Exit, InitData, Section, State, Stop};

/// Shared memory cannot wake anyone, so this bounds how long a message waits.
pub(crate) const TICK: Duration = Duration::from_millis(25);
const STATUS_PERIOD: Duration = Duration::from_secs(1);
/// How many ticks to go on trying to read an `init_data.xml` that the client is still writing.
const REREAD_ATTEMPTS: u32 = 200;

pub(crate) type Listener = Box<dyn FnMut(Event) + Send>;

/// What the client says with each heartbeat.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Heartbeat {
    /// Bytes of memory that the task uses, as the client measures it.
    pub memory_used: f64,
    /// Bytes of memory above which the client will suspend or abort the task.
    pub memory_allowed: f64,
    /// Whether the volunteer has forbidden use of the network for now.
    pub network_suspended: bool,
}

pub(crate) struct Monitor {
    shared: Arc<Shared>,
    listener: Listener,
    watchdog: Watchdog<Host>,
    stop_deadline: Option<Duration>,
    announced: State,
    stopping_for: Duration,
    since_status: Duration,
    reread_attempts: u32,
}

impl Monitor {
    pub fn new(
        shared: Arc<Shared>,
        listener: Listener,
        stop_deadline: Option<Duration>,
    ) -> Monitor {
        let client_pid = shared.lock().init.client_pid;
        Monitor {
            watchdog: Watchdog::new(
                client_pid,
                Host {
                    slot: shared.slot.clone(),
                },
            ),
            shared,
            listener,
            stop_deadline,
            announced: State::Running,
            stopping_for: Duration::ZERO,
            since_status: STATUS_PERIOD,
            reread_attempts: 0,
        }
    }

    pub fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        let Some(segment) = &shared.segment else {
            return;
        };
        let mut last = Instant::now();
        while !shared.lock().closing {
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            // After a stop the channels may belong to the task's next run.
            if shared.lock().control.wanted_stop().is_none() {
                self.receive(segment, elapsed);
            }
            self.announce();
            self.send(segment, elapsed);
            self.enforce_stop(elapsed);
            std::thread::park_timeout(TICK);
        }
    }

    fn want(&self, state: State) {
        self.shared.control(|control| control.want(state));
    }

    fn receive(&mut self, segment: &Segment, elapsed: Duration) {
        if let Some(message) = segment.receive(Channel::Control) {
            let requests = [
                ("<suspend/>", State::Suspended),
                ("<resume/>", State::Running),
                ("<abort/>", State::Stopping(Stop::Abort)),
                ("<quit/>", State::Stopping(Stop::Quit)),
            ];
            for (_, state) in requests
                .into_iter()
                .filter(|(tag, _)| message.contains(tag))
            {
                self.want(state);
            }
            if message.contains("<reread_app_info/>") {
                self.reread_attempts = REREAD_ATTEMPTS;
            }
        }
        if self.reread_attempts > 0 {
            self.reread_attempts -= 1;
            if let Ok(init) = InitData::read(&self.shared.slot) {
                self.reread_attempts = 0;
                self.shared.lock().init = Arc::new(init);
                (self.listener)(Event::InitDataChanged);
            }
        }

        let heartbeat = segment.receive(Channel::Heartbeat).map(Section::new);
        if let Some(message) = &heartbeat {
            self.shared.lock().heartbeat = Some(Heartbeat {
                memory_used: message.number("wss").unwrap_or(0.0),
                memory_allowed: message.number("max_wss").unwrap_or(0.0),
                network_suspended: message.flag("network_suspended").unwrap_or(false),
            });
        }
        if let Some(evidence) = self.watchdog.step(elapsed, heartbeat.is_some()) {
            self.want(State::Stopping(Stop::ClientGone(evidence)));
        }

        if let Some(message) = segment.receive(Channel::TrickleDown) {
            if message.contains("<have_trickle_down/>") {
                (self.listener)(Event::TrickleDown);
            }
            if message.contains("<upload_file_status/>") {
                (self.listener)(Event::UploadStatus);
            }
        }
    }

    fn announce(&mut self) {
        let state = self.shared.lock().control.state;
        if state != std::mem::replace(&mut self.announced, state) {
            (self.listener)(match state {
                State::Running => Event::Resume,
                State::Suspended => Event::Suspend,
                State::Stopping(stop) => Event::Stop(stop),
            });
        }
    }

    fn send(&mut self, segment: &Segment, elapsed: Duration) {
        let mut inner = self.shared.lock();
        if let Some(Stop::ClientGone(_)) = inner.control.wanted_stop() {
            return;
        }
        self.since_status += elapsed;
        let routine = self.since_status >= STATUS_PERIOD && inner.control.state == State::Running;
        if (routine || inner.report.urgent) && inner.report.send_status(segment) {
            self.since_status = Duration::ZERO;
        }
        inner.report.send_notes(segment);
    }

    fn enforce_stop(&mut self, elapsed: Duration) {
        let inner = self.shared.lock();
        let (State::Stopping(stop), Some(deadline)) = (inner.control.state, self.stop_deadline)
        else {
            return;
        };
        self.stopping_for += elapsed.min(STATUS_PERIOD);
        // The lock stays held, so no critical section can begin.
        if self.stopping_for >= deadline && inner.control.critical_sections == 0 {
            (self.shared.log)(&format!(
                "ending the process, which did not stop in time: {stop}"
            ));
            Exit::after(stop).now();
        }
    }
}

/// What the client has yet to be told.
pub(crate) struct Report {
    /// Of earlier runs and of workers.
    pub other_cpu_time: Duration,
    pub checkpoint_cpu_time: Duration,
    /// That number in the last status sent, and in the one before, which the client has read.
    checkpoint_sent: Duration,
    checkpoint_read: Duration,
    pub fraction_done: f64,
    pub want_network: bool,
    /// Cumulative floating-point and integer operations.
    pub operations: Option<(f64, f64)>,
    /// Cumulative bytes sent and received.
    pub traffic: Option<(u64, u64)>,
    /// Whether a status is due whatever the time.
    pub urgent: bool,
    pub new_trickle: bool,
    pub new_upload: bool,
    pub graphics: Vec<String>,
}

impl Report {
    pub fn new(init: &InitData) -> Report {
        Report {
            other_cpu_time: init.wu_cpu_time,
            checkpoint_cpu_time: init.wu_cpu_time,
            checkpoint_sent: init.wu_cpu_time,
            checkpoint_read: init.wu_cpu_time,
            fraction_done: init.fraction_done_range.0,
            want_network: false,
            operations: None,
            traffic: None,
            urgent: false,
            new_trickle: false,
            new_upload: false,
            graphics: Vec::new(),
        }
    }

    pub fn cpu_time(&self) -> Duration {
        self.other_cpu_time
            .saturating_add(crate::sys::cpu_time())
            .max(self.checkpoint_cpu_time)
    }

    /// The client sees a checkpoint only as a change in this number, so it changes even if the CPU
    /// clock has not.
    pub fn note_checkpoint(&mut self) {
        let least = self
            .checkpoint_cpu_time
            .saturating_add(Duration::from_micros(2));
        self.checkpoint_cpu_time = self.cpu_time().max(least);
        self.urgent = true;
    }

    pub fn send_status(&mut self, segment: &Segment) -> bool {
        let mut status = String::new();
        let mut line = |name: &str, value: String| status += &format!("<{name}>{value}</{name}>\n");
        line(
            "current_cpu_time",
            format!("{:.6}", self.cpu_time().as_secs_f64()),
        );
        line(
            "checkpoint_cpu_time",
            format!("{:.6}", self.checkpoint_cpu_time.as_secs_f64()),
        );
        line("fraction_done", format!("{:.9}", self.fraction_done));
        if self.want_network {
            line("want_network", "1".into());
        }
        if let Some((floating, integer)) = self.operations {
            line("fpops_cumulative", format!("{floating:e}"));
            line("intops_cumulative", format!("{integer:e}"));
        }
        if let Some((sent, received)) = self.traffic {
            line("bytes_sent", sent.to_string());
            line("bytes_received", received.to_string());
        }
        let sent = segment.send(Channel::Status, &status);
        if sent {
            self.urgent = false;
            self.checkpoint_read = self.checkpoint_sent;
            self.checkpoint_sent = self.checkpoint_cpu_time;
        }
        sent
    }

    /// Whether the client has yet to read of the last checkpoint.
    pub fn has_unread_checkpoint(&self, segment: &Segment) -> bool {
        let read = match segment.is_full(Channel::Status) {
            true => self.checkpoint_read,
            false => self.checkpoint_sent,
        };
        read != self.checkpoint_cpu_time
    }

    /// Sends what there is room for of the other news, and says whether all has gone.
    pub fn send_notes(&mut self, segment: &Segment) -> bool {
        if self
            .graphics
            .first()
            .is_some_and(|note| segment.send(Channel::Graphics, note))
        {
            self.graphics.remove(0);
        }
        let note = match (self.new_trickle, self.new_upload) {
            (false, false) => return true,
            (true, false) => "<have_new_trickle_up/>\n",
            (false, true) => "<have_new_upload_file/>\n",
            (true, true) => "<have_new_trickle_up/>\n<have_new_upload_file/>\n",
        };
        let sent = segment.send(Channel::TrickleUp, note);
        if sent {
            (self.new_trickle, self.new_upload) = (false, false);
        }
        sent
    }
}
