//! From the user's files to a job and the samples that it searches.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::job::Job;

/// No quantised sample is larger in magnitude.
pub const SAMPLE_LIMIT: i32 = 1 << 23;

/// Where a job's samples lie: the user's own files, a prepared filterbank, or a task's `data`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {}

impl Data {
    /// The samples of `job` in a task's `data` file, checked against the job's hashes.
    pub fn open_task(job: &Job, path: &Path) -> Result<Data> {
        todo!()
    }

    /// Writes a task's `data` file for the series `series` of `job` (a filterbank is written whole).
    pub fn write_task(&self, job: &Job, series: Range<usize>, path: &Path) -> Result<()> {
        todo!()
    }

    /// Reads a stored series into `out`, which has its length: quantised, with gaps filled.
    /// Uses the current rayon pool.
    pub fn read_series(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()> {
        todo!()
    }

    /// Opens the prepared filterbank.
    pub fn channels(&self, job: &Job) -> Result<Channels> {
        todo!()
    }
}

/// An open prepared filterbank, which threads can share.
pub struct Channels {}

impl Channels {
    /// Fills `out` with the samples of `channel` from number `first` on, one to a byte.
    pub fn read(&self, channel: usize, first: usize, out: &mut [u8]) -> Result<()> {
        todo!()
    }
}
