//! Refines the orbit of a template.
//!
//! In a short part of an orbit its parameters are nearly interchangeable, so a step in one alone leads
//! nowhere. Each step is therefore taken in the bank's metric, and the parameters follow.

use std::f64::consts::TAU;

use pulsefold_core::job::{Bank, Orbit};
use pulsefold_core::plan::Residuals;

use super::fold::{Rows, Series, Spin};
use super::profile::{self, Pulse};
use super::refine::row_times;

/// The sub-integrations that are lined up, and the bins across the pulse.
const SUBINTS: usize = 64;
const BINS_IN_A_PULSE: f64 = 6.0;
/// The series is folded this many times, each with the orbit that the fold before gave.
const FOLDS: usize = 3;
/// The steps halve this many times from half the pulse's width, and each size is taken this often at most.
const HALVINGS: i32 = 6;
const STEPS: usize = 12;
/// The shares by which the orbital period is changed.
const STRETCHES: [f64; 6] = [-0.2, 0.25, -0.04, 0.04, -0.005, 0.005];
/// A fit may go beyond the bank's shortest period and fastest orbit by this factor.
const BEYOND: f64 = 1.2;
/// An orbit is reported only if it raises the square of the S/N by this much, which the fit of its
/// parameters to noise seldom does, and by this share.
const BETTER: (f64, f64) = (12.0, 0.02);

/// The best rotation near `spin`, for a pulse of about `width` seconds in `series`. It has no orbit if the
/// data need none.
pub fn fit(series: &Series, bank: &Bank, mut spin: Spin, mut width: f64) -> Spin {
    let limits = Limits::of(bank);
    let mut bins = 1;
    for _ in 0..FOLDS {
        let folded = Fit::new(series, spin, width);
        spin = folded.climb(&limits);
        let pulse = Pulse::find(&folded.profile(spin));
        bins = folded.rows.bins;
        width = pulse.width as f64 * spin.period / bins as f64;
    }
    let rest = Fit::new(series, spin.in_orbit(None), width).climb(&limits);
    let [moving, resting] = [spin, rest].map(|spin| {
        let snr = height(&series.fold(spin, 1, bins).cells, width / spin.period)
            / series.noise(spin, bins);
        snr * snr
    });
    match moving - resting > BETTER.0.max(BETTER.1 * moving) {
        true => spin,
        false => rest,
    }
}

/// The S/N of the best Gaussian pulse of duty cycle `ducy` in `profile`, if each bin had a noise of 1. Unlike a
/// boxcar's, it changes smoothly as the rows move.
fn height(profile: &[f64], ducy: f64) -> f64 {
    let (bins, mean) = (
        profile.len(),
        profile.iter().sum::<f64>() / profile.len() as f64,
    );
    let sigma = (0.36 * ducy * bins as f64).clamp(0.5, bins as f64 / 8.0);
    let smooth = profile::smoothed(&Vec::from_iter(profile.iter().map(|x| x - mean)), sigma);
    let (top, middle) = profile::highest(smooth.iter().copied());
    let (left, right) = (smooth[(top + bins - 1) % bins], smooth[(top + 1) % bins]);
    let between =
        (right - left) * (right - left) / (8.0 * (2.0 * middle - left - right)).max(1e-300);
    (middle + between) / (sigma * (TAU / 2.0).sqrt()).sqrt()
}

/// The orbits that a fit may reach.
struct Limits {
    shortest: f64,
    /// The highest cube of the radius over the square of the period, which grows with the companion's mass.
    heaviest: f64,
}

impl Limits {
    fn mass(orbit: &Orbit) -> f64 {
        orbit.radius * orbit.radius * orbit.radius / (orbit.period * orbit.period)
    }

    fn of(bank: &Bank) -> Limits {
        let periods = bank.held.iter().map(|orbit| orbit.period);
        Limits {
            shortest: periods.fold(f64::INFINITY, f64::min) / BEYOND,
            heaviest: bank.held.iter().map(Limits::mass).fold(0.0, f64::max)
                * BEYOND
                * BEYOND
                * BEYOND,
        }
    }

