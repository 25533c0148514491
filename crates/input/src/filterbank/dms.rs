//! The trial DMs and the time resolution of a filterbank.

use anyhow::{Result, ensure};
use pulsefold_core::job::{DISPERSION_CONSTANT, MAX_DM, MAX_SERIES, SearchRange};
use pulsefold_support::bounds::within;

use crate::allowed::MAX_DOWNSAMPLE;
use crate::dm_bounds::DmBounds;
use crate::request::UsageError;
use crate::rounding::{count_steps, round_down, samples_in};
use crate::settings::narrowest_pulse;

/// The highest DM that is searched unless the user gives one: 1000, or the `lowest` if that is
/// more.
pub fn default_highest_dm(lowest: Option<f64>) -> f64 {
    lowest.unwrap_or(0.0).max(1000.0)
}

/// A DM that was removed before the files were written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Removed {
    pub dm: f64,
    /// Whether it was removed between the channels. It may then be gone within them too, or not.
    pub is_between: bool,
}

/// How much a band disperses a pulse. The times are in seconds for a DM of 1, and grow in
/// proportion to the DM.
#[derive(Clone, Copy, Debug)]
pub struct Dispersion {
    /// The delay from the highest channel to the lowest.
    pub sweep: f64,
    /// The smearing within one channel in the middle of the band, which dedispersion cannot undo.
    smear: f64,
    /// The part of `smear` that arises within the files' channels, and not from summing them.
    own_smear: f64,
    removed: Removed,
}

impl Dispersion {
    /// The dispersion of channels `width` MHz wide at `freqs`, which run from the highest down.
    pub fn new(freqs: &[f64], width: f64) -> Dispersion {
        let (high, low) = (freqs[0], freqs[freqs.len() - 1]);
        let middle = (high + low) / 2.0;
        Dispersion {
            sweep: DISPERSION_CONSTANT * (1.0 / (low * low) - 1.0 / (high * high)),
            smear: 2.0 * DISPERSION_CONSTANT * width / (middle * middle * middle),
            own_smear: 0.0,
            removed: Removed::default(),
        }
    }

    /// The same where each channel is the sum of `group`, from which a DM has been `removed`.
    pub fn after(self, removed: Removed, group: usize) -> Dispersion {
        Dispersion {
            own_smear: self.smear / group as f64,
            removed,
            ..self
        }
    }

    /// The smearing of a pulse at `dm` within one channel, in seconds.
    pub fn smear_at(self, dm: f64) -> f64 {
        let distance = (dm - self.removed.dm).abs();
        let left = match self.removed.is_between {
            true => distance.min(dm),
            false => distance,
        };
        self.smear * dm - self.own_smear * (dm - left)
    }

    /// The trial DMs from `low` to `high`.
    ///
    /// Without a `step`, the delays across the band of two neighbouring trials differ by one pulse
    /// width. That is the width of a pulse of `width` seconds once it is smeared at that DM, so the
    /// steps grow with the DM.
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
            let smear = self.smear_at(dm);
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

    /// The number of spectra of `tsamp` seconds to sum into a stored sample.
    ///
    /// It leaves two samples across the narrowest pulse that can arrive at any of `dms`, and at
    /// least one sample for each bin of every profile.
    pub fn downsampling(self, ranges: &[SearchRange], tsamp: f64, dms: (f64, f64)) -> usize {
        let sharpest = self.smear_at(self.removed.dm.clamp(dms.0, dms.1));
        let pulse = narrowest_pulse(ranges).max(sharpest.min(self.smear_at(dms.0)));
        let fits = |factor: usize| {
            let samples =
                |range: &SearchRange| samples_in(range.ffa.period_min, tsamp * factor as f64);
            ranges
                .iter()
                .all(|range| samples(range) >= range.ffa.bins_min.max(range.fold.bins))
        };
        let most = samples_in(pulse / 2.0, tsamp).min(MAX_DOWNSAMPLE);
        (1..=most).rev().find(|&factor| fits(factor)).unwrap_or(1)
    }
}

/// The lowest and highest DM to search in `seconds` of data.
///
/// `exact` bounds come from `--dm` and are obeyed. Otherwise the range also ends where the delay
/// across the band would take a quarter of the observation.
pub fn dm_range(
    DmBounds { low, high, cap }: DmBounds,
    exact: bool,
    band: Dispersion,
    seconds: f64,
) -> Result<(f64, f64)> {
    let low = low.unwrap_or(0.0).max(0.0);
    let mut top = high.unwrap_or(default_highest_dm(Some(low)));
    within("the lowest DM", low, 0.0..=MAX_DM)?;
    within("the highest DM", cap.unwrap_or(top), low..=MAX_DM)?;
    let too_long = !exact && band.sweep * top > seconds / 4.0;
    if too_long {
        top = round_down(seconds / 4.0 / band.sweep, 2).max(low);
    }
    if let Some(cap) = cap.filter(|&cap| cap < top) {
        top = cap;
    } else if too_long {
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
            "the delay at DM {top} takes {delay:.3} s of the {seconds:.3} s from the last trial, and in science 1 from every trial; a lower --dm keeps more"
        );
    }
    Ok((low, top))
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
    fn a_cap_never_raises_the_end_that_the_length_of_the_data_sets() {
        let band = Dispersion::new(&[400.0, 300.0], 0.1);
        let end = |cap| {
            let (low, high) = (None, None);
            let range = dm_range(
                DmBounds { low, high, cap },
                false,
                band,
                4.0 * 109.0 * band.sweep,
            );
            range.unwrap().1
        };
        let caps = [None, Some(500.0), Some(108.0), Some(42.0)];
        assert_eq!(caps.map(end), [100.0, 100.0, 100.0, 42.0]);
    }

    #[test]
    fn smearing_lowers_the_resolution_to_one_sample_a_bin_at_most() {
        let (band, ranges) = (
            Dispersion::new(&[400.0, 300.0], 0.1),
            [SearchRange::new(0.2, 1.0, 240, 260)],
        );
        assert_eq!(band.downsampling(&ranges, 64e-6, (0.0, 9e3)), 6);
        assert_eq!(band.downsampling(&ranges, 64e-6, (5e3, 9e3)), 13);
        let removed = Removed {
            dm: 6e3,
            is_between: false,
        };
        assert_eq!(
            band.after(removed, 1)
                .downsampling(&ranges, 64e-6, (5e3, 9e3)),
            6
        );
        assert_eq!(band.downsampling(&ranges, 800e-6, (0.0, 9e3)), 1);
    }
}
