//! The size of a trial, and the speeds that turn it into an estimate of time.

/// Operations a second, for estimates: one core of a recent x86-64 processor.
pub const CORE_SPEED: f64 = 1.1e10;
/// Operations a second, for estimates: an NVIDIA H100.
pub const H100_SPEED: f64 = 2.1e12;

/// The size of a trial.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Trial periods.
    pub rows: f64,
    /// Profile bins.
    pub bins: f64,
    /// Integer operations, from dedispersion to boxcars. Progress is counted in these.
    pub operations: f64,
}
