//! The options that define a job, shared by `search`, `survey` and `split`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use pulsefold_input::{Span, allowed};
use pulsefold_support::text::{count, number};

use super::follow_up::FollowUpOptions;
use super::input_options::{CleaningOptions, InputOptions};
use super::pulse_files::PULSES;
use crate::api::{self, Options, Plan, Source};

const PERIODS: &str = "Periods and peaks (as in rseek)";
const TRIALS: &str = "Trials";

#[derive(Args, Debug)]
pub struct SearchOptions {
    /// Time series (.inf, .dat, .tim) or the files of one filterbank (.fil, .fits, .sf)
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// 2 cleans and whitens the data; 1 gives riptide's numbers [default: 2, but 1 for time series
    /// with rseek's flags, --config or --periodogram]
    #[arg(long, value_name = "VERSION")]
    science: Option<Science>,

    #[command(flatten)]
    input: InputOptions,

    /// A configuration in the YAML of riptide's rffa, in place of the flags below
    #[arg(short, long, value_name = "FILE", conflicts_with = "RseekFlags", help_heading = PERIODS)]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: RseekFlags,
    /// Keep only the N strongest peaks of each trial [default: 256, down to 40 for packed series; science 1: 5000]
    #[arg(long, value_name = "N", value_parser = |word: &str| allowed::max_peaks(count(word)?), help_heading = PERIODS)]
    max_peaks: Option<usize>,
    /// List harmonics as candidates of their own
    #[arg(long, help_heading = PERIODS)]
    keep_harmonics: bool,
    /// End the list where noise would give this many candidates; science 2 only [default: 0.1]
    #[arg(long, value_name = "X", value_parser = |word: &str| allowed::false_alarms(number(word)?), allow_negative_numbers = true, help_heading = PERIODS)]
    false_alarms: Option<f64>,
    /// Give the N best candidates, and single pulses, a plot; science 2 only [default: 50]
    #[arg(long, value_name = "N", value_parser = |word: &str| allowed::fold(count(word)?), help_heading = PERIODS)]
    fold: Option<usize>,

    /// DMs in pc/cm^3: the trials of a filterbank [default: up to 1000], or the time series to keep
    #[arg(long, value_name = "LO:HI[:STEP]", value_parser = |word: &str| allowed::dms(word.parse()?), allow_hyphen_values = true, help_heading = TRIALS)]
    dm: Option<Span>,
    /// Accelerations in m/s^2, positive away from us [default: 0]
    #[arg(long, value_name = "LO:HI[:STEP]", value_parser = |word: &str| allowed::accelerations(word.parse()?), allow_hyphen_values = true, help_heading = TRIALS)]
    acc: Option<Span>,
    /// Search circular orbits of this period and longer, in place of accelerations; science 2 only
    #[arg(long, value_name = "SECONDS", value_parser = |word: &str| allowed::orbit_min(number(word)?), allow_negative_numbers = true, help_heading = TRIALS)]
    orbit_min: Option<f64>,
    /// The heaviest companion in those orbits, in solar masses [default: 1.6]
    #[arg(long, value_name = "MSUN", value_parser = |word: &str| allowed::companion(number(word)?), allow_negative_numbers = true, help_heading = TRIALS)]
    companion_max: Option<f64>,
    /// Search these orbits: lines of period (s), radius (light seconds) and phase (turns), or a .par file
    #[arg(long, value_name = "FILE", help_heading = TRIALS)]
    orbits: Option<PathBuf>,
    /// Pack each whitened series into 2, 4 or 8 bits a sample, which makes tasks small [default: 4 for
    /// orbits or over 64 accelerations]
    #[arg(long, value_name = "N", value_parser = |word: &str| allowed::series_bits(count(word)?), help_heading = TRIALS)]
    series_bits: Option<u32>,

    /// Search for single pulses too, such as FRBs and RRATs; science 2 only
    #[arg(long, help_heading = PULSES)]
    single_pulse: bool,
    /// Search for single pulses in place of periods
    #[arg(long, help_heading = PULSES)]
    single_pulse_only: bool,
    /// The widest single pulse [default: 0.25, or 320 samples if those are longer]
    #[arg(long, value_name = "SECONDS", value_parser = |word: &str| allowed::max_width(number(word)?), allow_negative_numbers = true, help_heading = PULSES)]
    max_width: Option<f64>,

