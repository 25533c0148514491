//! The campaign's record: a file of events, one line of JSON each, that only grows.
//!
//! An event counts once its line end is on the disk. A line without one was cut short, and the next
//! writer removes it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pulsefold_support::files::CannotWrite;
use serde::{Deserialize, Serialize};

use super::beam::{Batch, Beam, Size, State};
use crate::deploy::joint_table::Pointing;

const VERSION: u32 = 1;

/// One line of the journal. Times are in seconds since 1970.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first line.
    Version(u32),
    /// The options of the beams that are added next.
    Options(Vec<String>),
    Added {
        files: Vec<String>,
        size: Size,
    },
    Split {
        beam: usize,
        time: u64,
        size: Size,
        batch: Batch,
    },
    /// The size of the joint table before a beam's rows are added, or `None` once such rows have
    /// been taken back.
    TableBytes(Option<u64>),
    Merged {
        beam: usize,
        time: u64,
        candidates: usize,
        pointing: Pointing,
    },
    Failed {
        beam: usize,
        why: String,
        results: usize,
    },
    Freed {
        beam: usize,
    },
    Dropped {
        beam: usize,
    },
    /// The beam waits again, after it failed or its split was damaged.
    Retried {
        beam: usize,
    },
}

/// What the events so far add up to.
#[derive(Default)]
pub struct Record {
    /// In the order of their numbers.
    pub beams: Vec<Beam>,
    /// Where the joint table ends without the rows of a beam whose merge was interrupted.
    pub table_bytes: Option<u64>,
    /// When the first beam was split after the campaign last had nothing to do.
    pub busy_since: Option<u64>,
    /// The beams that are waiting or running.
    unfinished: usize,
    options: Arc<[String]>,
}

impl Record {
    fn apply(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Version(version) => ensure!(
                version == VERSION,
                "it has format {version}, and this pulsefold reads format {VERSION}"
            ),
            Event::Options(words) => self.options = words.into(),
            Event::Added { files, size } => {
                self.take_on();
                self.beams.push(Beam {
                    number: self.beams.len() + 1,
                    files,
                    options: Arc::clone(&self.options),
                    size,
                    batch: None,
                    state: State::Waiting,
                    holds_data: false,
                });
            }
            Event::Split {
                beam,
                time,
                size,
                batch,
            } => {
                self.busy_since.get_or_insert(time);
                let beam = self.beam(beam)?;
                ensure!(beam.state == State::Waiting, "the beam was not waiting");
                (beam.state, beam.size) = (State::Running, size);
                (beam.batch, beam.holds_data) = (Some(batch), true);
            }
            Event::TableBytes(size) => self.table_bytes = size,
            Event::Merged {
                beam,
                time,
                candidates,
                pointing,
            } => {
                self.table_bytes = None;
                self.end(
                    beam,
                    State::Done {
                        time,
                        candidates,
                        pointing,
                    },
                )?;
            }
            Event::Dropped { beam } => self.end(beam, State::Dropped)?,
            Event::Failed { beam, why, results } => {
                self.end(beam, State::Failed { why, results })?
            }
            Event::Freed { beam } => self.beam(beam)?.holds_data = false,
            Event::Retried { beam } => {
                let beam = self.beam(beam)?;
                let had_ended = !beam.is_unfinished();
                beam.state = State::Waiting;
                if had_ended {
                    self.take_on();
                }
            }
        }
        Ok(())
    }

    fn beam(&mut self, number: usize) -> Result<&mut Beam> {
        let beam = self.beams.get_mut(number.wrapping_sub(1));
        beam.with_context(|| format!("there is no beam {number}"))
    }

    fn take_on(&mut self) {
        if self.unfinished == 0 {
            self.busy_since = None;
        }
        self.unfinished += 1;
    }

    fn end(&mut self, number: usize, state: State) -> Result<()> {
        let beam = self.beam(number)?;
        let was_unfinished = beam.is_unfinished();
        (beam.state, beam.holds_data) = (state, true);
        self.unfinished -= usize::from(was_unfinished);
        Ok(())
    }
}

/// The journal, as far as it has been read.
pub struct Journal {
    path: PathBuf,
    pub record: Record,
    /// The whole lines that are in `record`, and their size.
    lines: usize,
    bytes: u64,
}

