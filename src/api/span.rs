//! A range of an option's values.

use std::ops::RangeInclusive;

use pulsefold_input as input;

/// A range of values that includes both ends, made from one such as `0.0..=500.0`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub(crate) input::Span);

impl Span {
    /// Trial values that are `step` apart. Without a step, one is chosen from the data.
    pub fn stepped(range: RangeInclusive<f64>, step: f64) -> Span {
        let mut span = Span::from(range);
        span.0.step = Some(step);
        span
    }
}

impl From<RangeInclusive<f64>> for Span {
    fn from(range: RangeInclusive<f64>) -> Span {
        // Adding 0 turns -0 into 0, which is the same job.
        Span(input::Span {
            low: range.start() + 0.0,
            high: range.end() + 0.0,
            step: None,
        })
    }
}
