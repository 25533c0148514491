//! Finds a signal's own period, starting from a multiple or a fraction of it.
//!
//! The search can score a signal higher at a wrong period: the cap evens out its harmonics, and at
//! a shorter period the bins are finer. Exact folds with bins of one length have neither fault.

use rayon::prelude::*;

use super::fold::{Series, Spin};
use super::folded::Folded;
use super::persistence::{contributions, persistence};
use super::profile::Pulse;

/// The factors by which one step lengthens or shortens the period.
const PRIMES: [u32; 14] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43];
const MAX_STEPS: usize = 8;
/// A step must raise the steady S/N by this factor.
const GAIN: f64 = 1.1;
/// No step leads to a steady S/N below this, which noise or a few bursts could give.
const LEAST_SNR: f64 = 7.0;
/// A signal that is on for only a few turns has no steady S/N to raise. It steps to a shorter period
/// that raises its plain S/N by this factor, which no chance events do, and never steps back.
const PLAIN_GAIN: f64 = 1.25;

/// A step to two or three times the period needs only to be no worse. A signal that has the shorter
/// period loses 30% of its S/N or more by it, while coarse bins and red noise often favour a fraction.
const SMALL_FACTORS: [f64; 2] = [2.0, 3.0];

/// A fold at one trial period.
#[derive(Clone, Copy)]
struct Trial {
    spin: Spin,
    /// The pulse's width in seconds.
    width: f64,
    snr: f64,
    /// The S/N times the persistence. The S/N alone would rise with the period for one giant pulse.
    steady_snr: f64,
}

impl Trial {
    /// Folds `series` finely enough for a pulse that is `width` seconds wide.
    fn new(series: &Series, spin: Spin, width: f64) -> Trial {
        let bins = bins_for(series, spin, width);
        let rows = series.fold(spin, 16, bins);
        let pulse = Pulse::find(&rows.sum());
        let snr = pulse.strength / series.noise(spin, bins);
        Trial {
            spin,
            snr,
            width: pulse.width as f64 * spin.period / bins as f64,
            steady_snr: snr * persistence(&rows, pulse),
        }
    }
}

/// An even number of bins.
fn bins_for(series: &Series, spin: Spin, width: f64) -> usize {
    let bins = (6.0 * spin.period / width).min(spin.period / series.tsamp);
    (bins as usize / 2 * 2).clamp(8, 8192)
}

/// The rotation of the signal that `folded` shows in `series`. `longest` is the longest period that
/// was searched, in seconds. A longer one is taken only if it fits four times into the series.
pub fn true_spin(series: &Series, folded: &Folded, longest: f64) -> Spin {
    let mut best = Trial::new(series, folded.spin, folded.width());
    let longest = longest.max(best.spin.tobs / 4.0);
    let times = |spin: Spin, factor: f64| Spin {
        period: spin.period * factor,
        ..spin
    };
    let fits = |spin: &Spin| (4.0 * series.tsamp..=longest).contains(&spin.period);
    for _ in 0..MAX_STEPS {
        // An interpulse makes half the period score well, and can only be told by its height.
        let has_interpulse = alternates(series, best.spin, best.width);
        let factors = PRIMES.into_iter().map(f64::from).flat_map(|p| [p, 1.0 / p]);
        let factors = factors.filter(|&factor| factor != 0.5 || !has_interpulse);
        let factors: Vec<f64> = factors.filter(|&f| fits(&times(best.spin, f))).collect();
        let fold = |&factor: &f64| {
            (
                factor,
                Trial::new(series, times(best.spin, factor), best.width),
            )
        };
        let trials: Vec<(f64, Trial)> = factors.par_iter().map(fold).collect();
        let steadier = trials.iter().filter(|(factor, trial)| {
            let needed = match SMALL_FACTORS.contains(factor) {
                true => best.steady_snr,
                false => (GAIN * best.steady_snr).max(LEAST_SNR),
            };
            trial.steady_snr > needed
                && (trial.steady_snr > LEAST_SNR || PLAIN_GAIN * trial.snr > best.snr)
        });
        let stronger = trials.iter().filter(|(factor, trial)| {
            *factor < 1.0
                && best.steady_snr < LEAST_SNR
                && trial.snr > (PLAIN_GAIN * best.snr).max(LEAST_SNR)
        });
        let steadiest = steadier.max_by(|a, b| a.1.steady_snr.total_cmp(&b.1.steady_snr));
        let strongest = stronger.max_by(|a, b| a.1.snr.total_cmp(&b.1.snr));
        let double = times(best.spin, 2.0);
        if let Some(&(_, better)) = steadiest.or(strongest) {
            best = better;
        } else if fits(&double) && alternates(series, double, best.width) {
            best = Trial::new(series, double, best.width);
        } else {
            break;
        }
    }
    best.spin
}

/// Whether the pulse at `spin` and the one half a turn from it differ in height, by a fifth and by
/// far more than they vary in time.
fn alternates(series: &Series, spin: Spin, width: f64) -> bool {
    let rows = series.fold(spin, 32, bins_for(series, spin, width));
    let pulse = Pulse::find(&rows.sum());
    let opposite = Pulse {
        start: pulse.start + rows.bins / 2,
        ..pulse
    };
    let (main, other) = (contributions(&rows, pulse), contributions(&rows, opposite));
    let count = rows.len() as f64;
    let differences = || main.iter().zip(&other).map(|(main, other)| main - other);
    let mean = differences().sum::<f64>() / count;
    let variance = differences().map(|d| (d - mean) * (d - mean)).sum::<f64>() / (count - 1.0);
    let height = main.iter().sum::<f64>() / count;
    rows.len() >= 8 && mean > 0.2 * height && mean > 6.0 * (variance / count).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Detection;
    use crate::folding::refine;
    use crate::testing::Random;

    #[test]
    fn the_period_is_found_from_multiples_and_fractions_with_or_without_an_interpulse() {
        for interpulse in [0.0, 0.7] {
            let mut random = Random(5);
            let sample = |index: u32| {
                let phase = (0.005 * f64::from(index) / 0.913).fract();
                let on = |start: f64| f64::from((start..start + 0.03).contains(&phase));
                (random.normal() + 2.0 * (on(0.1) + interpulse * on(0.6))) as f32
            };
            let samples: Vec<f32> = (0..20_000).map(sample).collect();
            let series = Series::new(&samples, 0.005, 1);
            for ratio in [1.0, 2.0, 0.5, 1.5, 0.2, 6.0] {
                let peak = Detection {
                    period: 0.913 * ratio,
                    snr: 20.0,
                    acc: 0.0,
                    orbit: None,
                    series: 0,
                    range: 0,
                    width: 5,
                    bins: (180.0 * ratio) as u32,
                };
                let spin = Spin::of(&peak, 100.0);
                let folded = refine::fit(&series, &peak, (0, spin), peak.bins as usize, false);
                let found = true_spin(&series, &folded, 10.0).period;
                assert!((found - 0.913).abs() < 1e-3, "{ratio}: {found}");
            }
        }
    }
}