    #[command(flatten)]
    cleaning: CleaningOptions,

    #[command(flatten)]
    pub follow_up: FollowUpOptions,
}

#[derive(Args, Debug)]
struct RseekFlags {
    /// Shortest period in seconds [default: 0.1; science 1: 1]
    #[arg(long = "Pmin", alias = "pmin", value_name = "SECONDS", value_parser = number, allow_negative_numbers = true, help_heading = PERIODS)]
    period_min: Option<f64>,
    /// Longest period in seconds [default: a fifth of the data; science 1: 10]
    #[arg(long = "Pmax", alias = "pmax", value_name = "SECONDS", value_parser = number, allow_negative_numbers = true, help_heading = PERIODS)]
    period_max: Option<f64>,
    /// Fewest bins in a folded profile, at every period [default: 120 to 960, by period; science 1: 240]
    #[arg(long, value_name = "N", value_parser = count, help_heading = PERIODS)]
    bmin: Option<usize>,
    /// Most bins in a folded profile [default: a twelfth more than the fewest]
    #[arg(long, value_name = "N", value_parser = count, help_heading = PERIODS)]
    bmax: Option<usize>,
    /// Lowest S/N of a candidate [default: from --false-alarms; science 1: 7, for peaks too]
    #[arg(long, value_name = "SNR", value_parser = number, help_heading = PERIODS)]
    smin: Option<f64>,
    /// Ratio between successive boxcar widths [default: 1.5]
    #[arg(long, value_name = "RATIO", value_parser = number, help_heading = PERIODS)]
    wtsp: Option<f64>,
    /// Width of the running median that is subtracted; science 1 only [default: 4]
    #[arg(long = "rmed_width", alias = "rmed-width", value_name = "SECONDS", value_parser = number, help_heading = PERIODS)]
    rmed_width: Option<f64>,
    /// Fewest points in the running median; science 1 only [default: 101]
    #[arg(long = "rmed_minpts", alias = "rmed-minpts", value_name = "N", value_parser = count, help_heading = PERIODS)]
    rmed_minpts: Option<usize>,
    /// Peaks closer in frequency than this over the duration are one [default: 0.2]
    #[arg(long, value_name = "RADIUS", value_parser = number, help_heading = PERIODS)]
    clrad: Option<f64>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Science {
    #[value(name = "1")]
    One,
    #[value(name = "2")]
    Two,
}

impl SearchOptions {
    /// Reads the headers and checks the search.
    pub fn plan(&self) -> Result<Plan> {
        self.plan_for(None, false)
    }

    /// The same for a search that keeps its checkpoint in `out`, and may save a `periodogram`.
    pub fn plan_for(&self, out: Option<&Path>, periodogram: bool) -> Result<Plan> {
        let flags = &self.flags;
        let options = Options {
            science: self.science.map(|science| match science {
                Science::One => api::Science::One,
                Science::Two => api::Science::Two,
            }),
            periodogram,
            false_alarms: self.false_alarms,
            fold: self.fold,
            single_pulse: self.single_pulse,
            single_pulse_only: self.single_pulse_only,
            max_width: self.max_width,
            config: self.config.clone(),
            period_min: flags.period_min,
            period_max: flags.period_max,
            bins_min: flags.bmin,
            bins_max: flags.bmax,
            smin: flags.smin,
            wtsp: flags.wtsp,
            rmed_width: flags.rmed_width,
            rmed_minpts: flags.rmed_minpts,
            clrad: flags.clrad,
            max_peaks: self.max_peaks,
            keep_harmonics: self.keep_harmonics,
            dm: self.dm.map(api::Span),
            acceleration: self.acc.map(api::Span),
            orbit_min: self.orbit_min,
            companion_max: self.companion_max,
            orbits: self.orbits.clone(),
            series_bits: self.series_bits,
            follow_up: self.follow_up.follow_up(),
            ..self.cleaning.over(self.input.options())
        };
        Ok(Source::files(&self.files).plan_in(&options, out)?)
    }
}
