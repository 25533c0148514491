//! How far dispersion delays a pulse across the observed band.

use pulsefold_core::job::{DISPERSION_CONSTANT, Input, Job};

/// The delay in seconds between the top and the bottom of the band at a DM of 1 pc cm^-3.
/// It is `None` if the band is unknown or has no width.
pub fn delay_per_dm(job: &Job) -> Option<f64> {
    let (low, high) = match &job.input {
        Input::Filterbank(filterbank) => (*filterbank.freqs.last()?, filterbank.freqs[0]),
        Input::Series(_) => job.observation.band?,
    };
    let seconds = DISPERSION_CONSTANT * (1.0 / (low * low) - 1.0 / (high * high));
    (seconds.is_finite() && seconds > 0.0).then_some(seconds)
}
