//! Noticing a driver call that never returns.
//!
//! A queue notices work that never ends by itself, because it polls. It cannot notice that one of
//! its own calls is stuck, so a thread of the worker's watches the calls go in and out.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::fault::Fault;
use crate::settings::deadline;

static ENTERED: AtomicU64 = AtomicU64::new(0);
static INSIDE: AtomicU64 = AtomicU64::new(0);
static INSIDE_SLOW: AtomicU64 = AtomicU64::new(0);

/// How many times longer than other calls a compiler or a driver's start may take.
const SLOW: u32 = 20;

/// How long a device may show no progress.
pub fn patience() -> Duration {
    deadline("PULSEFOLD_HANG_SECONDS", 30.0)
}

/// Marks this thread as inside the driver while it lives.
pub(crate) struct InDriver(&'static AtomicU64);

impl InDriver {
    pub fn quick() -> InDriver {
        InDriver::enter(&INSIDE)
    }

    pub fn slow() -> InDriver {
        InDriver::enter(&INSIDE_SLOW)
    }

    fn enter(inside: &'static AtomicU64) -> InDriver {
        ENTERED.fetch_add(1, Relaxed);
        inside.fetch_add(1, Relaxed);
        InDriver(inside)
    }
}

impl Drop for InDriver {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Starts a thread that calls `on_hang` if a call to the driver does not return.
pub fn watch(on_hang: impl FnOnce(Fault) + Send + 'static) {
    // Counted in ticks, not by the clock, so that a stopped process or a sleeping host is no hang.
    const TICK: Duration = Duration::from_millis(250);
    let patience = patience();
    std::thread::spawn(move || {
        let (mut seen, mut stuck) = (0, Duration::ZERO);
        loop {
            std::thread::sleep(TICK);
            let slow = INSIDE_SLOW.load(Relaxed) > 0;
            let entered = ENTERED.load(Relaxed);
            if entered != seen || !slow && INSIDE.load(Relaxed) == 0 {
                (seen, stuck) = (entered, Duration::ZERO);
                continue;
            }
            stuck += TICK;
            if stuck > patience * if slow { SLOW } else { 1 } {
                let seconds = stuck.as_secs();
                return on_hang(Fault::Hang(format!(
                    "the driver has not answered for {seconds} s"
                )));
            }
        }
    });
}
