//! Where the samples of an outline come from, and reading them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pulsefold_core::job::{Input, Job, PulseInput};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files;

use crate::data::Data;
use crate::filterbank::{self, FilterbankPlan, PulsePlan, Recording};
use crate::packed::packed_spool;
use crate::provenance::Provenance;
use crate::scan::Rules;
use crate::series::{self, SeriesFile};

#[derive(Debug)]
pub enum Source {
    Series(Vec<SeriesFile>),
    /// A filterbank is prepared once for periods and once for single pulses. It has one plan at least.
    Filterbank(Option<Box<FilterbankPlan>>, Option<Box<PulsePlan>>),
}

/// The file in which a filterbank is prepared for single pulses, if `spool` is that for periods.
pub fn pulse_spool(spool: &Path) -> PathBuf {
    spool.with_added_extension("pulses")
}

/// Removes every file in which a search may have prepared its samples.
pub fn remove_spools(spool: &Path) {
    files::remove(spool);
    files::remove(&pulse_spool(spool));
    files::remove(&packed_spool(spool));
}

impl Source {
    /// About the most bytes that reading holds in large buffers.
    pub fn memory(&self) -> u64 {
        let Source::Filterbank(periods, pulses) = self else {
            return 0;
        };
        let for_pulses = pulses.as_deref().map_or(0, PulsePlan::memory);
        periods
            .as_deref()
            .map_or(0, filterbank::memory)
            .max(for_pulses)
    }

    /// The files of a filterbank.
    pub fn recording(&self) -> Option<&Recording> {
        match self {
            Source::Filterbank(Some(plan), _) => Some(&plan.recording),
            Source::Filterbank(_, Some(pulses)) => Some(&pulses.plan.recording),
            _ => None,
        }
    }

    /// What all the files' headers say alike.
    pub fn provenance(&self) -> Provenance {
        let spectra = self.recording().into_iter().flat_map(|own| &own.files);
        let series = match self {
            Source::Series(files) => &files[..],
            Source::Filterbank(..) => &[],
        };
        let all =
            (spectra.map(|file| file.provenance)).chain(series.iter().map(|file| file.provenance));
        all.reduce(Provenance::shared_with)
            .unwrap_or(Provenance::TOPOCENTRIC)
    }

    /// Fails if a filterbank's file has been rewritten or replaced since its header was read.
    pub fn check_unchanged(&self) -> Result<()> {
        let mut files = self.recording().into_iter().flat_map(|own| &own.files);
        files.try_for_each(|file| file.place.check_not_rewritten())
    }

    /// Reads the samples, and completes the inputs of `job` with what they tell.
    pub fn read(
        &self,
        job: &mut Job,
        clip: Option<f64>,
        spool: &Path,
        cancel: &CancelFlag,
    ) -> Result<Data> {
        let mut data = Data::at(Vec::new());
        match self {
            Source::Series(files) => {
                let is_periodic = job.is_periodic();
                if is_periodic {
                    let (all, places, warnings) =
                        series::load(files.clone(), Rules::new(job, clip), cancel)?;
                    warnings.log();
                    (job.input, data.places) = (Input::Series(all), places);
                }
                if let Some(search) = &mut job.pulses {
                    let rules = Rules {
                        keeps_pulses: true,
                        ..Rules::default()
                    };
                    let (all, places, warnings) = series::load(files.clone(), rules, cancel)?;
                    if !is_periodic {
                        warnings.log();
                    }
                    search.input = PulseInput::Series(all);
                    data.places.extend(places);
                }
            }
            Source::Filterbank(periods, pulses) => {
                if let Some(plan) = periods {
                    let filterbank;
                    (filterbank, data) = filterbank::prepare(plan, spool, cancel)?;
                    job.input = Input::Filterbank(filterbank);
                }
                if let Some((plan, search)) = pulses.as_ref().zip(job.pulses.as_mut()) {
                    let (filterbank, place) = plan.prepare(&pulse_spool(spool), cancel)?;
                    search.input = PulseInput::Filterbank(filterbank);
                    data.places.push(place);
                }
            }
        }
        Ok(data)
    }
}