    fn allow(&self, orbit: &Orbit) -> bool {
        orbit.period >= self.shortest
            && Limits::mass(orbit) <= self.heaviest
            && orbit.check().is_ok()
    }
}

/// One fold, whose rows are moved to stand for others nearby.
struct Fit {
    spin: Spin,
    width: f64,
    rows: Rows,
    /// The time of each row, in seconds from the start.
    times: Vec<f64>,
}

impl Fit {
    fn new(series: &Series, spin: Spin, width: f64) -> Fit {
        let width = width.max(series.tsamp);
        let bins = ((BINS_IN_A_PULSE * spin.period / width) as usize).clamp(32, 4096);
        let rows = series.fold(spin, SUBINTS, bins);
        let times = row_times(spin, rows.len())
            .map(|time| time + spin.span / 2.0)
            .collect();
        Fit {
            spin,
            width,
            rows,
            times,
        }
    }

    /// The bins by which the pulse lags in each row if `spin` is the true rotation.
    fn lags(&self, spin: Spin) -> Vec<f64> {
        let lag = |&time: &f64| (self.spin.phase(time) - spin.phase(time)) * self.rows.bins as f64;
        self.times.iter().map(lag).collect()
    }

    fn profile(&self, spin: Spin) -> Vec<f64> {
        profile::sheared_sum(&self.rows, &self.lags(spin), 1.0)
    }

    /// Takes ever smaller steps for as long as they sharpen the pulse.
    fn climb(&self, limits: &Limits) -> Spin {
        let judged = |spin: Spin| (height(&self.profile(spin), self.width / spin.period), spin);
        let mut best = judged(self.spin);
        for halving in 1..=HALVINGS {
            for _ in 0..STEPS {
                let near = neighbours(best.1, libm::ldexp(self.width, -halving), limits);
                match near
                    .into_iter()
                    .map(judged)
                    .max_by(|a, b| a.0.total_cmp(&b.0))
                {
                    Some(next) if next.0 > best.0 => best = next,
                    _ => break,
                }
            }
        }
        best.1
    }
}

/// The rotations that smear the pulse of `spin` by about `step` seconds, and those that come closest to it at
/// other orbital periods.
fn neighbours(spin: Spin, step: f64, limits: &Limits) -> Vec<Spin> {
    let drifting = |sign: f64| Spin {
        period: spin.period * (1.0 + sign * step * 12_f64.sqrt() / spin.tobs),
        ..spin
    };
    let mut near = vec![drifting(-1.0), drifting(1.0)];
    let Some(orbit) = spin.orbit() else {
        return near;
    };
    let own = Residuals::new(orbit, spin.span);
    let axes = Plane::new(orbit.period, spin.span).axes;
    let moved = (axes.iter())
        .flat_map(|axis| [-step, step].map(|step| own.plus(step / axis.length(), axis)));
    let stretched = STRETCHES.map(|share| (orbit.period * (1.0 + share), own));
    for (period, wanted) in moved.map(|wanted| (orbit.period, wanted)).chain(stretched) {
        let other = Plane::new(period, spin.span).nearest(&wanted);
        let Some(other) = other.filter(|other| limits.allow(other)) else {
            continue;
        };
        // The period changes so that the pulse does not drift from the start to the end.
        let (other, time) = (spin.in_orbit(Some(other)), Residuals::power(1));
        let delay = |steps: f64| {
            let turns = (0.5 + steps / Residuals::LEN as f64) * spin.span / spin.period;
            other.time(turns) - spin.time(turns)
        };
        let drift = Residuals(time.0.map(delay)).dot(&time) / time.dot(&time);
        let period = spin.period * (1.0 - drift * Residuals::LEN as f64 / spin.span);
        near.push(Spin { period, ..other });
    }
    near
}

