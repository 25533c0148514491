//! Simulated observations: pulsars, noise and interference.
//!
//! A seed gives the same bytes on every platform. The white noise, each pulsar and each kind of
//! interference draw from random streams of their own, so adding one changes none of the others.

mod burst;
mod digitise;
mod emitter;
mod interference;
mod noise;
mod pulsar;
mod red_noise;
mod scintles;
mod signal;
mod source;
mod survey;
#[cfg(test)]
mod tests;
mod varying;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use pulsefold_core::job::{FREQUENCIES, MAX_CHANNELS, Shape};
use pulsefold_formats::presto;
use pulsefold_formats::sigproc::{self, Value};
use pulsefold_support::bounds::within;
use pulsefold_support::files::write_atomic;

pub use burst::Burst;
use digitise::Digitiser;
pub use digitise::Levels;
pub use emitter::Added;
use emitter::{Grid, smooth_spectrum};
pub use interference::Interference;
pub use noise::Random;
use noise::Stream;
pub use pulsar::Pulsar;
pub use red_noise::RedNoise;
use source::{Recipe, Source};
pub use survey::{WHOLE_BEAM_NCHANS, WHOLE_BEAM_TSAMP};

/// An observation to simulate, as a time series or as a filterbank.
#[derive(Clone, Debug, PartialEq)]
pub struct Simulation {
    /// The name in the header.
    pub source_name: String,
    /// The number of samples, or of spectra.
    pub nsamples: usize,
    /// The time between samples, in seconds.
    pub tsamp: f64,
    /// Decides the noise, the pulsars' phases and the properties of the interference.
    pub seed: u64,
    /// The pulsars to add. A time series is labelled with the DM of the first.
    pub pulsars: Vec<Pulsar>,
    /// The single bursts to add.
    pub bursts: Vec<Burst>,
    /// Periodic interference to add, as undispersed sine waves. Each has its frequency in Hz and
    /// its S/N.
    pub birdies: Vec<(f64, f64)>,
    /// Red noise to add, the same in every channel.
    pub red_noise: Option<RedNoise>,
    /// The kinds of interference to add. Their order does not matter.
    pub interference: Vec<Interference>,
    /// Whether a filterbank's gain has a slope and a ripple across the band. Samples of fewer than
    /// 8 bits have none, because a telescope flattens the band before it makes them.
    pub bandpass: bool,
    /// How 8-bit samples are stored.
    pub byte_levels: Levels,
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
            bursts: Vec::new(),
            birdies: Vec::new(),
            red_noise: None,
            interference: Vec::new(),
            bandpass: false,
            byte_levels: Levels {
                mean: 64.0,
                sigma: 12.0,
            },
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
    /// A small clean filterbank of 262 s with an uneven bandpass. Its samples leave room for strong
    /// interference.
    pub fn small_beam() -> Simulation {
        Simulation {
            nsamples: 1 << 16,
            tsamp: 4e-3,
            pulsars: vec![Pulsar {
                snr: 20.0,
                dm: 150.0,
                ..Pulsar::default()
            }],
            bandpass: true,
            byte_levels: Levels {
                mean: 64.0,
                sigma: 6.0,
            },
            fch1: 1582.0,
            foff: -6.25,
            ..Simulation::default()
        }
    }

    /// The clean whole beam, which has 1024 channels of 64 us, or a coarser copy of it.
    /// [`Interference::Survey`] makes it the dirty whole beam.
    pub fn whole_beam(nchans: usize, tsamp: f64) -> Simulation {
        // Interference stands higher above the noise of a coarser copy, and needs more room.
        let sigma = (12.0 / survey::coarseness(nchans, tsamp)).clamp(2.0, 12.0) as f32;
        Simulation {
            nsamples: (survey::DURATION / tsamp + 0.5) as usize,
            tsamp,
            pulsars: vec![Pulsar {
                ducy: 0.02,
                snr: 30.0,
                dm: 150.0,
                ..Pulsar::default()
            }],
            byte_levels: Levels { mean: 96.0, sigma },
            nchans,
            fch1: 1582.0,
            foff: -400.0 / nchans as f64,
            ..Simulation::default()
        }
    }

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

    fn source(&self, filterbank: bool) -> Source {
        Source::new(Recipe {
            seed: self.seed,
            grid: Grid {
                shape: self.shape(),
                nchans: if filterbank { self.nchans } else { 1 },
            },
            freqs: filterbank.then(|| self.freqs()),
            pulsars: &self.pulsars,
            bursts: &self.bursts,
            birdies: &self.birdies,
            red_noise: self.red_noise,
            interference: &self.interference,
        })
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
            pulsar.check(self.tsamp)?;
        }
        within(
            "the number of bursts",
            self.bursts.len(),
            0..=burst::MAX_BURSTS,
        )?;
        for burst in &self.bursts {
            burst.check(self.shape())?;
        }
        if let Some(red_noise) = self.red_noise {
            red_noise.check()?;
        }
        within(
            "the mean of 8-bit samples",
            self.byte_levels.mean,
            0.0..=255.0,
        )?;
        within(
            "the noise of 8-bit samples",
            self.byte_levels.sigma,
            0.01..=255.0,
        )?;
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

    /// The dedispersed time series, whose white noise has zero mean and unit variance.
    pub fn series(&self) -> Result<Vec<f32>> {
        self.check_values()?;
        Ok(self.source(false).values())
    }

    /// Writes a `.tim`, a `.fil`, or an `.inf` with its `.dat`, as the name of `path` says, and
    /// returns the red noise and the interference that it put in. Uses the current rayon pool.
    pub fn write(&self, path: &Path) -> Result<Vec<Added>> {
        let (kind, nbits) = self.format(path)?;
        let source = self.source(kind == Kind::Fil);
        let added = source.added.clone();
        let mut digitiser = Digitiser::new(nbits, self.byte_levels);
        if self.bandpass && kind == Kind::Fil && nbits >= 8 {
            let mut random = Stream::Bandpass.of(self.seed);
            digitiser.bandpass = smooth_spectrum(&mut random, self.nchans, 0.25);
        }
        let dm = self.pulsars.first().map_or(0.0, |pulsar| pulsar.dm);
        if kind != Kind::Presto {
            source.write(path, &self.sigproc_header(kind, nbits, dm), &digitiser)?;
            return Ok(added);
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
        source.write(&path.with_extension("dat"), &[], &digitiser)?;
        write_atomic(&path.with_extension("inf"), inf.as_bytes())?;
        Ok(added)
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
