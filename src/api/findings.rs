//! What a search found.

use std::fmt;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use pulsefold_candidates::{Export, FollowUp};
use pulsefold_core::result::TrialResults;

use super::candidates::{Candidates, Sifting};
use super::orbit::Orbit;
use super::pulses::{PulseFile, Pulses};
use crate::error::{Error, ErrorKind, Result};
use crate::pipeline::{Finished, Workspace};
use crate::runner::{Status, Watcher};

/// A local best of one trial's periodogram: at one boxcar width in science 1, and over all widths
/// in science 2. A pulsar gives many.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Peak {
    /// The number of its trial in the [`Plan`](crate::Plan).
    pub trial: usize,
    /// The trial's DM in pc/cm^3, if its time series has one.
    pub dm: Option<f64>,
    /// The acceleration in m/s^2 at which it was found. That of an orbit is its mean.
    pub acceleration: f64,
    /// The orbit in which it was found, if any.
    pub orbit: Option<Orbit>,
    /// The period in seconds, at mid-observation. In an orbit it is the mean period.
    pub period: f64,
    /// The boxcar's width in bins.
    pub width: u32,
    /// The bins in the folded profile.
    pub bins: u32,
    /// The signal-to-noise ratio, as riptide defines it.
    pub snr: f64,
}

/// A finished search. Candidates are folded from the samples, so the input files must stay as they
/// are, and the search's folder stays locked, until this is dropped.
pub struct Findings {
    // This is dropped first, so that it saves its checkpoint while the folder is still locked.
    pub(crate) finished: Finished,
    workspace: Option<Arc<Workspace>>,
    follow_up: Arc<FollowUp>,
}

impl Findings {
    pub(crate) fn new(
        finished: Finished,
        workspace: Option<Arc<Workspace>>,
        follow_up: Arc<FollowUp>,
    ) -> Findings {
        Findings {
            finished,
            workspace,
            follow_up,
        }
    }

    /// Shows every peak to `visit`, ordered by trial, then range of periods, then width, then
    /// period. A large search keeps its peaks on disk, and this fails if they cannot be read back.
    pub fn for_each_peak(&self, mut visit: impl FnMut(Peak)) -> Result<()> {
        let (job, mut trial) = (&self.finished.unit.job, 0);
        let outcome = self.finished.trials.for_each(&mut |result| {
            for peak in &result.peaks {
                let (series, template) = (job.series_of(trial), peak.template_in(job, trial));
                visit(Peak {
                    trial,
                    dm: job.dm(series),
                    acceleration: job.acceleration(template, job.shape(series).duration()),
                    orbit: job.orbit(template).map(Orbit::of),
                    period: peak.period,
                    width: peak.width,
                    bins: peak.bins,
                    snr: peak.snr(),
                });
            }
            trial += 1;
            Ok(())
        });
        outcome.map_err(Error::of)
    }

    /// Every peak, all in memory at once.
    ///
    /// # Panics
    ///
    /// Where [`Findings::for_each_peak`] fails.
    pub fn peaks(&self) -> Vec<Peak> {
        let mut peaks = Vec::new();
        let outcome = self.for_each_peak(|peak| peaks.push(peak));
        outcome.map_or_else(|error| panic!("{error}"), |()| peaks)
    }

    /// Writes the bytes of the `result` file to `out`. They are the same on every machine.
    pub fn write_result(&self, mut out: impl Write) -> Result<()> {
        let outcome = self.finished.print_result(&mut out).map(drop);
        outcome.map_err(|error| Error::of(ErrorKind::Output.error(error)))
    }

    /// The bytes of the `result` file, all in memory at once.
    ///
    /// # Panics
    ///
    /// Where [`Findings::for_each_peak`] fails.
    pub fn result_file(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let outcome = self.write_result(&mut bytes);
        outcome.map_or_else(|error| panic!("{error}"), |()| bytes)
    }

    /// The sifting settings of the search, to be changed and passed to [`Findings::sift`].
    pub fn sifting(&self) -> Sifting {
        Sifting::of(&self.finished.unit.job.sifting)
    }

    /// One candidate for each pulsar, best first, by the search's own settings.
    pub fn candidates(&self) -> Result<Candidates> {
        self.sift(&self.sifting(), |_| ControlFlow::Continue(()))
    }

    /// The candidates by any settings, with no need to search again. `watch` is called as in
    /// [`Plan::search_with`](crate::Plan::search_with).
    pub fn sift(
        &self,
        settings: &Sifting,
        watch: impl FnMut(Status) -> ControlFlow<()>,
    ) -> Result<Candidates> {
        self.sift_into(None, settings, watch)
    }

    /// As [`Findings::sift`], and writes into `folder` what `--out` holds: the result file, the job, the
    /// tables, the plots and the report. Files that are right already are left alone. Then it
    /// removes the search's checkpoint. It fails if another search is using the folder.
    pub fn write(
        &self,
        folder: impl AsRef<Path>,
        settings: &Sifting,
        watch: impl FnMut(Status) -> ControlFlow<()>,
    ) -> Result<Candidates> {
        self.sift_into(Some(folder.as_ref()), settings, watch)
    }

    /// Writes the single `pulses` of this search into `folder` as a `file` for another program.
    pub fn export(
        &self,
        folder: impl AsRef<Path>,
        pulses: &Pulses,
        file: &PulseFile,
    ) -> Result<()> {
        let kind = match file {
            PulseFile::Heimdall => Export::Heimdall,
            PulseFile::Presto => Export::Presto,
            PulseFile::Your(paths) => Export::Your(paths),
        };
        pulsefold_candidates::export(
            folder.as_ref(),
            &self.finished.unit.job,
            &pulses.inner,
            kind,
        )
        .map_err(|error| Error::of(ErrorKind::Output.error(error)))
    }

    fn sift_into(
        &self,
        folder: Option<&Path>,
        settings: &Sifting,
        mut watch: impl FnMut(Status) -> ControlFlow<()>,
    ) -> Result<Candidates> {
        let job = &self.finished.unit.job;
        let settings = settings.over(job.sifting).map_err(Error::of)?;
        let settings = (settings, Arc::clone(&self.follow_up));
        let host = &mut Watcher::of_sifting(&mut watch);
        let sifted = match folder {
            Some(folder) => self
                .finished
                .write(folder, self.workspace.as_deref(), settings, host),
            None => self.finished.sift(settings, host),
        };
        self.finished.close_runner();
        let sifted = sifted.map_err(|halt| Error::of(halt.into_error()))?;
        Ok(Candidates::new(job, &sifted))
    }
}

impl fmt::Debug for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let trials = self.finished.unit.trials.len();
        (out.debug_struct("Findings").field("trials", &trials)).finish_non_exhaustive()
    }
}