impl Journal {
    /// Reads the journal at `path`. A missing one is empty.
    pub fn read(path: &Path) -> Result<Journal> {
        let mut journal = Journal {
            path: path.to_owned(),
            record: Record::default(),
            lines: 0,
            bytes: 0,
        };
        journal.refresh()?;
        Ok(journal)
    }

    /// Reads what other processes have added.
    pub fn refresh(&mut self) -> Result<()> {
        if self.bytes == 0 && !self.path.exists() {
            return Ok(());
        }
        let unreadable = format!("cannot read {}", self.path.display());
        let file = File::open(&self.path).and_then(|file| file.lock_shared().map(|()| file));
        self.catch_up(&mut file.context(unreadable)?)
    }

    /// Adds one event.
    pub fn write(&mut self, event: Event) -> Result<()> {
        self.write_with(|_| Ok(vec![event]))
    }

    /// Adds the events that `decide` makes of the latest record. No other writer comes between.
    pub fn write_with(&mut self, decide: impl FnOnce(&Record) -> Result<Vec<Event>>) -> Result<()> {
        let unwritable = CannotWrite(self.path.clone());
        let file = (File::options().read(true).append(true).create(true)).open(&self.path);
        let locked = file.and_then(|file| file.lock().map(|()| file));
        let mut file = locked.with_context(|| unwritable.to_string())?;
        self.catch_up(&mut file)?;
        let first = (self.bytes == 0).then_some(Event::Version(VERSION));
        let mut text = Vec::new();
        for event in first.into_iter().chain(decide(&self.record)?) {
            serde_json::to_writer(&mut text, &event)?;
            text.push(b'\n');
        }
        let written = (file.set_len(self.bytes))
            .and_then(|()| file.write_all(&text))
            .and_then(|()| file.sync_data());
        (written.inspect_err(|_| drop(file.set_len(self.bytes)))).context(unwritable)?;
        self.catch_up(&mut file)
    }

    fn catch_up(&mut self, file: &mut File) -> Result<()> {
        let path = self.path.display();
        ensure!(
            file.metadata()?.len() >= self.bytes,
            "{path} has become shorter while in use"
        );
        let mut text = Vec::new();
        (file.seek(SeekFrom::Start(self.bytes)))
            .and_then(|_| file.read_to_end(&mut text))
            .with_context(|| format!("cannot read {path}"))?;
        let lines = text.split_inclusive(|byte| *byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            let event = serde_json::from_slice(line).map_err(Into::into);
            (event.and_then(|event| self.record.apply(event)))
                .with_context(|| format!("cannot use line {} of {path}", self.lines + 1))?;
            self.lines += 1;
            self.bytes += line.len() as u64;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn added(file: &str) -> Event {
        Event::Added {
            files: vec![file.into()],
            size: Size { tasks: 2, bytes: 9 },
        }
    }

    #[test]
    fn a_journal_that_is_cut_anywhere_keeps_its_whole_lines_and_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let mut journal = Journal::read(&path).unwrap();
        for file in ["a\n\"é", "b"] {
            journal.write(added(file)).unwrap();
        }
        let whole = fs::read(&path).unwrap();
        for len in 0..=whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            Journal::read(&path).unwrap().write(added("c")).unwrap();
            let beams = Journal::read(&path).unwrap().record.beams;
            let files: Vec<_> = beams.iter().map(Beam::file).collect();
            let lines = whole[..len].iter().filter(|byte| **byte == b'\n').count();
            assert_eq!(
                files,
                [&["a\n\"é", "b"][..lines.max(1) - 1], &["c"]].concat()
            );
        }
    }

    #[test]
    fn a_damaged_or_newer_journal_is_refused_by_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (text, cause) in [
            ("{\"version\":2}\n", "it has format 2"),
            (
                "{\"version\":1}\n{\"freed\":{\"beam\":0}}\n",
                "there is no beam 0",
            ),
            ("{\"version\":1}\n\0\0\n", "line 2"),
        ] {
            fs::write(&file, text).unwrap();
            let error = format!("{:#}", Journal::read(file.path()).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }
}
