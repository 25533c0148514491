//! Noise whose power falls as a power of the frequency.

use std::f64::consts::{PI, TAU};

use anyhow::Result;
use pulsefold_core::job::Shape;
use pulsefold_support::bounds::within;

use super::emitter::{Wave, mean_and_sigma};
use super::noise::Random;

/// Noise whose power at the frequency f is `(knee / f)^index` times that of the white noise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RedNoise {
    /// The frequency in Hz at which the red and the white noise have the same power.
    pub knee: f64,
    /// The steepness of the spectrum. A random walk has 2.
    pub index: f64,
}

/// A filter with one pole and one zero. Between them it lowers the amplitude as 1 / f.
#[derive(Clone)]
struct Section {
    pole: f64,
    zero: f64,
    state: f64,
}

impl Section {
    fn filter(&mut self, input: f64) -> f64 {
        let output = input + (self.pole - self.zero) * self.state;
        self.state = self.pole * self.state + input;
        output
    }

    /// The gain in power at a frequency in turns a sample.
    fn power(&self, frequency: f64) -> f64 {
        let chord = 2.0 * libm::sin(PI * frequency);
        let distance = |root: f64| (1.0 - root) * (1.0 - root) + root * chord * chord;
        distance(self.zero) / distance(self.pole)
    }
}

impl RedNoise {
    pub(super) fn check(&self) -> Result<()> {
        within("the knee of the red noise in Hz", self.knee, 1e-9..=1e4)?;
        within("the index of the red noise", self.index, 0.5..=4.0)
    }

    /// The noise, with zero mean, in standard deviations of the white noise.
    ///
    /// White noise passes through one section for each octave, which together follow the power law.
    /// Unlike a Fourier transform, that needs no memory, and the two ends do not meet.
    pub(super) fn wave(&self, mut random: Random, shape: Shape) -> impl Wave + use<> {
        let lowest = 1.0 / (8 * shape.nsamples) as f64;
        let section = |frequency: f64| Section {
            pole: libm::exp(-TAU * frequency),
            zero: libm::exp(-TAU * frequency * libm::exp2(self.index / 2.0)),
            state: 0.0,
        };
        let octaves = std::iter::successors(Some(lowest), |frequency| Some(2.0 * frequency));
        let mut sections: Vec<_> = octaves.take_while(|&f| f < 2.0).map(section).collect();

        // The gain is set in the middle of the octaves, where the filter follows the law best.
        let middle = (1.0 / shape.nsamples as f64).sqrt();
        let power: f64 = sections
            .iter()
            .map(|section| section.power(middle))
            .product();
        let gain = (libm::pow(self.knee * shape.tsamp / middle, self.index) / power).sqrt();
        let mut wave = move |_| {
            let white = gain * random.normals()[0];
            sections
                .iter_mut()
                .fold(white, |x, section| section.filter(x))
        };
        let (mean, _) = mean_and_sigma(wave.clone(), shape.nsamples);
        move |sample| wave(sample) - mean
    }
}
