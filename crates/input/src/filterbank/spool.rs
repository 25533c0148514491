//! The spool: the prepared filterbank, in the form of a task's `data` file.

use std::fs::File;
use std::ops::{AddAssign, Range};
use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::CannotWrite;
use rayon::prelude::*;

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

/// The most bytes at whose multiples in the file a write starts and ends. The system takes such
/// writes several times faster than others.
const ALIGNMENT: usize = 1 << 16;
/// The threads that write. A file takes one write at a time, so the others only gather their bytes.
const WRITERS: usize = 4;

/// The size of a tile: the samples of all channels that one thread makes at a time. It fits a
/// core's cache.
const TILE_BYTES: usize = 1 << 18;
/// The size of the tiles that are made in one round. Two rounds are in memory at once, because one
/// is written while the next is being made.
const ROUND_BYTES: usize = 64 << 20;

/// A spool that is being written.
pub struct SpoolFile<'a> {
    file: File,
    path: &'a Path,
    plan: &'a FilterbankPlan,
    /// For each stored channel, the latest bytes, which wait for those that follow them.
    waiting: Vec<Vec<u8>>,
}

impl<'a> SpoolFile<'a> {
    /// Starts the file `path`, for `nchans` stored channels.
    pub fn create(path: &'a Path, plan: &'a FilterbankPlan, nchans: usize) -> Result<Self> {
        let spool = SpoolFile {
            file: File::create(path).with_context(|| CannotWrite(path.to_owned()))?,
            path,
            plan,
            waiting: vec![Vec::new(); nchans],
        };
        allocate(&spool.file, spool.start_of(nchans));
        spool.write_bytes(0, DATA_MAGIC)?;
        Ok(spool)
    }

    /// Writes all the tiles that `tile` makes of runs of stored samples, on the current rayon pool.
    /// Whatever else it returns goes to `gather`, in order of time.
    pub fn write_all<T: Send>(
        mut self,
        cancel: &CancelFlag,
        tile: impl Fn(Range<usize>) -> Result<(Vec<u8>, T)> + Sync,
        mut gather: impl FnMut(T),
    ) -> Result<()> {
        let (nsamples, nchans) = (self.plan.nsamples(), self.plan.wanted.len());
        let tile_len = (TILE_BYTES / nchans)
            .min(nsamples / 64)
            .min(4096)
            .next_multiple_of(8)
            .max(16);
        let round_len = tile_len * (ROUND_BYTES / (tile_len * nchans)).max(1);
        let make = |start: usize| -> Result<Vec<(Vec<u8>, T)>> {
            let starts = (start.min(nsamples)..nsamples.min(start + round_len))
                .into_par_iter()
                .step_by(tile_len);
            (starts.map(|first| tile(first..nsamples.min(first + tile_len)))).collect()
        };
        let mut ready = make(0)?;
        for start in (0..nsamples).step_by(round_len) {
            let (tiles, others): (Vec<_>, Vec<_>) = ready.into_iter().unzip();
            others.into_iter().for_each(&mut gather);
            let store = || self.write(start, &tiles, cancel);
            let (written, next) = rayon::join(store, || make(start + round_len));
            written?;
            ready = next?;
        }
        Ok(())
    }

    /// Takes `tiles`, which follow one another from the stored sample `start` on, and those that it
    /// was given last. All have been written once it has the last.
    pub fn write(&mut self, start: usize, tiles: &[Vec<u8>], cancel: &CancelFlag) -> Result<()> {
        if tiles.is_empty() {
            return Ok(());
        }
        let mut all = std::mem::take(&mut self.waiting);
        let nchans = all.len();
        let given = tiles.iter().map(Vec::len).sum::<usize>() / nchans;
        let alignment = ALIGNMENT.min(1 << given.ilog2()) as u64;
        let write = |run: &mut Vec<u8>, (channel, waiting): (usize, &mut Vec<u8>)| {
            cancel.check()?;
            run.clone_from(waiting);
            for tile in tiles {
                let length = tile.len() / nchans;
                run.extend_from_slice(&tile[length * channel..][..length]);
            }
            let end = self.start_of(channel) + (self.plan.packed_len(start) + given) as u64;
            let is_last = end == self.start_of(channel + 1);
            let left = if is_last { 0 } else { end % alignment };
            let (now, later) = run.split_at(run.len() - left as usize);
            *waiting = later.to_vec();
            self.write_bytes(end - run.len() as u64, now)
        };
        let channels = all.par_iter_mut().enumerate();
        (channels.with_min_len(nchans.div_ceil(WRITERS))).try_for_each_init(Vec::new, write)?;
        self.waiting = all;
        Ok(())
    }

    /// Sets every byte of the stored channel `channel` to `byte`.
    pub fn fill(&self, channel: usize, byte: u8, cancel: &CancelFlag) -> Result<()> {
        let length = self.plan.packed_len(self.plan.nsamples());
        let piece = vec![byte; PIECE.min(length)];
        (0..length).step_by(PIECE).try_for_each(|at| {
            cancel.check()?;
            self.write_bytes(
                self.start_of(channel) + at as u64,
                &piece[..PIECE.min(length - at)],
            )
        })
    }

    /// The byte of the file at which the stored channel `channel` starts.
    fn start_of(&self, channel: usize) -> u64 {
        let length = self.plan.packed_len(self.plan.nsamples());
        DATA_MAGIC.len() as u64 + channel as u64 * length as u64
    }

    fn write_bytes(&self, at: u64, bytes: &[u8]) -> Result<()> {
        write_at(&self.file, at, bytes).with_context(|| CannotWrite(self.path.to_owned()))
    }
}

/// Asks Linux for the file's `bytes` all at once, which makes each write quicker. If it refuses, the
/// writes will find out whether that matters.
fn allocate(file: &File, bytes: u64) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the call touches no memory.
    unsafe {
        libc::fallocate(
            std::os::fd::AsRawFd::as_raw_fd(file),
            0,
            0,
            bytes as libc::off_t,
        );
    }
    let _ = (file, bytes);
}
