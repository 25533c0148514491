//! The monitor: the thread that exchanges messages with the client.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::channel::{Channel, TICK};
use crate::shared::Shared;
use crate::sys::Segment;
use crate::watchdog::{Host, Watchdog};
use crate::{Event, Exit, Heartbeat, InitData, Section, State, Stop, names};

/// How often a running task sends its status.
const STATUS_PERIOD: Duration = Duration::from_secs(1);
/// How often `init_data.xml` is looked at for a change that was not announced.
const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// How many ticks to go on trying to read an `init_data.xml` that the client is still writing.
const REREAD_ATTEMPTS: u32 = 200;

/// The application's callback for events.
pub(crate) type Listener = Box<dyn FnMut(Event) + Send>;

pub(crate) struct Monitor {
    shared: Arc<Shared>,
    listener: Listener,
    watchdog: Watchdog<Host>,
    stop_deadline: Option<Duration>,
    /// The state that the listener was last told of.
    announced: State,
    /// How long a stop has been in effect.
    stopping_for: Duration,
    since_status: Duration,
    /// How many more times to try reading a changed `init_data.xml`.
    reread_attempts: u32,
    since_look: Duration,
    /// The date and size of `init_data.xml` when it was last read, and at the last look.
    read_stamp: Option<Stamp>,
    seen_stamp: Option<Stamp>,
}

type Stamp = (SystemTime, u64);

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
            since_look: Duration::ZERO,
            read_stamp: None,
            seen_stamp: None,
        }
    }

    /// Serves the channels once a tick until the task ends.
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

    /// Acts on the client's messages, and lets the watchdog judge whether the client is alive.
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
                self.take_init_data(init);
            }
        }
        self.since_look += elapsed;
        if self.since_look >= LOOK_PERIOD {
            self.since_look = Duration::ZERO;
            self.look_at_init_data();
        }

        let heartbeat = segment.receive(Channel::Heartbeat).map(Section::new);
        if let Some(message) = &heartbeat {
            let new = Heartbeat::parse(message);
            let old = self.shared.lock().heartbeat.replace(new);
            if new.turn != old.unwrap_or_default().turn {
                (self.listener)(Event::Turn(new.turn));
            }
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

    /// Takes up an `init_data.xml` that has changed and then stayed the same for one look. When the
    /// project's preferences change, the client rewrites that file and sends no message.
    fn look_at_init_data(&mut self) {
        let file = self.shared.slot.join(names::INIT_DATA).metadata().ok();
        let stamp = file.and_then(|file| Some((file.modified().ok()?, file.len())));
        if std::mem::replace(&mut self.seen_stamp, stamp) != stamp || self.read_stamp == stamp {
            return;
        }
        let Ok(init) = InitData::read(&self.shared.slot) else {
            return;
        };
        self.read_stamp = stamp;
        let old = Arc::clone(&self.shared.lock().init);
        // A file that names another client is for the task's next run.
        if init != *old && init.client_pid == old.client_pid {
            self.take_init_data(init);
        }
    }

    fn take_init_data(&mut self, init: InitData) {
        self.shared.lock().init = Arc::new(init);
        (self.listener)(Event::InitDataChanged);
    }

    /// Tells the listener if the state in effect has changed.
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

    /// Sends a status if one is due, and any other news.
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

    /// Ends the process if the application has ignored a stop for longer than its deadline.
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
