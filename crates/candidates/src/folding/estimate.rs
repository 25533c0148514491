//! The outcome of a fit.

/// A fitted value and its standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The value that fits best.
    pub value: f64,
    /// One standard deviation, in the same units as the value.
    pub error: f64,
}
