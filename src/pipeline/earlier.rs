//! What an earlier run left: a result that can be used, or work that must not be lost unsaid.

use std::path::Path;

use anyhow::Result;
use pulsefold_core::WorkUnit;
use pulsefold_support::text::counted;

use crate::deploy::result_file::ResultFile;
use crate::deploy::validate::check_against;
use crate::error::ErrorKind;
use crate::runner::Owner;

/// What lies where a work unit's result belongs.
pub enum EarlierResult {
    None,
    /// The whole result of this work unit.
    Own(ResultFile),
    /// Anything else, with the warning that replacing it calls for.
    Other(String),
}

impl EarlierResult {
    pub fn at(path: &Path, unit: &WorkUnit) -> EarlierResult {
        // A batch system may put an empty file in the result's place.
        if !path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() > 0)
        {
            return EarlierResult::None;
        }
        let attempt = || {
            let result = ResultFile::read(path, u64::MAX)?;
            if result.heading.work_unit == unit.hash() {
                return check_against(&result, unit).map(|()| EarlierResult::Own(result));
            }
            Ok(EarlierResult::Other(format!(
                "replacing the finished work of another search ({} in science {}): {}, and any \
                 tables, plots and report beside it",
                counted(result.heading.trials, "trial", "trials"),
                result.heading.science_version,
                path.display()
            )))
        };
        attempt().unwrap_or_else(|error| EarlierResult::Other(format!("{error:#}; replacing it")))
    }

    /// Warns if writing the work unit's result would replace something else.
    pub fn warn_of_replacing(&self) {
        if let EarlierResult::Other(warning) = self {
            log::warn!("{warning}");
        }
    }
}

/// Whether the file at `path` is the checkpoint of `unit`.
pub fn is_own_checkpoint(path: &Path, unit: &WorkUnit) -> bool {
    Owner::of(path).is_some_and(|owner| owner.is(&unit.hash()))
}

/// Refuses to run `unit` if the file at `path` is the checkpoint of anything else.
pub fn spare_checkpoint(path: &Path, unit: &WorkUnit) -> Result<()> {
    let Some(owner) = Owner::of(path).filter(|owner| !owner.is(&unit.hash())) else {
        return Ok(());
    };
    let difference = match owner.science {
        None => "by a later version of pulsefold".to_owned(),
        Some(science) if science != unit.job.science => format!("in science {science}"),
        Some(_) => "with other options or samples".to_owned(),
    };
    Err(ErrorKind::Output.error(format!(
        "{} holds the unfinished work of another search, {difference}; finish that search, give \
         another --out, or add --force to discard its work",
        path.display()
    )))
}
