//! Noticing a driver call that never returns.
//!
//! A queue polls, so it notices work that never ends. It cannot notice that one of its own calls is
//! stuck, so a separate thread watches the calls go in and out of the driver.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::fault::Fault;
use crate::settings::deadline;

/// How many calls to the driver have begun. While this rises, the driver is answering.
static ENTERED: AtomicU64 = AtomicU64::new(0);
/// How many ordinary calls are in progress.
static INSIDE: AtomicU64 = AtomicU64::new(0);
/// How many calls are in progress that may rightly take long.
static INSIDE_SLOW: AtomicU64 = AtomicU64::new(0);

/// How many times longer than other calls a compiler or a driver's start may take.
const SLOW: u32 = 20;

/// How long a device may show no progress before it counts as hung: 30 s, or
/// `PULSEFOLD_HANG_SECONDS`.
pub fn patience() -> Duration {
    deadline("PULSEFOLD_HANG_SECONDS", 30.0)
}

/// Marks this thread as inside the driver while it lives.
pub(crate) struct InDriver(&'static AtomicU64);

impl InDriver {
    /// For a call that should return at once.
    pub fn quick() -> InDriver {
        InDriver::enter(&INSIDE)
    }

    /// For a call that may compile a kernel or start the driver.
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
    // Time is counted in ticks and not by the clock, so that a stopped process or a sleeping
    // computer is not taken for a hang.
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
