//! Picking samples so that the pulses of one template come evenly. It is all in integers.

use crate::job::{Job, Orbit, SPEED_OF_LIGHT, Shape};

/// Takes out a constant acceleration, which leaves the period of mid-observation, or an orbit, which
/// leaves the mean period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resampling {
    /// `a tsamp / 2c` with 64 fractional bits.
    pub curvature: i64,
    /// It takes the place of `curvature` unless its amplitude is 0.
    pub wave: Wave,
}

/// An orbit's delay in samples, as a sine less a straight line. It is the same within each block of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wave {
    /// The phase in the first block and its rise with each, in turns with 64 fractional bits.
    pub phase: u64,
    pub rate: u64,
    /// With `SHIFT - SINE_BITS` fractional bits.
    pub amplitude: i64,
    /// What is added in the first block and its rise with each, with `SHIFT` fractional bits.
    pub start: i64,
    pub slope: i64,
}

impl Wave {
    /// The samples in a block. The delay changes by under a third of a sample within one.
    pub const BLOCK: usize = 16;
    /// The fractional bits of a sine, and of a delay.
    pub const SINE_BITS: u32 = 30;
    pub const SHIFT: u32 = 36;
    /// The largest radius of an orbit, in samples.
    pub const MAX_RADIUS: f64 = (1 << 24) as f64;
    /// Taylor's coefficients of sin(pi x / 2), from that of x^13 down to that of x.
    pub const SINE: [i32; 7] = [
        61,
        -3864,
        172_272,
        -5_026_995,
        85_569_306,
        -693_598_668,
        1_686_629_713,
    ];

    fn new(orbit: Orbit, shape: Shape) -> Wave {
        let (delay, tsamp) = (orbit.over(shape.duration()), shape.tsamp);
        let block = Wave::BLOCK as f64 * tsamp;
        let turns = |turns: f64| libm::ldexp(turns - libm::floor(turns), 64) as u64;
        let samples =
            |seconds: f64, bits: u32| libm::round(libm::ldexp(seconds / tsamp, bits as i32)) as i64;
        Wave {
            phase: turns(delay.phase + delay.rate * block / 2.0),
            rate: turns(delay.rate * block),
            amplitude: samples(orbit.radius, Wave::SHIFT - Wave::SINE_BITS),
            // Half a sample is added, so that the shift rounds to the nearest.
            start: samples(
                tsamp / 2.0 - delay.start - delay.slope * block / 2.0,
                Wave::SHIFT,
            ),
            slope: samples(-delay.slope * block, Wave::SHIFT),
        }
    }

    /// The whole samples by which the pulses of block number `block` are late.
    #[inline(always)]
    pub fn delay(&self, block: usize) -> i64 {
        let phase = self
            .phase
            .wrapping_add(self.rate.wrapping_mul(block as u64));
        let sine = i64::from(sine((phase >> 32) as u32));
        (self.amplitude * sine + self.start + self.slope * block as i64) >> Wave::SHIFT
    }
}

/// The sine of `phase` / 2^32 turns, with `SINE_BITS` fractional bits.
#[inline(always)]
fn sine(phase: u32) -> i32 {
    // The half turn in which the sine falls is mirrored onto the one in which it rises.
    let falls = phase.wrapping_add(1 << 30) >= 1 << 31;
    let x = if falls {
        (1_u32 << 31).wrapping_sub(phase)
    } else {
        phase
    } as i32;
    let times = |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> Wave::SINE_BITS) as i32;
    let square = times(x, x);
    times(
        Wave::SINE
            .iter()
            .fold(0, |sum, term| times(sum, square) + term),
        x,
    )
}

impl Resampling {
    /// The resampling for `acceleration` in m/s^2.
    pub fn new(acceleration: f64, shape: Shape) -> Resampling {
        let curvature = acceleration * shape.tsamp / (2.0 * SPEED_OF_LIGHT);
        Resampling {
            curvature: libm::round(libm::ldexp(curvature, 64)) as i64,
            wave: Wave::default(),
        }
    }

    /// The resampling for `orbit`.
    pub fn of_orbit(orbit: Orbit, shape: Shape) -> Resampling {
        Resampling {
            curvature: 0,
            wave: Wave::new(orbit, shape),
        }
    }

    /// The resampling for a `template` of `job`, in a conditioned series of `shape`.
    pub fn of_template(job: &Job, template: usize, shape: Shape) -> Resampling {
        match job.orbit(template) {
            Some(orbit) => Resampling::of_orbit(orbit, shape),
            None => Resampling::new(job.acceleration(template, shape.duration()), shape),
        }
    }

    /// The sample that takes place `index` in a series of `len`.
    #[inline(always)]
    pub fn source(self, index: usize, len: usize) -> usize {
        if self.wave.amplitude != 0 {
            let source = index as i64 + self.wave.delay(index / Wave::BLOCK);
            return source.clamp(0, len as i64 - 1) as usize;
        }
        let arch = 2 * index as u64 * (len - index) as u64;
        let twice = (u128::from(arch) * u128::from(self.curvature.unsigned_abs())) >> 64;
        let offset = (twice as usize).div_ceil(2);
        if self.curvature > 0 {
            index.saturating_sub(offset)
        } else {
            (index + offset).min(len - 1)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), ..Default::default() })]

        #[test]
        fn the_sine_is_right_to_a_few_counts(phase in prop_oneof![any::<u32>(), (0..4_u32).prop_map(|n| n << 30)]) {
            let exact = (TAU * f64::from(phase) / 2_f64.powi(32)).sin() * 2_f64.powi(30);
            prop_assert!((f64::from(sine(phase)) - exact).abs() < 6.0);
        }

        #[test]
        fn each_sample_is_taken_from_where_the_orbit_puts_it(
            digits in 1.0..8.0_f64,
            speed in 0.0..0.01_f64,
            phase in 0.0..1.0_f64,
            bits in 10..=28_u32,
            place in 0.0..1.0_f64,
        ) {
            let (period, tsamp, nsamples) = (10_f64.powf(digits), 1e-4, 1 << bits);
            let radius = (speed * period / TAU).min(Wave::MAX_RADIUS * tsamp);
            let (orbit, shape) = (Orbit { period, radius, phase }, Shape { nsamples, tsamp });
            let index = (place * nsamples as f64) as usize;
            let delay = orbit.over(shape.duration()).at((index as f64 + 0.5) * tsamp) / tsamp;
            let source = Resampling::of_orbit(orbit, shape).source(index, nsamples);
            prop_assert!((source as f64 - index as f64 - delay).abs() < 0.75);
        }
    }
}
