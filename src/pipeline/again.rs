//! Making candidates without searching: from a result in a folder, or at given periods.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use pulsefold_candidates::{FollowUp, Wanted};
use pulsefold_core::WorkUnit;
use pulsefold_input::{Data, Outline};
use rayon::ThreadPool;

use super::earlier::EarlierResult;
use super::finished::{Finished, Found};
use super::store::Store;
use super::workspace::{Workspace, spool};
use crate::deploy::manifest::{JOB, RESULT, read_work_unit};
use crate::runner::{Background, Halt, Host};

/// The job and the result that a search or a merge left in a folder.
pub struct Kept {
    pub unit: WorkUnit,
    trials: Store,
}

impl Kept {
    /// Reads both from `folder`, and checks that they belong together.
    pub fn read(folder: &Path) -> Result<Kept> {
        let (unit, path) = (read_work_unit(&folder.join(JOB))?, folder.join(RESULT));
        let EarlierResult::Own(result) = EarlierResult::at(&path, &unit) else {
            let path = path.display();
            bail!("{path} is missing or damaged, or is not the result of {JOB}; search again");
        };
        let trials = Store::Results(vec![result]);
        Ok(Kept { unit, trials })
    }

    /// The finished search, with the samples in `data`.
    pub fn with_data(self, data: Data, threads: Arc<ThreadPool>) -> Finished {
        Finished::new(self.unit, data, self.trials, threads)
    }

    /// The finished search, once `outline` has given the job's samples again.
    pub fn with_observation(
        self,
        (outline, workspace): (Arc<Outline>, Arc<Workspace>),
        threads: Arc<ThreadPool>,
        host: &mut dyn Host,
    ) -> Result<Finished, Halt> {
        let loading = Background::cancellable(&threads, move |cancel| {
            outline.load(&spool(Some(&workspace)), cancel)
        });
        let (job, data) = loading.finish(host)?;
        let data = Some(data).filter(|_| job.is_same_search(&self.unit.job)).context(
            "the input, or a file that an option names, is no longer what was searched; restore it, or search again",
        )?;
        Ok(self.with_data(data, threads))
    }
}

/// Reads the samples of `outline` and folds them at each of `wanted`. Returns the terminal's table. If
/// `workspace` is not temporary, the files are written there.
pub fn fold(
    (outline, workspace): (Arc<Outline>, Workspace),
    (wanted, follow_up): (Vec<Wanted>, Arc<FollowUp>),
    threads: &Arc<ThreadPool>,
    host: &mut dyn Host,
) -> Result<String, Halt> {
    let folding = Background::cancellable(threads, move |cancel| {
        let (job, data) = outline.load(&spool(Some(&workspace)), cancel)?;
        let sifted = pulsefold_candidates::fold_given(&job, &data, &wanted, &follow_up, cancel)?;
        if let Some(out) = workspace.out() {
            pulsefold_candidates::write_files(out, &job, &data, (Some(&sifted), None), cancel)?;
        }
        let table = pulsefold_candidates::table(&job, &sifted);
        let (periods, pulses) = (Some(sifted), None);
        Found { periods, pulses }.log_notes(&job);
        Ok(table)
    });
    folding.finish(host)
}
