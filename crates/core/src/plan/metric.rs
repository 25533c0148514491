//! The distance between two orbits: how much a pulse of one is smeared when it is folded with the other.

use std::f64::consts::TAU;

use crate::job::Orbit;

/// An orbit's delays at even steps through an observation, less the straight line that fits them best,
/// which a search of phase and period takes out. They are scaled so that the Euclidean distance between
/// those of two orbits is the root mean square of the smear in seconds. The metric is therefore flat and
/// exact, at any distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Residuals(pub [f64; Residuals::LEN]);

impl Residuals {
    /// The number of steps.
    pub const LEN: usize = 32;

    /// Those of `orbit` in an observation of `seconds`.
    pub fn new(orbit: Orbit, seconds: f64) -> Residuals {
        let (delay, step) = (orbit.over(seconds), seconds / Self::LEN as f64);
        let (turn_sine, turn_cosine) = libm::sincos(TAU * delay.rate * step);
        let (mut sine, mut cosine) = libm::sincos(TAU * (delay.phase + delay.rate * step / 2.0));
        let scale = orbit.radius / libm::sqrt(Self::LEN as f64);
        let own = Residuals(std::array::from_fn(|_| {
            let value = scale * sine;
            (sine, cosine) = (
                sine * turn_cosine + cosine * turn_sine,
                cosine * turn_cosine - sine * turn_sine,
            );
            value
        }));
        own.without(&Residuals::power(0))
            .without(&Residuals::power(1))
    }

    /// The time from the middle of the observation, in steps, to the power `degree`.
    pub fn power(degree: u32) -> Residuals {
        let time = |index: usize| index as f64 - (Self::LEN - 1) as f64 / 2.0;
        Residuals(std::array::from_fn(|index| {
            (0..degree).map(|_| time(index)).product()
        }))
    }

    pub fn dot(&self, other: &Residuals) -> f64 {
        self.0.iter().zip(&other.0).map(|(a, b)| a * b).sum()
    }

    /// These with `factor` times `other` added.
    pub fn plus(&self, factor: f64, other: &Residuals) -> Residuals {
        Residuals(std::array::from_fn(|index| {
            self.0[index] + factor * other.0[index]
        }))
    }

    /// These less their part along `other`.
    pub fn without(&self, other: &Residuals) -> Residuals {
        self.plus(
            -self.dot(other) / other.dot(other).max(f64::MIN_POSITIVE),
            other,
        )
    }

    /// Their distance from those of a pulsar at rest.
    pub fn length(&self) -> f64 {
        libm::sqrt(self.dot(self))
    }

    pub fn distance(&self, other: &Residuals) -> f64 {
        self.plus(-1.0, other).length()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::SPEED_OF_LIGHT;

    #[test]
    fn a_wide_orbit_smears_as_its_acceleration_does() {
        let orbit = Orbit {
            period: 1e5,
            radius: 10.0,
            phase: 0.75,
        };
        let acceleration = 10.0 * SPEED_OF_LIGHT * (TAU / 1e5).powi(2);
        // A parabola departs from its best line by 1 / sqrt(720) of its curvature.
        let smear = acceleration * 300.0 * 300.0 / SPEED_OF_LIGHT / 720_f64.sqrt();
        assert!((Residuals::new(orbit, 300.0).length() / smear - 1.0).abs() < 0.005);
    }
}
