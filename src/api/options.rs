//! What to search for.

use std::path::PathBuf;

use pulsefold_input::{self as input, Flags, Preparation, Request};

use super::follow_up::FollowUp;
use super::span::Span;

/// A format of input files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A PRESTO time series: an `.inf` file and its `.dat`.
    Presto,
    /// A SIGPROC time series (`.tim`) or filterbank (`.fil`).
    Sigproc,
    /// Search-mode PSRFITS.
    Psrfits,
}

/// A version of the search, which fixes every number in a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Science {
    /// riptide's search, with riptide's numbers.
    One,
    /// The search that cleans and whitens the data, and gives each candidate a significance.
    Two,
}

/// Which IFs or polarisations make the total intensity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ifs {
    /// The first alone, as for Stokes I, Q, U, V.
    First,
    /// The sum of the first two, as for AA, BB and cross terms.
    Two,
    /// The sum of all.
    All,
}

/// Which end of a sample is stored first. For samples of under 8 bits, it is the end of the byte
/// that holds the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ByteOrder {
    /// The lowest byte, or the lowest bits.
    Little,
    /// The highest byte, or the highest bits.
    Big,
}

/// Where the DM in a SIGPROC filterbank's `refdm` has been removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refdm {
    /// Between the channels, so that a pulse of that DM arrives in all of them at once.
    Between,
    /// Only within each channel.
    Within,
}

/// The options that define a search. Each is the flag of `pulsefold search` that is named beside
/// it, and `None` leaves that flag's default. Start from `Options::default()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The version of the search (`--science`). The default is [`Science::Two`], except for time
    /// series with `format`, `periodogram`, `config` or an option from `period_min` to `clrad`.
    pub science: Option<Science>,
    /// Whether the plan is for [`Plan::periodogram`](crate::Plan::periodogram) (`--periodogram`).
    /// Without a `config` it then has one range of periods, with the defaults of riptide's `rseek`.
    pub periodogram: bool,
    /// The format that the files must have (`--format`).
    pub format: Option<Format>,
    /// Whether integer samples are signed, whatever the header says (`--signed`, `--unsigned`).
    pub signed: Option<bool>,
    /// The order of the samples' bytes, whatever the header says (`--byte-order`).
    pub byte_order: Option<ByteOrder>,
    /// Where the DM in a filterbank's `refdm` has been removed (`--refdm`).
    pub refdm: Option<Refdm>,
    /// The IFs or polarisations of a filterbank that make its total intensity (`--ifs`).
    pub ifs: Option<Ifs>,

    /// A configuration in the YAML of riptide's `rffa` (`--config`). It takes the place of the
    /// options from `period_min` to `clrad`.
    pub config: Option<PathBuf>,
    /// The shortest period in seconds (`--Pmin`).
    pub period_min: Option<f64>,
    /// The longest period in seconds (`--Pmax`).
    pub period_max: Option<f64>,
    /// The fewest bins in a folded profile (`--bmin`).
    pub bins_min: Option<usize>,
    /// The most bins in a folded profile (`--bmax`).
    pub bins_max: Option<usize>,
    /// The lowest S/N of a peak in science 1, and of a candidate in science 2 (`--smin`).
    pub smin: Option<f64>,
    /// The ratio between successive boxcar widths (`--wtsp`).
    pub wtsp: Option<f64>,
    /// The width in seconds of the running median that is subtracted (`--rmed_width`).
    pub rmed_width: Option<f64>,
    /// The fewest points in the running median (`--rmed_minpts`).
    pub rmed_minpts: Option<usize>,
    /// Peaks closer in frequency than this over the duration are one peak (`--clrad`).
    pub clrad: Option<f64>,
    /// The most peaks that a trial keeps (`--max-peaks`).
    pub max_peaks: Option<usize>,
    /// Whether harmonics are listed as candidates of their own (`--keep-harmonics`).
    pub keep_harmonics: bool,
    /// The list ends where noise would give this many candidates (`--false-alarms`).
    pub false_alarms: Option<f64>,
    /// The number of candidates that get a plot and a file (`--fold`).
    pub fold: Option<usize>,

    /// Whether single pulses are searched for too (`--single-pulse`).
    pub single_pulse: bool,
    /// Whether they are searched for in place of periods (`--single-pulse-only`).
    pub single_pulse_only: bool,
    /// The widest single pulse in seconds (`--max-width`).
    pub max_width: Option<f64>,

    /// DMs in pc/cm^3: the trials of a filterbank, or the time series to keep (`--dm`).
    pub dm: Option<Span>,
    /// Accelerations in m/s^2, positive away from us (`--acc`).
    pub acceleration: Option<Span>,
    /// The shortest orbital period in seconds, from which a bank of orbits is built (`--orbit-min`).
    pub orbit_min: Option<f64>,
    /// The heaviest companion of that bank, in solar masses (`--companion-max`).
    pub companion_max: Option<f64>,
    /// A list of orbits to try, or a `.par` file with one (`--orbits`).
    pub orbits: Option<PathBuf>,
    /// Bits in a sample of a packed series: 2, 4 or 8 (`--series-bits`).
    pub series_bits: Option<u32>,

    /// Whether a filterbank is searched without automatic cleaning (`--no-clean`).
    pub no_clean: bool,
    /// PRESTO `.birds` or `.zaplist` files of frequencies to remove (`--zap`).
    pub zap: Vec<PathBuf>,
    /// An rfifind mask for a filterbank (`--mask`).
    pub mask: Option<PathBuf>,
    /// Channels to drop, counted from 0 in the file's order (`--mask-channels`).
    pub mask_channels: Vec<Span>,
    /// Ranges in MHz whose channels are dropped (`--mask-freqs`).
    pub mask_freqs: Vec<Span>,
    /// Whether each spectrum's mean is subtracted from it (`--zero-dm`).
    pub zero_dm: bool,
    /// Blanks spectra or samples that lie this many standard deviations out (`--clip`).
    pub clip: Option<f64>,

    /// The number of spectra that are summed into each stored sample (`--downsample`).
    pub downsample: Option<usize>,
    /// The most channels to store, by summing neighbours (`--subbands`).
    pub subbands: Option<usize>,
    /// Bits in a stored sample: 1, 2, 4 or 8 (`--data-bits`).
    pub data_bits: Option<u32>,

    /// How the candidates are labelled and handed over.
    pub follow_up: FollowUp,
}

