//! Carrying out a filterbank's plan, and telling the user how much was masked.

use std::path::Path;

use anyhow::{Result, ensure};
use pulsefold_core::job::Filterbank;
use pulsefold_support::cancel::CancelFlag;

use super::bandpass::Bandpass;
use super::plan::FilterbankPlan;
use super::spool::{Spooler, Tally};
use crate::data::{DATA_MAGIC, Data};
use crate::store::Place;

/// Prepares the filterbank into the new file `spool`, on the current rayon pool.
pub fn prepare(
    plan: &FilterbankPlan,
    spool: &Path,
    cancel: &CancelFlag,
) -> Result<(Filterbank, Data)> {
    let bandpass = Bandpass::measure(plan, cancel)?;
    let groups = plan.groups(|channel| bandpass.weights[channel] > 0.0);
    ensure!(
        !groups.is_empty(),
        "every channel is constant, masked or NaN, so there is nothing to search"
    );
    let mut filterbank = plan.filterbank(&groups)?;
    let tally = Spooler::new(plan, &bandpass, &groups, cancel)?.write(spool)?;
    report(plan, &groups, tally);
    let place = Place::in_file(spool, DATA_MAGIC.len() as u64);
    filterbank.hash = place.open()?.hash(filterbank.stored_bytes(), cancel)?;
    Ok((filterbank, Data::at(vec![place])))
}

/// Logs how much of the data was masked and why, and warns if many samples were out of range.
fn report(plan: &FilterbankPlan, groups: &[Vec<usize>], tally: Tally) {
    let (nchans, nsamples) = (plan.wanted.len(), plan.nsamples() as f64);
    let live: usize = groups.iter().map(Vec::len).sum();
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
                    "{:.3}% of the kept channels' samples (masked, lost, all zero, NaN or of zero weight)",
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
    let saturated = tally.saturated as f64 / (nsamples * groups.len() as f64);
    if plan.nbits == 8 && saturated > 0.01 {
        log::warn!(
            "{:.1}% of the samples lie too far from their channel's level for 8 bits, and were limited",
            100.0 * saturated
        );
    }
}
