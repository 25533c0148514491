//! The parts from which red noise and interference are built.
//!
//! Each is a sum of patches, and a patch is a spectrum times a run of heights. Patches are made in
//! order of time and then forgotten, so memory does not grow with the length of the observation.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use pulsefold_core::job::Shape;

use super::noise::Random;

/// A channel's total power in standard deviations of its noise, as a change of gain sees it.
const TOTAL_POWER: f32 = 10.0;

/// The samples and channels that are simulated. A time series has one channel.
#[derive(Clone, Copy)]
pub struct Grid {
    pub shape: Shape,
    pub nchans: usize,
}

impl Grid {
    /// The time in seconds at which `sample` starts.
    pub fn time(&self, sample: usize) -> f64 {
        sample as f64 * self.shape.tsamp
    }

    /// The nearest number of samples to `seconds`, and at least one.
    pub fn samples(&self, seconds: f64) -> usize {
        ((seconds / self.shape.tsamp + 0.5) as usize).max(1)
    }

    /// A run of channels at a random place, whose share of the band is from `least` to `most`.
    pub fn some_channels(&self, random: &mut Random, least: f64, most: f64) -> Range<usize> {
        let count = ((self.nchans as f64 * random.between(least, most) + 0.5) as usize).max(1);
        let first = random.below(self.nchans - count + 1);
        first..first + count
    }

    /// Scales `wave` so that a matched filter in unit noise gives it the S/N `snr`.
    pub fn with_snr<W: Wave>(&self, mut wave: W, snr: f64) -> impl Wave + use<W> {
        let nsamples = self.shape.nsamples;
        let (_, sigma) = mean_and_sigma(wave.clone(), nsamples);
        // The wave is flat if the data end before its first pulse.
        let gain = match sigma > 0.0 {
            true => snr / sigma / (nsamples as f64).sqrt(),
            false => 0.0,
        };
        move |sample| gain * wave(sample)
    }
}

/// A height for each sample. It may have a state, so it is asked for every sample in turn.
pub trait Wave: FnMut(usize) -> f64 + Clone + Send + 'static {}

impl<F: FnMut(usize) -> f64 + Clone + Send + 'static> Wave for F {}

/// The mean and the standard deviation of the first `nsamples` heights of `wave`.
pub fn mean_and_sigma(wave: impl Wave, nsamples: usize) -> (f64, f64) {
    let add = |(sum, squares), x: f64| (sum + x, squares + x * x);
    let (sum, squares) = (0..nsamples).map(wave).fold((0.0, 0.0), add);
    let mean = sum / nsamples as f64;
    (
        mean,
        (squares / nsamples as f64 - mean * mean).max(0.0).sqrt(),
    )
}

/// Positive gains near 1, with a random slope and ripple whose size is `tilt`.
pub fn smooth_spectrum(random: &mut Random, nchans: usize, tilt: f64) -> Vec<f64> {
    let slope = random.between(-1.0, 1.0);
    let (rate, phase) = (random.between(2.0, 8.0), random.between(0.0, 7.0));
    let gain = |channel: usize| {
        let place = (2 * channel + 1) as f64 / nchans as f64 - 1.0;
        libm::exp(tilt * (slope * place + 0.3 * libm::sin(rate * place + phase)))
    };
    (0..nchans).map(gain).collect()
}

/// The weights of a run of channels.
#[derive(Clone)]
pub struct Spectrum {
    first: usize,
    weights: Arc<[f32]>,
}

impl Spectrum {
    /// The same weight in each of `channels`.
    pub fn flat(channels: Range<usize>, weight: f64) -> Spectrum {
        Spectrum {
            first: channels.start,
            weights: vec![weight as f32; channels.len()].into(),
        }
    }

    /// A flat spectrum in which a height of 1 is one standard deviation of the band's sum.
    pub fn narrow(channels: Range<usize>, grid: Grid) -> Spectrum {
        let weight = (grid.nchans as f64).sqrt() / channels.len() as f64;
        Spectrum::flat(channels, weight)
    }

    /// A smooth spectrum over the whole band, on the same scale as [`Spectrum::narrow`].
    pub fn wide(random: &mut Random, grid: Grid, tilt: f64) -> Spectrum {
        let gains = smooth_spectrum(random, grid.nchans, tilt);
        let scale = (grid.nchans as f64).sqrt() / gains.iter().sum::<f64>();
        Spectrum {
            first: 0,
            weights: gains.iter().map(|gain| (gain * scale) as f32).collect(),
        }
    }
}

/// Power in some channels for some time.
pub struct Patch {
    spectrum: Spectrum,
    first_sample: usize,
    heights: Vec<f32>,
    /// Whether the power comes from a change of gain, which also scales what is there already.
    is_gain: bool,
}

impl Patch {
    pub fn new(
        spectrum: Spectrum,
        samples: Range<usize>,
        height: impl FnMut(usize) -> f64,
    ) -> Patch {
        Patch {
            spectrum,
            first_sample: samples.start,
            heights: samples.map(height).map(|x| x as f32).collect(),
            is_gain: false,
        }
    }

    /// The same change of level, made by changing the gain.
    pub fn by_gain(self) -> Patch {
        Patch {
            is_gain: true,
            ..self
        }
    }

    /// Adds the patch to `values`, which are spectra of `nchans` channels from sample `first` on.
    pub fn add_to(&self, values: &mut [f32], first: usize, nchans: usize) {
        let spectra = values[(self.first_sample - first) * nchans..].chunks_exact_mut(nchans);
        for (spectrum, &height) in spectra
            .zip(&self.heights)
            .filter(|(_, height)| **height != 0.0)
        {
            let channels = spectrum[self.spectrum.first..]
                .iter_mut()
                .zip(&*self.spectrum.weights);
            match self.is_gain {
                true => channels
                    .for_each(|(x, weight)| *x += height * weight * (1.0 + *x / TOTAL_POWER)),
                false => channels.for_each(|(x, weight)| *x += height * weight),
            }
        }
    }
}

/// Gives the patches that lie in a range of samples. Each range must follow the last.
pub type Emitter = Box<dyn FnMut(Range<usize>) -> Vec<Patch> + Send>;

/// An emitter whose spectrum never changes.
pub fn steady(spectrum: Spectrum, mut wave: impl Wave) -> Emitter {
    Box::new(move |samples| vec![Patch::new(spectrum.clone(), samples, &mut wave)])
}

/// One thing that a simulation put in, with the properties that its seed gave it.
#[derive(Clone, Debug, PartialEq)]
pub struct Added {
    /// The name of its kind.
    pub kind: &'static str,
    /// Its properties by name. A name ends in its unit, where it has one.
    pub properties: Vec<(&'static str, f64)>,
}

impl Added {
    pub(super) fn new(kind: &'static str, properties: &[(&'static str, f64)]) -> Added {
        Added {
            kind,
            properties: properties.to_vec(),
        }
    }

    /// Also names the first and the last of `channels`, unless the data are a time series.
    pub(super) fn in_channels(mut self, channels: &Range<usize>, grid: Grid) -> Added {
        if grid.nchans > 1 {
            self.properties
                .push(("first_channel", channels.start as f64));
            self.properties
                .push(("last_channel", (channels.end - 1) as f64));
        }
        self
    }

    /// The property called `name`.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.properties
            .iter()
            .find(|(key, _)| *key == name)
            .map(|&(_, value)| value)
    }
}

impl fmt::Display for Added {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = (self.properties.iter())
            .map(|(name, value)| format!("{name} {}", libm::round(value * 1e4) / 1e4))
            .collect();
        write!(f, "{}: {}", self.kind, words.join(", "))
    }
}
