//! A pulsar whose pulses differ from one another, or from channel to channel.

use super::emitter::Grid;
use super::noise::Random;
use super::pulsar::Pulsar;
use super::scintles::Scintles;
use super::signal::Signal;

/// Channels share a profile if the logarithms of their scattering times round alike to this step.
const SCATTERING_STEP: f64 = 0.05;

/// A pulsar that nulls, scintillates, is scattered, or has pulses of uneven strength.
pub struct Varying {
    pulsar: Pulsar,
    /// The pulse shapes that scattering gives across the band.
    shapes: Vec<Signal>,
    /// The frequency of each channel, and the index of its shape.
    channels: Vec<(f64, usize)>,
    scintles: Option<Scintles>,
    /// The number of samples for which the scintillation is taken to be constant.
    stride: usize,
    null_seed: u64,
    strength_seed: u64,
}

/// `turns` in fixed point, with the number of the pulse above the 32 bits of its phase.
fn fixed(turns: f64) -> i64 {
    (turns * 4_294_967_296.0) as i64
}

impl Varying {
    /// `signal` is the steady pulse of `pulsar`. A time series has one frequency, of any value.
    pub fn new(
        pulsar: Pulsar,
        signal: Signal,
        mut random: Random,
        grid: Grid,
        freqs: &[f64],
    ) -> Varying {
        let centre = (freqs[0] + freqs[freqs.len() - 1]) / 2.0;
        let (mut shapes, mut channels, mut last) = (Vec::new(), Vec::new(), None);
        for &freq in freqs {
            // The scattering time goes as the frequency to the power of -4.
            let steps = libm::round(-4.0 * libm::log(freq / centre) / SCATTERING_STEP);
            let seconds = pulsar.scattering * libm::exp(steps * SCATTERING_STEP);
            if last.replace(seconds) != Some(seconds) {
                shapes.push(if seconds > 0.0 {
                    signal.scattered(seconds)
                } else {
                    signal.clone()
                });
            }
            channels.push((freq, shapes.len() - 1));
        }
        let (null_seed, strength_seed) = (random.bits(), random.bits());
        let scintillates = pulsar.scint_time > 0.0 || pulsar.scint_band > 0.0;
        let duration = grid.shape.duration();
        Varying {
            pulsar,
            shapes,
            channels,
            scintles: scintillates.then(|| Scintles::new(&pulsar, &mut random, freqs, duration)),
            stride: match pulsar.scint_time > 0.0 {
                true => grid.samples(pulsar.scint_time / 32.0),
                false => grid.shape.nsamples,
            },
            null_seed,
            strength_seed,
        }
    }

    /// The strength of pulse number `pulse`. The mean over many pulses is 1.
    fn strength(&self, pulse: i64) -> f32 {
        let Pulsar {
            nulling,
            modulation,
            ..
        } = self.pulsar;
        let length = ((self.pulsar.null_cycle / self.pulsar.period + 0.5) as i64).max(1);
        let start = Random::new(self.null_seed, pulse.div_euclid(length) as u64).uniform();
        if (pulse.rem_euclid(length) as f64 / length as f64 + start) % 1.0 < nulling {
            return 0.0;
        }
        // The strengths are log-normal.
        let variance = libm::log1p(modulation * modulation);
        let [normal, _] = Random::new(self.strength_seed, pulse as u64).normals();
        (libm::exp(variance.sqrt() * normal - variance / 2.0) / (1.0 - nulling)) as f32
    }

    /// Adds the pulsar to `values`, which are spectra from sample `first` on.
    pub fn add_to(&self, values: &mut [f32], first: usize) {
        let (nchans, clock) = (self.channels.len(), &self.shapes[0]);
        let top = self.channels[0].0.max(self.channels[nchans - 1].0);
        let middle = first + values.len() / nchans / 2;
        let lag = |&(freq, _): &(f64, usize)| fixed(clock.lag(middle, freq, top));
        let lags: Vec<_> = self.channels.iter().map(lag).collect();
        let mut brightness = vec![1.0; nchans];
        // The pulse that each channel is in, and its strength.
        let mut pulses = vec![(i64::MIN, 0.0); nchans];
        for (sample, spectrum) in (first..).zip(values.chunks_exact_mut(nchans)) {
            let since = sample % self.stride;
            if let Some(scintles) = &self.scintles
                && (since == 0 || sample == first)
            {
                brightness = scintles.at(clock.time(sample - since + self.stride / 2));
            }
            let now = fixed(clock.turns(clock.time(sample)));
            for (channel, value) in spectrum.iter_mut().enumerate() {
                let turns = now.wrapping_sub(lags[channel]);
                // A pulse peaks at phase 0, so the next one takes over half a turn later.
                let pulse = turns.wrapping_add(1 << 31) >> 32;
                if pulses[channel].0 != pulse {
                    pulses[channel] = (pulse, self.strength(pulse));
                }
                let shape = &self.shapes[self.channels[channel].1];
                let height = shape.at(turns as u32) + shape.mean;
                *value += pulses[channel].1 * brightness[channel] * height - shape.mean;
            }
        }
    }
}