/// The orbits of one period. In the metric they lie nearly in a plane, since their delays are a sine and a cosine.
struct Plane {
    period: f64,
    seconds: f64,
    /// What the sine adds for each light second, and the part of the cosine that is at right angles to that.
    axes: [Residuals; 2],
    /// The multiple of the first axis that the cosine has besides.
    overlap: f64,
}

impl Plane {
    fn new(period: f64, seconds: f64) -> Plane {
        let radius = 1e-9 * period;
        let [sine, cosine] = [0.0, 0.25].map(|phase| {
            Residuals(
                Residuals::new(
                    Orbit {
                        period,
                        radius,
                        phase,
                    },
                    seconds,
                )
                .0
                .map(|value| value / radius),
            )
        });
        Plane {
            period,
            seconds,
            axes: [sine, cosine.without(&sine)],
            overlap: cosine.dot(&sine) / sine.dot(&sine),
        }
    }

    /// The orbit that is nearest to `wanted`, unless no pulsar could have it.
    fn nearest(&self, wanted: &Residuals) -> Option<Orbit> {
        let (mut sine, mut cosine, mut left, mut nearest) = (0.0, 0.0, *wanted, None);
        // The light's time across the orbit bends the plane a little, which the later rounds allow for.
        for _ in 0..3 {
            let [first, second] = self
                .axes
                .each_ref()
                .map(|axis| left.dot(axis) / axis.dot(axis));
            (sine, cosine) = (sine + first - second * self.overlap, cosine + second);
            let orbit = Orbit {
                period: self.period,
                radius: libm::hypot(sine, cosine),
                phase: (libm::atan2(cosine, sine) / TAU).rem_euclid(1.0),
            };
            orbit.check().ok()?;
            (left, nearest) = (
                wanted.plus(-1.0, &Residuals::new(orbit, self.seconds)),
                Some(orbit),
            );
        }
        nearest
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    /// The fit to a pulsar of 0.1 s and 2 ms in the orbit `real`, starting from `template`.
    fn fitted(real: Orbit, template: Orbit) -> Spin {
        let mut random = Random(3);
        let sample = |index: u32| {
            let turns = real.emitted(1e-3 * (f64::from(index) + 0.5)) / 0.1;
            let off = (turns - turns.round()) * 0.1 / 0.85e-3;
            (random.normal() + 0.6 * (-off * off / 2.0).exp()) as f32
        };
        let series = Series::new(&Vec::from_iter((0..200_000).map(sample)), 1e-3, 1);
        let period = 0.1 * real.over(200.0).doppler_factor();
        let spin = Spin {
            period,
            acc: 0.0,
            delay: None,
            tobs: 200.0,
            span: 200.0,
        };
        let bank = Bank::from(vec![
            template,
            Orbit {
                period: 500.0,
                radius: 0.25,
                phase: 0.0,
            },
        ]);
        fit(&series, &bank, spin.in_orbit(Some(template)), 3e-3)
    }

    #[test]
    fn a_template_a_pulse_away_is_brought_to_the_orbit_or_to_rest() {
        let real = Orbit {
            period: 700.0,
            radius: 0.2,
            phase: 0.3,
        };
        let template = Orbit {
            radius: 0.21,
            phase: 0.295,
            ..real
        };
        let miss =
            |orbit: Orbit| Residuals::new(orbit, 200.0).distance(&Residuals::new(real, 200.0));
        let found = fitted(real, template).orbit().unwrap();
        assert!(
            miss(template) > 7e-4 && miss(found) < 1e-4,
            "{} {}",
            miss(template),
            miss(found)
        );
        let resting = fitted(
            Orbit {
                radius: 0.0,
                ..real
            },
            Orbit {
                radius: 0.005,
                ..real
            },
        );
        assert!(
            resting.orbit().is_none() && (resting.period - 0.1).abs() < 2e-7,
            "{resting:?}"
        );
    }
}
