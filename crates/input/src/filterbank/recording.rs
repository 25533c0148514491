//! The files of one observation, joined in time.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::Observation;

use super::file::SpectraFile;

/// The files of one observation as a single sequence of spectra. Spectra are numbered by their
/// time, so those that were lost between files or rows have numbers too.
#[derive(Debug)]
pub struct Recording {
    /// The files in order of time. There is at least one.
    pub files: Vec<SpectraFile>,
    /// The stretches of spectra that were not lost, in order of time.
    pub runs: Vec<Run>,
    /// The number of spectra, lost ones included.
    pub nspectra: usize,
    /// The channels, as the files number them, from the highest frequency down.
    pub descending: Vec<usize>,
    /// The median distance between neighbouring channels, in MHz.
    pub channel_width: f64,
    /// Whether a spectrum of nothing but zero bytes stands for one that was dropped.
    pub zeros_are_lost: bool,
}

/// Spectra that follow each other without a gap in one file.
#[derive(Debug)]
pub struct Run {
    /// The index of that file.
    pub file: usize,
    /// The row of a PSRFITS table with which the run starts.
    pub first_row: usize,
    /// The numbers of the spectra in the recording.
    pub spectra: Range<usize>,
}

/// The time in seconds from the start of `first` to the start of `file`, if both are known.
fn lag(first: &SpectraFile, file: &SpectraFile) -> Option<f64> {
    let ((first_day, first_seconds), (day, seconds)) = first.start.zip(file.start)?;
    Some((day - first_day) * 86400.0 + (seconds - first_seconds)).filter(|lag| lag.is_finite())
}

/// The number of the first spectrum of `file`, given that the files before it end at spectrum
/// `reached`. Fails unless `file` continues the observation that `first` began.
fn place(first: &SpectraFile, file: &SpectraFile, reached: usize) -> Result<usize> {
    let same_band = file.freqs.len() == first.freqs.len()
        && file
            .freqs
            .iter()
            .zip(&first.freqs)
            .all(|(a, b)| (a - b).abs() <= 1e-6 * a);
    ensure!(same_band, "their channels differ");
    ensure!(
        (file.tsamp / first.tsamp - 1.0).abs() < 1e-9,
        "their sample times differ"
    );
    ensure!(
        file.layout == first.layout && file.summed == first.summed,
        "their bits, sign or IFs differ"
    );
    let start = lag(first, file).context("a header has no start time")? / first.tsamp;
    let gap = start - reached as f64;
    ensure!(
        gap > -1.5,
        "they overlap in time by {:.6} s",
        -gap * first.tsamp
    );
    ensure!(gap < 1e15, "their start times are impossibly far apart");
    // A header's MJD is rounded, so a gap or an overlap of one sample is not real.
    Ok(if gap < 1.5 {
        reached
    } else {
        start.round() as usize
    })
}

impl Recording {
    /// Joins `files`, of which there is at least one, and warns of gaps.
    pub fn new(mut files: Vec<SpectraFile>) -> Result<Recording> {
        let day = |file: &SpectraFile| file.observation.mjd.unwrap_or(0.0);
        files.sort_by(|a, b| day(a).total_cmp(&day(b)));
        let first = &files[0];
        let (mut runs, mut nspectra) = (Vec::new(), 0);
        for (index, file) in files.iter().enumerate() {
            let start = match index {
                0 => 0,
                _ => place(first, file, nspectra).with_context(|| {
                    let (before, after) = (&files[index - 1].name, &file.name);
                    format!("{before} and {after} are not consecutive files of one observation (search each by itself)")
                })?,
            };
            for (first_row, spectra) in &file.runs {
                nspectra = start + spectra.end;
                runs.push(Run {
                    file: index,
                    first_row: *first_row,
                    spectra: start + spectra.start..nspectra,
                });
            }
        }
        let lost = nspectra - runs.iter().map(|run| run.spectra.len()).sum::<usize>();
        let (lost_seconds, seconds) = (lost as f64 * first.tsamp, nspectra as f64 * first.tsamp);
        ensure!(
            2 * lost <= nspectra,
            "gaps between the files or rows take {lost_seconds:.3} s of {seconds:.3} s, so this is not one observation; search each part by itself"
        );
        if lost > 0 {
            log::warn!(
                "{lost_seconds:.3} s of {seconds:.3} s are missing between files or rows, and are filled with the mean level"
            );
        }
        if let Some(other) = files
            .iter()
            .find(|file| file.observation.source_name != first.observation.source_name)
        {
            log::warn!(
                "{} and {} name different sources, but are joined",
                first.name,
                other.name
            );
        }
        let freqs = &first.freqs;
        let mut descending: Vec<usize> = (0..freqs.len()).collect();
        descending.sort_by(|&a, &b| freqs[b].total_cmp(&freqs[a]));
        let mut spacings: Vec<f64> = descending
            .windows(2)
            .map(|pair| freqs[pair[0]] - freqs[pair[1]])
            .collect();
        spacings.sort_by(f64::total_cmp);
        let channel_width = spacings.get(spacings.len() / 2).copied().unwrap_or(0.0);
        Ok(Recording {
            files,
            runs,
            nspectra,
            descending,
            channel_width,
            zeros_are_lost: false,
        })
    }

    /// The time between spectra, in seconds.
    pub fn tsamp(&self) -> f64 {
        self.files[0].tsamp
    }

    /// The centre of each channel in MHz, in the files' order.
    pub fn freqs(&self) -> &[f64] {
        &self.files[0].freqs
    }

    /// The channel that is number `rank` from the bottom of the band.
    pub fn ascending(&self, rank: usize) -> usize {
        self.descending[self.descending.len() - 1 - rank]
    }

    /// What the first file says was observed, with the outer edges of the band.
    pub fn observation(&self) -> Observation {
        let (low, high) = (
            self.freqs()[self.ascending(0)],
            self.freqs()[self.descending[0]],
        );
        let half = self.channel_width.min(low) / 2.0;
        Observation {
            band: Some((low - half, high + half)),
            ..self.files[0].observation.clone()
        }
    }
}
