//! Tests of the way from files to a job and its samples. Those that run the program and read its
//! messages are in the repository's `tests/input`.

mod cleaning;
mod dropouts;
mod filterbanks;
#[path = "../../../../tests/input/fixtures.rs"]
mod fixtures;
#[cfg(target_os = "linux")]
mod fuzz;
mod ladder;
mod memory;
mod published;
mod reading;
mod requests;
mod series;
mod thresholds;

use std::path::PathBuf;

use anyhow::Result;
use pulsefold_core::job::{Filterbank, Input, Job};
use pulsefold_core::{CheckedJob, Science};
use pulsefold_support::cancel::CancelFlag;

use crate::{Data, Flags, Outline, Request};

/// A temporary folder for a test's files.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    /// Writes files with these contents, and returns a search of them in science 1 that does not
    /// downsample 1 ms samples.
    fn request(&self, files: &[Vec<u8>]) -> Request {
        let write = |(index, bytes)| self.write(&format!("{index}.in"), bytes);
        Request {
            files: files.iter().enumerate().map(write).collect(),
            science: Some(Science::One),
            dm: Some("0:20:10".parse().unwrap()),
            flags: Flags {
                period_min: Some(0.032),
                period_max: Some(0.064),
                bins_min: Some(16),
                bins_max: Some(18),
                ..Flags::default()
            },
            ..Request::default()
        }
    }

    fn load(&self, request: &Request) -> Result<(CheckedJob, Data)> {
        Outline::new(request)?.load(&self.path("spool"), &CancelFlag::default())
    }
}

fn filterbank_of(job: &Job) -> &Filterbank {
    match &job.input {
        Input::Filterbank(filterbank) => filterbank,
        Input::Series(_) => panic!("not a filterbank"),
    }
}

fn samples(job: &Job, data: &Data, series: usize) -> Vec<i32> {
    let mut samples = vec![0; job.shape(series).nsamples];
    data.read_series(job, series, &mut samples).unwrap();
    samples
}

fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
        .install(work)
}

fn mean_and_deviation<T: Copy + Into<f64>>(values: &[T]) -> (f64, f64) {
    let mean = values.iter().map(|&x| x.into()).sum::<f64>() / values.len() as f64;
    let squares: f64 = values
        .iter()
        .map(|&x| (x.into() - mean) * (x.into() - mean))
        .sum();
    (mean, (squares / values.len() as f64).sqrt())
}
