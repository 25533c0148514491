//! The frequencies to remove, from the user's zap lists.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use pulsefold_core::job::{Job, MAX_ZAP_BANDS, ZapBand};
use pulsefold_formats::zaplist::{self, Band};
use pulsefold_support::text;

// The reader must not refuse a list that a job could hold.
const _: () = assert!(zaplist::MAX_BANDS >= MAX_ZAP_BANDS);

/// Reads the lists, and returns their bands by increasing frequency, each once.
pub fn read_lists(paths: &[PathBuf]) -> Result<Vec<ZapBand>> {
    let mut bands = Vec::new();
    for path in paths {
        let name = path.display();
        let list = text::read(path)
            .and_then(|list| zaplist::parse(&list))
            .with_context(|| name.to_string())?;
        if let Some(first) = list.pulsars.first() {
            log::warn!(
                "{name}: skipped {} named without a frequency, such as {first}; PRESTO's makezaplist.py expands them",
                text::counted(list.pulsars.len(), "pulsar", "pulsars")
            );
        } else if list.bands.is_empty() {
            log::warn!("{name}: the list is empty");
        }
        bands.extend(
            list.bands
                .into_iter()
                .map(|Band { low, high }| ZapBand { low, high }),
        );
    }
    bands.sort_by(|a, b| a.low.total_cmp(&b.low).then(a.high.total_cmp(&b.high)));
    bands.dedup();
    if !bands.is_empty() {
        // Where bands overlap, the total counts the overlap once.
        let add = |(total, reached): (f64, f64), band: &ZapBand| {
            (
                total + (band.high - band.low.max(reached)).max(0.0),
                reached.max(band.high),
            )
        };
        let (total, _) = bands.iter().fold((0.0, 0.0), add);
        log::info!(
            "zapping {}, {total:.3} Hz in all",
            text::counted(bands.len(), "frequency", "frequencies")
        );
    }
    Ok(bands)
}

/// Refuses the zap lists at `paths` if they remove every frequency that `job` could find in a series.
pub fn check_leaves_something(job: &Job, paths: &[PathBuf]) -> Result<()> {
    let ranges = || job.ranges.iter().map(|range| range.ffa);
    let slowest = ranges().map(|ffa| ffa.period_max).fold(0.0, f64::max);
    let last_harmonics = ranges().map(|ffa| ffa.bins_max as f64 / 2.0 / ffa.period_min);
    let fastest = last_harmonics.fold(0.0, f64::max);
    for shape in job.shapes() {
        let bin = 1.0 / shape.duration();
        let (low, high) = (bin.max(1.0 / slowest), fastest.min(0.5 / shape.tsamp));
        // A band removes whole Fourier bins, so a gap of one of those leaves nothing.
        let mut reached = low;
        for band in job.zap.iter().filter(|band| band.high >= low) {
            if band.low > reached + 1.001 * bin {
                break;
            }
            reached = reached.max(band.high);
        }
        if reached > low && reached + bin >= high {
            let names: Vec<String> = paths
                .iter()
                .map(|path| path.display().to_string())
                .collect();
            bail!(
                "{}: zapping would remove every frequency that is searched, from {low:.3} to {high:.3} Hz; each line is a frequency and a width, both in Hz",
                names.join(", ")
            );
        }
    }
    Ok(())
}
