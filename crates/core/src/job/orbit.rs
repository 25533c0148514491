//! Circular orbits, and how they delay a pulsar's pulses.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use pulsefold_support::bounds::within;
use serde::{Deserialize, Serialize};

use super::units::SPEED_OF_LIGHT;

/// The most orbits in a job.
pub const MAX_ORBITS: usize = 500_000;
/// The highest speed in an orbit, as a share of the speed of light.
const MAX_SPEED: f64 = 0.01;
/// The Sun's mass times the constant of gravitation, over the cube of the speed of light, in seconds.
const SOLAR_MASS: f64 = 4.925_490_947e-6;
/// The mass of the pulsar in solar masses.
const PULSAR_MASS: f64 = 1.4;

/// A circular orbit. A pulse that leaves the pulsar `t` seconds after the first sample is late by
/// `radius sin(2 pi (phase + t / period))`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Orbit {
    /// In seconds.
    pub period: f64,
    /// The projected radius in light seconds. It is 0 for a pulsar at rest.
    pub radius: f64,
    /// In turns from the ascending node, where the pulsar moves away fastest.
    pub phase: f64,
}

/// The orbits that a job tries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bank {
    /// Their number in the whole job.
    pub count: usize,
    /// A task holds only the orbits of its own trials, from number `first` on.
    pub first: usize,
    pub held: Vec<Orbit>,
}

impl From<Vec<Orbit>> for Bank {
    fn from(held: Vec<Orbit>) -> Bank {
        let (count, first) = (held.len(), 0);
        Bank { count, first, held }
    }
}

impl Orbit {
    /// The projected radius of an orbit of `period` that is seen edge on, with a companion of this many
    /// solar masses.
    pub fn radius_for(period: f64, companion: f64) -> f64 {
        let (total, seconds) = (PULSAR_MASS + companion, period / TAU);
        libm::cbrt(SOLAR_MASS * total * seconds * seconds) * companion / total
    }

    /// Refuses an orbit that no pulsar has.
    pub fn check(self) -> Result<()> {
        within("the orbital period in seconds", self.period, 1.0..=1e12)?;
        within("the orbital phase in turns", self.phase, 0.0..=1.0)?;
        within("the radius in light seconds", self.radius, 0.0..=1e6)?;
        ensure!(
            TAU * self.radius <= MAX_SPEED * self.period,
            "a radius of {} light seconds in {} s takes over 1% of the speed of light",
            self.radius,
            self.period
        );
        Ok(())
    }

    /// When the pulse that arrives at `time` left the pulsar, in seconds after the first sample.
    pub fn emitted(self, time: f64) -> f64 {
        let delay = |left: f64| self.radius * libm::sin(TAU * (self.phase + left / self.period));
        // Each round leaves at most a hundredth of the error.
        (0..5).fold(time, |left, _| time - delay(left))
    }

    /// The delays in an observation of `seconds`.
    pub fn over(self, seconds: f64) -> OrbitDelay {
        let (first, last) = (self.emitted(0.0), self.emitted(seconds));
        let pace = (last - first) / seconds;
        OrbitDelay {
            orbit: self,
            seconds,
            phase: self.phase + first / self.period,
            rate: pace / self.period,
            start: -first,
            slope: 1.0 - pace,
        }
    }
}

/// How an orbit delays the pulses of one observation against *steady time*, in which they come evenly
/// at their mean period. The delay is 0 at both ends, so all orbits that fit the data give about the
/// same mean period, however much their velocities differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrbitDelay {
    pub orbit: Orbit,
    seconds: f64,
    /// The orbital phase in turns at the start, and its rise in a second of steady time.
    pub(crate) phase: f64,
    pub(crate) rate: f64,
    /// The straight line between the orbit's own delays at the two ends.
    pub(crate) start: f64,
    pub(crate) slope: f64,
}

impl OrbitDelay {
    /// The delay in seconds at a `steady` time.
    pub fn at(&self, steady: f64) -> f64 {
        let own = self.orbit.radius * libm::sin(TAU * (self.phase + self.rate * steady));
        own - self.start - self.slope * steady
    }

    /// The steady time of the pulse that arrives at `time`.
    pub fn steady(&self, time: f64) -> f64 {
        (0..3).fold(time, |steady, _| time - self.at(steady))
    }

    /// The mean period divided by the pulsar's own.
    pub fn doppler_factor(&self) -> f64 {
        1.0 / (1.0 - self.slope)
    }

    /// The constant acceleration in m/s^2 that gives the same delay in the middle.
    pub fn mean_acceleration(&self) -> f64 {
        -8.0 * SPEED_OF_LIGHT * self.at(self.seconds / 2.0) / (self.seconds * self.seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_double_pulsar_has_its_radius() {
        // PSR J0737-3039A has 1.338 solar masses and not 1.4, which makes its orbit 1.5% wider.
        let radius = Orbit::radius_for(8834.5, 1.249);
        assert!((1.415 / radius - 1.015).abs() < 0.002, "{radius}");
    }

    #[test]
    fn pulses_come_evenly_in_steady_time() {
        let orbit = Orbit {
            period: 1200.0,
            radius: 0.4,
            phase: 0.1,
        };
        let delay = orbit.over(300.0);
        assert!(delay.at(0.0).abs() < 1e-12 && delay.at(300.0).abs() < 1e-9);
        for time in [10.0, 150.0, 290.0] {
            let own = orbit.emitted(time) - orbit.emitted(0.0);
            assert!((delay.steady(time) - own * delay.doppler_factor()).abs() < 1e-8);
        }
        // In this part of its orbit the pulsar is beyond its companion, and falls towards us.
        assert!(delay.mean_acceleration() < -2500.0 && delay.doppler_factor() > 1.0);
    }
}
