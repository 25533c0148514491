//! The standard error, which messages share with the progress bar.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::ProgressBar;
use log::{Level, Log, Metadata, Record};

use crate::run_options::words::set_verbosity;

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
static HELD: Mutex<Held> = Mutex::new(Held {
    is_holding: false,
    lines: String::new(),
});

/// The state of [`after_next_line`].
struct Held {
    is_holding: bool,
    lines: String,
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let ours = |name| metadata.target().starts_with(name);
        ours("pulsefold") || ours("boinc_api")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let label = match record.level() {
                Level::Error => "error",
                Level::Warn => "warning",
                Level::Info => "note",
                Level::Debug | Level::Trace => "debug",
            };
            line(&format!("{label}: {}", record.args()));
        }
    }

    fn flush(&self) {}
}

/// Installs the logger. Verbosity 0 shows errors, warnings and notes.
pub fn start(verbosity: i32) {
    let _ = log::set_logger(&Logger);
    set_verbosity(verbosity);
}

/// Runs `work`, and holds back what it logs until one other line has been written. Remarks on the
/// command line then follow the line that gives the science version.
pub fn after_next_line<T>(work: impl FnOnce() -> T) -> T {
    held().is_holding = true;
    let outcome = work();
    held().is_holding = false;
    outcome
}

fn held() -> MutexGuard<'static, Held> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes one line, whatever the verbosity. A full disk or a closed pipe loses only the line.
pub fn line(text: &str) {
    // A BOINC client sends this text in a CDATA section, which `]]>` would end, and stops at a NUL.
    let mut text = text.replace("]]>", "]] >").replace('\0', " ") + "\n";
    match &mut *held() {
        held if held.is_holding => return held.lines.push_str(&text),
        held => text += &std::mem::take(&mut held.lines),
    }
    let write = || drop(std::io::stderr().write_all(text.as_bytes()));
    match &*BAR.lock().unwrap_or_else(PoisonError::into_inner) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Names the progress bar that is on the screen, if any.
pub fn set_bar(bar: Option<ProgressBar>) {
    *BAR.lock().unwrap_or_else(PoisonError::into_inner) = bar;
}
