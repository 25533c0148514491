//! Opening all that a request names, as far as the headers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use crate::detect::{self, Opened};
use crate::filterbank::SpectraFile;
use crate::memory::{InMemory, MemorySeries};
use crate::request::Request;
use crate::series::SeriesFile;
use crate::stamp::{Stamp, changed};
use crate::warnings::Warnings;

/// The files of one observation. There is at least one.
pub enum Inputs {
    Series(Vec<SeriesFile>),
    Spectra(Vec<SpectraFile>),
}

impl Inputs {
    /// Reads every header, and collects what is odd about them in `warnings`. A file named twice,
    /// or by both its `.inf` and its `.dat`, counts once.
    pub fn of_files(request: &Request, warnings: &mut Warnings) -> Result<Inputs> {
        let open = |path: &PathBuf| {
            let mut messages = Vec::new();
            let before = Stamp::of(path);
            let opened = detect::open(path, request, &mut messages);
            ensure!(Stamp::of(path) == before, changed(path));
            opened
                .map(|opened| (opened, messages))
                .with_context(|| path.display().to_string())
        };
        let outcomes: Vec<Result<_>> = request.files.par_iter().map(open).collect();
        let (mut series, mut spectra, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for (path, outcome) in request.files.iter().zip(outcomes) {
            let (file, messages) = outcome?;
            let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
            if seen.insert(file.path().map(real)) {
                warnings.add(&path.display().to_string(), messages);
                match file {
                    Opened::Series(file) => series.push(file),
                    Opened::Spectra(file) => spectra.push(file),
                }
            }
        }
        match (series.first(), spectra.first()) {
            (_, None) => Ok(Inputs::Series(series)),
            (None, _) => Ok(Inputs::Spectra(spectra)),
            (Some(series), Some(spectra)) => bail!(
                "{} is a time series and {} is a filterbank; search them separately",
                series.name,
                spectra.name
            ),
        }
    }

    /// Describes the caller's samples as files, so that the same code reads both.
    pub fn of_memory(samples: InMemory) -> Result<Inputs> {
        let all = match samples {
            InMemory::Series(all) => all,
            // A SIGPROC file of one channel is read as a time series too.
            InMemory::Filterbank(given) if given.nchans == 1 => vec![MemorySeries {
                samples: given.spectra,
                tsamp: given.tsamp,
                dm: None,
            }],
            InMemory::Filterbank(given) => {
                return Ok(Inputs::Spectra(vec![SpectraFile::in_memory(given)?]));
            }
        };
        ensure!(!all.is_empty(), "no time series was given");
        let series = (0..)
            .zip(all)
            .map(|(index, given)| SeriesFile::in_memory(index, given));
        Ok(Inputs::Series(series.collect::<Result<_>>()?))
    }
}
