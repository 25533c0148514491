//! Every S/N of one array, by science 1 on the CPU.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{Dereddening, FfaSearch, Job, SearchRange};
use pulsefold_core::result::snr_of;
use pulsefold_engine::{Backend, Isa, Search};
use pulsefold_input::untouched;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use rayon::ThreadPoolBuilder;

use crate::errors::{count, of_inner};

/// The attributes of `pulsefold._ffa.Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    period_min: f64,
    period_max: f64,
    bins_min: i64,
    bins_max: i64,
    ducy_max: f64,
    wtsp: f64,
    rmed_width: f64,
    rmed_minpts: i64,
}

impl Settings {
    pub fn range(&self) -> PyResult<SearchRange> {
        let bins_min = count("bins_min", self.bins_min)?;
        let bins_max = count("bins_max", self.bins_max)?;
        let usual = SearchRange::new(self.period_min, self.period_max, bins_min, bins_max);
        let ffa = FfaSearch {
            ducy_max: self.ducy_max,
            wtsp: self.wtsp,
            ..usual.ffa
        };
        Ok(SearchRange { ffa, ..usual })
    }
}

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// The widths, the periods, the bins of each period, and the S/N a period at a time.
type Arrays<'py> = (
    Array<'py, u32>,
    Array<'py, f64>,
    Array<'py, u32>,
    Array<'py, f32>,
);

/// The periodogram of `samples`, whose lowest and highest values are `levels`.
#[pyfunction]
pub fn periodogram<'py>(
    samples: PyReadonlyArray1<'py, f32>,
    tsamp: f64,
    levels: (f32, f32),
    settings: Settings,
    threads: usize,
) -> PyResult<Arrays<'py>> {
    let py = samples.py();
    let (input, data) = untouched::in_memory(samples.as_slice()?.into(), tsamp, levels);
    drop(samples);
    let mut range = settings.range()?;
    // No threshold is fitted here, and with no segments a chunk can end anywhere.
    range.peaks.segwidth = 1e12;
    let job = Job {
        dereddening: Dereddening {
            rmed_width: settings.rmed_width,
            rmed_minpts: count("rmed_minpts", settings.rmed_minpts)?,
        },
        ..Job::new(input, vec![range])
    };
    let compute = || -> anyhow::Result<_> {
        let job = CheckedJob::new(job)?;
        // A pool that outlived the call would have no threads in the child of a later `fork`.
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| {
            PyMemoryError::new_err(format!("cannot start {threads} threads: {error}"))
        })?;
        let search = Search {
            backend: &Backend::Cpu(Isa::best()),
            job: &job,
            samples: &data,
            threads: &Arc::new(pool),
        };
        let check_signals = &mut || Ok(Python::attach(|py| py.check_signals())?);
        let all = search.periodogram_with(0, 0, check_signals)?;
        let snrs: Vec<f32> = all.scores.into_iter().map(|s| snr_of(s) as f32).collect();
        Ok((all.widths, all.periods, all.foldbins, snrs))
    };
    let (widths, periods, foldbins, snrs) = py.detach(compute).map_err(of_inner)?;
    Ok((
        widths.into_pyarray(py),
        periods.into_pyarray(py),
        foldbins.into_pyarray(py),
        snrs.into_pyarray(py),
    ))
}
