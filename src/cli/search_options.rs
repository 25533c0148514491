//! The options that define a job, shared by `search` and `split`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::input::Data;
use crate::job::Job;

#[derive(clap::Args, Debug)]
pub struct SearchOptions {
    /// Time series (.inf, .dat, .tim) or the files of one filterbank (.fil, .fits, .sf)
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl SearchOptions {
    /// The job as far as the headers tell, without reading the samples: its hashes are zero.
    pub fn outline(&self) -> Result<Job> {
        todo!()
    }

    /// Reads the files and makes the job. A filterbank is prepared into the new file `spool`,
    /// which is also its task `data`; the caller removes it. Uses the current rayon pool.
    pub fn load(&self, spool: &Path) -> Result<(Job, Data)> {
        todo!()
    }
}
