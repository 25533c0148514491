//! How an engine reads a job's samples, wherever they are stored.

use anyhow::Result;

use crate::job::Job;
use crate::plan::Reduction;

/// No sample of a series is larger in magnitude once it is an integer.
pub const SAMPLE_LIMIT: i32 = 1 << 23;

/// The samples that a job describes. Several threads may read at once.
pub trait SampleSource: Sync {
    /// Fills `out`, which has the length of time series number `series`, with its samples as
    /// integers and with its gaps filled in. It may use the current rayon pool.
    fn read_series(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()>;

    /// Fills `out` with the same series once `reduction` has been applied to it.
    fn read_reduced(
        &self,
        job: &Job,
        series: usize,
        reduction: Reduction,
        out: &mut [i32],
    ) -> Result<()>;

    /// Fills `out`, which has the length of a conditioned series, with packed series number `series`.
    fn read_packed(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()>;

    /// Opens the job's prepared filterbank.
    fn open_channels(&self, job: &Job) -> Result<Box<dyn ChannelSource + '_>>;

    /// Fills `out` with time series number `series` of the search for single pulses. Its samples
    /// are those of a scan, and its gaps hold noise.
    fn read_pulse_series(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()>;

    /// Opens the filterbank of that search.
    fn open_pulse_channels<'a>(&'a self, job: &'a Job) -> Result<Box<dyn ChannelSource + 'a>>;
}

/// An open prepared filterbank. Several threads may read at once.
pub trait ChannelSource: Sync {
    /// Fills `out` with the samples of `channel` from number `first` on, one to a byte.
    fn read(&self, channel: usize, first: usize, out: &mut [u8]) -> Result<()>;
}
