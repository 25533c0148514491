//! The trial DMs and the time resolution of a filterbank.

use anyhow::{Result, ensure};

use crate::request::UsageError;
use crate::steps::{count_steps, narrowest_pulse, round_down, samples_in};
use pulsefold_core::job::{DISPERSION_CONSTANT, MAX_SERIES, SearchRange};

/// The highest DM that is searched unless the user gives one.
pub const DEFAULT_DM_MAX: f64 = 1000.0;

/// How a band disperses a pulse, in seconds for each unit of DM.
#[derive(Clone, Copy, Debug)]
pub struct Dispersion {
    /// From the highest channel to the lowest.
    pub sweep: f64,
    /// Within one channel in the middle of the band.
    pub smear: f64,
}

impl Dispersion {
    /// For channels `width` MHz wide at `freqs`, which run from the highest down.
    pub fn new(freqs: &[f64], width: f64) -> Dispersion {
        let (high, low) = (freqs[0], freqs[freqs.len() - 1]);
        let middle = (high + low) / 2.0;
        Dispersion {
            sweep: DISPERSION_CONSTANT * (1.0 / (low * low) - 1.0 / (high * high)),
            smear: 2.0 * DISPERSION_CONSTANT * width / (middle * middle * middle),
        }
    }

    /// DMs from `low` to `high`. Without a `step`, neighbours differ across the band by the width
    /// that a pulse of `width` seconds has at that DM, so the steps grow as the smearing does.
    pub fn trials(self, low: f64, high: f64, step: Option<f64>, width: f64) -> Result<Vec<f64>> {
        const TOO_MANY: &str = "narrow the range or give a larger step";
        let tidy = |dm: f64| (dm * 1e9).round() / 1e9;
        if let Some(step) = step {
            let count = count_steps(low, high, step);
            ensure!(
                count <= MAX_SERIES as f64,
                UsageError::tag(format!(
                    "--dm asks for {count:.3e} DMs, which is past the limit of {MAX_SERIES}; {TOO_MANY}"
                ))
            );
            return Ok((0..count as usize)
                .map(|index| tidy(low + step * index as f64))
                .collect());
        }
        let (mut dms, mut dm) = (vec![low], low);
        loop {
            let smear = self.smear * dm;
            let step = round_down(
                ((width * width + smear * smear).sqrt() / self.sweep).min(1e7),
                2,
            );
            if dm + step / 2.0 >= high {
                return Ok(dms);
            }
            ensure!(
                dms.len() < MAX_SERIES,
                "DM {low} to {high} takes more than the limit of {MAX_SERIES} trials; {TOO_MANY}"
            );
            dm = tidy(dm + step).min(high);
            dms.push(dm);
        }
    }

    /// The spectra of `tsamp` to sum into a sample: two samples to the narrowest pulse that can
    /// arrive at `lowest_dm`, and never fewer than one to a profile bin.
    pub fn downsampling(self, ranges: &[SearchRange], tsamp: f64, lowest_dm: f64) -> usize {
        let pulse = narrowest_pulse(ranges).max(self.smear * lowest_dm);
        let fits = |factor: usize| {
            let samples =
                |range: &SearchRange| samples_in(range.ffa.period_min, tsamp * factor as f64);
            ranges
                .iter()
                .all(|range| samples(range) >= range.ffa.bins_min.max(range.fold.bins))
        };
        let most = samples_in(pulse / 2.0, tsamp).min(1 << 16);
        (1..=most).rev().find(|&factor| fits(factor)).unwrap_or(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_dm_is_further_from_a_trial_than_half_a_pulse() {
        let band = Dispersion::new(&[400.0, 300.0], 0.1);
        let dms = band.trials(2.0, 900.0, None, 1e-3).unwrap();
        assert_eq!(dms[0], 2.0);
        let width = |dm: f64| libm::hypot(1e-3, band.smear * dm);
        for pair in dms.windows(2).take(dms.len() - 2) {
            let share = (pair[1] - pair[0]) * band.sweep / width(pair[0]);
            assert!((0.9..1.000_001).contains(&share), "{pair:?}");
        }
        assert!((900.0 - dms[dms.len() - 1]) * band.sweep <= width(900.0) / 2.0);
    }

    #[test]
    fn a_given_step_reaches_the_end_despite_rounding() {
        let band = Dispersion::new(&[1500.0, 1100.0], 1.0);
        assert_eq!(
            band.trials(0.0, 0.3, Some(0.1), 1e-3).unwrap(),
            [0.0, 0.1, 0.2, 0.3]
        );
        assert_eq!(
            Dispersion::new(&[1400.0], 0.0)
                .trials(0.0, 500.0, None, 1e-3)
                .unwrap(),
            [0.0]
        );
    }

    #[test]
    fn smearing_lowers_the_resolution_to_one_sample_a_bin_at_most() {
        let (band, ranges) = (
            Dispersion::new(&[400.0, 300.0], 0.1),
            [SearchRange::new(0.2, 1.0, 240, 260)],
        );
        assert_eq!(band.downsampling(&ranges, 64e-6, 0.0), 6);
        assert_eq!(band.downsampling(&ranges, 64e-6, 5000.0), 13);
        assert_eq!(band.downsampling(&ranges, 800e-6, 0.0), 1);
    }
}
