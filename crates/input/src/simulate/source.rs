//! Makes the samples in blocks, on many threads. Each block's white noise has a random stream of
//! its own, so the result does not depend on the number of threads.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use pulsefold_support::files::write_atomic_with;
use rayon::prelude::*;

use super::burst::{Burst, Track};
use super::digitise::Digitiser;
use super::emitter::{Added, Emitter, Grid, Patch, Spectrum, steady};
use super::interference::Interference;
use super::noise::{Quantiles, Random, Stream};
use super::pulsar::Pulsar;
use super::red_noise::RedNoise;
use super::signal::Signal;
use super::varying::Varying;

/// What goes into the samples. It has been checked.
pub struct Recipe<'a> {
    pub seed: u64,
    pub grid: Grid,
    /// The frequencies of the channels, or `None` for a time series.
    pub freqs: Option<Vec<f64>>,
    pub pulsars: &'a [Pulsar],
    pub bursts: &'a [Burst],
    pub birdies: &'a [(f64, f64)],
    pub red_noise: Option<RedNoise>,
    pub interference: &'a [Interference],
}

/// The samples of a simulation, from the first to the last.
pub struct Source {
    sky: Sky,
    emitters: Vec<Emitter>,
    /// The number of the first block that has not been made.
    next: usize,
    /// What the emitters are.
    pub added: Vec<Added>,
}

/// The white noise and the periodic signals, of which any block can be made on its own.
struct Sky {
    seed: u64,
    grid: Grid,
    signals: Vec<Signal>,
    varying: Vec<Varying>,
    bursts: Vec<Track>,
    /// For a filterbank, the channels' frequencies and the table that its noise is drawn from.
    band: Option<(Vec<f64>, Quantiles)>,
    /// The number of samples or spectra in a block.
    block_len: usize,
}

impl Sky {
    fn new(recipe: Recipe) -> Sky {
        let Recipe { seed, grid, .. } = recipe;
        let mut phases = Stream::Phases.of(seed);
        let (mut signals, mut varying) = (Vec::new(), Vec::new());
        for (index, &pulsar) in (0..)
            .zip(recipe.pulsars)
            .filter(|(_, pulsar)| pulsar.snr > 0.0)
        {
            let signal = Signal::pulse(pulsar, phases.uniform(), grid.shape, grid.nchans);
            if pulsar.is_steady() {
                signals.push(signal);
            } else {
                let freqs = recipe.freqs.as_deref().unwrap_or(&[1.0]);
                varying.push(Varying::new(
                    pulsar,
                    signal,
                    Stream::Pulsar(index).of(seed),
                    grid,
                    freqs,
                ));
            }
        }
        signals.extend(recipe.birdies.iter().map(|&(frequency, snr)| {
            let wave = Pulsar {
                period: 1.0 / frequency,
                snr,
                dm: 0.0,
                ..Pulsar::default()
            };
            Signal::sine(wave, grid.shape, grid.nchans)
        }));
        let track = |burst| Track::new(burst, grid.shape.tsamp, recipe.freqs.as_deref());
        Sky {
            bursts: recipe.bursts.par_iter().map(track).collect(),
            seed,
            grid,
            signals,
            varying,
            band: recipe.freqs.map(|freqs| (freqs, Quantiles::new())),
            block_len: (1_usize << 16).div_ceil(grid.nchans).max(64),
        }
    }

    fn samples(&self, block: usize) -> Range<usize> {
        block * self.block_len..self.grid.shape.nsamples.min((block + 1) * self.block_len)
    }

    /// The white noise and the steady signals of block number `block`, one spectrum after another.
    fn steady_values(&self, block: usize) -> Vec<f32> {
        let samples = self.samples(block);
        let mut random = Random::new(self.seed, block as u64);
        let Some((freqs, quantiles)) = &self.band else {
            let noise = std::iter::repeat_with(|| random.normals()).flatten();
            let add = |(sample, noise): (usize, f64)| {
                self.signals.iter().fold(noise as f32, |sum, signal| {
                    sum + signal.at(signal.phase(sample))
                })
            };
            return samples.zip(noise).map(add).collect();
        };
        let mut values = vec![0.0; samples.len() * freqs.len()];
        quantiles.fill(&mut random, &mut values);
        let top = freqs[0].max(freqs[freqs.len() - 1]);
        for signal in &self.signals {
            let lags = signal.lags(samples.start + samples.len() / 2, freqs, top);
            for (sample, spectrum) in samples.clone().zip(values.chunks_exact_mut(freqs.len())) {
                let phase = signal.phase(sample);
                for (value, &lag) in spectrum.iter_mut().zip(&lags) {
                    *value += signal.at(phase.wrapping_sub(lag));
                }
            }
        }
        values
    }

