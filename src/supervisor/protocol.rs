//! What a supervisor and its worker say to each other: one line of JSON for each message.

use std::ffi::OsString;

use anyhow::Result;
use pulsefold_core::CheckedJob;
use pulsefold_core::result::TrialResult;
use pulsefold_engine::{Timings, TrialState};
use pulsefold_input::Data;
use pulsefold_opencl::Compilation;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::runner::{Portion, Target};

/// The byte that begins every message. It tells a message from whatever a library printed on the
/// worker's standard output before the worker could redirect that.
const MARK: u8 = 0x1e;

/// A message from the supervisor to a worker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Comes first, with the name of a `log::LevelFilter`. Answered by [`Report::Ready`].
    Open(Box<Target>, String),
    /// May come next, with a job whose samples are still being read.
    Rehearse(Box<CheckedJob>),
    /// Comes before any assignment.
    Load {
        job: Box<CheckedJob>,
        data: Data,
        chunk_seconds: f64,
    },
    /// Answered by [`Report::Idle`].
    Assign(Assignment),
    Suspend,
    Resume,
}

/// The work that a worker is given at one time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Assignment {
    /// Finish these trials, each from its state.
    Trials(Portion),
    /// Write the periodogram of the first trial to this file.
    Periodogram(OsString),
}

/// A message from a worker to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The engine is open, and that took this many seconds.
    Ready(f64),
    /// Sent ten times a second, to show that the worker is alive.
    Beat {
        cpu_seconds: f64,
    },
    /// The driver's compiler is starting on this program, or has returned.
    Compiling(Option<Compilation>),
    Advanced(usize, TrialState),
    Finished(usize, TrialResult),
    /// A trial has passed its audit.
    Audited,
    /// The assignment is done.
    Idle(Timings),
    /// The name of a `log::Level`, and the text.
    Log(String, String),
    /// The worker has failed for this cause, and is about to end.
    Failed(Blame, String),
}

/// What a failure is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Blame {
    /// Another worker may do better, and the driver may have been reset.
    Device,
    /// As `Device`, and what the worker has delivered may be wrong too.
    WrongAnswer,
    /// Another worker may do better, and nothing was reset: the device would not even start.
    Setup,
    /// The driver's compiler crashed, which resets nothing. Simpler kernels may compile.
    Compiler,
    /// Even the simplest kernels are wrong from the start, or crash the compiler.
    Driver,
    /// The system would not give the worker a process or its threads.
    System,
    /// The device is sound, but too small for the job.
    Size,
    /// No worker will do better.
    Job,
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = vec![MARK];
    serde_json::to_writer(&mut line, message)?;
    line.push(b'\n');
    Ok(line)
}

/// The message in `line`. Stray text is none, and so is a line that a dying writer cut short.
pub fn decode<T: DeserializeOwned>(line: &[u8]) -> Result<Option<T>> {
    match line.iter().rposition(|&byte| byte == MARK) {
        Some(at) if line.ends_with(b"\n") => Ok(Some(serde_json::from_slice(&line[at + 1..])?)),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_found_among_stray_text() {
        let line = encode(&Report::Log("WARN".into(), "a\n\u{1e}b".into())).unwrap();
        let found = decode(&[b"driver says \xff", &line[..]].concat()).unwrap();
        assert!(matches!(found, Some(Report::Log(_, text)) if text == "a\n\u{1e}b"));
        assert!(decode::<Report>(b"\"Ready\"\n").unwrap().is_none());
        assert!(decode::<Report>(&line[..9]).unwrap().is_none());
        assert!(decode::<Report>(b"\x1e{garbled\n").is_err());
    }
}
