//! The channels and times that the user wants left out.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_formats::rfifind::{self, MAX_MASK_BYTES, Mask};
use pulsefold_support::text;

use super::recording::Recording;
use crate::request::{Preparation, UsageError};

/// Reads an rfifind mask, which must have been made for `recording`.
pub fn read_mask(path: &Path, recording: &Recording) -> Result<Mask> {
    let name = path.display();
    let read = || {
        let mask = rfifind::parse(&text::read_bounded(path, MAX_MASK_BYTES)?)?;
        let (nchans, lowest) = (
            recording.freqs().len(),
            recording.freqs()[recording.ascending(0)],
        );
        ensure!(
            mask.nchans == nchans,
            "the mask has {} channels, but the data have {nchans}",
            mask.nchans
        );
        ensure!(
            (mask.lowest - lowest).abs() <= recording.channel_width.max(0.01),
            "the mask's lowest channel is at {:?} MHz, but the data's is at {lowest}",
            mask.lowest
        );
        Ok(mask)
    };
    let mask = read().with_context(|| name.to_string())?;
    if let Some(mjd) = recording.files[0].observation.mjd
        && (mask.mjd - mjd).abs() * 86400.0 > mask.interval_seconds
    {
        log::warn!(
            "{name}: the mask starts at MJD {:?} and the data at {mjd}; it is applied from the start of the data",
            mask.mjd
        );
    }
    let covered = mask.interval_count() as f64 * mask.interval_seconds;
    let seconds = recording.nspectra as f64 * recording.tsamp();
    if covered + mask.interval_seconds < seconds {
        log::warn!(
            "{name}: the mask covers {covered:.3} s of the {seconds:.3} s; its last interval applies to the rest"
        );
    }
    Ok(mask)
}

/// For each channel in the files' order, whether the options and the mask leave it in.
pub fn wanted_channels(
    options: &Preparation,
    mask: Option<&Mask>,
    recording: &Recording,
) -> Result<Vec<bool>> {
    let freqs = recording.freqs();
    let mut wanted = vec![true; freqs.len()];
    for span in &options.mask_channels {
        let Some(channels) = wanted.get_mut(span.low as usize..=span.high as usize) else {
            let last = freqs.len() - 1;
            return Err(UsageError::tag(format!(
                "--mask-channels names channel {}, but the channels are 0 to {last}",
                span.high
            )));
        };
        channels.fill(false);
    }
    let half = recording.channel_width / 2.0;
    for span in &options.mask_freqs {
        let overlaps = |freq: f64| freq + half > span.low && freq - half <= span.high;
        if !freqs.iter().any(|&freq| overlaps(freq)) {
            log::warn!(
                "no channel lies from {} to {} MHz, so that range masks nothing",
                span.low,
                span.high
            );
        }
        for (wanted, &freq) in wanted.iter_mut().zip(freqs) {
            *wanted &= !overlaps(freq);
        }
    }
    for &rank in mask.iter().flat_map(|mask| &mask.channels) {
        wanted[recording.ascending(rank.into())] = false;
    }
    ensure!(
        wanted.contains(&true),
        "every channel is masked, so there is nothing to search"
    );
    Ok(wanted)
}
