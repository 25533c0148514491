//! How many single pulses noise alone would give in a whole search.
//!
//! Each boxcar passes an S/N of u with the chance of a normal deviate. Boxcars that are neighbours in
//! time, in width or in DM are correlated by some rho, and count as x / (x + 1) of one along
//! that axis, where x is u^2 (1 - rho).

use super::trials::Blocks;
use crate::job::{DISPERSION_CONSTANT, PulseInput, PulseSearch, Sifting};
use crate::plan::significance::{normal_tail, snr_for};

/// Boxcars of one width at DMs with the same step.
#[derive(Clone, Debug)]
struct Boxcars {
    count: f64,
    /// One less the correlation with the neighbour in time, in width and in DM.
    unlike: [f64; 3],
}

/// The relation between S/N and the number of events that noise gives.
#[derive(Clone, Debug)]
pub struct PulseSignificance(Vec<Boxcars>);

impl PulseSignificance {
    /// The relation for a checked `search`. `band` is that of its time series, if it is known.
    pub fn new(search: &PulseSearch, band: Option<(f64, f64)>) -> PulseSignificance {
        let mut all = Vec::new();
        // `smear` is the delay across the band from one DM to the next, in stored samples.
        let mut add = |blocks: &Blocks, samples: f64, smear: f64| {
            let mut last = *blocks.scan.widths.start() as f64 * 0.85;
            for (width, step) in blocks.scan.boxcars() {
                let (width, step) = (width as f64, step as f64);
                let stored = width * blocks.factor as f64;
                all.push(Boxcars {
                    count: samples / (step * blocks.factor as f64),
                    unlike: [
                        step / width,
                        1.0 - (last / width).sqrt(),
                        (smear / (4.0 * stored)).min(1.0),
                    ],
                });
                last = width;
            }
        };
        match &search.input {
            PulseInput::Filterbank(filterbank) => {
                for tier in &filterbank.tiers {
                    let blocks = Blocks::of_tier(filterbank, tier);
                    let len = filterbank.shape.nsamples as f64;
                    add(&blocks, len, f64::INFINITY);
                    for first in (0..tier.dms.len() - 1).step_by(16) {
                        let dms = &tier.dms[first..tier.dms.len().min(first + 17)];
                        let steps = (dms.len() - 1) as f64;
                        let step = (dms[dms.len() - 1] - dms[0]) / steps;
                        add(&blocks, steps * len, step * filterbank.sweep());
                    }
                }
            }
            PulseInput::Series(series) => {
                let sweep = band.map(|(low, high)| 1.0 / (low * low) - 1.0 / (high * high));
                for alike in series.chunk_by(|a, b| a.shape == b.shape) {
                    let (shape, steps) = (alike[0].shape, (alike.len() - 1) as f64);
                    let delay = || Some((alike[alike.len() - 1].dm? - alike[0].dm?) * sweep?);
                    let smear = delay()
                        .filter(|&delay| delay > 0.0)
                        .unwrap_or(f64::INFINITY);
                    let smear = DISPERSION_CONSTANT * smear / steps.max(1.0) / shape.tsamp;
                    for blocks in Blocks::of_series(search, shape) {
                        add(&blocks, shape.nsamples as f64, f64::INFINITY);
                        add(&blocks, steps * shape.nsamples as f64, smear);
                    }
                }
            }
        }
        PulseSignificance(all)
    }

    /// The number of events of at least `snr` that noise would give. An S/N below 3 counts as 3.
    pub fn false_alarms(&self, snr: f64) -> f64 {
        let snr = snr.max(3.0);
        let share = |unlike: f64| 1.0 / (1.0 + 1.0 / (snr * snr * unlike));
        let independent = |all: &Boxcars| all.count * all.unlike.map(share).iter().product::<f64>();
        self.0.iter().map(independent).sum::<f64>() * normal_tail(snr)
    }

    /// The S/N at which `settings` end the list of events. Their lowest S/N counts only if the search
    /// for single pulses `is_alone`, since it is otherwise meant for periodic candidates.
    pub fn listed_from(&self, settings: &Sifting, is_alone: bool) -> f64 {
        let chosen = settings.snr_min.filter(|_| is_alone);
        let usual = chosen.is_none().then_some(Sifting::USUAL_FALSE_ALARMS);
        let limit = settings.false_alarms.or(usual);
        let by_chance = limit.map(|limit| snr_for(limit, |snr| self.false_alarms(snr)));
        chosen.into_iter().chain(by_chance).fold(0.0, f64::max)
    }
}
