//! Time series as riptide takes them: every sample as it is, with nothing filled in or left out.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use pulsefold_core::job::{Encoding, Input, Observation, Series, Shape};

use crate::data::Data;
use crate::detect::{self, Opened};
use crate::quantise::with_values;
use crate::request::{Format, Request};
use crate::store::{Memory, PIECE, Place};

/// The contents of a file of one time series.
pub struct Contents {
    pub samples: Vec<f32>,
    /// The time between samples, in seconds.
    pub tsamp: f64,
    pub dm: Option<f64>,
    pub observation: Observation,
    /// What had to be assumed about the file.
    pub warnings: Vec<String>,
}

/// Reads the time series at `path`, which must have this `format`.
pub fn read(path: &Path, format: Format) -> Result<Contents> {
    let request = Request {
        format: Some(format),
        ..Request::default()
    };
    let mut warnings = Vec::new();
    let Opened::Series(file) = detect::open(path, &request, &mut warnings)? else {
        bail!("the file is a filterbank, not a time series");
    };
    // A search would leave out PRESTO's padding and say so, but here it stays.
    warnings.retain(|warning| !warning.starts_with("the on/off pairs mark"));
    let size = match format {
        Format::Presto => file.place.path().context("no .dat")?.metadata()?.len(),
        _ => file.series.stored_bytes(),
    };
    let (store, encoding) = (file.place.open()?, file.series.encoding);
    let mut samples = Vec::new();
    samples.try_reserve_exact(usize::try_from(size)? / encoding.size())?;
    let mut buffer = vec![0; PIECE];
    for at in (0..size).step_by(PIECE) {
        let bytes = &mut buffer[..(size - at).min(PIECE as u64) as usize];
        store.read(at, bytes)?;
        with_values!(encoding, bytes, |values| samples.extend(values));
    }
    Ok(Contents {
        samples,
        tsamp: file.series.shape.tsamp,
        dm: file.series.dm,
        observation: file.observation,
        warnings,
    })
}

/// The input and the data of a job that searches `samples`, whose lowest and highest values are
/// `levels`. It has no hash, so the job cannot be stored or split.
pub fn in_memory(samples: Arc<[f32]>, tsamp: f64, levels: (f32, f32)) -> (Input, Data) {
    let nsamples = samples.len();
    let series = Series {
        levels,
        ..Series::unread(None, Shape { nsamples, tsamp }, Encoding::F32)
    };
    let place = Place::Memory(Memory::Floats(samples));
    (Input::Series(vec![series]), Data::at(vec![place]))
}
