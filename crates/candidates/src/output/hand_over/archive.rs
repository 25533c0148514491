//! A candidate's folded archive, for PSRCHIVE and the classifiers that read it.

use anyhow::{Context, Result};
use pulsefold_formats::archive::{Archive, Subint};

use crate::folding::fold::first_turn;
use crate::folding::samples::Samples;
use crate::folding::{Folded, cube};
use crate::follow_up::Frame;
use crate::output::describe;
use crate::sifting::Candidate;

/// What stands in for a band in MHz and an MJD that the header lacks. PSRCHIVE needs both.
const ANY_BAND: (f64, f64) = (1399.5, 1400.5);
const ANY_DATE: f64 = 50_000.0;

/// The bytes of the file.
pub fn bytes(
    samples: &Samples,
    frame: &Frame,
    candidate: &Candidate,
    folded: &Folded,
) -> Result<Vec<u8>> {
    let (job, spin) = (samples.job, folded.spin);
    let band = job.observation.band.unwrap_or(ANY_BAND);
    let dm = candidate.best().dm.unwrap_or(0.0);
    // Only a pulsar that cleaning held down gains by its bursts.
    let is_bright = candidate.snr > candidate.snr_search;
    let subbands = cube::fold(samples, folded, (band, dm), is_bright)?;
    let any = subbands.iter().flatten().next().context("no channel")?;
    let (count, bins) = (any.len(), any.bins);
    let subint = |row: usize| {
        let [first, end] = [row, row + 1].map(|row| first_turn(row, count, spin.turns()) as f64);
        let mut cells = vec![0.0; subbands.len() * bins];
        for (out, rows) in cells.chunks_mut(bins).zip(&subbands) {
            if let Some(sums) = rows.as_ref().and_then(|rows| rows.iter().nth(row)) {
                let mean = sums.iter().sum::<f64>() / bins as f64;
                (out.iter_mut().zip(sums))
                    .for_each(|(out, sum)| *out = (sum - mean) / (end - first));
            }
        }
        let middle = ((first + end) / 2.0).floor();
        Subint {
            seconds: spin.time(end) - spin.time(first),
            offset: spin.time(middle),
            period: spin.time(middle + 0.5) - spin.time(middle - 0.5),
            cells,
        }
    };
    let archive = Archive {
        source: &describe::source(job),
        site: &frame.site,
        position: frame.position.unwrap_or_default(),
        mjd: frame.start.unwrap_or(ANY_DATE),
        band,
        live: subbands.iter().map(Option::is_some).collect(),
        dm,
        bins,
        subints: (0..count).map(subint).collect(),
    };
    Ok(archive.to_bytes())
}
