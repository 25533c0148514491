//! Refusing a value that is out of bounds, by its name.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

/// Refuses a value outside `bounds`. A NaN is always outside.
pub fn within<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    bounds: RangeInclusive<T>,
) -> Result<()> {
    ensure!(
        bounds.contains(&value),
        "{name} is {value:?}, but must be from {:?} to {:?}",
        bounds.start(),
        bounds.end()
    );
    Ok(())
}
