//! One observation of a campaign.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::deploy::joint_table::Pointing;
use crate::deploy::server::sticky::beam_label;

/// The most characters of a file's name that go into a beam's name.
const NAME_LETTERS: usize = 40;

/// An observation with its search options, and how far it is.
#[derive(Clone, Debug)]
pub struct Beam {
    /// Its place in the campaign, from 1.
    pub number: usize,
    /// Absolute paths.
    pub files: Vec<String>,
    /// The options of `split`, as words of a command line.
    pub options: Arc<[String]>,
    /// As forecast from the headers, and as it is once the beam has been split.
    pub size: Size,
    /// Its latest split.
    pub batch: Option<Batch>,
    pub state: State,
    /// Whether any of its data may be on the server's disk.
    pub holds_data: bool,
}

/// What a beam asks of the server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub tasks: usize,
    /// The size of its data files together.
    pub bytes: u64,
}

/// A beam's split, as BOINC knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// The split's name.
    pub name: String,
    /// The id of BOINC's batch.
    pub id: u64,
    /// Work units up to this id are from before the beam was retried, and count as no attempts.
    pub after: u64,
}

/// How far a beam is.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// It has not been split.
    Waiting,
    /// Its tasks are with BOINC.
    Running,
    /// It cannot be finished, for this reason. `results` of its tasks are kept for a retry.
    Failed { why: String, results: usize },
    /// The operator no longer wants it.
    Dropped,
    /// It was merged at this time, in seconds since 1970.
    Done {
        time: u64,
        candidates: usize,
        pointing: Pointing,
    },
}

impl Beam {
    /// Whether it is waiting or running.
    pub fn is_unfinished(&self) -> bool {
        matches!(self.state, State::Waiting | State::Running)
    }

    /// Its first file, by which people know it.
    pub fn file(&self) -> &str {
        self.files.first().map_or("", String::as_str)
    }

    /// Its number and its file's name, for its folders and its tasks.
    pub fn name(&self) -> String {
        let stem = Path::new(self.file()).file_stem().unwrap_or_default();
        let safe = |letter: char| match letter.is_ascii_alphanumeric() || "+-.".contains(letter) {
            true => letter,
            false => '_',
        };
        let stem = stem.to_string_lossy();
        let stem: String = stem.chars().take(NAME_LETTERS).map(safe).collect();
        format!("{}-{stem}", beam_label(self.number))
    }
}
