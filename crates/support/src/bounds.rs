//! Refusing a value that is out of bounds, with a message that names it.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

/// Fails if `value` is outside `bounds`, as a NaN always is. The message calls the value `name`.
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
