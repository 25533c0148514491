//! Dispersion that was removed from a filterbank before it was stored.

use anyhow::{Result, ensure};
use pulsefold_support::cancel::CancelFlag;

use super::dms::Removed;
use super::file::DmKeyword;
use super::reader::Reader;
use super::recording::Recording;
use super::sweep::Sweep;
use crate::request::Refdm;

/// The most samples that are read to look for a sweep, and the most sums of them that are kept.
const MOST_READ: usize = 1 << 26;
const MOST_KEPT: usize = 1 << 22;
/// The standard errors by which a sweep must show. Noise gets that far in one file of 160.
const PLAIN: f64 = 2.5;

/// Works out what the header's DM was removed from, and tells the user. If it was removed between
/// the channels, `recording` is set to put those delays back.
pub fn settle(recording: &mut Recording, asked: Option<Refdm>) -> Result<Removed> {
    let file = &recording.files[0];
    let Some((dm, keyword)) = file.removed_dm else {
        if asked.is_some() {
            log::warn!("--refdm is ignored, since the header has no refdm above 0");
        }
        return Ok(Removed::default());
    };
    let name = file.name.clone();
    let sweep = Sweep::new(recording.freqs(), dm, recording.tsamp());
    let fits = sweep.longest() < recording.nspectra / 2;
    let within = |why: &str| {
        log::warn!(
            "{name}: refdm says that DM {dm} has been removed; {why}, so it is taken to be gone only within each channel; --refdm between overrides this"
        );
        Refdm::Within
    };
    let reach = match (keyword, asked) {
        (DmKeyword::ChanDm, _) => {
            log::info!(
                "CHAN_DM says that DM {dm} has been removed within each channel, so pulses are sharpest at that DM"
            );
            if asked.is_some() {
                log::warn!("--refdm is ignored, since it applies only to SIGPROC files");
            }
            Refdm::Within
        }
        (_, Some(asked)) => asked,
        (DmKeyword::RefdmOfSubbands, None) => within("these are sub-bands"),
        _ if !fits => within("its delay would take over half of the data"),
        _ if is_still_swept(recording, &sweep)? => within("pulses still show that DM's delays"),
        _ => {
            log::warn!(
                "{name}: refdm says that DM {dm} has been removed, and it is taken to be gone between the channels, so the DMs that are searched and listed include it; give --refdm within if it is gone only within each channel"
            );
            Refdm::Between
        }
    };
    let is_between = reach == Refdm::Between;
    if is_between {
        ensure!(
            sweep.longest() < recording.nspectra,
            "{name}: the delay across the band at the refdm of {dm} is longer than the data; try --refdm within"
        );
        recording.sweep = Some(sweep);
    }
    Ok(Removed { dm, is_between })
}

/// Whether the start of the data plainly holds pulses that have the delays of `sweep`.
///
/// Such pulses add most power to the sum of the channels when those delays are taken out. What is
/// not dispersed adds as much when they are put in instead, so that is the sum to compare with.
fn is_still_swept(recording: &Recording, sweep: &Sweep) -> Result<bool> {
    let (nchans, step) = (recording.freqs().len(), (sweep.longest() / 4).max(1));
    let in_steps = |delay: usize| (delay + step / 2) / step;
    let reach = in_steps(sweep.longest());
    let length = (recording.nspectra.min(MOST_READ / nchans) / step).min(MOST_KEPT / nchans);
    if reach == 0 || length < 8 * reach {
        return Ok(false);
    }
    let channels = normalised_channels(recording, step, length)?;
    // The channels summed with the delays taken out, left alone, and put in.
    let mut sums = [(); 3].map(|()| vec![0.0; length - 2 * reach]);
    for &(delay, channel) in sweep.delays() {
        let firsts = [reach + in_steps(delay), reach, reach - in_steps(delay)];
        for (sum, first) in sums.iter_mut().zip(firsts) {
            for (sum, &x) in sum.iter_mut().zip(&channels[channel][first..]) {
                *sum += f64::from(x);
            }
        }
    }
    let [swept, level, mirrored] = sums.map(|sum| sum.iter().map(|x| x * x).sum::<f64>());
    let error = 2.0 * (swept * mirrored / (length - 2 * reach) as f64).sqrt();
    Ok(swept - mirrored > PLAIN * error && swept > level)
}

/// Each channel's first `length` means of `step` spectra, brought to a mean of 0 and a standard
/// deviation of 1. Whatever is missing or constant is 0.
fn normalised_channels(recording: &Recording, step: usize, length: usize) -> Result<Vec<Vec<f32>>> {
    let never = CancelFlag::default();
    let mut reader = Reader::new(recording, None, 0..length * step, &never);
    let mut channels = vec![Vec::with_capacity(length); recording.freqs().len()];
    for _ in 0..length {
        let mut totals = vec![0.0; channels.len()];
        for _ in 0..step {
            for (total, &x) in totals.iter_mut().zip(reader.spectrum()?) {
                *total += f64::from(x);
            }
        }
        for (channel, total) in channels.iter_mut().zip(totals) {
            channel.push((total / step as f64) as f32);
        }
    }
    for channel in &mut channels {
        let real = || (channel.iter().map(|&x| f64::from(x))).filter(|x| x.is_finite());
        let count = real().count() as f64;
        let mean = real().sum::<f64>() / count;
        let deviation = (real().map(|x| (x - mean) * (x - mean)).sum::<f64>() / count).sqrt();
        for x in channel {
            let scaled = ((f64::from(*x) - mean) / deviation) as f32;
            *x = if scaled.is_finite() { scaled } else { 0.0 };
        }
    }
    Ok(channels)
}
