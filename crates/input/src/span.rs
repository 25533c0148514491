//! A range of values as the user writes it.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use pulsefold_support::text;

/// A range of values that includes both ends. As text it is `LO:HI`, `LO:HI:STEP` or one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// The lowest value.
    pub low: f64,
    /// The highest value, which may equal the lowest.
    pub high: f64,
    /// The distance between trial values. `None` leaves it to be chosen from the data.
    pub step: Option<f64>,
}

impl Span {
    /// Refuses a span that is not finite, runs backwards or does not advance.
    pub(crate) fn checked(self) -> Result<Span> {
        let Span { low, high, step } = self;
        for value in [low, high].into_iter().chain(step) {
            ensure!(value.is_finite(), "{value} is not a finite number");
        }
        ensure!(
            low <= high,
            "the range runs backwards; write the lower end first"
        );
        ensure!(
            step.is_none_or(|step| step > 0.0),
            "the step must be above 0"
        );
        // Adding 0 turns -0 into 0, so that both give the same work unit and the same hash.
        Ok(Span {
            low: low + 0.0,
            high: high + 0.0,
            step,
        })
    }
}

impl FromStr for Span {
    type Err = anyhow::Error;

    fn from_str(span: &str) -> Result<Span> {
        let numbers: Result<Vec<f64>> = span.split(':').map(text::number).collect();
        let (low, high, step) = match numbers.as_deref() {
            Ok(&[one]) => (one, one, None),
            Ok(&[low, high]) => (low, high, None),
            Ok(&[low, high, step]) => (low, high, Some(step)),
            Ok(_) => bail!("expected one value, LO:HI or LO:HI:STEP"),
            Err(error) => bail!("{error}; a range is written LO:HI"),
        };
        Span { low, high, step }.checked()
    }
}
