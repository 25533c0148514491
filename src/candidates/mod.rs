//! From peaks to one candidate for each pulsar, and the files that describe them.

use std::path::Path;

use anyhow::Result;

use crate::input::Data;
use crate::job::Job;
use crate::result::TrialResult;

/// Sifts the peaks of a whole job, writes everything but `result` into `out` if it is given, and
/// returns the table for the terminal. Uses the current rayon pool.
pub fn publish(
    job: &Job,
    data: &Data,
    trials: &[TrialResult],
    out: Option<&Path>,
) -> Result<String> {
    todo!()
}
