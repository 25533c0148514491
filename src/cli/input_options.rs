//! The options that say how the files are read and cleaned, for a search or a fold.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use pulsefold_input::{Span, allowed};
use pulsefold_support::text::{count, number};

use crate::api::{self, Options};

const INPUT: &str = "Input";
const INTERFERENCE: &str = "Interference";
const SIZE: &str = "Size of a prepared filterbank";

#[derive(Args, Debug)]
pub struct InputOptions {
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
}

#[derive(Args, Debug)]
pub struct CleaningOptions {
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

impl InputOptions {
    /// The default options, with these.
    pub fn options(&self) -> Options {
        Options {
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
            ..Options::default()
        }
    }
}

impl CleaningOptions {
    /// The options `rest`, with these.
    pub fn over(&self, rest: Options) -> Options {
        Options {
            no_clean: self.no_clean,
            zap: self.zap.clone(),
            mask: self.mask.clone(),
            mask_channels: self.mask_channels.iter().copied().map(api::Span).collect(),
            mask_freqs: self.mask_freqs.iter().copied().map(api::Span).collect(),
            zero_dm: self.zero_dm,
            clip: self.clip,
            downsample: self.downsample,
            subbands: self.subbands,
            data_bits: self.data_bits,
            ..rest
        }
    }
}