impl Options {
    pub(crate) fn request(&self, files: Vec<PathBuf>) -> Request {
        Request {
            files,
            science: self.science.map(|science| match science {
                Science::One => pulsefold_core::Science::One,
                Science::Two => pulsefold_core::Science::Two,
            }),
            checkpoint: None,
            to_fold: None,
            periodogram: self.periodogram,
            false_alarms: self.false_alarms,
            fold: self.fold,
            no_clean: self.no_clean,
            single_pulse: self.single_pulse,
            single_pulse_only: self.single_pulse_only,
            max_width: self.max_width,
            format: self.format.map(|format| match format {
                Format::Presto => input::Format::Presto,
                Format::Sigproc => input::Format::Sigproc,
                Format::Psrfits => input::Format::Psrfits,
            }),
            signed: self.signed,
            byte_order: self.byte_order.map(|order| match order {
                ByteOrder::Little => input::ByteOrder::Little,
                ByteOrder::Big => input::ByteOrder::Big,
            }),
            config: self.config.clone(),
            flags: Flags {
                period_min: self.period_min,
                period_max: self.period_max,
                bins_min: self.bins_min,
                bins_max: self.bins_max,
                smin: self.smin,
                wtsp: self.wtsp,
                rmed_width: self.rmed_width,
                rmed_minpts: self.rmed_minpts,
                clrad: self.clrad,
            },
            dm: self.dm.map(|span| span.0),
            acc: self.acceleration.map(|span| span.0),
            orbit_min: self.orbit_min,
            companion_max: self.companion_max,
            orbits: self.orbits.clone(),
            series_bits: self.series_bits,
            zap: self.zap.clone(),
            clip: self.clip,
            max_peaks: self.max_peaks,
            keep_harmonics: self.keep_harmonics,
            preparation: Preparation {
                ifs: self.ifs.map(|ifs| match ifs {
                    Ifs::First => input::Ifs::First,
                    Ifs::Two => input::Ifs::Two,
                    Ifs::All => input::Ifs::All,
                }),
                refdm: self.refdm.map(|refdm| match refdm {
                    Refdm::Between => input::Refdm::Between,
                    Refdm::Within => input::Refdm::Within,
                }),
                mask: self.mask.clone(),
                mask_channels: self.mask_channels.iter().map(|span| span.0).collect(),
                mask_freqs: self.mask_freqs.iter().map(|span| span.0).collect(),
                zero_dm: self.zero_dm,
                downsample: self.downsample,
                subbands: self.subbands,
                bits: self.data_bits,
            },
        }
    }
}
