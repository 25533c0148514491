//! A result on disk, which is read a trial at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::Hash;
use pulsefold_core::result::{Heading, Reader, TrialResult, TrialResults};

use crate::exit::Exit;
use crate::runner::SharedFile;

/// An error that blames the result at `path`, with the exit code for an invalid result.
pub fn invalid(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    Exit::Invalid.error(format!("{} is not valid: {why:#}", path.display()))
}

/// A result that has been read to its end and was whole.
pub struct ResultFile {
    pub path: PathBuf,
    pub heading: Heading,
    checksum: Hash,
    /// The open file, unless it has been closed.
    file: Option<SharedFile>,
}

impl ResultFile {
    /// Reads a result of at most `limit` bytes. Bad contents make the result invalid. A failure to
    /// read the file is an ordinary error, because that is not the sender's fault.
    pub fn read(path: &Path, limit: u64) -> Result<ResultFile> {
        let unreadable = || format!("cannot read {}", path.display());
        let metadata = path.metadata().with_context(unreadable)?;
        if !metadata.is_file() {
            return Err(invalid(path, "it is not a plain file"));
        }
        let attempt = || {
            let file = SharedFile::new(File::open(path)?);
            ensure!(
                metadata.len() <= limit,
                "the file is larger than a result may be ({} MiB)",
                limit >> 20
            );
            let reader = Reader::new(io::Read::take(file.read_from(0), limit))?;
            Ok(ResultFile {
                path: path.to_owned(),
                heading: reader.heading(),
                checksum: reader.finish()?,
                file: Some(file),
            })
        };
        attempt().map_err(|error| match error.is::<io::Error>() {
            true => error.context(unreadable()),
            false => invalid(path, error),
        })
    }

    /// Reads only the first lines of a result.
    pub fn heading_of(path: &Path) -> Option<Heading> {
        let reader = Reader::new(BufReader::new(File::open(path).ok()?));
        reader.ok().map(|reader| reader.heading())
    }

    /// Closes the file, since a process may have only so many open. It is opened again by name.
    pub fn closed(self) -> ResultFile {
        ResultFile { file: None, ..self }
    }

    /// Opens the file again if it is the one at `path`, so that it can be read after it is replaced.
    pub fn hold_if_at(&mut self, path: &Path) -> Result<()> {
        if matches!((self.path.canonicalize(), path.canonicalize()), (Ok(a), Ok(b)) if a == b) {
            let file =
                File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            self.file = Some(SharedFile::new(file));
        }
        Ok(())
    }

    /// Says where two results first differ, or returns `None` if they are equal.
    pub fn difference(&self, other: &ResultFile) -> Result<Option<String>> {
        if self.checksum == other.checksum {
            return Ok(None);
        }
        if self.heading.work_unit != other.heading.work_unit {
            return Ok(Some("they answer different work units".into()));
        }
        let (mut ours, mut theirs) = (self.reader()?, other.reader()?);
        let first = self.heading.first_trial;
        for number in first..first + self.heading.trials {
            let one = ours.next_trial().with_context(|| self.changed())?;
            match one.zip(theirs.next_trial().with_context(|| other.changed())?) {
                Some((one, other)) if one == other => {}
                Some(_) => return Ok(Some(format!("trial {number} differs"))),
                None => break,
            }
        }
        Ok(Some("their trials or science versions differ".into()))
    }

    fn reader(&self) -> Result<Reader<Box<dyn BufRead + '_>>> {
        let attempt = || {
            let input: Box<dyn BufRead> = match &self.file {
                Some(file) => Box::new(file.read_from(0)),
                None => Box::new(BufReader::new(File::open(&self.path)?)),
            };
            let reader = Reader::new(input)?;
            ensure!(reader.heading() == self.heading, "it is another result");
            Ok(reader)
        };
        attempt().with_context(|| self.changed())
    }

    fn changed(&self) -> String {
        format!("{} changed while it was in use", self.path.display())
    }
}

impl TrialResults for ResultFile {
    fn for_each(&self, visit: &mut dyn FnMut(&TrialResult) -> Result<()>) -> Result<()> {
        let mut reader = self.reader()?;
        while let Some(trial) = reader.next_trial().with_context(|| self.changed())? {
            visit(&trial)?;
        }
        let checksum = reader.finish().with_context(|| self.changed())?;
        ensure!(checksum == self.checksum, self.changed());
        Ok(())
    }
}
