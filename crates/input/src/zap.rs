//! The frequencies to remove, from the user's zap lists.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pulsefold_core::job::{MAX_ZAP_BANDS, ZapBand};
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
