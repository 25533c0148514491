//! Which Python exception each failure raises.

use std::collections::TryReserveError;

use pulsefold::ErrorKind;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    pulsefold,
    DeviceError,
    PyRuntimeError,
    "There is no usable OpenCL device, or it is too small for the search, or it failed."
);

/// The exception for an error of the library.
pub fn of_library(error: pulsefold::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Options | ErrorKind::Input => PyValueError::new_err(message),
        ErrorKind::Output => PyOSError::new_err(message),
        ErrorKind::Resources => PyMemoryError::new_err(message),
        ErrorKind::Device => DeviceError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// The exception for an error of an inner crate. One that began as an exception is that again.
pub fn of_inner(error: anyhow::Error) -> PyErr {
    match error.downcast::<PyErr>() {
        Ok(exception) => exception,
        Err(error) if error.is::<TryReserveError>() => PyMemoryError::new_err(format!("{error:#}")),
        Err(error) => PyValueError::new_err(format!("{error:#}")),
    }
}

/// The argument `name` as a count. PyO3's own error for a negative one would not name it.
pub fn count(name: &str, value: i64) -> PyResult<usize> {
    usize::try_from(value)
        .map_err(|_| PyValueError::new_err(format!("{name} is {value}, but must be positive")))
}
