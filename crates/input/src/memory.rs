//! Samples that the calling program already holds, given in place of files.

use std::fmt;
use std::sync::Arc;

/// The samples of one observation. They are shared with the caller, and never copied as a whole.
#[derive(Clone, Debug)]
pub enum InMemory {
    /// Dedispersed time series, one for each trial DM, in any order.
    Series(Vec<MemorySeries>),
    /// Spectra that are yet to be dedispersed.
    Filterbank(MemoryFilterbank),
}

/// One dedispersed time series, searched as a SIGPROC `.tim` of 32-bit floats would be.
#[derive(Clone)]
pub struct MemorySeries {
    /// The samples, on any scale. A NaN or an infinity is filled in from its neighbours.
    pub samples: Arc<[f32]>,
    /// The time between samples, in seconds.
    pub tsamp: f64,
    /// The DM at which the series was dedispersed, in pc/cm^3, if it is known.
    pub dm: Option<f64>,
}

/// Total-intensity spectra, searched as a SIGPROC `.fil` of 32-bit floats would be.
#[derive(Clone)]
pub struct MemoryFilterbank {
    /// One spectrum of `nchans` values after another. A NaN or an infinity counts as masked.
    pub spectra: Arc<[f32]>,
    /// The number of channels in a spectrum.
    pub nchans: usize,
    /// The time between spectra, in seconds.
    pub tsamp: f64,
    /// The centre frequency of the first channel, in MHz.
    pub fch1: f64,
    /// The step in frequency from one channel to the next, in MHz. It is usually negative.
    pub foff: f64,
}

impl fmt::Debug for MemorySeries {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("MemorySeries")
            .field("samples", &format_args!("[{} values]", self.samples.len()))
            .field("tsamp", &self.tsamp)
            .field("dm", &self.dm)
            .finish()
    }
}

impl fmt::Debug for MemoryFilterbank {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("MemoryFilterbank")
            .field("spectra", &format_args!("[{} values]", self.spectra.len()))
            .field("nchans", &self.nchans)
            .field("tsamp", &self.tsamp)
            .field("fch1", &self.fch1)
            .field("foff", &self.foff)
            .finish()
    }
}
