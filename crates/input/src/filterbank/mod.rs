//! Preparing a filterbank: from a telescope's files to the levelled, cleaned and reduced channels
//! that the engines dedisperse.
//!
//! The files are streamed twice: some short probes measure the bandpass, and then one pass writes
//! the spool. The arithmetic is IEEE addition, multiplication, division and square roots in a
//! fixed order, so the spool is the same on every machine.

mod bandpass;
mod clean;
mod dms;
mod file;
mod masking;
mod reader;
mod recording;
mod spool;

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};

use super::data::DATA_MAGIC;
use super::steps::{narrowest_pulse, round_down};
use super::store::Place;
use super::{Data, Request};
use bandpass::Bandpass;
use dms::{DEFAULT_DM_MAX, Dispersion};
pub use file::SpectraFile;
use pulsefold_core::job::{Filterbank, MAX_DM, MAX_SAMPLES};
use pulsefold_formats::rffa::Config;
use pulsefold_formats::rfifind::Mask;
use pulsefold_support::bounds::within;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::text::counted;
pub use reader::Reader;
pub use recording::Recording;
use spool::{Spooler, Tally};

/// How a recording will be prepared.
#[derive(Debug)]
pub struct Plan {
    recording: Recording,
    mask: Option<Mask>,
    /// For each channel in the files' order, whether no option drops it.
    wanted: Vec<bool>,
    /// Spectra in a stored sample.
    factor: usize,
    /// Neighbouring channels in a stored channel.
    group: usize,
    nbits: u32,
    zero_dm: bool,
    clip: Option<f64>,
    /// The channels' levels are followed no faster than this.
    level_seconds: f64,
    dms: Vec<f64>,
}

