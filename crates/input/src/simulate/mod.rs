//! Simulated observations of pulsars in white noise. A seed gives the same bytes on every platform.

mod noise;
mod pulsar;
mod signal;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use pulsefold_core::job::{FREQUENCIES, MAX_ACCELERATION, MAX_CHANNELS, MAX_DM, Shape};
use pulsefold_formats::presto;
use pulsefold_formats::sigproc::{self, Value};
use pulsefold_support::bounds::within;
use pulsefold_support::files::{write_atomic, write_atomic_with};
use rayon::prelude::*;

use noise::Quantiles;
pub use noise::Random;
pub use pulsar::Pulsar;
use signal::Signal;

/// An observation to simulate, as a time series or as a filterbank.
#[derive(Clone, Debug, PartialEq)]
pub struct Simulation {
    /// The name in the header.
    pub source_name: String,
    /// The number of samples, or of spectra.
    pub nsamples: usize,
    /// The time between samples, in seconds.
    pub tsamp: f64,
    /// Decides the noise and the pulsars' phases.
    pub seed: u64,
    /// The pulsars to add. A time series is labelled with the DM of the first.
    pub pulsars: Vec<Pulsar>,
    /// Periodic interference to add, as undispersed sine waves. Each has its frequency in Hz and
    /// its S/N.
    pub birdies: Vec<(f64, f64)>,
    /// The number of channels.
    pub nchans: usize,
    /// The centre of the first channel, in MHz.
    pub fch1: f64,
    /// The step from one channel to the next, in MHz.
    pub foff: f64,
    /// The number of bits in a sample. `None` is 8 for a filterbank and 32 for a time series.
    pub nbits: Option<u32>,
}

impl Default for Simulation {
    fn default() -> Simulation {
        Simulation {
            source_name: "simulated".to_owned(),
            nsamples: 1 << 18,
            tsamp: 250e-6,
            seed: 1,
            pulsars: vec![Pulsar::default()],
            birdies: Vec::new(),
            nchans: 64,
            fch1: 1500.0,
            foff: -4.0,
            nbits: None,
        }
    }
}

/// The formats that can be written.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tim,
    Fil,
    Presto,
}

impl Simulation {
    fn shape(&self) -> Shape {
        Shape {
            nsamples: self.nsamples,
            tsamp: self.tsamp,
        }
    }

    fn freqs(&self) -> Vec<f64> {
        (0..self.nchans)
            .map(|channel| self.fch1 + self.foff * channel as f64)
            .collect()
    }

    fn check_values(&self) -> Result<()> {
        self.shape().check()?;
        within("nchans", self.nchans, 2..=MAX_CHANNELS)?;
        within("the size of foff", self.foff.abs(), 1e-9..=1e6)?;
        for freq in self.freqs() {
            within("a channel's frequency in MHz", freq, FREQUENCIES)?;
        }
        within(
            "the length of the source name",
            self.source_name.len(),
            1..=80,
        )?;
        ensure!(
            !self.source_name.contains(char::is_control),
            "the source name must be one line"
        );
        for pulsar in &self.pulsars {
            within(
                "the period in seconds",
                pulsar.period,
                2.0 * self.tsamp..=1e9,
            )?;
            within(
                "the pulse width as a fraction of the period",
                pulsar.ducy,
                1e-4..=0.9,
            )?;
            within("the S/N", pulsar.snr, 0.0..=1e9)?;
            within("the DM", pulsar.dm, 0.0..=MAX_DM)?;
            within(
                "the acceleration",
                pulsar.acceleration,
                -MAX_ACCELERATION..=MAX_ACCELERATION,
            )?;
        }
        for &(frequency, snr) in &self.birdies {
            within(
                "the frequency of a birdie in Hz",
                frequency,
                1e-9..=0.5 / self.tsamp,
            )?;
            within("the S/N of a birdie", snr, 0.0..=1e9)?;
        }
        Ok(())
    }

