//! The options that label candidates and hand them over.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use pulsefold_candidates::{self as candidates, HandOver};
use pulsefold_core::job::Job;
use pulsefold_formats::catalogue;
use pulsefold_formats::telescopes::Site;
use pulsefold_input::allowed;
use pulsefold_support::text;

use super::span::Span;
use crate::error::ErrorKind;

/// Several times the size of `psrcat`'s whole database.
const MAX_CATALOGUE_BYTES: u64 = 32 << 20;

/// How candidates are labelled and handed over. Nothing here changes a result. Each field is the flag
/// that is named beside it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FollowUp {
    /// The telescope's name, or its `X,Y,Z` in metres, in place of the header's (`--telescope`).
    pub telescope: Option<String>,
    /// J2000 right ascension and declination in degrees, in place of the header's (`--position`).
    pub position: Option<(f64, f64)>,
    /// Whether the samples have been barycentred, whatever the header says (`--frame`).
    pub barycentric: Option<bool>,
    /// A list of known pulsars from `psrcat` or PRESTO (`--catalogue`).
    pub catalogue: Option<PathBuf>,
    /// Periods in seconds, or ranges of them, that give no candidate (`--ignore-periods`).
    pub ignore_periods: Vec<Span>,
    /// What [`Findings::write`](crate::Findings::write) adds for other programs (`--candidate-files`).
    pub candidate_files: Vec<CandidateFile>,
    /// Whether it writes the dedispersed series of the folded candidates (`--write-series`).
    pub write_series: bool,
}

/// A kind of file that takes candidates on to another program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CandidateFile {
    /// A `.par` file for each folded candidate.
    Par,
    /// A folded PSRFITS archive for each folded candidate.
    Archive,
    /// PulsarX's list of all candidates.
    PulsarX,
}

impl FollowUp {
    /// Checks the values, and reads the catalogue.
    pub(crate) fn read(&self) -> Result<candidates::FollowUp> {
        let checked = || -> Result<_> {
            let site = self.telescope.as_deref().map(Site::parse).transpose();
            if let Some((ra, dec)) = self.position {
                let is_on_sky = (0.0..=360.0).contains(&ra) && dec.abs() <= 90.0;
                ensure!(is_on_sky, "--position: {ra},{dec} is not on the sky");
            }
            let ends = |span: &Span| allowed::periods(span.0).map(|span| (span.low, span.high));
            let ignored: Result<_> = self.ignore_periods.iter().map(ends).collect();
            Ok((
                site.context("--telescope")?,
                ignored.context("--ignore-periods")?,
            ))
        };
        let (site, ignored) = checked().map_err(|error| ErrorKind::Options.error(error))?;
        let read = |path: &PathBuf| {
            let pulsars =
                text::read_within(path, MAX_CATALOGUE_BYTES).and_then(|all| catalogue::parse(&all));
            pulsars.with_context(|| path.display().to_string())
        };
        let files = self.candidate_files.iter().map(|file| match file {
            CandidateFile::Par => HandOver::Par,
            CandidateFile::Archive => HandOver::Archive,
            CandidateFile::PulsarX => HandOver::PulsarX,
        });
        Ok(candidates::FollowUp {
            site,
            position: self.position,
            is_barycentric: self.barycentric,
            catalogue: self.catalogue.as_ref().map_or(Ok(Vec::new()), read)?,
            ignored,
            files: files
                .chain(self.write_series.then_some(HandOver::Series))
                .collect(),
        })
    }

    /// The same for `job`, whose header says whether its samples are `barycentric`. Files that it cannot
    /// give are refused.
    pub(crate) fn read_for(
        &self,
        job: &Job,
        barycentric: Option<bool>,
    ) -> Result<candidates::FollowUp> {
        let mut follow_up = self.read()?;
        follow_up.is_barycentric = self.barycentric.or(barycentric);
        candidates::check_hand_over(job, &follow_up)
            .map_err(|error| ErrorKind::Options.error(error))?;
        Ok(follow_up)
    }
}
