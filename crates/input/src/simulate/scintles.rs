//! Scintillation: the brightness over time and frequency of a source seen along many paths.

use std::f64::consts::TAU;

use super::noise::Random;
use super::pulsar::Pulsar;

/// The number of paths. Their sum has a nearly exponential intensity, as strong scintillation has.
const RAYS: usize = 32;
/// The number of times at which the mean brightness is measured.
const TIMES: usize = 256;

/// A pattern of bright and dark patches, whose mean over the observation is 1.
pub struct Scintles {
    /// How fast the phase of each ray turns, in radians a second.
    rates: [f64; RAYS],
    /// The sine and the cosine of each ray's phase in each channel, at time 0.
    phases: Vec<[(f64, f64); RAYS]>,
    scale: f64,
}

impl Scintles {
    /// The pattern for channels at `freqs`, and for times from `-duration / 2` to `duration / 2`.
    pub fn new(pulsar: &Pulsar, random: &mut Random, freqs: &[f64], duration: f64) -> Scintles {
        // With these spreads, the intensity's correlation falls to 1/e in one scintillation time,
        // and to a half in one scintillation bandwidth.
        let per = |size: f64| if size > 0.0 { 1.0 / size } else { 0.0 };
        let rates = std::array::from_fn(|_| random.normals()[0] * per(pulsar.scint_time));
        let rays: [_; RAYS] = std::array::from_fn(|_| {
            (
                random.between(0.0, TAU),
                random.exponential(per(pulsar.scint_band)),
            )
        });
        let phases = |freq: &f64| rays.map(|(phase, delay)| libm::sincos(phase + delay * freq));
        let mut scintles = Scintles {
            rates,
            phases: freqs.iter().map(phases).collect(),
            scale: 1.0,
        };
        let times = (0..TIMES).map(|index| duration * ((index as f64 + 0.5) / TIMES as f64 - 0.5));
        let total: f64 = times
            .flat_map(|time| scintles.at(time))
            .map(f64::from)
            .sum();
        scintles.scale = (TIMES * freqs.len()) as f64 / total;
        scintles
    }

    /// The brightness of each channel at `time`.
    pub fn at(&self, time: f64) -> Vec<f32> {
        let turned = self.rates.map(|rate| libm::sincos(rate * time));
        let brightness = |phases: &[(f64, f64); RAYS]| {
            let (mut real, mut imaginary) = (0.0, 0.0);
            for ((sin, cos), (turn_sin, turn_cos)) in phases.iter().zip(&turned) {
                real += cos * turn_cos - sin * turn_sin;
                imaginary += sin * turn_cos + cos * turn_sin;
            }
            (self.scale * (real * real + imaginary * imaginary)) as f32
        };
        self.phases.iter().map(brightness).collect()
    }
}
