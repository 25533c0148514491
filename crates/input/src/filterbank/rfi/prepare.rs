//! Running the pass, masking the channels that it found bad, and telling the user.

use std::path::Path;

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::text::counted;

use super::pass::Pass;
use super::scale::Scale;
use super::sizes::Sizes;
use crate::cleaning::Cleaning;
use crate::filterbank::packer::Packer;
use crate::filterbank::plan::FilterbankPlan;
use crate::filterbank::spool::{SpoolFile, Tally};

/// A filterbank that has been written to its spool.
pub struct Prepared {
    /// The files' channels that make each stored channel.
    pub groups: Vec<Vec<usize>>,
    /// The number of channels that are neither dead nor masked by the user.
    pub live: usize,
    pub tally: Tally,
    pub cleaning: Cleaning,
}

/// Prepares the filterbank into the new file `path`, on the current rayon pool.
pub fn prepare(plan: &FilterbankPlan, path: &Path, cancel: &CancelFlag) -> Result<Prepared> {
    let sizes = Sizes::new(plan.nsamples(), plan.wanted.len(), plan.tsamp());
    if plan.clean && !sizes.can_judge() {
        log::info!("the data are too short to look for RFI in, so they are not cleaned");
    }
    // Among sparse counts, every photon would be taken for RFI.
    let automatic = plan.clean && sizes.can_judge() && !plan.is_sparse();
    let measured = Scale::measure(plan, automatic, cancel)?;
    let write = |scale: &Scale| -> Result<_> {
        let groups = plan.live_groups(&scale.weights)?;
        let packer = Packer::centred(plan, &groups, scale.brightest);
        let mut spool = SpoolFile::create(path, plan, groups.len())?;
        let pass = Pass {
            plan,
            scale,
            packer: &packer,
            sizes,
            automatic,
            cancel,
        };
        let findings = pass.run(&mut spool)?;
        Ok((packer.blank_byte(), spool, findings, groups))
    };
    let (blank, spool, mut findings, groups) = write(&measured)?;
    let bad = findings.totals.bad_channels(&measured.live, sizes.block);
    let (mut stored, tally) = (groups.clone(), findings.tally);
    for &channel in &bad {
        let place = groups.iter().position(|group| group[0] == channel);
        let place = place.filter(|_| plan.group == 1);
        findings.recorder.blank(channel, place);
        if let Some(place) = place {
            spool.fill(place, blank, cancel)?;
        }
    }
    let rfi = findings.recorder.rfi / (plan.nsamples() * plan.wanted.len()) as f64;
    if plan.group > 1 && !bad.is_empty() {
        // A channel cannot be taken out of a sub-band again, so the pass is repeated without it.
        drop(spool);
        (_, _, findings, stored) = write(&measured.without(&bad))?;
    }
    let cleaning = findings.recorder.finish(plan, &measured, automatic);
    if automatic {
        log::info!(
            "cleaning masked {:.2}% of the data ({} throughout), limited bursts in {:.2}% of the spectra and removed {} in level",
            100.0 * rfi,
            counted(bad.len(), "channel", "channels"),
            100.0 * cleaning.limited_share,
            counted(findings.steps, "step", "steps"),
        );
    }
    Ok(Prepared {
        groups: stored,
        live: measured.live.len(),
        tally,
        cleaning,
    })
}
