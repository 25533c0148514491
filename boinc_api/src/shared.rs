//! The state that the application's threads share with the monitor thread.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::control::Control;
use crate::report::Report;
use crate::sys::Segment;
use crate::{Heartbeat, InitData, State};

/// Where this crate's log lines go.
pub(crate) type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// What the application's threads and the monitor have in common.
pub(crate) struct Shared {
    pub slot: PathBuf,
    /// Whether a client started the process, even if it cannot be reached.
    pub launched: bool,
    /// The memory shared with the client, or `None` in a standalone run.
    pub segment: Option<Segment>,
    pub log: Log,
    /// Held while a trickle's file is written or read.
    pub trickling: Mutex<()>,
    inner: Mutex<Inner>,
    /// Whether the state is `Running`, so that the usual poll takes no lock.
    pub running: AtomicBool,
    /// Notified whenever the state in effect changes.
    pub changed: Condvar,
}

/// The part of [`Shared`] that its lock guards.
pub(crate) struct Inner {
    pub init: Arc<InitData>,
    pub control: Control,
    pub report: Report,
    pub heartbeat: Option<Heartbeat>,
    /// Tells the monitor to return.
    pub closing: bool,
    pub last_checkpoint: Instant,
    pub least_checkpoint_period: Duration,
}

impl Shared {
    pub fn new(
        slot: PathBuf,
        launched: bool,
        init: InitData,
        segment: Option<Segment>,
        log: Log,
    ) -> Shared {
        let inner = Inner {
            report: Report::new(&init),
            init: Arc::new(init),
            control: Control::default(),
            heartbeat: None,
            closing: false,
            last_checkpoint: Instant::now(),
            least_checkpoint_period: Duration::ZERO,
        };
        Shared {
            slot,
            launched,
            segment,
            log,
            trickling: Mutex::new(()),
            inner: Mutex::new(inner),
            running: AtomicBool::new(true),
            changed: Condvar::new(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies `change` to the control state, and wakes the threads that wait in `Task::poll` if
    /// the state in effect has changed.
    pub fn control(&self, change: impl FnOnce(&mut Control)) {
        let mut inner = self.lock();
        let before = inner.control.state;
        change(&mut inner.control);
        if inner.control.state != before {
            self.running
                .store(inner.control.state == State::Running, Ordering::Relaxed);
            self.changed.notify_all();
        }
    }
}
