//! What the user asked for, before any file is opened.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};

use pulsefold_support::text;

/// An error that lies in the options themselves, and not in a file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

impl UsageError {
    pub(crate) fn tag(message: impl std::fmt::Display) -> anyhow::Error {
        UsageError(format!("{message:#}")).into()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub files: Vec<PathBuf>,
    /// Detected if `None`.
    pub format: Option<Format>,
    /// Whether integer samples are signed, whatever the header says.
    pub signed: Option<bool>,
    /// An `rffa` configuration, in place of `flags`.
    pub config: Option<PathBuf>,
    pub flags: Flags,
    pub dm: Option<Span>,
    pub acc: Option<Span>,
    pub zap: Vec<PathBuf>,
    /// Standard deviations beyond which a sample or a spectrum is replaced.
    pub clip: Option<f64>,
    pub max_peaks: Option<usize>,
    pub keep_harmonics: bool,
    pub preparation: Preparation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Presto,
    Sigproc,
    Psrfits,
}

/// `rseek`'s flags. `None` is its default, which may be adapted to the data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    pub period_min: Option<f64>,
    pub period_max: Option<f64>,
    pub bins_min: Option<usize>,
    pub bins_max: Option<usize>,
    pub smin: Option<f64>,
    pub wtsp: Option<f64>,
    pub rmed_width: Option<f64>,
    pub rmed_minpts: Option<usize>,
    pub clrad: Option<f64>,
}

/// How a filterbank is cleaned and reduced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    pub ifs: Option<Ifs>,
    /// An rfifind mask.
    pub mask: Option<PathBuf>,
    /// Counted from 0, in the file's order.
    pub mask_channels: Vec<Span>,
    /// MHz.
    pub mask_freqs: Vec<Span>,
    pub zero_dm: bool,
    /// Spectra to a stored sample.
    pub downsample: Option<usize>,
    /// The most channels to store.
    pub subbands: Option<usize>,
    /// Bits in a stored sample.
    pub bits: Option<u32>,
}

/// Which IFs or polarisations make the total intensity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Ifs {
    /// The first alone, as for Stokes I, Q, U, V
    First,
    /// The first two summed, as for AA, BB and cross terms
    Two,
    /// All summed
    All,
}

/// `LO:HI[:STEP]`, or one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub low: f64,
    pub high: f64,
    pub step: Option<f64>,
}

impl FromStr for Span {
    type Err = anyhow::Error;

    fn from_str(span: &str) -> Result<Span> {
        let numbers: Result<Vec<f64>> = span.split(':').map(text::number).collect();
        // Adding 0 turns -0 into 0, which is the same job.
        let numbers = numbers.map(|all| all.into_iter().map(|x| x + 0.0).collect::<Vec<_>>());
        let (low, high, step) = match numbers.as_deref() {
            Ok(&[one]) => (one, one, None),
            Ok(&[low, high]) => (low, high, None),
            Ok(&[low, high, step]) => (low, high, Some(step)),
            Ok(_) => bail!("expected one value, LO:HI or LO:HI:STEP"),
            Err(error) => bail!("{error}; a range is written LO:HI"),
        };
        ensure!(
            low <= high,
            "the range runs backwards; write the lower end first"
        );
        ensure!(
            step.is_none_or(|step| step > 0.0),
            "the step must be above 0"
        );
        Ok(Span { low, high, step })
    }
}
