//! The files of one observation, joined in time.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::Observation;

use super::dropouts::Dropouts;
use super::file::{Body, SpectraFile};
use super::sweep::Sweep;

/// The files of one observation as a single sequence of spectra. Spectra are numbered by their
/// time, so those that were lost between files or rows have numbers too.
#[derive(Clone, Debug)]
pub struct Recording {
    /// The files in order of time. There is at least one.
    pub files: Vec<SpectraFile>,
    /// The stretches of spectra that were not lost, in order of time.
    pub runs: Vec<Run>,
    /// The number of spectra, lost ones included.
    pub nspectra: usize,
    /// What tells dropouts from noise, for each layout that the files have.
    pub dropouts: Arc<[Dropouts]>,
    /// The channels, as the files number them, from the highest frequency down.
    pub descending: Vec<usize>,
    /// The median distance between neighbouring channels, in MHz.
    pub channel_width: f64,
    /// Whether a spectrum of nothing but zero bytes stands for one that was dropped.
    pub zeros_are_lost: bool,
    /// The delays that were removed from the channels, and that reading puts back.
    pub sweep: Option<Sweep>,
}

/// Spectra that follow each other without a gap in one file.
#[derive(Clone, Debug)]
pub struct Run {
    /// The index of that file.
    pub file: usize,
    /// The number of spectra that the file stores before them.
    pub first: usize,
    /// The numbers of the spectra in the recording.
    pub spectra: Range<usize>,
}

/// The time in seconds from the start of `first` to the start of `file`, if both are known.
fn lag(first: &SpectraFile, file: &SpectraFile) -> Option<f64> {
    let (a, b) = first.start.zip(file.start)?;
    let clock = (b.day - a.day) * 86400.0 + (b.seconds - a.seconds);
    let (lead_in, uncounted) = (b.lead_in - a.lead_in, b.uncounted - a.uncounted);
    let lag = if clock.abs() < first.tsamp && lead_in.abs() < uncounted / 2.0 {
        // The rows' times start afresh in each file, and only the count of earlier rows runs on.
        uncounted + lead_in
    } else if clock.abs() >= first.tsamp && (clock - lead_in).abs() < first.tsamp {
        // The writer has moved the start time on and also counted from the old one.
        lead_in
    } else {
        clock + lead_in
    };
    lag.is_finite().then_some(lag)
}

/// The number of the first spectrum of `file`, given that the files before it end at spectrum
/// `reached`, and that the last of them is `before`. Fails unless `file` continues the observation
/// that `first` began.
fn place(
    first: &SpectraFile,
    before: &SpectraFile,
    file: &SpectraFile,
    reached: usize,
) -> Result<usize> {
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
    // Each file has its own sign and byte order, which only decide how it is unpacked.
    let form = |file: &SpectraFile| (file.layout.packing.bits(), file.layout.nifs, file.summed);
    ensure!(form(file) == form(first), "their bits or IFs differ");
    let dm = |file: &SpectraFile| file.removed_dm.map_or(0.0, |(dm, _)| dm);
    ensure!(
        (dm(file) - dm(first)).abs() < 1e-3,
        "DM {} has been removed from one and DM {} from the other",
        dm(first),
        dm(file)
    );
    let start = lag(first, file).context("a header has no start time")? / first.tsamp;
    let gap = start - reached as f64;
    // A header's MJD may be rounded by half a millisecond, which is no real gap or overlap.
    let slack = (0.5 + 5e-4 / first.tsamp).min(1.5);
    let length = |file: &SpectraFile| file.runs.last().map_or(0, |run| run.spectra.end);
    ensure!(
        -gap < slack.max(length(before).min(length(file)) as f64 / 4.0),
        "they overlap in time by {:.6} s, which is over a quarter of the shorter",
        -gap * first.tsamp
    );
    ensure!(gap < 1e15, "their start times are impossibly far apart");
    Ok(if gap.abs() < slack {
        reached
    } else {
        start.round() as usize
    })
}

impl Recording {
    /// Joins `files`, of which there is at least one, and warns of gaps.
    pub fn new(mut files: Vec<SpectraFile>) -> Result<Recording> {
        let order = |file: &SpectraFile| {
            let start = file.start.unwrap_or_default();
            start.day + (start.seconds + start.lead_in + start.uncounted) / 86400.0
        };
        files.sort_by(|a, b| order(a).total_cmp(&order(b)));
        let first = &files[0];
        let (mut runs, mut nspectra, mut repeated) = (Vec::new(), 0, 0);
        for (index, file) in files.iter().enumerate() {
            let start = match files[..index].last() {
                None => 0,
                Some(before) => place(first, before, file, nspectra).with_context(|| {
                    let (before, after) = (&before.name, &file.name);
                    format!("{before} and {after} are not consecutive files of one observation (search each by itself)")
                })?,
            };
            for mut run in file.runs.iter().cloned() {
                run.spectra = start + run.spectra.start..start + run.spectra.end;
                repeated += run.skip_to(nspectra);
                nspectra = nspectra.max(run.spectra.end);
                if !run.spectra.is_empty() {
                    runs.push(Run {
                        file: index,
                        first: run.first,
                        spectra: run.spectra,
                    });
                }
            }
        }
        ensure!(!runs.is_empty(), "{} holds nothing but padding", first.name);
        if repeated > 0 {
            log::warn!(
                "the files overlap in time by {:.6} s in all, which is left out of the later ones",
                repeated as f64 * first.tsamp
            );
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
            dropouts: Arc::default(),
            descending,
            channel_width,
            zeros_are_lost: false,
            sweep: None,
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

    /// The run that holds spectrum `number`, unless that was lost.
    pub fn run_of(&self, number: usize) -> Option<&Run> {
        let passed = self.runs.partition_point(|run| run.spectra.end <= number);
        (self.runs.get(passed)).filter(|run| run.spectra.contains(&number))
    }

    /// The spectra in the same row of a table as spectrum `number`, if that lies in one.
    pub fn row_of(&self, number: usize) -> Option<Range<usize>> {
        let run = self.run_of(number)?;
        let Body::Table(table) = &self.files[run.file].body else {
            return None;
        };
        let before = (run.first + (number - run.spectra.start)) % table.row_spectra;
        let start = number.saturating_sub(before).max(run.spectra.start);
        Some(start..run.spectra.end.min(number + table.row_spectra - before))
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
