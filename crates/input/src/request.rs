//! What the user asked for, before any file is opened.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_core::Science;
use pulsefold_support::bounds::within;
use pulsefold_support::text::MAX_COUNT;

use crate::allowed;
use crate::span::Span;

/// What will be folded.
#[derive(Clone, Debug)]
pub struct ToFold {
    /// The shortest and the longest period, in seconds.
    pub periods: (f64, f64),
    /// The DMs at which a filterbank is dedispersed, which increase.
    pub dms: Vec<f64>,
}

/// An error that lies in the options themselves, and not in a file or in the samples.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

impl UsageError {
    /// An error with this message, which callers can recognise with `is::<UsageError>()`.
    pub(crate) fn tag(message: impl std::fmt::Display) -> anyhow::Error {
        UsageError(format!("{message:#}")).into()
    }
}

/// The input and the options of a search. Whatever is left out takes the command line's default.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Time series, or the consecutive files of one filterbank, in any order.
    pub files: Vec<PathBuf>,
    /// The science version. If this is `None`, it follows from the input and the other options.
    pub science: Option<Science>,
    /// The version of a checkpoint that the search may carry on from.
    pub checkpoint: Option<Science>,
    /// Whether every score will be saved, which takes a search of one range of periods.
    pub periodogram: bool,
    /// The format that the files must have. It is detected if this is `None`.
    pub format: Option<Format>,
    /// Whether integer samples are signed, whatever the header says.
    pub signed: Option<bool>,
    /// The order of the samples' bytes, whatever the header says.
    pub byte_order: Option<ByteOrder>,
    /// A configuration file of riptide's `rffa`. It cannot be combined with `flags`.
    pub config: Option<PathBuf>,
    /// The periods to search and the settings for finding peaks, if there is no `config`.
    pub flags: Flags,
    /// The trial DMs of a filterbank, or the DMs of the time series to keep, in pc/cm^3.
    pub dm: Option<Span>,
    /// The trial accelerations in m/s^2, positive away from us.
    pub acc: Option<Span>,
    /// The shortest orbital period in seconds, and the heaviest companion in solar masses.
    pub orbit_min: Option<f64>,
    pub companion_max: Option<f64>,
    /// A list of orbits, or a `.par` file with one.
    pub orbits: Option<PathBuf>,
    /// The bits of a packed sample. Giving them packs the series of any search.
    pub series_bits: Option<u32>,
    /// PRESTO `.birds` or `.zaplist` files, whose frequencies are removed from every series.
    pub zap: Vec<PathBuf>,
    /// A sample or a spectrum this many standard deviations from the rest is blanked.
    pub clip: Option<f64>,
    /// The most peaks that a trial keeps. They are its strongest.
    pub max_peaks: Option<usize>,
    /// Whether harmonics are listed as candidates of their own.
    pub keep_harmonics: bool,
    /// The list ends where noise would give this many candidates. Only science 2 has it.
    pub false_alarms: Option<f64>,
    /// The number of candidates that get a plot and a file. Only science 2 has it.
    pub fold: Option<usize>,
    /// Whether a filterbank is left as it is, without the automatic mask and the limit on bursts
    /// that only science 2 has.
    pub no_clean: bool,
    /// Whether single pulses are searched for besides periods, or in their place.
    pub single_pulse: bool,
    pub single_pulse_only: bool,
    /// The widest single pulse, in seconds.
    pub max_width: Option<f64>,
    /// What will be folded in place of a search. `dm` then spans its DMs.
    pub to_fold: Option<ToFold>,
    /// The options that apply only to a filterbank.
    pub preparation: Preparation,
}

/// A format of input files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A PRESTO time series: an `.inf` file and its `.dat`.
    Presto,
    /// A SIGPROC time series (`.tim`) or filterbank (`.fil`).
    Sigproc,
    /// Search-mode PSRFITS.
    Psrfits,
}

/// Which end of a sample is stored first. For samples of under 8 bits, it is the end of the byte
/// that holds the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

/// Where the DM in a SIGPROC filterbank's `refdm` has been removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refdm {
    /// Between the channels, so that a pulse of that DM arrives in all of them at once.
    Between,
    /// Only within each channel.
    Within,
}

/// The flags of riptide's `rseek`. `None` is its default, which may be adapted to the data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flags {
    /// The shortest period, in seconds.
    pub period_min: Option<f64>,
    /// The longest period, in seconds.
    pub period_max: Option<f64>,
    /// The fewest bins in a folded profile.
    pub bins_min: Option<usize>,
    /// The most bins in a folded profile.
    pub bins_max: Option<usize>,
    /// The lowest S/N of a peak.
    pub smin: Option<f64>,
    /// The ratio between successive boxcar widths.
    pub wtsp: Option<f64>,
    /// The width of the running median that is subtracted, in seconds.
    pub rmed_width: Option<f64>,
    /// The fewest points in the running median.
    pub rmed_minpts: Option<usize>,
    /// Peaks closer in frequency than this, divided by the duration, count as one.
    pub clrad: Option<f64>,
}

/// How a filterbank is cleaned and reduced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    /// Which IFs to sum. `None` follows the header.
    pub ifs: Option<Ifs>,
    /// Where the header's `refdm` has been removed. `None` leaves that to the header and the data.
    pub refdm: Option<Refdm>,
    /// A `.mask` file of PRESTO's `rfifind`.
    pub mask: Option<PathBuf>,
    /// Channels to drop, counted from 0 in the file's order.
    pub mask_channels: Vec<Span>,
    /// Every channel that overlaps one of these ranges, in MHz, is dropped.
    pub mask_freqs: Vec<Span>,
    /// Whether to subtract from each spectrum its mean, which removes undispersed signals.
    pub zero_dm: bool,
    /// The number of spectra that are summed into a stored sample.
    pub downsample: Option<usize>,
    /// The most channels to store. Neighbouring channels are summed to stay within it.
    pub subbands: Option<usize>,
    /// The number of bits in a stored sample: 1, 2, 4 or 8.
    pub bits: Option<u32>,
}

