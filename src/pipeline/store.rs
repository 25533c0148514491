//! Where the outcomes of a finished work unit's trials lie.

use std::sync::{PoisonError, RwLock};

use anyhow::Result;
use pulsefold_core::result::{TrialResult, TrialResults};

use crate::deploy::result_file::ResultFile;
use crate::runner::Progress;

/// The outcome of every trial of a work unit. All but the last few are on disk.
pub enum Store {
    /// With the run that computed them.
    Run(Box<RwLock<Progress>>),
    /// In results that follow one another: those of a split's tasks, or one of an earlier run.
    Results(Vec<ResultFile>),
}

impl Store {
    /// Writes the run's checkpoint, if that lacks any trial.
    pub fn save(&self) {
        if let Store::Run(progress) = self {
            let mut progress = progress.write().unwrap_or_else(PoisonError::into_inner);
            if progress.has_unsaved() {
                progress.save();
            }
        }
    }
}

impl TrialResults for Store {
    fn for_each(&self, visit: &mut dyn FnMut(&TrialResult) -> Result<()>) -> Result<()> {
        match self {
            Store::Run(progress) => {
                (progress.read().unwrap_or_else(PoisonError::into_inner)).for_each(visit)
            }
            Store::Results(all) => all.iter().try_for_each(|result| result.for_each(visit)),
        }
    }
}
