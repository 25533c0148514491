//! Deciding, from the headers alone, how a filterbank will be reduced and at which DMs it is
//! searched.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use pulsefold_core::Science;
use pulsefold_core::job::{Filterbank, MAX_SAMPLES};
use pulsefold_formats::rfifind::Mask;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::text::counted;

use super::dms::{Dispersion, Removed, dm_range};
use super::dropouts::Dropouts;
use super::masking;
use super::reader::{self, Reader};
use super::recording::Recording;
use super::removed;
use super::stored;
use super::stretches::Resolution;
use crate::dm_bounds::DmBounds;
use crate::request::Request;
use crate::settings::{Settings, narrowest_pulse};

pub(super) const NO_CHANNEL: &str =
    "every channel is constant, masked or NaN, so there is nothing to search";

/// How a recording will be prepared.
#[derive(Clone, Debug)]
pub struct FilterbankPlan {
    pub(crate) recording: Recording,
    removed: Removed,
    mask: Option<Arc<Mask>>,
    /// For each channel in the files' order, whether the user's masks leave it in.
    pub(super) wanted: Vec<bool>,
    /// The number of spectra that are summed into a stored sample.
    pub(super) factor: usize,
    /// The number of neighbouring channels that are summed into a stored channel.
    pub(super) group: usize,
    /// The number of bits in a stored sample.
    pub(super) nbits: u32,
    pub(super) zero_dm: bool,
    pub(super) clip: Option<f64>,
    pub(super) science: Science,
    /// Whether science 2 looks for RFI.
    pub(super) clean: bool,
    /// The shortest time over which science 1 follows a change in a channel's level. Anything
    /// quicker might be a pulsar that the search should see.
    pub(super) level_seconds: f64,
    dms: Vec<f64>,
    /// What decides the stretches of DM. Science 1 has none.
    resolution: Option<Resolution>,
}

impl FilterbankPlan {
    /// The plan as far as `request` tells it, with no trial DMs yet.
    pub fn new(request: &Request, mut recording: Recording) -> Result<FilterbankPlan> {
        recording.zeros_are_lost = reader::zeros_are_lost(&recording)?;
        let options = &request.preparation;
        let removed = removed::settle(&mut recording, options.refdm)?;
        let mask = options
            .mask
            .as_deref()
            .map(|path| masking::read_mask(path, &recording))
            .transpose()?;
        let wanted = masking::wanted_channels(options, mask.as_ref(), &recording)?;
        let cleans = request.science == Some(Science::Two) && !request.no_clean;
        recording.dropouts = stored::measure_dropouts(&recording, cleans)?;
        let plan = FilterbankPlan {
            group: wanted
                .len()
                .div_ceil(options.subbands.unwrap_or(wanted.len())),
            factor: options.downsample.unwrap_or(1),
            nbits: options.bits.unwrap_or(8),
            zero_dm: options.zero_dm,
            clip: request.clip,
            science: request.science.unwrap_or(Science::One),
            clean: !request.no_clean,
            level_seconds: f64::INFINITY,
            dms: Vec::new(),
            resolution: None,
            recording,
            removed,
            mask: mask.map(Arc::new),
            wanted,
        };
        ensure!(
            !plan.zero_dm || plan.wanted_groups().len() > 1,
            "--zero-dm leaves nothing of a single channel"
        );
        Ok(plan)
    }

    /// The lowest and the highest DM to search, within `bounds`.
    pub fn dm_range(&self, request: &Request, bounds: DmBounds) -> Result<(f64, f64)> {
        dm_range(bounds, request.dm.is_some(), self.band(), self.seconds())
    }

    /// Chooses the trial DMs from `low` to `high`, and the resolution in time.
    ///
    /// These depend on the search's settings, whose defaults in turn depend on the data. So
    /// `settings` is called with the sample time and the duration, and its answer is also returned.
    pub fn for_periods(
        self,
        request: &Request,
        (low, high): (f64, f64),
        settings: impl FnOnce(f64, f64) -> Result<Settings>,
    ) -> Result<(FilterbankPlan, Settings)> {
        let (band, seconds, mut plan) = (self.band(), self.seconds(), self);
        let config = settings(plan.tsamp(), seconds - band.sweep * high)?;
        let pulse = narrowest_pulse(&config.ranges);
        if request.preparation.downsample.is_none() {
            plan.factor = band.downsampling(&config.ranges, plan.recording.tsamp(), (low, high));
        }
        plan.level_seconds = 2.0 * config.dereddening.rmed_width;
        plan.dms = match &request.to_fold {
            Some(to_fold) => to_fold.dms.clone(),
            None => band.trials(low, high, request.dm.and_then(|span| span.step), pulse)?,
        };
        plan.resolution =
            (plan.science == Science::Two).then(|| Resolution::new(band, &config.ranges));
        let trials = match plan.dms[..] {
            [first, .., last] => format!(
                "{} DMs from {first} to {}",
                plan.dms.len(),
                (last * 1e4).round() / 1e4
            ),
            _ => format!("DM {low} alone"),
        };
        log::info!(
            "{trials}, with {} and samples of {:.4} ms ({} x {:.4} ms)",
            counted(plan.wanted_groups().len(), "channel", "channels"),
            plan.tsamp() * 1e3,
            plan.factor,
            plan.recording.tsamp() * 1e3
        );
        if plan.group > 1 && band.smear_at(high) > pulse {
            log::warn!(
                "at DM {high} a sub-band smears a pulse over {:.3} ms, which is more than the narrowest searched ({:.3} ms)",
                band.smear_at(high) * 1e3,
                pulse * 1e3
            );
        }
        Ok((plan, config))
    }

