//! How a recording is prepared for single pulses, and carrying that out.

use std::path::Path;

use anyhow::{Result, ensure};
use pulsefold_core::job::{MAX_SAMPLES, PulseFilterbank, Shape};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::text::counted;

use super::levels::Levels;
use super::undispersed::Stored;
use super::{bursts, tiers, write};
use crate::channels::Channels;
use crate::data::DATA_MAGIC;
use crate::filterbank::plan::{FilterbankPlan, NO_CHANNEL};
use crate::filterbank::stored;
use crate::pulse_options::{usual_widest, widest};
use crate::request::Request;
use crate::store::Place;

#[derive(Debug)]
pub struct PulsePlan {
    pub plan: FilterbankPlan,
    /// The widest boxcar, in stored samples.
    widest: usize,
    /// The lowest and the highest DM, and the step if the user has set it.
    dms: (f64, f64),
    step: Option<f64>,
}

impl PulsePlan {
    /// The plan for the DMs between `dms`. `plan` is as `FilterbankPlan::new` made it.
    pub fn new(request: &Request, mut plan: FilterbankPlan, dms: (f64, f64)) -> Result<PulsePlan> {
        // A channel that stays at the top of its range may hold a bright burst.
        plan.recording.dropouts = stored::measure_dropouts(&plan.recording, false)?;
        plan.nbits = 8;
        let (nsamples, tsamp) = (plan.nsamples(), plan.tsamp());
        ensure!(nsamples >= 2, "the data are too short to search");
        ensure!(
            nsamples <= MAX_SAMPLES,
            "{nsamples} samples are past the limit of {MAX_SAMPLES} for single pulses; give --downsample, or fewer files"
        );
        let step = request.dm.and_then(|span| span.step);
        let own = PulsePlan {
            widest: widest(request, Shape { nsamples, tsamp })?,
            step: step.filter(|_| request.single_pulse_only),
            plan,
            dms,
        };
        let tiers = own.outline()?.tiers;
        let finest = tiers.iter().filter(|tier| *tier.widths.start() == 1);
        log::info!(
            "single pulses: {} from {} to {}, with widths from {:.4} to {:.1} ms",
            counted(finest.map(|tier| tier.dms.len()).sum(), "DM", "DMs"),
            dms.0,
            dms.1,
            tsamp * 1e3,
            own.max_width() * 1e3
        );
        Ok(own)
    }

    /// The widest boxcar in seconds.
    pub fn max_width(&self) -> f64 {
        self.widest as f64 * self.plan.tsamp()
    }

    /// The prepared filterbank as it will be if no channel is left out, without its hash.
    pub fn outline(&self) -> Result<PulseFilterbank> {
        self.filterbank(&self.plan.wanted_groups())
    }

    fn filterbank(&self, groups: &[Vec<usize>]) -> Result<PulseFilterbank> {
        let plan = &self.plan;
        let mut filterbank = PulseFilterbank {
            freqs: plan.centres(groups),
            top: plan.freqs()[plan.descending()[0]],
            channel_width: plan.recording.channel_width * plan.group as f64,
            shape: Shape {
                nsamples: plan.nsamples(),
                tsamp: plan.tsamp(),
            },
            spectra: plan.factor,
            hash: [0; 32],
            tiers: Vec::new(),
            blanks: Vec::new(),
        };
        filterbank.tiers =
            tiers::choose(&filterbank, plan.band(), self.dms, self.step, self.widest)?;
        Ok(filterbank)
    }

    /// The stored samples over which a channel's level is measured at a time.
    fn window(&self) -> usize {
        let (nsamples, channels) = (self.plan.nsamples(), self.plan.wanted.len());
        let usual = usual_widest(Shape {
            nsamples,
            tsamp: self.plan.tsamp(),
        });
        (usual.max(self.widest).max(144)).max(nsamples.div_ceil(Levels::MOST_CELLS / channels))
    }

    /// About the most bytes that preparing holds in large buffers.
    pub fn memory(&self) -> u64 {
        let (samples, channels) = (self.plan.nsamples() as u64, self.plan.wanted.len() as u64);
        let (levels, rounds) = (
            24 * channels * (samples / self.window() as u64 + 1),
            192 << 20,
        );
        levels + 24 * samples + (channels * samples).min(rounds)
    }

    /// Prepares the filterbank into the new file `spool`, on the current rayon pool.
    pub fn prepare(&self, spool: &Path, cancel: &CancelFlag) -> Result<(PulseFilterbank, Place)> {
        let plan = &self.plan;
        let mut levels = Levels::measure(plan, self.window(), cancel)?;
        let cleans = plan.clean && !plan.is_sparse();
        let masked = cleans.then(|| levels.mask(plan.descending()));
        let groups = plan.groups(|channel| levels.live[channel]);
        ensure!(!groups.is_empty(), NO_CHANNEL);
        let mut filterbank = self.filterbank(&groups)?;
        let sums = write::write(plan, &levels, &groups, spool, cancel)?;
        // A place holds the time at which its file was last written.
        let place = || Place::in_file(spool, DATA_MAGIC.len() as u64);
        let mut stored = Stored::open(spool, groups.len(), &sums)?;
        if let Some(masked) = masked {
            let channels = Channels::of_bytes(place().open()?, plan.nsamples());
            let mut bursts = bursts::find(&filterbank, &channels, &sums, self.widest, cancel)?;
            // Subtracting only the mean would leave whatever is uneven in a burst's spectrum.
            bursts.retain(|burst| burst.is_undispersed || plan.zero_dm);
            stored.take_out(&bursts, cancel)?;
            bursts.retain(|burst| burst.is_undispersed);
            filterbank.blanks = bursts.into_iter().map(|burst| burst.blank).collect();
            let blanked: usize = filterbank.blanks.iter().map(|one| one.samples.len()).sum();
            log::info!(
                "single pulses: masked {} of the {} channels and {} more at times, and blanked {} in {:.2}% of the time",
                masked.wholly,
                plan.wanted.len(),
                masked.partly,
                counted(
                    filterbank.blanks.len(),
                    "undispersed burst",
                    "undispersed bursts"
                ),
                100.0 * blanked as f64 / plan.nsamples() as f64
            );
        }
        if plan.zero_dm {
            stored.zero_dm(cancel)?;
        }
        drop(stored);
        filterbank.hash = place().open()?.hash(filterbank.stored_bytes(), cancel)?;
        Ok((filterbank, place()))
    }
}
