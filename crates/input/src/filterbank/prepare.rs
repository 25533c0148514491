//! Carrying out a filterbank's plan, and telling the user how much was masked.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::job::Filterbank;
use pulsefold_support::cancel::CancelFlag;

use super::bandpass::Bandpass;
use super::dropouts::Dropouts;
use super::plan::FilterbankPlan;
use super::rfi;
use super::spool::Tally;
use super::spooler::Spooler;
use crate::cleaning::Cleaning;
use crate::data::{DATA_MAGIC, Data};
use crate::store::Place;

/// Prepares the filterbank into the new file `spool`, on the current rayon pool.
pub fn prepare(
    plan: &FilterbankPlan,
    spool: &Path,
    cancel: &CancelFlag,
) -> Result<(Filterbank, Data)> {
    let (groups, live, tally, cleaning) = match plan.science {
        Science::One => {
            let bandpass = Bandpass::measure(plan, cancel)?;
            let groups = plan.live_groups(&bandpass.weights)?;
            let tally = Spooler::new(plan, &bandpass, &groups, cancel)?.write(spool)?;
            let live = groups.iter().map(Vec::len).sum();
            (groups, live, tally, None)
        }
        Science::Two => {
            let done = rfi::prepare(plan, spool, cancel)?;
            (done.groups, done.live, done.tally, Some(done.cleaning))
        }
    };
    report(plan, live, groups.len(), tally);
    warn_of_samples(
        plan,
        cleaning.as_ref().is_some_and(|record| record.automatic),
    );
    let mut filterbank = plan.filterbank(&groups)?;
    let place = Place::in_file(spool, DATA_MAGIC.len() as u64);
    filterbank.hash = place.open()?.hash(filterbank.stored_bytes(), cancel)?;
    filterbank.cleaning = cleaning.as_ref().map(Cleaning::hash);
    let data = Data {
        packed: Vec::new(),
        places: vec![place],
        cleaning: cleaning.map(Arc::new),
    };
    Ok((filterbank, data))
}

/// Logs how much of the data was masked by request or was missing, and warns if many samples were
/// out of range. The `live` channels of the files have become `stored` ones.
fn report(plan: &FilterbankPlan, live: usize, stored: usize, tally: Tally) {
    let (nchans, nsamples) = (plan.wanted.len(), plan.nsamples() as f64);
    let wanted = plan.wanted.iter().filter(|&&wanted| wanted).count();
    let spectra = (plan.nsamples() * plan.factor) as u64;
    let blank =
        (tally.missing - (nchans - live) as u64 * spectra) as f64 / (live as f64 * spectra as f64);
    let clipped = tally.clipped as f64 / nsamples;
    let parts = [
            (wanted < nchans)
                .then(|| format!("{} of the {nchans} channels by request", nchans - wanted)),
            (live < wanted).then(|| format!("{} of the {nchans} channels as dead", wanted - live)),
            (blank > 0.0).then(|| {
                format!(
                    "{:.3}% of the kept channels' samples (masked, lost, zero, constant, NaN or of zero weight)",
                    100.0 * blank
                )
            }),
            plan.clip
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
    let saturated = tally.saturated as f64 / (nsamples * stored as f64);
    if plan.nbits == 8 && saturated > 0.01 {
        log::warn!(
            "{:.1}% of the samples lie too far from their channel's level for 8 bits, and were limited",
            100.0 * saturated
        );
    }
}

/// Warns of samples that are not normal noise and were left as they are.
fn warn_of_samples(plan: &FilterbankPlan, was_cleaned: bool) {
    if plan.is_sparse() {
        log::warn!(
            "nearly all samples are zero, as where photons are counted, so no RFI is looked for; photon noise is not normal and reaches a high S/N by chance, so S/Ns overstate the significance"
        );
    }
    let mut dropouts = plan.recording().dropouts.iter();
    if !was_cleaned && dropouts.any(Dropouts::has_seen_saturation) {
        log::warn!(
            "some channels stay at the top of their range for a while, and are searched as they are; unless that is a bright pulsar, it lowers every S/N, and science 2's cleaning removes it"
        );
    }
}
