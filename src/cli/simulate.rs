//! `pulsefold simulate`.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use serde_json::{Map, Value, json};

use super::output::print;
use crate::exit::Exit;
use pulsefold_core::job::Orbit;
use pulsefold_input::simulate::{
    Added, Burst, Interference, Pulsar, RedNoise, Simulation, WHOLE_BEAM_NCHANS, WHOLE_BEAM_TSAMP,
};
use pulsefold_support::text::{count, number};

const PULSARS: &str = "Pulsars (for several, give lists such as --period 0.7,1.9 --snr 30,15)";
const BURSTS: &str =
    "Bursts and RRATs (lists give several; the pulsar is left out unless --snr is given)";
const BAND: &str = "Band";
const INTERFERENCE: &str = "Interference and red noise";

/// A standard observation, which the other options change.
#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Beam {
    /// 64 channels and 262 s with an uneven bandpass, 4 MiB
    Small,
    /// A survey's 1024 channels and 537 s, 8 GiB
    Whole,
    /// The whole beam with drift, hum, bursts, a radar and a transmitter
    DirtyWhole,
}

/// The help of an option whose default `--beam` changes.
fn help(text: &str, default: impl Display) -> String {
    format!("{text} [default: {default}]")
}

/// The words that `--rfi` takes.
fn kind_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        Interference::ALL
            .map(Interference::name)
            .into_iter()
            .chain(["usual", "all"]),
    )
}

/// The kinds of interference that a word of `--rfi` stands for.
fn kinds(word: &str) -> impl Iterator<Item = Interference> {
    Interference::ALL
        .into_iter()
        .filter(move |kind| match word {
            "all" => true,
            "usual" => Interference::USUAL.contains(kind),
            name => kind.name() == name,
        })
}