    fn seconds(&self) -> f64 {
        self.recording.nspectra as f64 * self.recording.tsamp()
    }

    /// How the stored channels disperse a pulse, if none turns out to be dead.
    pub(super) fn band(&self) -> Dispersion {
        let width = self.recording.channel_width * self.group as f64;
        Dispersion::new(&self.centres(&self.wanted_groups()), width).after(self.removed, self.group)
    }

    /// The groups of the channels that the user's masks leave in.
    pub(super) fn wanted_groups(&self) -> Vec<Vec<usize>> {
        self.groups(|channel| self.wanted[channel])
    }

    /// The number of stored samples in each channel.
    pub(super) fn nsamples(&self) -> usize {
        self.recording.nspectra / self.factor
    }

    /// The time between stored samples, in seconds.
    pub(super) fn tsamp(&self) -> f64 {
        self.recording.tsamp() * self.factor as f64
    }

    /// The number of bytes that this many stored samples of one channel take.
    pub(super) fn packed_len(&self, samples: usize) -> usize {
        (samples * self.nbits as usize).div_ceil(8)
    }

    /// The centre of each channel in MHz, in the files' order.
    pub(super) fn freqs(&self) -> &[f64] {
        self.recording.freqs()
    }

    /// The files' channels from the highest frequency down.
    pub(super) fn descending(&self) -> &[usize] {
        &self.recording.descending
    }

    /// A reader of the spectra that make up the stored samples `samples`.
    pub(super) fn reader<'a>(
        &'a self,
        samples: Range<usize>,
        cancel: &'a CancelFlag,
    ) -> Reader<'a> {
        self.spectra(
            samples.start * self.factor..samples.end * self.factor,
            cancel,
        )
    }

    /// A reader of the files' `spectra`.
    pub(super) fn spectra<'a>(
        &'a self,
        spectra: Range<usize>,
        cancel: &'a CancelFlag,
    ) -> Reader<'a> {
        Reader::new(&self.recording, self.mask.as_deref(), spectra, cancel)
    }

    pub(super) fn recording(&self) -> &Recording {
        &self.recording
    }

    /// Whether nearly all of the files' samples are zero, as where photons are counted.
    pub(super) fn is_sparse(&self) -> bool {
        self.recording.dropouts.iter().any(Dropouts::is_sparse)
    }

    /// For each stored channel, from the highest frequency down, the files' channels that are
    /// summed into it. Only `live` channels count, and a stored channel with none is left out.
    pub(super) fn groups(&self, live: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
        let members = |group: &[usize]| {
            group
                .iter()
                .copied()
                .filter(|&channel| live(channel))
                .collect()
        };
        let groups = self.recording.descending.chunks(self.group).map(members);
        groups
            .filter(|group: &Vec<usize>| !group.is_empty())
            .collect()
    }

    /// The groups of the channels whose `weights` are not 0. Fails if they leave nothing to search.
    pub(super) fn live_groups(&self, weights: &[f32]) -> Result<Vec<Vec<usize>>> {
        let groups = self.groups(|channel| weights[channel] > 0.0);
        ensure!(!groups.is_empty(), NO_CHANNEL);
        self.filterbank(&groups)?;
        Ok(groups)
    }

    /// The mean frequency of each group of channels, in MHz.
    pub(super) fn centres(&self, groups: &[Vec<usize>]) -> Vec<f64> {
        let freqs = self.recording.freqs();
        let centre = |group: &Vec<usize>| {
            group.iter().map(|&channel| freqs[channel]).sum::<f64>() / group.len() as f64
        };
        groups.iter().map(centre).collect()
    }

    /// Describes the prepared filterbank whose channels are `groups`. Its hash is left at zero.
    pub(super) fn filterbank(&self, groups: &[Vec<usize>]) -> Result<Filterbank> {
        let mut filterbank = Filterbank {
            freqs: self.centres(groups),
            tsamp: self.tsamp(),
            nsamples: self.nsamples(),
            nbits: self.nbits,
            hash: [0; 32],
            cleaning: None,
            dms: self.dms.clone(),
            series_len: 0,
            stretches: Vec::new(),
        };
        let delay = filterbank.delay(self.dms[self.dms.len() - 1], groups.len() - 1);
        filterbank.series_len = filterbank.nsamples.saturating_sub(delay);
        ensure!(
            filterbank.series_len >= 2,
            "the data are too short to search: under two samples remain after dedispersion"
        );
        ensure!(
            filterbank.series_len <= MAX_SAMPLES,
            "a series would have {} samples, which is past the limit of {MAX_SAMPLES}; raise --Pmin or --downsample",
            filterbank.series_len
        );
        if let Some(resolution) = self.resolution {
            filterbank.stretches = resolution.stretches(&filterbank);
        }
        Ok(filterbank)
    }

    /// The prepared filterbank as it will be if no channel turns out to be dead, without its hash.
    pub fn outline(&self) -> Result<Filterbank> {
        self.filterbank(&self.wanted_groups())
    }
}