    /// All that is in block number `block`.
    fn values(&self, block: usize, patches: &[Patch]) -> Vec<f32> {
        let (mut values, first) = (self.steady_values(block), self.samples(block).start);
        for pulsar in &self.varying {
            pulsar.add_to(&mut values, first);
        }
        for burst in &self.bursts {
            burst.add_to(&mut values, first);
        }
        for patch in patches {
            patch.add_to(&mut values, first, self.grid.nchans);
        }
        values
    }
}

impl Source {
    pub fn new(recipe: Recipe) -> Source {
        let Recipe { seed, grid, .. } = recipe;
        let red_noise = recipe.red_noise.map(|noise| {
            let added = Added::new(
                "red noise",
                &[("knee_hz", noise.knee), ("index", noise.index)],
            );
            let wave = noise.wave(Stream::RedNoise.of(seed), grid.shape);
            (added, steady(Spectrum::narrow(0..grid.nchans, grid), wave))
        });
        let kinds: BTreeSet<_> = recipe.interference.iter().collect();
        let interference: Vec<_> = kinds
            .par_iter()
            .map(|kind| kind.emitters(seed, grid))
            .collect();
        let (added, emitters) = red_noise
            .into_iter()
            .chain(interference.into_iter().flatten())
            .unzip();
        Source {
            sky: Sky::new(recipe),
            emitters,
            next: 0,
            added,
        }
    }

    /// Makes the next few blocks and passes each through `finish`. There are none after the end.
    fn next_blocks<T: Send>(&mut self, finish: impl Fn(Vec<f32>) -> T + Sync) -> Vec<T> {
        let sky = &self.sky;
        let total = sky.grid.shape.nsamples.div_ceil(sky.block_len);
        let blocks = self.next..total.min(self.next + ((1 << 20) / sky.block_len).min(256));
        self.next = blocks.end;
        let emit = |emitter: &mut Emitter| {
            blocks
                .clone()
                .map(|block| emitter(sky.samples(block)))
                .collect()
        };
        let emitted: Vec<Vec<Vec<Patch>>> = self.emitters.par_iter_mut().map(emit).collect();
        let mut patches: Vec<Vec<Patch>> = blocks.clone().map(|_| Vec::new()).collect();
        for of_emitter in emitted {
            patches
                .iter_mut()
                .zip(of_emitter)
                .for_each(|(all, some)| all.extend(some));
        }
        let blocks = blocks.into_par_iter().zip(patches);
        blocks
            .map(|(block, patches)| finish(sky.values(block, &patches)))
            .collect()
    }

    /// All the samples, one spectrum after another.
    pub fn values(mut self) -> Vec<f32> {
        let mut values = Vec::with_capacity(self.sky.grid.shape.nsamples * self.sky.grid.nchans);
        loop {
            let blocks = self.next_blocks(|block| block);
            if blocks.is_empty() {
                return values;
            }
            blocks
                .iter()
                .for_each(|block| values.extend_from_slice(block));
        }
    }

    /// Writes `header` and the samples. Some blocks are written while the next are being made.
    pub fn write(mut self, path: &Path, header: &[u8], digitiser: &Digitiser) -> Result<()> {
        write_atomic_with(path, |out| {
            let mut ready = vec![header.to_vec()];
            while !ready.is_empty() {
                let write = || ready.iter().try_for_each(|bytes| out.write_all(bytes));
                let make = || self.next_blocks(|block| digitiser.encode(block));
                let (written, next) = rayon::join(write, make);
                written?;
                ready = next;
            }
            Ok(())
        })
    }
}
