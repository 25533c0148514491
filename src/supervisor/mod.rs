//! Runs a work unit in worker processes, and survives whatever happens to them.
//!
//! A [`Crew`] keeps one worker on each [`Target`], enters what they report in a [`Ledger`], and
//! answers to a [`Host`]. This process never loads OpenCL.

mod checkpoint;
mod child;
mod crew;
mod history;
mod host;
mod lane;
mod ledger;
mod policy;
mod probation;
mod protocol;
mod sharing;
pub mod signals;
mod target;
mod worker;

use std::path::Path;

use anyhow::{Context, Result};

use pulsefold_candidates as candidates;
use pulsefold_core::WorkUnit;
use pulsefold_core::result::TrialResult;
use pulsefold_input::Data;
use pulsefold_support::files;

pub use crew::{Crew, Work};
pub use host::{Errand, Halt, Host, Request};
pub use lane::Outcome;
pub use ledger::Ledger;
pub use policy::Policy;
pub use target::{Target, use_threads};
pub use worker::serve;

/// Writes `result` and the candidates of a whole job into the folder `out`, if one is given, and
/// returns the table for the terminal. Uses the current rayon pool.
pub fn publish(
    unit: &WorkUnit,
    data: &Data,
    trials: Vec<TrialResult>,
    out: Option<&Path>,
) -> Result<String> {
    let Some(folder) = out else {
        return candidates::publish(&unit.job, data, &trials, None);
    };
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let result = unit.result(trials);
    files::write_atomic(&folder.join("result"), &result.to_bytes())?;
    candidates::publish(&unit.job, data, &result.trials, out)
}
