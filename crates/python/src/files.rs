//! Time series from files, through the readers that a search uses.

use std::path::PathBuf;

use anyhow::Context;
use numpy::IntoPyArray;
use pulsefold_formats::sigproc::{self, Value};
use pulsefold_input::{Format, untouched};
use pulsefold_support::text;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::of_inner;

/// The samples of a PRESTO or else a SIGPROC time series, and what a search takes from its header.
#[pyfunction]
pub fn read_series(py: Python<'_>, path: PathBuf, is_presto: bool) -> PyResult<Bound<'_, PyDict>> {
    let format = match is_presto {
        true => Format::Presto,
        false => Format::Sigproc,
    };
    let read = || untouched::read(&path, format).with_context(|| path.display().to_string());
    let contents = py.detach(read).map_err(of_inner)?;
    let all = PyDict::new(py);
    all.set_item("samples", contents.samples.into_pyarray(py))?;
    all.set_item("tsamp", contents.tsamp)?;
    all.set_item("dm", contents.dm)?;
    all.set_item("source_name", contents.observation.source_name)?;
    all.set_item("mjd", contents.observation.mjd)?;
    all.set_item("position", contents.observation.position)?;
    all.set_item("warnings", contents.warnings)?;
    Ok(all)
}

/// The standard keywords of the SIGPROC header at the start of `bytes`, and the header's length.
#[pyfunction]
pub fn sigproc_keywords<'py>(
    py: Python<'py>,
    bytes: &[u8],
) -> PyResult<(Bound<'py, PyDict>, usize)> {
    let mut keywords = Vec::new();
    let visit =
        &mut |name: &[u8], value: &Value| keywords.push((text::decode(name), value.clone()));
    let header = sigproc::parse_showing(bytes, visit).map_err(of_inner)?;
    let all = PyDict::new(py);
    for (name, value) in keywords {
        match value {
            Value::Text(value) => all.set_item(name, value)?,
            Value::Int(value) => all.set_item(name, value)?,
            Value::Real(value) => all.set_item(name, value)?,
            Value::Byte(value) => all.set_item(name, value != 0)?,
            Value::None => {}
        }
    }
    Ok((all, header.length))
}
