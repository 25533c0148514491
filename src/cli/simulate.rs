//! `pulsefold simulate`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::exit::Exit;
use pulsefold_input::simulate::{Pulsar, Simulation};
use pulsefold_support::text::{count, number};

const PULSARS: &str = "Pulsars (for several, give lists such as --period 0.7,1.9 --snr 30,15)";
const BAND: &str = "Band";

/// Write a seeded time series or filterbank that holds a pulsar
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The file to write: .tim, .fil, or .inf or .dat for the PRESTO pair
    #[arg(value_name = "OUT")]
    out: PathBuf,
    /// Samples, or spectra of a filterbank
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Simulation::default().nsamples)]
    nsamples: usize,
    /// Sample time
    #[arg(long, value_name = "SECONDS", value_parser = number, default_value_t = Simulation::default().tsamp)]
    tsamp: f64,
    /// Bits in a sample [default: 32 for a time series, 8 for a filterbank]
    #[arg(long, value_name = "BITS")]
    nbits: Option<u32>,
    /// The same seed and options give the same file on every computer
    #[arg(long, value_name = "N", default_value_t = Simulation::default().seed)]
    seed: u64,
    /// The source name in the header
    #[arg(long, value_name = "NAME", default_value_t = Simulation::default().source_name)]
    source_name: String,
    /// Add undispersed sine waves of these frequencies, as interference
    #[arg(long, value_name = "HZ", value_parser = number, value_delimiter = ',')]
    hum: Vec<f64>,
    /// The S/N of each sine wave
    #[arg(long, value_name = "SNR", value_parser = number, default_value_t = 100.0, requires = "hum")]
    hum_snr: f64,

    /// Period at mid-observation
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', default_values_t = [Pulsar::default().period], help_heading = PULSARS)]
    period: Vec<f64>,
    /// Full width of the pulse at half maximum, as a fraction of the period
    #[arg(long, value_name = "FRACTION", value_parser = number, value_delimiter = ',', default_values_t = [Pulsar::default().ducy], help_heading = PULSARS)]
    ducy: Vec<f64>,
    /// That width as a time, in place of --ducy
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', conflicts_with = "ducy", help_heading = PULSARS)]
    width: Vec<f64>,
    /// The S/N of a matched filter; 0 gives noise alone
    #[arg(long, value_parser = number, value_delimiter = ',', default_values_t = [Pulsar::default().snr], help_heading = PULSARS)]
    snr: Vec<f64>,
    /// Dispersion measure in pc/cm^3; in a time series it is only a label
    #[arg(long, value_parser = number, value_delimiter = ',', default_values_t = [Pulsar::default().dm], help_heading = PULSARS)]
    dm: Vec<f64>,
    /// Acceleration in m/s^2, positive away from us
    #[arg(long, value_parser = number, value_delimiter = ',', default_value = "0", allow_hyphen_values = true, help_heading = PULSARS)]
    acc: Vec<f64>,

    /// Channels
    #[arg(long, value_name = "N", value_parser = count, default_value_t = Simulation::default().nchans, help_heading = BAND)]
    nchans: usize,
    /// Centre of the first channel
    #[arg(long, value_name = "MHZ", value_parser = number, default_value_t = Simulation::default().fch1, help_heading = BAND)]
    fch1: f64,
    /// Step from one channel to the next [default: -256 / nchans]
    #[arg(long, value_name = "MHZ", value_parser = number, allow_hyphen_values = true, help_heading = BAND)]
    foff: Option<f64>,
}

impl Args {
    fn pulsar(&self, index: usize) -> Result<Pulsar> {
        let pick = |name: &str, values: &[f64]| {
            let (given, periods) = (values.len(), self.period.len());
            ensure!(
                given == 1 || given == periods,
                "--{name} has {given} values, but --period has {periods}"
            );
            Ok(values[index.min(given - 1)])
        };
        let period = self.period[index];
        Ok(Pulsar {
            period,
            ducy: match self.width.is_empty() {
                true => pick("ducy", &self.ducy)?,
                false => pick("width", &self.width)? / period,
            },
            snr: pick("snr", &self.snr)?,
            dm: pick("dm", &self.dm)?,
            acceleration: pick("acc", &self.acc)?,
        })
    }

    fn simulation(&self) -> Result<Simulation> {
        let simulation = Simulation {
            source_name: self.source_name.clone(),
            nsamples: self.nsamples,
            tsamp: self.tsamp,
            seed: self.seed,
            pulsars: (0..self.period.len())
                .map(|index| self.pulsar(index))
                .collect::<Result<_>>()?,
            birdies: self
                .hum
                .iter()
                .map(|&frequency| (frequency, self.hum_snr))
                .collect(),
            nchans: self.nchans,
            fch1: self.fch1,
            foff: self.foff.unwrap_or(-256.0 / self.nchans as f64),
            nbits: self.nbits,
        };
        simulation.check(&self.out)?;
        Ok(simulation)
    }
}

pub fn run(args: Args) -> Result<()> {
    let simulation = args
        .simulation()
        .map_err(|error| Exit::Usage.error(error))?;
    simulation.write(&args.out)?;
    let seconds = simulation.nsamples as f64 * simulation.tsamp;
    log::info!("wrote {seconds:.3} s of data to {}", args.out.display());
    Ok(())
}