/// Write a seeded time series or filterbank that holds a pulsar or bursts
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The file to write: .tim, .fil, or .inf or .dat for the PRESTO pair
    #[arg(value_name = "OUT")]
    out: PathBuf,
    /// Start from a standard observation, in place of the defaults below
    #[arg(long, value_name = "NAME")]
    beam: Option<Beam>,
    #[arg(long, value_name = "N", value_parser = count, help = help("Samples, or spectra of a filterbank", Simulation::default().nsamples))]
    nsamples: Option<usize>,
    #[arg(long, value_name = "SECONDS", value_parser = number, help = help("Sample time", Simulation::default().tsamp))]
    tsamp: Option<f64>,
    /// Bits in a sample [default: 32 for a time series, 8 for a filterbank]
    #[arg(long, value_name = "BITS")]
    nbits: Option<u32>,
    /// The same seed and options give the same file on every computer
    #[arg(long, value_name = "N", default_value_t = Simulation::default().seed)]
    seed: u64,
    /// The source name in the header
    #[arg(long, value_name = "NAME", default_value_t = Simulation::default().source_name)]
    source_name: String,
    /// Print what was put in as JSON
    #[arg(long)]
    json: bool,

    /// Add these kinds of interference, with properties drawn from the seed; "usual" is the first seven
    #[arg(long, value_name = "KINDS", value_parser = kind_names(), value_delimiter = ',', help_heading = INTERFERENCE)]
    rfi: Vec<String>,
    /// Add red noise, which is as strong as the white noise at this frequency
    #[arg(long, value_name = "HZ", value_parser = number, help_heading = INTERFERENCE)]
    red_knee: Option<f64>,
    /// The red noise's power falls as the frequency to this power
    #[arg(long, value_name = "INDEX", value_parser = number, default_value_t = 2.0, requires = "red_knee", help_heading = INTERFERENCE)]
    red_index: f64,
    /// Add undispersed sine waves of these frequencies
    #[arg(long, value_name = "HZ", value_parser = number, value_delimiter = ',', help_heading = INTERFERENCE)]
    hum: Vec<f64>,
    /// The S/N of each sine wave
    #[arg(long, value_name = "SNR", value_parser = number, default_value_t = 100.0, requires = "hum", help_heading = INTERFERENCE)]
    hum_snr: f64,

    /// Period at mid-observation
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', default_values_t = [Pulsar::default().period], help_heading = PULSARS)]
    period: Vec<f64>,
    #[arg(long, value_name = "FRACTION", value_parser = number, value_delimiter = ',', help = help("Full width of the pulse at half maximum, as a fraction of the period", Pulsar::default().ducy), help_heading = PULSARS)]
    ducy: Vec<f64>,
    /// That width as a time, in place of --ducy
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', conflicts_with = "ducy", help_heading = PULSARS)]
    width: Vec<f64>,
    #[arg(long, value_parser = number, value_delimiter = ',', help = help("The S/N of a matched filter; 0 gives noise alone", Pulsar::default().snr), help_heading = PULSARS)]
    snr: Vec<f64>,
    #[arg(long, value_parser = number, value_delimiter = ',', help = help("Dispersion measure in pc/cm^3; in a time series it is only a label", Pulsar::default().dm), help_heading = PULSARS)]
    dm: Vec<f64>,
    /// Acceleration in m/s^2, positive away from us
    #[arg(long, value_parser = number, value_delimiter = ',', default_value = "0", allow_hyphen_values = true, help_heading = PULSARS)]
    acc: Vec<f64>,
    /// The period of a circular orbit; 0 is none
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', help_heading = PULSARS)]
    orbit_period: Vec<f64>,
    /// The companion's mass in solar masses, in an orbit that is seen edge on
    #[arg(long, value_name = "MSUN", value_parser = |word: &str| pulsefold_input::allowed::companion(number(word)?), value_delimiter = ',', default_value = "1.4", requires = "orbit_period", help_heading = PULSARS)]
    companion: Vec<f64>,
    /// The orbit's projected radius in light seconds, in place of --companion
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', requires = "orbit_period", conflicts_with = "companion", help_heading = PULSARS)]
    orbit_radius: Vec<f64>,
    /// The orbital phase at the first sample, from the ascending node
    #[arg(long, value_name = "TURNS", value_parser = number, value_delimiter = ',', default_value = "0", requires = "orbit_period", help_heading = PULSARS)]
    orbit_phase: Vec<f64>,
    /// The share of the pulses that are missing
    #[arg(long, value_name = "FRACTION", value_parser = number, value_delimiter = ',', help_heading = PULSARS)]
    nulling: Vec<f64>,
    /// There is one null in each stretch of this length
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', default_values_t = [Pulsar::default().null_cycle], requires = "nulling", help_heading = PULSARS)]
    null_cycle: Vec<f64>,
    /// The standard deviation of the pulses' strengths, over their mean
    #[arg(long, value_name = "RATIO", value_parser = number, value_delimiter = ',', help_heading = PULSARS)]
    modulation: Vec<f64>,
    /// Scintillate on this time scale
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', help_heading = PULSARS)]
    scint_time: Vec<f64>,
    /// Scintillate on this scale in frequency
    #[arg(long, value_name = "MHZ", value_parser = number, value_delimiter = ',', help_heading = PULSARS)]
    scint_band: Vec<f64>,
    /// The time constant of a scattering tail, at the centre of the band
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', help_heading = PULSARS)]
    scattering: Vec<f64>,

    /// Add single bursts that peak at these times at the top of the band
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', group = "bursts", help_heading = BURSTS)]
    burst: Vec<f64>,
    /// Add a rotating radio transient of this period, whose pulses are bursts
    #[arg(long, value_name = "SECONDS", value_parser = number, group = "bursts", help_heading = BURSTS)]
    rrat: Option<f64>,
    /// The number of turns, chosen by the seed, in which it pulses
    #[arg(long, value_name = "N", value_parser = count, default_value_t = 6, requires = "rrat", help_heading = BURSTS)]
    rrat_pulses: usize,
    /// Dispersion measure in pc/cm^3
    #[arg(long, value_name = "DM", value_parser = number, value_delimiter = ',', default_value = "300", requires = "bursts", help_heading = BURSTS)]
    burst_dm: Vec<f64>,
    /// Full width at half maximum, before the smear within a channel
    #[arg(long, value_name = "SECONDS", value_parser = number, value_delimiter = ',', default_value = "0.005", requires = "bursts", help_heading = BURSTS)]
    burst_width: Vec<f64>,
    /// The S/N of a matched filter
    #[arg(long, value_name = "SNR", value_parser = number, value_delimiter = ',', default_value = "15", requires = "bursts", help_heading = BURSTS)]
    burst_snr: Vec<f64>,

    #[arg(long, value_name = "N", value_parser = count, help = help("Channels", Simulation::default().nchans), help_heading = BAND)]
    nchans: Option<usize>,
    #[arg(long, value_name = "MHZ", value_parser = number, help = help("Centre of the first channel", Simulation::default().fch1), help_heading = BAND)]
    fch1: Option<f64>,
    /// Step from one channel to the next [default: -256 / nchans, or -400 / nchans with --beam]
    #[arg(long, value_name = "MHZ", value_parser = number, allow_hyphen_values = true, help_heading = BAND)]
    foff: Option<f64>,
    /// Give the gain a slope and a ripple across the band
    #[arg(long, help_heading = BAND)]
    bandpass: bool,
}