    /// Checks the simulation, and returns the format that the extension of `path` names and the
    /// number of bits in its samples.
    fn format(&self, path: &Path) -> Result<(Kind, u32)> {
        self.check_values()?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let (kind, default, choices): (_, _, &[u32]) = match extension.to_str() {
            Some("tim") => (Kind::Tim, 32, &[8, 16, 32]),
            Some("fil") => (Kind::Fil, 8, &[1, 2, 4, 8, 16, 32]),
            Some("inf" | "dat") => (Kind::Presto, 32, &[32]),
            _ => bail!("the name of the output must end in .tim, .fil, .inf or .dat"),
        };
        let nbits = self.nbits.unwrap_or(default);
        ensure!(
            choices.contains(&nbits),
            "nbits is {nbits}, but this format takes one of {choices:?}"
        );
        ensure!(
            (self.nchans * nbits as usize).is_multiple_of(8),
            "{} channels of {nbits} bits do not fill whole bytes",
            self.nchans
        );
        Ok((kind, nbits))
    }

    /// Refuses a value out of bounds, or one that does not suit the format of `path`.
    pub fn check(&self, path: &Path) -> Result<()> {
        self.format(path).map(drop)
    }

    /// The dedispersed time series, whose noise has zero mean and unit variance.
    pub fn series(&self) -> Result<Vec<f32>> {
        self.check_values()?;
        let source = Source::new(self, None);
        let blocks: Vec<_> = (0..source.blocks())
            .into_par_iter()
            .map(|block| source.values(block))
            .collect();
        Ok(blocks.concat())
    }

    /// Writes a `.tim`, a `.fil`, or an `.inf` with its `.dat`, as the name of `path` says.
    /// Uses the current rayon pool.
    pub fn write(&self, path: &Path) -> Result<()> {
        let (kind, nbits) = self.format(path)?;
        let source = Source::new(self, (kind == Kind::Fil).then(|| self.freqs()));
        let dm = self.pulsars.first().map_or(0.0, |pulsar| pulsar.dm);
        if kind != Kind::Presto {
            return source.write(path, &self.sigproc_header(kind, nbits, dm), nbits);
        }
        let width = self.foff.abs() * self.nchans as f64;
        let low = self.freqs().into_iter().fold(f64::INFINITY, f64::min) - self.foff.abs() / 2.0;
        let inf = presto::simulated_inf(
            &self.source_name,
            self.nsamples,
            self.tsamp,
            dm,
            (low, low + width),
            self.nchans,
        );
        source.write(&path.with_extension("dat"), &[], nbits)?;
        write_atomic(&path.with_extension("inf"), inf.as_bytes())
    }

    fn sigproc_header(&self, kind: Kind, nbits: u32, dm: f64) -> Vec<u8> {
        let mut keywords = vec![
            ("source_name", Value::Text(self.source_name.clone())),
            ("telescope_id", Value::Int(0)),
            ("machine_id", Value::Int(0)),
            ("src_raj", Value::Real(0.0)),
            ("src_dej", Value::Real(0.0)),
            ("tstart", Value::Real(60000.0)),
            ("tsamp", Value::Real(self.tsamp)),
            ("nbits", Value::Int(nbits as i32)),
            ("nifs", Value::Int(1)),
            ("fch1", Value::Real(self.fch1)),
        ];
        keywords.extend(match kind {
            Kind::Fil => [
                ("data_type", Value::Int(1)),
                ("nchans", Value::Int(self.nchans as i32)),
                ("foff", Value::Real(self.foff)),
            ],
            _ => [
                ("data_type", Value::Int(2)),
                ("nchans", Value::Int(1)),
                ("refdm", Value::Real(dm)),
            ],
        });
        if kind == Kind::Tim && nbits == 8 {
            keywords.push(("signed", Value::Byte(0)));
        }
        sigproc::header_bytes(&keywords)
    }
}

/// Makes the samples in blocks. Each block has a random stream of its own, so the result does not
/// depend on the number of threads.
struct Source<'a> {
    simulation: &'a Simulation,
    signals: Vec<Signal>,
    /// For a filterbank, the channels' frequencies and the table that its noise is drawn from.
    band: Option<(Vec<f64>, Quantiles)>,
    /// The number of samples or spectra in a block.
    block_len: usize,
}

