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
use pulsefold_support::cancel::CancelFlag;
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
    let (job, cancel) = (&unit.job, CancelFlag::default());
    let result = unit.result(trials);
    if let Some(folder) = out {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder {}", folder.display()))?;
        files::write_atomic(&folder.join("result"), &result.to_bytes())?;
    }
    let sifted = candidates::sift(job, data, &result.trials, &job.sifting, &cancel)?;
    for note in &sifted.notes {
        log::log!(note.level(), "{note}");
    }
    if let Some(folder) = out {
        candidates::write_files(folder, job, data, &sifted, &cancel)?;
    }
    Ok(candidates::table(job, &sifted))
}
