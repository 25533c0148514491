//! Passes the library's notes and warnings to Python's logger `pulsefold`.
//!
//! They wait in a queue until a Python thread collects them. The library's own threads therefore
//! never need the GIL, which one that outlives a cancelled search might ask for during shutdown.

use std::sync::{Mutex, PoisonError};

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

/// Each message, after its level as Python numbers it.
struct Queue(Mutex<Vec<(u8, String)>>);

static QUEUE: Queue = Queue(Mutex::new(Vec::new()));

impl Log for Queue {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("pulsefold")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let level = match record.level() {
                Level::Error => 40,
                Level::Warn => 30,
                Level::Info => 20,
                Level::Debug | Level::Trace => 10,
            };
            let entry = (level, record.args().to_string());
            (self.0.lock().unwrap_or_else(PoisonError::into_inner)).push(entry);
        }
    }

    fn flush(&self) {}
}

pub fn start() {
    if log::set_logger(&QUEUE).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

/// Logs the messages that are waiting.
pub fn deliver(py: Python) -> PyResult<()> {
    let waiting = std::mem::take(&mut *QUEUE.0.lock().unwrap_or_else(PoisonError::into_inner));
    for entry in waiting {
        let logger = (py.import("logging")?).call_method1("getLogger", ("pulsefold",))?;
        logger.call_method1("log", entry)?;
    }
    Ok(())
}
