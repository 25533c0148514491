//! The trial DMs of a search for single pulses, and the resolution at each.

use anyhow::{Result, ensure};
use pulsefold_core::job::{MAX_SERIES, MAX_TIER_DELAYS, MAX_TIER_DMS, PulseFilterbank, Tier};
use pulsefold_core::plan::pulses::{Blocks, Delays, rungs};

use crate::filterbank::dms::Dispersion;
use crate::request::UsageError;
use crate::rounding::round_down;

/// Samples are summed only while this many of the sums fit in the smear within a channel.
const ACROSS_SMEAR: f64 = 4.0;
/// The most by which a sub-band smears a pulse at the first or last DM of a group, in DM steps.
const GROUP_SMEAR: f64 = 0.4;

/// The tiers that search the DMs from `low` to `high` for pulses of up to `widest` stored samples.
///
/// Without a `step`, neighbouring DMs differ in their delay across the band by the narrowest pulse
/// that can arrive there, or by half the narrowest boxcar of a tier that has only wide ones.
pub fn choose(
    filterbank: &PulseFilterbank,
    band: Dispersion,
    (low, high): (f64, f64),
    step: Option<f64>,
    widest: usize,
) -> Result<Vec<Tier>> {
    let (tsamp, channels) = (filterbank.shape.tsamp, filterbank.freqs.len());
    let (group, smear) = (group(filterbank), |dm: f64| band.smear_at(dm) / tsamp);
    let rungs_at = |dm: f64| {
        let most = (smear(dm) / ACROSS_SMEAR).min(widest as f64 / ACROSS_SMEAR);
        rungs(1 << (most as usize).clamp(1, 1 << 14).ilog2(), widest)
    };
    let mut tiers: Vec<Tier> = Vec::new();
    let mut count = 0;
    // The first rung has the narrowest boxcars at each DM.
    for number in 0..3 {
        let mut dm = low;
        let mut is_open = false;
        while let Some((factor, widths)) = rungs_at(dm).into_iter().nth(number) {
            let pulse = match *widths.start() {
                1 => libm::hypot(std::f64::consts::SQRT_2 * factor as f64, smear(dm)),
                narrowest => libm::hypot((narrowest * factor) as f64 / 2.0, smear(dm)),
            };
            let usual = round_down((pulse * tsamp / band.sweep).min(1e7), 2);
            let step = step.map_or(
                usual,
                |step| if number == 0 { step } else { step.max(usual) },
            );
            // A step that the user has made coarse leaves less for DMs to share.
            let group = 1 << ((group * usual / step) as usize).clamp(1, 32).ilog2();
            let has_room = |tier: &Tier| {
                let spread = (dm - tier.dms[0]) * filterbank.sweep() / factor as f64;
                (tier.factor, &tier.widths) == (factor, &widths)
                    && tier.group <= group
                    && tier.dms.len() < MAX_TIER_DMS.min(MAX_TIER_DELAYS / channels * tier.group)
                    && spread <= Blocks::longest(channels) as f64 / 2.0
            };
            match tiers.last_mut().filter(|tier| is_open && has_room(tier)) {
                Some(tier) => tier.dms.push(dm),
                None => tiers.push(Tier {
                    factor,
                    widths,
                    group,
                    dms: vec![dm],
                }),
            }
            (count, is_open) = (count + 1, true);
            ensure!(
                count <= MAX_SERIES,
                UsageError::tag(format!(
                    "single pulses from DM {low} to {high} take more than the limit of {MAX_SERIES} DMs; narrow --dm, or give --downsample"
                ))
            );
            let next = (((dm + step) * 1e9).round() / 1e9).min(high);
            if dm + step / 2.0 >= high || next <= dm {
                break;
            }
            dm = next;
        }
    }
    Ok(tiers)
}

/// The most DMs in a group at the usual step. The sub-band with the longest sweep sets it.
fn group(filterbank: &PulseFilterbank) -> f64 {
    let lags = filterbank.lags();
    let sweep = |lags: &[f64]| lags[lags.len() - 1] - lags[0];
    let longest = lags
        .chunks(Delays::subband_of(lags.len()))
        .map(sweep)
        .fold(0.0, f64::max);
    match longest > 0.0 {
        true => 1.0 + 2.0 * GROUP_SMEAR * sweep(&lags) / longest,
        false => 1.0,
    }
}
