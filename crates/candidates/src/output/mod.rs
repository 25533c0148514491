//! Presents sifted candidates: as a table for the terminal, and as a folder of files.

mod chart;
mod csv_files;
mod describe;
mod diagnostics;
mod json;
mod names;
mod plot;
mod report;
mod table;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_core::CheckedJob;
use pulsefold_input::Data;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::update;

pub use self::csv_files::without_formulas;
pub use self::table::table;
use crate::folding::Folded;
use crate::folding::samples::Samples;
use crate::sifting::Sifted;

/// Writes `peaks.csv`, `clusters.csv`, `candidates.csv` and `report.html` into the folder `out`,
/// with a JSON file and a plot for each folded candidate.
///
/// `job` and `data` must be those that `sifted` came from. The folder is made if it is missing, and
/// the files of an earlier run's other candidates are removed. A file that is already right is left
/// alone. It runs on the current rayon pool.
///
/// # Errors
///
/// It fails if the data cannot be read or a file cannot be written, and with
/// [`Cancelled`](pulsefold_support::cancel::Cancelled) soon after `cancel` is raised. Each file is
/// then either complete or as it was before.
pub fn write_files(
    out: &Path,
    job: &CheckedJob,
    data: &Data,
    sifted: &Sifted,
    cancel: &CancelFlag,
) -> Result<()> {
    cancel.check()?;
    fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    let samples = Samples::new(job, data, sifted.series.clone(), cancel);
    let write_candidate = |&(number, folded): &(usize, &Folded)| {
        let candidate = &sifted.candidates[number];
        let cluster = &sifted.clusters[candidate.rank];
        let path = out.join(names::file_stem(number));
        let json = path.with_extension("json");
        json::write(&json, &samples, candidate, cluster, folded)?;
        let png = plot::png(job, number, candidate, cluster, folded)?;
        update(&path.with_extension("png"), &png)?;
        Ok((number, png))
    };
    let numbered = sifted.candidates.iter().enumerate();
    let folds: Vec<(usize, &Folded)> = numbered
        .filter_map(|(number, candidate)| Some((number, candidate.folded.as_ref()?)))
        .collect();
    // peaks.csv can have millions of rows, so it is written while the plots are drawn.
    let (plots, peaks_written) = rayon::join(
        || samples.map(&folds, write_candidate),
        || csv_files::write_peaks(out, job, &sifted.peaks, cancel),
    );
    let plots = BTreeMap::from_iter(peaks_written.and(plots)?);
    remove_stale(out, |number| plots.contains_key(&number))?;
    csv_files::write_clusters(out, job, &sifted.clusters, cancel)?;
    csv_files::write_candidates(out, job, &sifted.candidates, cancel)?;
    cancel.check()?;
    let page = report::page(job, data.cleaning(), sifted, &plots)?;
    update(&out.join("report.html"), page.as_bytes())
}

/// Removes the JSON files and plots in `out` whose candidate number was not just `written`.
fn remove_stale(out: &Path, written: impl Fn(usize) -> bool) -> Result<()> {
    let listing = fs::read_dir(out).with_context(|| format!("cannot list {}", out.display()))?;
    for entry in listing {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(names::candidate_number);
        if number.is_some_and(|number| !written(number)) {
            let path = entry.path();
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    Ok(())
}
