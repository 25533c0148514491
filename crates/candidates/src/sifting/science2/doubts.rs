//! Signs of RFI that one series shows, without any help from the DM.

use super::residual::Residual;
use crate::folding::profile::Pulse;
use crate::folding::{Folded, chance};

/// A clock's frequency is a whole number of hertz, to this share. A signal is taken for one only if
/// one of this many of its harmonics lies on a birdie.
const CLOCK_ERROR: f64 = 5e-5;
const CLOCK_HARMONICS: u32 = 8;
/// A pulsar only adds power, so no dip in its profile has this share of the pulse's S/N. That holds
/// for duty cycles up to the second number, since the two halves of a sine are alike.
const DEEPEST_DIP: f64 = 0.9;
const NARROW: f64 = 0.15;

/// What a candidate's own series has against it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Doubts {
    /// The share of its S/N that is left once the series' bursts are allowed for.
    pub worth: f64,
    /// Whether it keeps time like a clock, or takes away as much power as it adds.
    pub is_artificial: bool,
}

impl Doubts {
    pub const NONE: Doubts = Doubts {
        worth: 1.0,
        is_artificial: false,
    };

    /// The doubts about the signal of `folded`, in `residual`, which comes from the same series.
    pub fn of(folded: &Folded, residual: &Residual) -> Doubts {
        let (spin, bins) = (folded.spin, folded.subints.bins);
        let freq = 1.0 / spin.period;
        let is_notched = |number: u32| residual.spectrum.is_notched(f64::from(number) * freq);
        let is_clock = (freq.round() / freq - 1.0).abs() < CLOCK_ERROR
            && (1..=CLOCK_HARMONICS).any(is_notched);
        Doubts {
            worth: chance::worth(&residual.series, spin, folded.off_pulse.pulse, bins),
            is_artificial: is_clock || has_dip(&residual.series.fold(spin, 1, bins).cells),
        }
    }
}

/// Whether `profile` has a narrow pulse, and a narrow dip of about the same S/N.
fn has_dip(profile: &[f64]) -> bool {
    let upside_down: Vec<f64> = profile.iter().map(|x| -x).collect();
    let (pulse, dip) = (Pulse::find(profile), Pulse::find(&upside_down));
    let is_narrow = pulse.width.max(dip.width) as f64 <= NARROW * profile.len() as f64;
    is_narrow && dip.strength > DEEPEST_DIP * pulse.strength
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_profile_that_swings_both_ways_has_a_dip() {
        let of = |shape: fn(f64) -> f64| {
            let profile: Vec<f64> = (0..100)
                .map(|bin| shape(f64::from(bin - 50) / 3.0))
                .collect();
            has_dip(&profile)
        };
        assert!(of(|x| x * (-x * x / 2.0).exp()));
        assert!(!of(|x| (-x * x / 2.0).exp()));
        // Whitening gives a pulse in red noise a shallow dip on each side.
        assert!(!of(|x| (1.0 - x * x) * (-x * x / 2.0).exp()));
        assert!(!of(|x| (x * 0.06 * std::f64::consts::PI).sin()));
    }
}
