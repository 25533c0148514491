//! Presents sifted candidates: as a table for the terminal, and as a folder of files.

mod chart;
mod csv_files;
mod describe;
mod diagnostics;
mod hand_over;
mod json;
mod names;
mod plot;
mod pulses;
mod report;
mod survey;
mod table;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_core::CheckedJob;
use pulsefold_core::job::Job;
use pulsefold_input::Data;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::{self, update};

pub use self::csv_files::without_formulas;
pub use self::hand_over::check_hand_over;
use self::plot::Plot;
pub use self::pulses::{Export, export, pulse_table};
pub use self::survey::survey_report;
pub use self::table::table;
use crate::folding::Folded;
use crate::folding::samples::{Samples, SeriesCache};
use crate::follow_up::{FollowUp, Frame};
use crate::pulses::Pulses;
use crate::sifting::Sifted;

/// The tables of the search for periods.
const PERIODIC_FILES: [&str; 3] = ["peaks.csv", "clusters.csv", "candidates.csv"];

/// Writes `report.html` into the folder `out`. For `sifted`, it writes `peaks.csv`, `clusters.csv`
/// and `candidates.csv`, with a JSON file and a plot for each folded candidate. For `pulses`, it
/// writes their tables and plots.
///
/// `job` and `data` must be those that both came from. The folder is made if it is missing, and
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
    (sifted, pulses): (Option<&Sifted>, Option<&Pulses>),
    cancel: &CancelFlag,
) -> Result<()> {
    cancel.check()?;
    fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    let (periodic, mut plots) = (job.periodic(), [BTreeMap::new(), BTreeMap::new()]);
    let sifted = periodic.as_ref().zip(sifted);
    match sifted {
        Some((job, sifted)) => plots[0] = write_periodic(out, job, data, sifted, cancel)?,
        None => (PERIODIC_FILES.iter()).for_each(|name| files::remove(&out.join(name))),
    }
    let mut extensions = vec!["json", "png"];
    if let Some((job, sifted)) = sifted {
        let samples = Samples::new(job, data, SeriesCache::new(), cancel);
        extensions.extend(hand_over::write(out, &samples, sifted)?);
    }
    match pulses {
        Some(pulses) => plots[1] = pulses::write(out, job, data, pulses, cancel)?,
        None => (pulses::FILES.iter()).for_each(|name| files::remove(&out.join(name))),
    }
    for (kind, plots) in [names::CANDIDATE, names::PULSE].iter().zip(&plots) {
        remove_stale(out, kind, |(number, extension)| {
            plots.contains_key(&number) && extensions.contains(&extension)
        })?;
    }
    cancel.check()?;
    let periods =
        sifted.map(|(job, sifted)| report::Periods::new(job, data.cleaning(), sifted, &plots[0]));
    let pulses = (pulses.zip(job.pulses.as_ref()))
        .map(|(pulses, search)| report::SinglePulses::new(job, search, pulses, &plots[1]));
    let shown = sifted.map(|(_, sifted)| as_labelled(job, &sifted.frame));
    let job = shown.as_ref().unwrap_or(job);
    let page = report::page(job, periods.transpose()?, pulses.transpose()?)?;
    update(&out.join("report.html"), page.as_bytes())
}

/// Writes the files of the search for periods. Returns each plot by the number of its candidate.
fn write_periodic(
    out: &Path,
    job: &CheckedJob,
    data: &Data,
    sifted: &Sifted,
    cancel: &CancelFlag,
) -> Result<BTreeMap<usize, Plot>> {
    let samples = Samples::new(job, data, sifted.series.clone(), cancel);
    let shown = as_labelled(job, &sifted.frame);
    let write_candidate = |&(number, folded): &(usize, &Folded)| {
        let candidate = &sifted.candidates[number];
        let cluster = &sifted.clusters[candidate.rank];
        let path = out.join(names::CANDIDATE.stem(number));
        let json = path.with_extension("json");
        json::write(&json, &samples, (&sifted.frame, candidate), cluster, folded)?;
        let stem = names::CANDIDATE.stem(number);
        let commands = hand_over::commands(&sifted.frame, &stem, candidate, folded);
        let png = plot::png(&shown, number, candidate, cluster, folded, &commands)?;
        update(&path.with_extension("png"), &png)?;
        Ok((number, Plot { png, commands }))
    };
    let numbered = sifted.candidates.iter().enumerate();
    let folds: Vec<(usize, &Folded)> = numbered
        .filter_map(|(number, candidate)| Some((number, candidate.folded.as_ref()?)))
        .collect();
    // peaks.csv can have millions of rows, so it is written while the plots are drawn.
    let (plots, peaks_written) = rayon::join(
        || samples.map(&folds, write_candidate),
        || match sifted.is_given() {
            true => Ok(()),
            false => csv_files::write_peaks(out, job, &sifted.peaks, cancel)
                .and_then(|()| csv_files::write_clusters(out, job, &sifted.clusters, cancel)),
        },
    );
    let plots = BTreeMap::from_iter(peaks_written.and(plots)?);
    csv_files::write_candidates(out, job, sifted, cancel)?;
    Ok(plots)
}

/// `job` with the position and the telescope that the user has put in place of the header's.
fn as_labelled(job: &Job, frame: &Frame) -> Job {
    let mut shown = job.clone();
    shown.observation.position = frame.position.or(job.observation.position);
    if frame.site != Frame::new(job, &FollowUp::default()).site {
        shown.observation.telescope = Some(frame.site.name.clone());
    }
    shown
}

/// Removes the numbered files of this `kind` in `out` whose number and extension were not just `written`.
fn remove_stale(
    out: &Path,
    kind: &names::Kind,
    written: impl Fn((usize, &str)) -> bool,
) -> Result<()> {
    let listing = fs::read_dir(out).with_context(|| format!("cannot list {}", out.display()))?;
    for entry in listing {
        let entry = entry?;
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| kind.number(name));
        if number.is_some_and(|number| !written(number)) {
            let path = entry.path();
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    Ok(())
}