/// Which IFs or polarisations make the total intensity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ifs {
    /// The first alone, as for Stokes I, Q, U, V.
    First,
    /// The sum of the first two, as for AA, BB and cross terms.
    Two,
    /// The sum of all.
    All,
}

impl Request {
    /// A copy whose values are all allowed, or a [`UsageError`] that names the option at fault.
    pub(crate) fn checked(&self) -> Result<Request> {
        self.with_allowed_values().map_err(UsageError::tag)
    }

    /// Whether single pulses are searched for.
    pub(crate) fn has_pulses(&self) -> bool {
        self.single_pulse || self.single_pulse_only
    }

    /// The first option that is given and that only science 2 has.
    pub(crate) fn science_2_option(&self) -> Option<&'static str> {
        let options = [
            ("--false-alarms", self.false_alarms.is_some()),
            ("--fold", self.fold.is_some()),
            ("--no-clean", self.no_clean),
            ("--orbit-min", self.orbit_min.is_some()),
            ("--orbits", self.orbits.is_some()),
            ("--series-bits", self.series_bits.is_some()),
            ("--single-pulse-only", self.single_pulse_only),
            ("--single-pulse", self.single_pulse),
        ];
        (options.into_iter()).find_map(|(name, is_given)| is_given.then_some(name))
    }

    /// Refuses options for orbits that contradict each other.
    fn check_orbits(&self) -> Result<()> {
        let (has_limit, has_file) = (self.orbit_min.is_some(), self.orbits.is_some());
        ensure!(
            has_limit || self.companion_max.is_none(),
            "--companion-max needs --orbit-min"
        );
        ensure!(
            [has_limit, has_file, self.acc.is_some()]
                .iter()
                .filter(|is| **is)
                .count()
                <= 1,
            "only one of --orbit-min, --orbits and --acc can be given; a bank of orbits holds the accelerations too"
        );
        ensure!(
            !self.single_pulse_only || !(has_limit || has_file || self.series_bits.is_some()),
            "--orbit-min, --orbits and --series-bits need a search for periods, and not --single-pulse-only"
        );
        Ok(())
    }

    fn with_allowed_values(&self) -> Result<Request> {
        if let (Some(Science::One), Some(option)) = (self.science, self.science_2_option()) {
            bail!("only science 2 has {option}, so it cannot be combined with --science 1");
        }
        ensure!(
            self.config.is_none() || self.flags == Flags::default(),
            "a configuration (--config) cannot be combined with --Pmin, --Pmax or rseek's other flags"
        );
        self.flags.check()?;
        self.check_orbits()?;
        let options = &self.preparation;
        let spans = |spans: &[Span], check: fn(Span) -> Result<Span>| -> Result<Vec<Span>> {
            spans.iter().copied().map(check).collect()
        };
        let bits = options.bits.map(|bits| bits as usize);
        Ok(Request {
            dm: option("--dm", self.dm, allowed::dms)?,
            acc: option("--acc", self.acc, allowed::accelerations)?,
            orbit_min: option("--orbit-min", self.orbit_min, allowed::orbit_min)?,
            companion_max: option("--companion-max", self.companion_max, allowed::companion)?,
            series_bits: option(
                "--series-bits",
                self.series_bits.map(|bits| bits as usize),
                allowed::series_bits,
            )?,
            clip: option("--clip", self.clip, allowed::clip)?,
            max_peaks: option("--max-peaks", self.max_peaks, allowed::max_peaks)?,
            false_alarms: option("--false-alarms", self.false_alarms, allowed::false_alarms)?,
            max_width: option("--max-width", self.max_width, allowed::max_width)?,
            fold: option("--fold", self.fold, allowed::fold)?,
            preparation: Preparation {
                mask_channels: spans(&options.mask_channels, allowed::channels)
                    .context("--mask-channels")?,
                mask_freqs: spans(&options.mask_freqs, allowed::frequencies)
                    .context("--mask-freqs")?,
                downsample: option("--downsample", options.downsample, allowed::downsample)?,
                subbands: option("--subbands", options.subbands, allowed::subbands)?,
                bits: option("--data-bits", bits, allowed::bits)?,
                ..options.clone()
            },
            ..self.clone()
        })
    }
}

/// Applies `check` to the value of the option `name`, if it has one.
fn option<T, U>(
    name: &'static str,
    value: Option<T>,
    check: fn(T) -> Result<U>,
) -> Result<Option<U>> {
    value.map(check).transpose().context(name)
}

impl Flags {
    /// Refuses what could not be typed as a number. The true bounds depend on each other, so they
    /// are checked once the defaults have been fitted to the data.
    fn check(&self) -> Result<()> {
        for (name, value) in [
            ("--Pmin", self.period_min),
            ("--Pmax", self.period_max),
            ("--smin", self.smin),
            ("--wtsp", self.wtsp),
            ("--rmed_width", self.rmed_width),
            ("--clrad", self.clrad),
        ] {
            let value = value.unwrap_or(0.0);
            ensure!(value.is_finite(), "{name}: {value} is not a finite number");
        }
        for (name, count) in [
            ("--bmin", self.bins_min),
            ("--bmax", self.bins_max),
            ("--rmed_minpts", self.rmed_minpts),
        ] {
            within(name, count.unwrap_or(0), 0..=MAX_COUNT)?;
        }
        Ok(())
    }
}
