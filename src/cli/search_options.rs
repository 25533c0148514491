//! The options that define a job, shared by `search` and `split`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, FromArgMatches, ValueEnum};
use pulsefold_input::{Span, allowed};
use pulsefold_support::text::{count, number};

use crate::api::{self, Options, Plan, Source};

const INPUT: &str = "Input";
const PERIODS: &str = "Periods and peaks (as in rseek)";
const TRIALS: &str = "Trials";
pub const PULSES: &str = "Single pulses";
const INTERFERENCE: &str = "Interference";
const SIZE: &str = "Size of a prepared filterbank";

#[derive(Args, Debug)]
pub struct SearchOptions {
    /// Time series (.inf, .dat, .tim) or the files of one filterbank (.fil, .fits, .sf)
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// 2 cleans and whitens the data; 1 gives riptide's numbers [default: 2, but 1 for time series
    /// with rseek's flags, --config or --periodogram]
    #[arg(long, value_name = "VERSION")]
    science: Option<Science>,

    /// The format that the files must have [default: detected]
    #[arg(short, long, ignore_case = true, help_heading = INPUT)]
    format: Option<Format>,
    /// Read integer samples as signed, whatever the header says
    #[arg(long, conflicts_with = "unsigned", help_heading = INPUT)]
    signed: bool,
    /// Read integer samples as unsigned, whatever the header says
    #[arg(long, help_heading = INPUT)]
    unsigned: bool,
    /// The order of a sample's bytes, or of the samples in a byte, whatever the header says
    #[arg(long, value_name = "ORDER", ignore_case = true, help_heading = INPUT)]
    byte_order: Option<ByteOrder>,
    /// Where the DM in a SIGPROC filterbank's refdm has been removed [default: detected]
    #[arg(long, value_name = "WHERE", ignore_case = true, help_heading = INPUT)]
    refdm: Option<Refdm>,
    /// The IFs or polarisations of a filterbank that make its total intensity
    #[arg(long, value_name = "WHICH", help_heading = INPUT)]
    ifs: Option<Ifs>,

    /// A configuration in the YAML of riptide's rffa, in place of the flags below
    #[arg(short, long, value_name = "FILE", conflicts_with = "RseekFlags", help_heading = PERIODS)]
    config: Option<PathBuf>,
    #[command(flatten)]
    flags: RseekFlags,
    /// Keep only the N strongest peaks of each trial [default: 256; science 1: 5000]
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

    /// Search for single pulses too, such as FRBs and RRATs; science 2 only
    #[arg(long, help_heading = PULSES)]
    single_pulse: bool,
    /// Search for single pulses in place of periods
    #[arg(long, help_heading = PULSES)]
    single_pulse_only: bool,
    /// The widest single pulse [default: 0.25, or 320 samples if those are longer]
    #[arg(long, value_name = "SECONDS", value_parser = |word: &str| allowed::max_width(number(word)?), allow_negative_numbers = true, help_heading = PULSES)]
    max_width: Option<f64>,

    /// Do not mask a filterbank or limit its bursts automatically; science 2 only
    #[arg(long, help_heading = INTERFERENCE)]
    no_clean: bool,
    /// Remove the frequencies in a PRESTO .birds or .zaplist file; may be repeated
    #[arg(long, value_name = "FILE", help_heading = INTERFERENCE)]
    zap: Vec<PathBuf>,
    /// Apply an rfifind .mask to a filterbank
    #[arg(long, value_name = "FILE", help_heading = INTERFERENCE)]
    mask: Option<PathBuf>,
    /// Drop channels, counted from 0 in the file's order, such as 0:15,200
    #[arg(long, value_name = "LO:HI,...", value_delimiter = ',', value_parser = |word: &str| allowed::channels(word.parse()?), help_heading = INTERFERENCE)]
    mask_channels: Vec<Span>,
    /// Drop the channels that overlap these ranges in MHz, such as 1525:1560
    #[arg(long, value_name = "LO:HI,...", value_delimiter = ',', value_parser = |word: &str| allowed::frequencies(word.parse()?), help_heading = INTERFERENCE)]
    mask_freqs: Vec<Span>,
    /// Subtract from each spectrum its mean, which removes undispersed signals
    #[arg(long, help_heading = INTERFERENCE)]
    zero_dm: bool,
    /// Blank spectra, or samples of a time series, this many standard deviations from the rest
    #[arg(long, value_name = "SIGMA", value_parser = |word: &str| allowed::clip(number(word)?), help_heading = INTERFERENCE)]
    clip: Option<f64>,

    /// Sum N spectra into each stored sample [default: from the narrowest pulse searched]
    #[arg(long, value_name = "N", value_parser = |word: &str| allowed::downsample(count(word)?), help_heading = SIZE)]
    downsample: Option<usize>,
    /// Sum neighbouring channels, to store N at most [default: all]
    #[arg(long, value_name = "N", value_parser = |word: &str| allowed::subbands(count(word)?), help_heading = SIZE)]
    subbands: Option<usize>,
    /// Bits in a stored sample: 1, 2, 4 or 8 [default: 8]
    #[arg(long, value_name = "BITS", value_parser = |word: &str| allowed::bits(count(word)?), help_heading = SIZE)]
    data_bits: Option<u32>,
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

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Presto,
    Sigproc,
    Psrfits,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Ifs {
    /// The first alone, as for Stokes I, Q, U, V
    First,
    /// The first two summed, as for AA, BB and cross terms
    Two,
    /// All summed
    All,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ByteOrder {
    /// The lowest byte or bits first
    Little,
    /// The highest byte or bits first
    Big,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Refdm {
    /// Between the channels, which are aligned at that DM
    Between,
    /// Only within each channel
    Within,
}

impl SearchOptions {
    /// The options that these words would be on the command line.
    pub fn from_words(
        words: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    ) -> Result<SearchOptions> {
        let command =
            SearchOptions::augment_args(clap::Command::new("search").no_binary_name(true));
        Ok(SearchOptions::from_arg_matches(
            &command.try_get_matches_from(words)?,
        )?)
    }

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
            no_clean: self.no_clean,
            single_pulse: self.single_pulse,
            single_pulse_only: self.single_pulse_only,
            max_width: self.max_width,
            format: self.format.map(|format| match format {
                Format::Presto => api::Format::Presto,
                Format::Sigproc => api::Format::Sigproc,
                Format::Psrfits => api::Format::Psrfits,
            }),
            signed: (self.signed || self.unsigned).then_some(self.signed),
            byte_order: self.byte_order.map(|order| match order {
                ByteOrder::Little => api::ByteOrder::Little,
                ByteOrder::Big => api::ByteOrder::Big,
            }),
            refdm: self.refdm.map(|refdm| match refdm {
                Refdm::Between => api::Refdm::Between,
                Refdm::Within => api::Refdm::Within,
            }),
            ifs: self.ifs.map(|ifs| match ifs {
                Ifs::First => api::Ifs::First,
                Ifs::Two => api::Ifs::Two,
                Ifs::All => api::Ifs::All,
            }),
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
            zap: self.zap.clone(),
            mask: self.mask.clone(),
            mask_channels: self.mask_channels.iter().copied().map(api::Span).collect(),
            mask_freqs: self.mask_freqs.iter().copied().map(api::Span).collect(),
            zero_dm: self.zero_dm,
            clip: self.clip,
            downsample: self.downsample,
            subbands: self.subbands,
            data_bits: self.data_bits,
        };
        Ok(Source::files(&self.files).plan_in(&options, out)?)
    }
}