impl Plan {
    /// Chooses the DMs within `bounds` and the resolution. `settings` gives the search for a
    /// sample time and a duration.
    pub fn new(
        request: &Request,
        mut recording: Recording,
        bounds: (Option<f64>, Option<f64>),
        settings: impl FnOnce(f64, f64) -> Result<Config>,
    ) -> Result<(Plan, Config)> {
        recording.zeros_are_lost = reader::zeros_are_lost(&recording)?;
        let options = &request.preparation;
        let mask = options
            .mask
            .as_deref()
            .map(|path| masking::read_mask(path, &recording))
            .transpose()?;
        let wanted = masking::wanted_channels(options, mask.as_ref(), &recording)?;
        let mut plan = Plan {
            group: wanted
                .len()
                .div_ceil(options.subbands.unwrap_or(wanted.len())),
            factor: options.downsample.unwrap_or(1),
            nbits: options.bits.unwrap_or(8),
            zero_dm: options.zero_dm,
            clip: request.clip,
            level_seconds: f64::INFINITY,
            dms: Vec::new(),
            recording,
            mask,
            wanted,
        };
        let freqs = plan.centres(&plan.groups(|channel| plan.wanted[channel]));
        ensure!(
            !plan.zero_dm || freqs.len() > 1,
            "--zero-dm leaves nothing of a single channel"
        );
        let band = Dispersion::new(&freqs, plan.recording.channel_width * plan.group as f64);
        let seconds = plan.recording.nspectra as f64 * plan.recording.tsamp();
        let (low, high) = dm_range(bounds, request.dm.is_some(), band, seconds)?;
        let config = settings(plan.tsamp(), seconds - band.sweep * high)?;
        let pulse = narrowest_pulse(&config.ranges);
        if options.downsample.is_none() {
            plan.factor = band.downsampling(&config.ranges, plan.recording.tsamp(), low);
        }
        plan.level_seconds = 2.0 * config.dereddening.rmed_width;
        plan.dms = band.trials(low, high, request.dm.and_then(|span| span.step), pulse)?;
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
            counted(freqs.len(), "channel", "channels"),
            plan.tsamp() * 1e3,
            plan.factor,
            plan.recording.tsamp() * 1e3
        );
        if plan.group > 1 && band.smear * high > pulse {
            log::warn!(
                "at DM {high} a sub-band smears a pulse over {:.3} ms, which is more than the narrowest searched ({:.3} ms)",
                band.smear * high * 1e3,
                pulse * 1e3
            );
        }
        Ok((plan, config))
    }

    /// Stored samples in a channel.
    fn nsamples(&self) -> usize {
        self.recording.nspectra / self.factor
    }

    fn tsamp(&self) -> f64 {
        self.recording.tsamp() * self.factor as f64
    }

    /// Reads the spectra that make the stored `samples`.
    fn reader<'a>(&'a self, samples: Range<usize>, cancel: &'a CancelFlag) -> Reader<'a> {
        Reader::new(
            &self.recording,
            self.mask.as_ref(),
            samples.start * self.factor..samples.end * self.factor,
            cancel,
        )
    }

    /// The `live` channels that make each stored channel, from the highest frequency down.
    fn groups(&self, live: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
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

    fn centres(&self, groups: &[Vec<usize>]) -> Vec<f64> {
        let freqs = self.recording.freqs();
        let centre = |group: &Vec<usize>| {
            group.iter().map(|&channel| freqs[channel]).sum::<f64>() / group.len() as f64
        };
        groups.iter().map(centre).collect()
    }

    fn filterbank(&self, groups: &[Vec<usize>]) -> Result<Filterbank> {
        let mut bank = Filterbank {
            freqs: self.centres(groups),
            tsamp: self.tsamp(),
            nsamples: self.nsamples(),
            nbits: self.nbits,
            hash: [0; 32],
            dms: self.dms.clone(),
            series_len: 0,
        };
        let delay = bank.delay(self.dms[self.dms.len() - 1], groups.len() - 1);
        bank.series_len = bank.nsamples.saturating_sub(delay);
        ensure!(
            bank.series_len >= 2,
            "the data are too short to search: under two samples remain after dedispersion"
        );
        ensure!(
            bank.series_len <= MAX_SAMPLES,
            "a series would have {} samples, which is past the limit of {MAX_SAMPLES}; raise --Pmin or --downsample",
            bank.series_len
        );
        Ok(bank)
    }

    /// The prepared filterbank if no channel turns out to be dead, without its hash.
    pub fn outline(&self) -> Result<Filterbank> {
        self.filterbank(&self.groups(|channel| self.wanted[channel]))
    }

    /// Writes the new file `spool`. Uses the current rayon pool.
    pub fn prepare(&self, spool: &Path, cancel: &CancelFlag) -> Result<(Filterbank, Data)> {
        let bandpass = Bandpass::measure(self, cancel)?;
        let groups = self.groups(|channel| bandpass.weights[channel] > 0.0);
        ensure!(
            !groups.is_empty(),
            "every channel is constant, masked or NaN, so there is nothing to search"
        );
        let mut bank = self.filterbank(&groups)?;
        let tally = Spooler::new(self, &bandpass, &groups, cancel)?.write(spool)?;
        self.report(&groups, tally);
        let place = Place::in_file(spool, DATA_MAGIC.len() as u64);
        bank.hash = place.open()?.hash(bank.stored_bytes(), cancel)?;
        Ok((
            bank,
            Data {
                places: vec![place],
            },
        ))
    }

    /// Says how much was masked.
    fn report(&self, groups: &[Vec<usize>], tally: Tally) {
        let (nchans, nsamples) = (self.wanted.len(), self.nsamples() as f64);
        let live: usize = groups.iter().map(Vec::len).sum();
        let wanted = self.wanted.iter().filter(|&&wanted| wanted).count();
        let spectra = (self.nsamples() * self.factor) as u64;
        let blank = (tally.missing - (nchans - live) as u64 * spectra) as f64
            / (live as f64 * spectra as f64);
        let clipped = tally.clipped as f64 / nsamples;
        let parts = [
            (wanted < nchans)
                .then(|| format!("{} of the {nchans} channels by request", nchans - wanted)),
            (live < wanted).then(|| format!("{} of the {nchans} channels as dead", wanted - live)),
            (blank > 0.0).then(|| {
                format!(
                    "{:.3}% of the kept channels' samples (masked, lost, all zero, NaN or of zero weight)",
                    100.0 * blank
                )
            }),
            self.clip
                .map(|_| format!("{:.3}% of the spectra by clipping", 100.0 * clipped)),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if !parts.is_empty() {
            let kept = live as f64 / nchans as f64 * (1.0 - blank) * (1.0 - clipped);
            log::info!(
                "masked {:.2}% of the data: {}",
                100.0 * (1.0 - kept),
                parts.join(", ")
            );
        }
        let saturated = tally.saturated as f64 / (nsamples * groups.len() as f64);
        if self.nbits == 8 && saturated > 0.01 {
            log::warn!(
                "{:.1}% of the samples lie too far from their channel's level for 8 bits, and were limited",
                100.0 * saturated
            );
        }
    }
}

/// The lowest and highest DM for `seconds` of data. Unless the bounds are `exact`, they only limit
/// the range, which also ends where the sweep would take a quarter of the observation.
fn dm_range(
    (low, high): (Option<f64>, Option<f64>),
    exact: bool,
    band: Dispersion,
    seconds: f64,
) -> Result<(f64, f64)> {
    let low = low.unwrap_or(0.0).max(0.0);
    let mut top = high.unwrap_or(DEFAULT_DM_MAX.max(low));
    within("the lowest DM", low, 0.0..=MAX_DM)?;
    within("the highest DM", top, low..=MAX_DM)?;
    if !exact && band.sweep * top > seconds / 4.0 {
        top = round_down(seconds / 4.0 / band.sweep, 2).max(low);
        log::info!(
            "the DMs end at {top}, whose delay takes up to a quarter of the observation; --dm sets another range"
        );
    } else if high.is_none() {
        log::info!("no --dm was given, so the DMs end at {top}");
    }
    let delay = band.sweep * top;
    ensure!(
        delay < seconds,
        "the delay across the band at DM {top} is {delay:.3} s, but the data last only {seconds:.3} s; lower --dm"
    );
    if delay > seconds / 2.0 {
        log::warn!(
            "the delay at DM {top} takes {delay:.3} s of the {seconds:.3} s from every trial; a lower --dm keeps more"
        );
    }
    Ok((low, top))
}
