//! The spool: the prepared filterbank, in the form of a task's `data` file.

use std::fs::File;
use std::ops::AddAssign;
use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::CannotWrite;

use super::plan::FilterbankPlan;
use crate::data::DATA_MAGIC;
use crate::store::{PIECE, write_at};

/// Counts of the samples that could not be stored as they were.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The number of raw samples that were missing, or in a channel that is left out.
    pub missing: u64,
    /// The number of summed spectra that clipping blanked.
    pub clipped: u64,
    /// The number of stored samples that were limited to their range.
    pub saturated: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.missing += other.missing;
        self.clipped += other.clipped;
        self.saturated += other.saturated;
    }
}

/// A spool that is being written, by one thread at a time.
pub struct SpoolFile<'a> {
    file: File,
    path: &'a Path,
    plan: &'a FilterbankPlan,
    /// The number of stored channels.
    nchans: usize,
}

impl<'a> SpoolFile<'a> {
    /// Starts the file `path`, for `nchans` stored channels.
    pub fn create(path: &'a Path, plan: &'a FilterbankPlan, nchans: usize) -> Result<Self> {
        let file = File::create(path).with_context(|| CannotWrite(path.to_owned()))?;
        write_at(&file, 0, DATA_MAGIC).with_context(|| CannotWrite(path.to_owned()))?;
        Ok(SpoolFile {
            file,
            path,
            plan,
            nchans,
        })
    }

    /// Writes `tiles`, which follow one another from the stored sample `start` on.
    pub fn write(&self, start: usize, tiles: &[Vec<u8>], cancel: &CancelFlag) -> Result<()> {
        if tiles.is_empty() {
            return Ok(());
        }
        let mut run = Vec::new();
        (0..self.nchans).try_for_each(|channel| {
            cancel.check()?;
            run.clear();
            for tile in tiles {
                let length = tile.len() / self.nchans;
                run.extend_from_slice(&tile[length * channel..][..length]);
            }
            self.write_bytes(channel, self.plan.packed_len(start), &run)
        })
    }

    /// Sets every byte of the stored channel `channel` to `byte`.
    pub fn fill(&self, channel: usize, byte: u8, cancel: &CancelFlag) -> Result<()> {
        let length = self.plan.packed_len(self.plan.nsamples());
        let piece = vec![byte; PIECE.min(length)];
        (0..length).step_by(PIECE).try_for_each(|at| {
            cancel.check()?;
            self.write_bytes(channel, at, &piece[..PIECE.min(length - at)])
        })
    }

    /// Writes `bytes` into `channel`, from its byte `at` on.
    fn write_bytes(&self, channel: usize, at: usize, bytes: &[u8]) -> Result<()> {
        let at = DATA_MAGIC.len() + channel * self.plan.packed_len(self.plan.nsamples()) + at;
        write_at(&self.file, at as u64, bytes).with_context(|| CannotWrite(self.path.to_owned()))
    }
}
