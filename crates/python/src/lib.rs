//! `pulsefold._native`, the compiled part of the Python module. `pulsefold/_native.pyi` has its
//! types, and the Python files beside that are the interface.
//!
//! Each function copies its samples and then releases the GIL, so another thread that writes to the
//! array cannot disturb it.

mod baseline;
mod batch;
mod errors;
mod files;
mod logging;
mod periodogram;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    logging::start();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("DeviceError", module.py().get_type::<errors::DeviceError>())?;
    module.add_function(wrap_pyfunction!(baseline::deredden, module)?)?;
    module.add_function(wrap_pyfunction!(batch::batch_peaks, module)?)?;
    module.add_function(wrap_pyfunction!(files::read_series, module)?)?;
    module.add_function(wrap_pyfunction!(files::sigproc_keywords, module)?)?;
    module.add_function(wrap_pyfunction!(periodogram::periodogram, module)?)
}