/// Number `index` of an option's values, of which it has one for all or as many as the option that leads.
fn nth(
    index: usize,
    (name, values): (&str, &[f64]),
    (leader, count): (&str, usize),
) -> Result<Option<f64>> {
    let given = values.len();
    ensure!(
        given <= 1 || given == count,
        "--{name} has {given} values, but --{leader} has {count}"
    );
    Ok(values.get(index).or(values.first()).copied())
}

impl Args {
    /// The simulation whose values stand where no option is given.
    fn base(&self) -> Simulation {
        let whole = || {
            let nchans = self.nchans.unwrap_or(WHOLE_BEAM_NCHANS);
            Simulation::whole_beam(nchans, self.tsamp.unwrap_or(WHOLE_BEAM_TSAMP))
        };
        match self.beam {
            None => Simulation::default(),
            Some(Beam::Small) => Simulation::small_beam(),
            Some(Beam::Whole) => whole(),
            Some(Beam::DirtyWhole) => Simulation {
                interference: vec![Interference::Survey],
                ..whole()
            },
        }
    }

    fn pulsar(&self, index: usize, base: Pulsar) -> Result<Pulsar> {
        let pick = |name: &str, values: &[f64], default: f64| {
            let own = nth(index, (name, values), ("period", self.period.len()));
            own.map(|own| own.unwrap_or(default))
        };
        let is_left_out = self.rrat.is_some() || !self.burst.is_empty();
        let period = self.period[index];
        let orbit_period = pick("orbit-period", &self.orbit_period, 0.0)?;
        let edge_on = Orbit::radius_for(orbit_period, pick("companion", &self.companion, 0.0)?);
        let orbit = Orbit {
            period: orbit_period,
            radius: pick("orbit-radius", &self.orbit_radius, edge_on)?,
            phase: pick("orbit-phase", &self.orbit_phase, 0.0)?,
        };
        Ok(Pulsar {
            period,
            ducy: match self.width.is_empty() {
                true => pick("ducy", &self.ducy, base.ducy)?,
                false => pick("width", &self.width, 0.0)? / period,
            },
            snr: pick("snr", &self.snr, if is_left_out { 0.0 } else { base.snr })?,
            dm: pick("dm", &self.dm, base.dm)?,
            acceleration: pick("acc", &self.acc, base.acceleration)?,
            orbit: (orbit_period != 0.0).then_some(orbit),
            nulling: pick("nulling", &self.nulling, base.nulling)?,
            null_cycle: pick("null-cycle", &self.null_cycle, base.null_cycle)?,
            modulation: pick("modulation", &self.modulation, base.modulation)?,
            scint_time: pick("scint-time", &self.scint_time, base.scint_time)?,
            scint_band: pick("scint-band", &self.scint_band, base.scint_band)?,
            scattering: pick("scattering", &self.scattering, base.scattering)?,
        })
    }

    /// The bursts in an observation of `seconds`.
    fn bursts(&self, seconds: f64) -> Result<Vec<Burst>> {
        let leader = match self.rrat {
            Some(_) => ("rrat", 1),
            None => ("burst", self.burst.len()),
        };
        let burst = |index: usize, time: f64| {
            let pick =
                |name, values| nth(index, (name, values), leader).map(Option::unwrap_or_default);
            anyhow::Ok(Burst {
                time,
                dm: pick("burst-dm", &self.burst_dm)?,
                width: pick("burst-width", &self.burst_width)?,
                snr: pick("burst-snr", &self.burst_snr)?,
            })
        };
        match self.rrat {
            Some(period) => burst(0, 0.0)?.repeated(period, self.rrat_pulses, seconds, self.seed),
            None => (self.burst.iter().enumerate())
                .map(|(index, &time)| burst(index, time))
                .collect(),
        }
    }

