//! What a supervisor and its worker say to each other: one line of JSON for each message.

use std::ffi::OsString;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Target;
use pulsefold_core::job::Job;
use pulsefold_core::result::TrialResult;
use pulsefold_engine::{Timings, TrialState};
use pulsefold_input::Data;

/// Begins every message, to tell it from what a library printed before the worker took its pipe.
const MARK: u8 = 0x1e;

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Comes first, with the name of a `log::LevelFilter`. Answered by [`Report::Ready`].
    Open(Box<Target>, String),
    /// Comes before any assignment.
    Load {
        job: Box<Job>,
        data: Data,
        unit_seconds: f64,
    },
    /// Answered by [`Report::Idle`].
    Assign(Assignment),
    Suspend,
    Resume,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Assignment {
    Trials(Vec<(usize, TrialState)>),
    /// Write the periodogram of the first trial to this file.
    Periodogram(OsString),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The engine is open, and that took this many seconds.
    Ready(f64),
    /// A sign of life.
    Beat {
        cpu_seconds: f64,
    },
    Advanced(usize, TrialState),
    Finished(usize, TrialResult),
    /// A trial has passed its audit.
    Audited,
    Idle(Timings),
    /// The name of a `log::Level`, and the text.
    Log(String, String),
    /// The worker's last word.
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
