//! The options that label candidates and hand them over. Every command that makes candidates has them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use pulsefold_formats::sky;
use pulsefold_formats::telescopes::Site;
use pulsefold_input::{Span, allowed};
use pulsefold_support::text;

use super::pulse_files::PulseFiles;
use super::typed::Typed;
use crate::api::{self, CandidateFile, FollowUp};
use crate::exit::Exit;

const FOLLOW_UP: &str = "Follow-up (never changes a result)";

/// Those that `fold` has too.
#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub struct LabelOptions {
    /// The telescope, by name or as X,Y,Z in metres, for the barycentric period [default: the header's]
    #[arg(long, value_name = "SITE", value_parser = |word: &str| Site::parse(word).map(|_| word.to_owned()), allow_hyphen_values = true, help_heading = FOLLOW_UP)]
    telescope: Option<String>,
    /// The J2000 position, as hh:mm:ss,dd:mm:ss or in degrees [default: the header's]
    #[arg(long, value_name = "RA,DEC", value_parser = position, help_heading = FOLLOW_UP)]
    position: Option<(f64, f64)>,
    /// The frame that the samples are in, whatever the header says
    #[arg(long, ignore_case = true, help_heading = FOLLOW_UP)]
    frame: Option<Frame>,
    /// Label the known pulsars in this output of psrcat, or in PRESTO's psr_catalog.txt
    #[arg(long, alias = "catalog", value_name = "FILE", help_heading = FOLLOW_UP)]
    catalogue: Option<PathBuf>,
    /// Also write the candidates for other programs
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true, help_heading = FOLLOW_UP)]
    candidate_files: Vec<Kind>,
    /// Keep a filterbank's series at the folded candidates' DMs, as .dat and .inf
    #[arg(long, help_heading = FOLLOW_UP)]
    write_series: bool,
}

#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub struct FollowUpOptions {
    #[command(flatten)]
    labels: LabelOptions,
    /// List no candidate at these periods in seconds, such as 8.28,0.99:1.01
    #[arg(long, value_name = "LO:HI,...", value_delimiter = ',', value_parser = |word: &str| allowed::periods(word.parse()?), help_heading = FOLLOW_UP)]
    ignore_periods: Vec<Span>,
    #[command(flatten)]
    pub pulse_files: PulseFiles,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Frame {
    Topocentric,
    Barycentric,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    /// A .par file for each folded candidate
    Par,
    /// A folded PSRFITS archive for each, for PSRCHIVE and PICS
    #[value(alias = "ar")]
    Archive,
    /// candidates.candfile, for PulsarX
    Pulsarx,
}

fn position(typed: &str) -> Result<(f64, f64)> {
    let typed = text::plain(typed);
    let parts = typed.split([',', ' ']).filter(|part| !part.is_empty());
    let [ra, dec] = *Vec::from_iter(parts)
        .as_array()
        .context("expected RA,DEC")?;
    ensure!(
        ra.contains(':') == dec.contains(':'),
        "give both as hh:mm:ss,dd:mm:ss, or both in degrees"
    );
    let place = match ra.contains(':') {
        true => sky::position(sky::from_sexagesimal(ra), sky::from_sexagesimal(dec)),
        false => sky::position(Some(text::number(ra)? / 15.0), Some(text::number(dec)?)),
    };
    place.context("that is no position on the sky")
}

impl LabelOptions {
    pub fn follow_up(&self) -> FollowUp {
        let file = |kind: &Kind| match kind {
            Kind::Par => CandidateFile::Par,
            Kind::Archive => CandidateFile::Archive,
            Kind::Pulsarx => CandidateFile::PulsarX,
        };
        FollowUp {
            telescope: self.telescope.clone(),
            position: self.position,
            barycentric: self.frame.map(|frame| frame == Frame::Barycentric),
            catalogue: self.catalogue.clone(),
            ignore_periods: Vec::new(),
            candidate_files: self.candidate_files.iter().map(file).collect(),
            write_series: self.write_series,
        }
    }

    /// Refuses the options that write files, for a command that has no folder.
    pub fn refuse_files(&self) -> Result<()> {
        match self.write_series || !self.candidate_files.is_empty() {
            true => Err(Exit::Usage.error("--candidate-files and --write-series need --out")),
            false => Ok(()),
        }
    }
}

impl FollowUpOptions {
    pub fn follow_up(&self) -> FollowUp {
        FollowUp {
            ignore_periods: self.ignore_periods.iter().copied().map(api::Span).collect(),
            ..self.labels.follow_up()
        }
    }

    /// Refuses the options that write files, for a command that has no folder.
    pub fn refuse_files(&self) -> Result<()> {
        match self.pulse_files.is_empty() {
            true => self.labels.refuse_files(),
            false => Err(Exit::Usage.error("--pulse-files needs --out")),
        }
    }
}

impl Typed<FollowUpOptions> {
    /// These options after the `earlier` words. A value replaces theirs, and a list adds to theirs.
    pub fn after(&self, earlier: &[String]) -> Result<Typed<FollowUpOptions>> {
        Typed::parse([earlier, &self.words()?].concat())
    }
}