impl Source<'_> {
    fn new(simulation: &Simulation, freqs: Option<Vec<f64>>) -> Source<'_> {
        let (shape, nchans) = (simulation.shape(), freqs.as_ref().map_or(1, Vec::len));
        let mut phases = Random::new(simulation.seed, u64::MAX);
        let pulses = simulation.pulsars.iter().filter(|pulsar| pulsar.snr > 0.0);
        let pulses = pulses.map(|&pulsar| Signal::pulse(pulsar, phases.uniform(), shape, nchans));
        let birdies = simulation.birdies.iter().map(|&(frequency, snr)| {
            let wave = Pulsar {
                period: 1.0 / frequency,
                snr,
                dm: 0.0,
                ..Pulsar::default()
            };
            Signal::sine(wave, shape, nchans)
        });
        Source {
            simulation,
            signals: pulses.chain(birdies).collect(),
            band: freqs.map(|freqs| (freqs, Quantiles::new())),
            block_len: (1_usize << 16).div_ceil(nchans).max(64),
        }
    }

    fn blocks(&self) -> usize {
        self.simulation.nsamples.div_ceil(self.block_len)
    }

    /// The samples of block number `block`, one spectrum after another.
    fn values(&self, block: usize) -> Vec<f32> {
        let first = block * self.block_len;
        let length = self.block_len.min(self.simulation.nsamples - first);
        let mut random = Random::new(self.simulation.seed, block as u64);
        let Some((freqs, quantiles)) = &self.band else {
            let noise = std::iter::repeat_with(|| random.normals()).flatten();
            let add = |(sample, noise): (usize, f64)| {
                self.signals.iter().fold(noise as f32, |sum, signal| {
                    sum + signal.at(signal.phase(sample))
                })
            };
            return (first..first + length).zip(noise).map(add).collect();
        };
        let mut values = vec![0.0; length * freqs.len()];
        quantiles.fill(&mut random, &mut values);
        let top = freqs[0].max(freqs[freqs.len() - 1]);
        for signal in &self.signals {
            let lags = signal.lags(first + length / 2, freqs, top);
            for (sample, spectrum) in (first..).zip(values.chunks_exact_mut(freqs.len())) {
                let phase = signal.phase(sample);
                for (value, &lag) in spectrum.iter_mut().zip(&lags) {
                    *value += signal.at(phase.wrapping_sub(lag));
                }
            }
        }
        values
    }

    /// Writes `header` and the samples. Some blocks are written while the next are being made.
    fn write(&self, path: &Path, header: &[u8], nbits: u32) -> Result<()> {
        let make = |first: usize| -> Vec<Vec<u8>> {
            let blocks = first..self.blocks().min(first + 256);
            blocks
                .into_par_iter()
                .map(|block| encode(&self.values(block), nbits))
                .collect()
        };
        write_atomic_with(path, |out| {
            let mut ready = vec![header.to_vec()];
            for first in (0..).step_by(256) {
                let write = || ready.iter().try_for_each(|bytes| out.write_all(bytes));
                let (written, next) = rayon::join(write, || make(first));
                written?;
                if next.is_empty() {
                    break;
                }
                ready = next;
            }
            Ok(())
        })
    }
}

/// Digitises values of unit variance as SIGPROC stores them.
fn encode(values: &[f32], nbits: u32) -> Vec<u8> {
    // Adding 2^23 leaves the rounded integer in the float's low bits, in a way that vectorises.
    let digitise = |x: f32, mean: f32, sigma: f32, top: f32| {
        ((mean + sigma * x).clamp(0.0, top) + 8_388_608.0).to_bits()
    };
    let packed = |sigma: f32| {
        let top = ((1 << nbits) - 1) as f32;
        let pack = |group: &[f32]| {
            group.iter().rfold(0, |byte, &x| {
                (byte << nbits) | digitise(x, top / 2.0, sigma, top) as u8
            })
        };
        values.chunks(8 / nbits as usize).map(pack).collect()
    };
    match nbits {
        1 | 2 => packed(1.0),
        4 => packed(3.0),
        8 => values
            .iter()
            .map(|&x| digitise(x, 64.0, 12.0, 255.0) as u8)
            .collect(),
        16 => values
            .iter()
            .flat_map(|&x| (digitise(x, 4096.0, 256.0, 65535.0) as u16).to_le_bytes())
            .collect(),
        _ => values.iter().flat_map(|x| x.to_le_bytes()).collect(),
    }
}
