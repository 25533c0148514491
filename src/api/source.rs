//! What to search.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pulsefold_input::{InMemory, MemoryFilterbank, MemorySeries, Outline, Request};

use super::options::Options;
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::pipeline::saved_science;
use crate::runner::thread_pool;

/// The most threads that read headers. More would only wait for the disk.
const HEADER_THREADS: usize = 8;

/// The samples of one observation, in files or in memory. Nothing is read or checked until
/// [`Source::plan`]. Samples in memory give the same peaks as a file that holds them.
#[derive(Clone, Debug)]
pub struct Source(Origin);

#[derive(Clone, Debug)]
enum Origin {
    Files(Vec<PathBuf>),
    Memory(InMemory),
}

impl Source {
    /// Time series (`.inf`, `.dat`, `.tim`), or the files of one filterbank (`.fil`, `.fits`, `.sf`).
    pub fn files(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Source {
        Source(Origin::Files(paths.into_iter().map(Into::into).collect()))
    }

    /// One time series, with a sample every `tsamp` seconds.
    pub fn series(samples: impl Into<Arc<[f32]>>, tsamp: f64) -> Source {
        Source(Origin::Memory(InMemory::Series(vec![MemorySeries {
            samples: samples.into(),
            tsamp,
            dm: None,
        }])))
    }

    /// Time series that were dedispersed from one observation, each after its DM in pc/cm^3.
    pub fn dedispersed<S: Into<Arc<[f32]>>>(
        series: impl IntoIterator<Item = (f64, S)>,
        tsamp: f64,
    ) -> Source {
        let series = series.into_iter().map(|(dm, samples)| MemorySeries {
            samples: samples.into(),
            tsamp,
            dm: Some(dm),
        });
        Source(Origin::Memory(InMemory::Series(series.collect())))
    }

    /// A filterbank: one spectrum of `nchans` channels after another, every `tsamp` seconds. As in
    /// SIGPROC, `fch1` is the centre of the first channel and `foff` the step to the next, in MHz.
    pub fn filterbank(
        spectra: impl Into<Arc<[f32]>>,
        tsamp: f64,
        nchans: usize,
        fch1: f64,
        foff: f64,
    ) -> Source {
        Source(Origin::Memory(InMemory::Filterbank(MemoryFilterbank {
            spectra: spectra.into(),
            nchans,
            tsamp,
            fch1,
            foff,
        })))
    }

    /// Reads the headers, fits the options to them, and checks the job that results.
    pub fn plan(&self, options: &Options) -> Result<Plan> {
        self.plan_in(options, None)
    }

    /// The same for a search that will run in `folder`, whose checkpoint may settle the version.
    pub(crate) fn plan_in(&self, options: &Options, folder: Option<&Path>) -> Result<Plan> {
        let request = |files| Request {
            checkpoint: saved_science(folder),
            ..options.request(files)
        };
        let attempt = || match &self.0 {
            Origin::Files(files) => thread_pool(files.len().clamp(1, HEADER_THREADS))?
                .install(|| Outline::new(&request(files.clone()))),
            Origin::Memory(samples) => thread_pool(1)?
                .install(|| Outline::of_memory(&request(Vec::new()), samples.clone())),
        };
        (attempt().and_then(|outline| Plan::new(outline, &options.follow_up))).map_err(Error::of)
    }
}
