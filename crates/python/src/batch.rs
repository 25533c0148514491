//! The peaks of many arrays of one length, from one search of the library.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pulsefold::{Options, Peak, Runner, Science, Source};
use pulsefold_core::job::Shape;
use pulsefold_core::plan::RangePlan;
use pyo3::prelude::*;

use crate::errors::of_library;
use crate::logging;
use crate::periodogram::Settings;

/// The attributes of `pulsefold._batch.Run`.
#[derive(FromPyObject)]
pub struct Run {
    /// A file in the YAML of `rffa`, which is the library's way to take all of riptide's settings.
    config: PathBuf,
    max_peaks: usize,
    /// The program whose workers compute. Without one, this process's threads do.
    program: Option<PathBuf>,
    devices: Option<Vec<usize>>,
    threads: Option<usize>,
}

impl Run {
    fn runner(&self) -> Runner {
        let mut runner = (self.program.as_ref()).map_or_else(Runner::cpu, Runner::workers);
        if let Some(devices) = &self.devices {
            runner = runner.devices(devices.iter().copied());
        }
        match self.threads {
            Some(threads) => runner.threads(threads),
            None => runner,
        }
    }
}

/// A peak's row, period, width, bins, index of width, index of period and S/N.
type Found = (usize, f64, u32, u32, usize, usize, f64);

/// Searches the arrays that `rows` yields. `settings` must be those of the run's configuration.
#[pyfunction]
pub fn batch_peaks(
    rows: &Bound<PyAny>,
    tsamp: f64,
    settings: Settings,
    run: Run,
) -> PyResult<Vec<Found>> {
    let (py, mut series, mut nsamples) = (rows.py(), Vec::new(), 0);
    for (number, row) in (0_u32..).zip(rows.try_iter()?) {
        let samples = Arc::<[f32]>::from(row?.extract::<PyReadonlyArray1<f32>>()?.as_slice()?);
        nsamples = samples.len();
        // The library orders series by DM, so a row's number stands in for one.
        series.push((f64::from(number), samples));
    }
    let (source, range) = (Source::dedispersed(series, tsamp), settings.range()?);
    let peaks = py.detach(|| search(&source, &run));
    logging::deliver(py)?;
    let peaks = peaks?;
    Ok(py.detach(|| numbered(&peaks, &RangePlan::new(&range, Shape { nsamples, tsamp }))))
}

/// Runs the search, and ends it at an exception from a signal handler, such as that of Ctrl-C.
fn search(source: &Source, run: &Run) -> PyResult<Vec<Peak>> {
    let mut options = Options::default();
    options.science = Some(Science::One);
    options.config = Some(run.config.clone());
    options.max_peaks = Some(run.max_peaks);
    let plan = source.plan(&options).map_err(of_library)?;
    let mut exception = None;
    let findings = plan.search_with(&run.runner(), |_| {
        if exception.is_none() {
            exception =
                Python::attach(|py| logging::deliver(py).and_then(|()| py.check_signals())).err();
        }
        match exception {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    });
    exception.map_or(Ok(()), Err)?;
    let mut peaks = Vec::new();
    let outcome = findings.and_then(|findings| findings.for_each_peak(|peak| peaks.push(peak)));
    outcome.map(|()| peaks).map_err(of_library)
}

/// Adds to each peak the indices of its width and its period in the periodogram of `plan`.
fn numbered(peaks: &[Peak], plan: &RangePlan) -> Vec<Found> {
    let key = |peak: &Peak| (peak.period.to_bits(), peak.bins);
    let mut indices: HashMap<_, _> = peaks.iter().map(|peak| (key(peak), 0)).collect();
    let keys = plan.periods().map(f64::to_bits).zip(plan.foldbins());
    for (index, key) in keys.enumerate() {
        indices.entry(key).and_modify(|found| *found = index);
    }
    let found = |peak: &Peak| {
        let iw = plan.widths.partition_point(|&width| width < peak.width);
        let ip = indices[&key(peak)];
        (
            peak.trial,
            peak.period,
            peak.width,
            peak.bins,
            iw,
            ip,
            peak.snr,
        )
    };
    peaks.iter().map(found).collect()
}