    fn simulation(&self) -> Result<Simulation> {
        let base = self.base();
        let nchans = self.nchans.unwrap_or(base.nchans);
        let rfi = self.rfi.iter().flat_map(|word| kinds(word));
        let nsamples = self.nsamples.unwrap_or(base.nsamples);
        let tsamp = self.tsamp.unwrap_or(base.tsamp);
        let simulation = Simulation {
            source_name: self.source_name.clone(),
            nsamples,
            tsamp,
            bursts: self.bursts(nsamples as f64 * tsamp)?,
            seed: self.seed,
            pulsars: (0..self.period.len())
                .map(|index| self.pulsar(index, base.pulsars[0]))
                .collect::<Result<_>>()?,
            birdies: self
                .hum
                .iter()
                .map(|&frequency| (frequency, self.hum_snr))
                .collect(),
            red_noise: self.red_knee.map(|knee| RedNoise {
                knee,
                index: self.red_index,
            }),
            interference: base.interference.into_iter().chain(rfi).collect(),
            bandpass: self.bandpass || base.bandpass,
            byte_levels: base.byte_levels,
            nchans,
            fch1: self.fch1.unwrap_or(base.fch1),
            foff: self
                .foff
                .unwrap_or(base.foff * base.nchans as f64 / nchans as f64),
            nbits: self.nbits,
        };
        simulation.check(&self.out)?;
        Ok(simulation)
    }
}

/// What is in the file, for `--json`.
fn contents(simulation: &Simulation, added: &[Added]) -> Value {
    let pulsar = |pulsar: &Pulsar| {
        json!({
            "period_s": pulsar.period,
            "ducy": pulsar.ducy,
            "snr": pulsar.snr,
            "dm": pulsar.dm,
            "acc": pulsar.acceleration,
            "orbit": pulsar.orbit,
            "nulling": pulsar.nulling,
            "null_cycle_s": pulsar.null_cycle,
            "modulation": pulsar.modulation,
            "scint_time_s": pulsar.scint_time,
            "scint_band_mhz": pulsar.scint_band,
            "scattering_s": pulsar.scattering,
        })
    };
    let birdies = simulation.birdies.iter();
    let birdies = birdies.map(|(hz, snr)| json!({"kind": "sine", "freq_hz": hz, "snr": snr}));
    let added = added.iter().map(|added| {
        let mut object = Map::from_iter([("kind".to_owned(), json!(added.kind))]);
        object.extend(
            added
                .properties
                .iter()
                .map(|&(name, value)| (name.to_owned(), json!(value))),
        );
        Value::Object(object)
    });
    let pulsars = simulation.pulsars.iter().filter(|pulsar| pulsar.snr > 0.0);
    let burst = |one: &Burst| json!({"time_s": one.time, "dm": one.dm, "width_s": one.width, "snr": one.snr});
    json!({
        "bursts": simulation.bursts.iter().map(burst).collect::<Vec<_>>(),
        "seed": simulation.seed,
        "pulsars": pulsars.map(pulsar).collect::<Vec<_>>(),
        "interference": birdies.chain(added).collect::<Vec<_>>(),
    })
}

pub fn run(args: Args) -> Result<()> {
    let simulation = args
        .simulation()
        .map_err(|error| Exit::Usage.error(error))?;
    let added = simulation.write(&args.out)?;
    for added in &added {
        log::info!("added {added}");
    }
    let sweep = Interference::Sweep;
    if simulation.interference.contains(&sweep)
        && added.iter().all(|added| added.kind != sweep.name())
    {
        log::info!("left out the sweep, because a time series has no band for it to cross");
    }
    let seconds = simulation.nsamples as f64 * simulation.tsamp;
    log::info!("wrote {seconds:.3} s of data to {}", args.out.display());
    if args.json {
        print(&format!("{:#}\n", contents(&simulation, &added)))?;
    }
    Ok(())
}
