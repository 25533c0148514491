//! The entries of a checkpoint, and where in them each finished trial lies.
//!
//! An entry is some lines and then their checksum. That also covers the checksum line before them,
//! so an entry counts only in the place where it was written.

use std::io::{self, BufRead};
use std::ops::Range;

use anyhow::Result;
use pulsefold_core::result::{TrialResult, write_trial};
use rangemap::RangeMap;
use serde::Serialize;

use super::owner::checksum_line;

const STATE: &str = "state ";

/// Consecutive trials of one entry: the number of the first, and the byte at which it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub first: usize,
    pub offset: u64,
}

/// What must be remembered of some entries, to find their trials and to add another.
#[derive(Default)]
pub struct Index {
    pub runs: RangeMap<usize, Run>,
    /// The bytes of all the entries, and of their trials' lines alone.
    pub len: u64,
    pub trial_bytes: u64,
    /// The last checksum line.
    pub checksum: String,
}

/// Where the trials of one entry lie, with offsets from its start.
#[derive(Default)]
struct Layout {
    runs: Vec<(Range<usize>, u64)>,
    trial_bytes: u64,
}

impl Layout {
    fn add(&mut self, trial: usize, offset: u64) {
        match self.runs.last_mut() {
            Some((trials, _)) if trials.end == trial => trials.end += 1,
            _ => self.runs.push((trial..trial + 1, offset)),
        }
    }
}

/// An entry that is being made. Its trials come first.
#[derive(Default)]
pub struct Entry {
    pub text: String,
    layout: Layout,
}

impl Entry {
    /// The entry that starts a file.
    pub fn of_heading(text: &str) -> Entry {
        Entry {
            text: text.to_owned(),
            ..Entry::default()
        }
    }

    pub fn add_trial(&mut self, number: usize, trial: &TrialResult) {
        self.layout.add(number, self.text.len() as u64);
        write_trial(&mut self.text, number, trial);
        self.layout.trial_bytes = self.text.len() as u64;
    }

    /// Adds the line that replaces any earlier one of its kind.
    pub fn add_state(&mut self, state: &impl Serialize) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.extend(STATE.as_bytes());
        serde_json::to_writer(&mut bytes, state)?;
        bytes.push(b'\n');
        self.text = String::from_utf8(bytes)?;
        Ok(())
    }
}

/// What a file holds, up to its last sound entry.
pub struct Scan {
    pub index: Index,
    /// The JSON of the last state.
    pub state: Option<Vec<u8>>,
    /// Whether a whole entry with a wrong checksum follows. A kill leaves only part of one.
    pub is_damaged: bool,
}

impl Index {
    /// Ends `entry` with its checksum and passes it to `write`. It is entered only if that works.
    pub fn append(
        &mut self,
        mut entry: Entry,
        write: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let checksum = checksum_line(self.hasher().update(entry.text.as_bytes()));
        entry.text += &checksum;
        write(entry.text.as_bytes())?;
        self.enter(entry.layout, entry.text.len() as u64, checksum);
        Ok(())
    }

    /// A hasher that is ready for the lines of the next entry.
    fn hasher(&self) -> blake3::Hasher {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.checksum.as_bytes());
        hasher
    }

    fn enter(&mut self, layout: Layout, len: u64, checksum: String) {
        for (trials, offset) in layout.runs {
            let (first, offset) = (trials.start, self.len + offset);
            self.runs.insert(trials, Run { first, offset });
        }
        self.len += len;
        self.trial_bytes += layout.trial_bytes;
        self.checksum = checksum;
    }

    /// Reads entries until one is cut short or wrong.
    pub fn scan(mut input: impl BufRead) -> io::Result<Scan> {
        let (mut index, mut state) = (Index::default(), None);
        let (mut text, mut layout, mut state_at) = (Vec::new(), Layout::default(), None);
        let is_damaged = loop {
            let start = text.len();
            input.read_until(b'\n', &mut text)?;
            let (before, line) = text.split_at(start);
            if !line.ends_with(b"\n") {
                break false;
            }
            if line.starts_with(b"checksum ") {
                let checksum = checksum_line(index.hasher().update(before));
                if line != checksum.as_bytes() {
                    break true;
                }
                index.enter(std::mem::take(&mut layout), text.len() as u64, checksum);
                if let Some(at) = state_at.take() {
                    state = Some(text[at..start].to_vec());
                }
                text.clear();
            } else if line.starts_with(STATE.as_bytes()) {
                state_at = Some(start + STATE.len());
            } else if let Some(trial) = trial_number(line) {
                layout.add(trial, start as u64);
                layout.trial_bytes = text.len() as u64;
            } else if ["peak ", "pulse ", "piece "]
                .iter()
                .any(|word| line.starts_with(word.as_bytes()))
            {
                layout.trial_bytes = text.len() as u64;
            }
        };
        Ok(Scan {
            index,
            state,
            is_damaged,
        })
    }
}

fn trial_number(line: &[u8]) -> Option<usize> {
    let mut words = line.strip_prefix(b"trial ")?.split(|&byte| byte == b' ');
    let number = str::from_utf8(words.next()?).ok()?.parse().ok();
    number.filter(|&number| number < usize::MAX)
}
