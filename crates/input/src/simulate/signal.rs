//! A periodic signal, looked up by its phase in a table of one period.

use std::f64::consts::TAU;

use pulsefold_core::job::{DISPERSION_CONSTANT, SPEED_OF_LIGHT, Shape};

use super::pulsar::Pulsar;

/// The number of entries in the table.
const BINS: usize = 1 << 14;

/// A pulsar or a birdie, ready to be added to noise.
#[derive(Clone)]
pub struct Signal {
    /// The signal over one period, with zero mean, in standard deviations of the noise.
    profile: Box<[f32; BINS]>,
    /// The mean that was taken from the profile.
    pub mean: f32,
    pulsar: Pulsar,
    /// The phase in turns at the middle of the observation.
    phase: f64,
    shape: Shape,
}

/// The fractional part of `turns` in fixed point, so that phases wrap as the integers do.
fn fixed(turns: f64) -> u32 {
    ((turns - libm::floor(turns)) * 4_294_967_296.0) as u64 as u32
}

impl Signal {
    /// A Gaussian pulse, widened by the sampling.
    pub fn pulse(pulsar: Pulsar, phase: f64, shape: Shape, nchans: usize) -> Signal {
        let (width, sample) = (pulsar.ducy / 2.354_820_045, shape.tsamp / pulsar.period);
        let variance = width * width + sample * sample / 12.0;
        let height = |turn: f64| {
            let images = [turn + 1.0, turn, turn - 1.0, turn - 2.0];
            images
                .iter()
                .map(|x| libm::exp(-x * x / (2.0 * variance)))
                .sum()
        };
        Signal::new(pulsar, phase, shape, nchans, height)
    }

    /// A sine wave with the period and the S/N of `pulsar`.
    pub fn sine(pulsar: Pulsar, shape: Shape, nchans: usize) -> Signal {
        Signal::new(pulsar, 0.0, shape, nchans, |turn| libm::sin(TAU * turn))
    }

    /// Scales `height` so that a matched filter over all the samples gives the pulsar's S/N.
    fn new(
        pulsar: Pulsar,
        phase: f64,
        shape: Shape,
        nchans: usize,
        height: impl Fn(f64) -> f64,
    ) -> Signal {
        let heights: Vec<f64> = (0..BINS)
            .map(|bin| height((bin as f64 + 0.5) / BINS as f64))
            .collect();
        let mean = heights.iter().sum::<f64>() / BINS as f64;
        let variance = heights.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / BINS as f64;
        let gain = pulsar.snr / (variance * shape.nsamples as f64 * nchans as f64).sqrt();
        let profile = Box::new(std::array::from_fn(|bin| {
            ((heights[bin] - mean) * gain) as f32
        }));
        Signal {
            profile,
            mean: (mean * gain) as f32,
            pulsar,
            phase,
            shape,
        }
    }

    /// This signal with an exponential tail, whose time constant is `seconds`.
    pub fn scattered(&self, seconds: f64) -> Signal {
        let mut scattered = self.clone();
        let bins = seconds / self.pulsar.period * BINS as f64;
        let gain = -libm::expm1(-1.0 / bins);
        let follow = |tail: f64, height: &f32| tail + gain * (f64::from(*height) - tail);
        // The tails of all earlier pulses are a geometric series.
        let mut tail = self.profile.iter().fold(0.0, follow) / -libm::expm1(-(BINS as f64) / bins);
        for height in scattered.profile.iter_mut() {
            tail = follow(tail, height);
            *height = tail as f32;
        }
        scattered
    }

    /// The time in seconds from the middle of the observation to the middle of `sample`.
    pub fn time(&self, sample: usize) -> f64 {
        (sample as f64 + 0.5) * self.shape.tsamp - self.shape.duration() / 2.0
    }

    /// The phase in turns at `time`, for an apparent period of `period (1 + acceleration time /
    /// c)` apart from any orbit.
    pub fn turns(&self, time: f64) -> f64 {
        let middle = self.shape.duration() / 2.0;
        let time = (self.pulsar.orbit).map_or(time, |orbit| orbit.emitted(middle + time) - middle);
        let delay = self.pulsar.acceleration * time * time / (2.0 * SPEED_OF_LIGHT);
        self.phase + (time - delay) / self.pulsar.period
    }

    /// The phase of `sample` at the top of the band.
    pub fn phase(&self, sample: usize) -> u32 {
        fixed(self.turns(self.time(sample)))
    }

    /// The turns by which the frequency `freq` lags the frequency `top`, around `sample`.
    pub fn lag(&self, sample: usize, freq: f64, top: f64) -> f64 {
        let time = self.time(sample);
        let delay =
            DISPERSION_CONSTANT * self.pulsar.dm * (1.0 / (freq * freq) - 1.0 / (top * top));
        self.turns(time) - self.turns(time - delay)
    }

    /// The phase by which each channel lags the frequency `top`, around `sample`.
    pub fn lags(&self, sample: usize, freqs: &[f64], top: f64) -> Vec<u32> {
        freqs
            .iter()
            .map(|&freq| fixed(self.lag(sample, freq, top)))
            .collect()
    }

    /// The value of the signal at a fixed-point phase.
    #[inline]
    pub fn at(&self, phase: u32) -> f32 {
        self.profile[(phase >> (32 - BINS.ilog2())) as usize]
    }
}
