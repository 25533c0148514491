//! Ctrl-C and its relatives, turned into a request to save and stop.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int) {
    CAUGHT.store(signal, Ordering::Relaxed);
    if signal == libc::SIGINT {
        // A second Ctrl-C ends the program at once.
        set(signal, libc::SIG_DFL);
    }
}

/// Sets what a signal does, and returns what it did.
fn set(signal: c_int, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the only handler passed here is `note`, which is async-signal-safe, as is this call.
    unsafe { libc::signal(signal, action) }
}

/// From now on, a signal that asks the program to end only makes [`caught`] true.
pub fn catch() {
    let handler = note as extern "C" fn(c_int) as libc::sighandler_t;
    set(libc::SIGINT, handler);
    set(libc::SIGTERM, handler);
    #[cfg(unix)]
    {
        if set(libc::SIGHUP, handler) == libc::SIG_IGN {
            // Started by `nohup`.
            set(libc::SIGHUP, libc::SIG_IGN);
        }
        // A limit on file size then fails a write as a full disk does.
        set(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// Counts the end of the standard input as such a signal. By closing it, a parent asks this process to
/// stop, on any system.
pub fn catch_end_of_input() {
    // Without the thread, only a signal stops this process.
    let _ = std::thread::Builder::new().spawn(|| {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        CAUGHT.store(libc::SIGTERM, Ordering::Relaxed);
    });
}

/// Whether such a signal has come.
pub fn caught() -> bool {
    CAUGHT.load(Ordering::Relaxed) != 0
}

/// Dies of the signal that was caught, if any. A BOINC client restarts a task that ends so, and
/// does not hold it against the task.
pub fn yield_to_caught() {
    if cfg!(unix) && caught() {
        let signal = CAUGHT.load(Ordering::Relaxed);
        set(signal, libc::SIG_DFL);
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(signal) };
    }
}

/// Makes a worker ignore those signals. Terminals and service managers signal every process of a
/// group, and a worker that died of that would look like a device failure.
pub fn leave_to_supervisor() {
    set(libc::SIGINT, libc::SIG_IGN);
    set(libc::SIGTERM, libc::SIG_IGN);
    #[cfg(unix)]
    set(libc::SIGHUP, libc::SIG_IGN);
}
