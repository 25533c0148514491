//! Cutting the DMs into stretches, each with the length and the resolution that suit it.

use pulsefold_core::job::{DmStretch, Filterbank, MAX_SAMPLES, SearchRange};

use super::dms::Dispersion;
use crate::settings::narrowest_pulse;

/// A series gives up at most this share of the observation to the higher DMs of its stretch.
const GIVEN_UP: f64 = 0.02;
/// The shortest period keeps this many samples, however much a pulse is smeared.
const FEWEST_BINS: f64 = 8.0;

/// What decides how coarsely a DM may be searched. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Resolution {
    band: Dispersion,
    narrowest_pulse: f64,
    shortest_period: f64,
}

impl Resolution {
    pub fn new(band: Dispersion, ranges: &[SearchRange]) -> Resolution {
        let periods = ranges.iter().map(|range| range.ffa.period_min);
        Resolution {
            band,
            narrowest_pulse: narrowest_pulse(ranges),
            shortest_period: periods.fold(f64::INFINITY, f64::min),
        }
    }

    /// The most samples that can be summed at `dm`, leaving two across the narrowest pulse that can
    /// arrive there.
    fn factor(self, dm: f64, tsamp: f64) -> usize {
        let pulse = libm::hypot(self.narrowest_pulse, self.band.smear_at(dm));
        let longest = (pulse / 2.0).min(self.shortest_period / FEWEST_BINS);
        ((longest / tsamp) as usize).max(1)
    }

    /// The stretches of the DMs of `filterbank`. A new one starts where the delay has grown too
    /// much, or where the samples can be twice as long.
    pub fn stretches(self, filterbank: &Filterbank) -> Vec<DmStretch> {
        let mut all: Vec<DmStretch> = Vec::new();
        let (spare, mut first_len) = ((GIVEN_UP * filterbank.nsamples as f64) as usize, 0);
        for &dm in &filterbank.dms {
            let delay = filterbank.delay(dm, filterbank.freqs.len() - 1);
            let len = (filterbank.nsamples - delay).min(MAX_SAMPLES);
            let factor = self.factor(dm, filterbank.tsamp).min(filterbank.series_len);
            match all.last_mut() {
                Some(last)
                    if len == last.len
                        || (len + spare >= first_len && factor < 2 * last.factor) =>
                {
                    (last.len, last.factor) = (len, last.factor.min(factor));
                }
                _ => {
                    all.push(DmStretch {
                        from: dm,
                        len,
                        factor,
                    });
                    first_len = len;
                }
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use pulsefold_core::job::Input;

    use super::*;
    use crate::Data;

    #[test]
    fn no_dm_loses_length_or_resolution_that_it_needs() {
        let (freqs, dms) = (vec![170.0, 130.0], (0..700).map(|i| f64::from(i) / 2.0));
        let made = Data::filterbank_in_memory(freqs.clone(), 1e-3, vec![0; 120_000], dms.collect());
        let Input::Filterbank(mut filterbank) = made.unwrap().0 else {
            unreachable!()
        };
        let band = Dispersion::new(&freqs, 0.2);
        let resolution = Resolution::new(band, &[SearchRange::new(0.2, 1.0, 100, 110)]);
        filterbank.stretches = resolution.stretches(&filterbank);
        assert!((25..40).contains(&filterbank.stretches.len()));
        for &dm in &filterbank.dms {
            let (len, whole) = (filterbank.len_at(dm), 60_000 - filterbank.delay(dm, 1));
            assert!((whole - 1200..=whole).contains(&len), "{dm}");
            let (factor, most) = (filterbank.least_factor(len), resolution.factor(dm, 1e-3));
            assert!(factor <= most && 2 * factor > most, "{dm}");
        }
        assert_eq!(filterbank.least_factor(filterbank.series_len), 25);
    }
}
