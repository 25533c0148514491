//! From peaks to one candidate for each pulsar, and the files that describe them.
//!
//! Peaks are clustered (`cluster`), echoes are tied to their fundamentals (`harmonics`, then
//! `subtract`), pulsars under those echoes are freed (`hidden`), and what passes the filters is
//! folded (`refine`) and written out.
//!
//! This is an internal crate of pulsefold and not a stable interface. Programs should use the
//! `pulsefold` crate.

mod cluster;
mod describe;
mod fold;
mod harmonics;
mod hidden;
mod json;
mod plot;
mod profile;
mod refine;
mod report;
mod samples;
mod subtract;
mod tables;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result};

use self::cluster::{Cluster, Detection};
use self::refine::Folded;
use self::samples::Samples;
use pulsefold_core::job::{DISPERSION_CONSTANT, Input, Job};
use pulsefold_core::result::TrialResult;
use pulsefold_input::Data;
use pulsefold_support::files::write_atomic;

/// This many candidates, the strongest, are folded, and get a JSON file and a plot.
const MAX_FOLDED: usize = 50;

/// A cluster that passed the filters.
#[derive(Clone, Debug, PartialEq)]
struct Candidate {
    /// The cluster's rank.
    rank: usize,
    /// The cluster's best peak; for a bright pulsar, the best at the reported DM.
    peak: Detection,
    /// The number of clusters that are tied to it.
    related: usize,
    /// `None` past the number that are folded.
    refined: Option<Refined>,
}

impl Candidate {
    /// The series whose DM is reported.
    fn series(&self) -> usize {
        self.refined.map_or(self.peak.series, |fit| fit.series)
    }
}

/// A fitted value and its standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Estimate {
    value: f64,
    error: f64,
}

/// What folding a candidate tells.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Refined {
    /// The series nearest to the DM with the best off-pulse S/N.
    series: usize,
    /// With the noise measured off the pulse.
    snr: f64,
    period: Estimate,
    dm: Option<Estimate>,
    acc: Option<Estimate>,
}

/// Sifts the peaks of a whole job, writes everything but `result` into `out` if it is given, and
/// returns the table for the terminal, with its last newline. Uses the current rayon pool.
pub fn publish(
    job: &Job,
    data: &Data,
    trials: &[TrialResult],
    out: Option<&Path>,
) -> Result<String> {
    let samples = Samples::new(job, data);
    let peaks = cluster::detections(job, trials);
    let mut clusters = cluster::clusters(job, &peaks);
    let tie = |clusters: &mut [Cluster]| {
        harmonics::tie(job, clusters);
        subtract::tie(&samples, clusters)
    };
    tie(&mut clusters)?;
    if hidden::uncover(&samples, &mut clusters)? {
        tie(&mut clusters)?;
    }
    let (candidates, folds) = select(&samples, &clusters)?;

    let mut warnings: Vec<String> = flood_note(job, trials).into_iter().collect();
    if folds.len() < candidates.len() {
        let (folded, all) = (folds.len(), candidates.len());
        warnings.push(format!(
            "only the strongest {folded} of {all} candidates were folded"
        ));
    }
    for warning in &warnings {
        log::warn!("{warning}");
    }
    let hints = short_period_hints(job, &clusters, &candidates, &folds);
    for hint in &hints {
        log::info!("{hint}");
    }
    warnings.extend(hints);
    if let Some(out) = out {
        std::fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
        let write_files = |&number: &usize| {
            let (candidate, folded) = (&candidates[number], &folds[number]);
            let cluster = &clusters[candidate.rank];
            let path = out.join(file_stem(number));
            let json = json::candidate(&samples, candidate, cluster, folded)?;
            write_atomic(&path.with_extension("json"), &json)?;
            let png = plot::png(job, number, candidate, cluster, folded)?;
            write_atomic(&path.with_extension("png"), &png)?;
            Ok(png)
        };
        let numbers: Vec<usize> = (0..folds.len()).collect();
        let (plots, peaks_written) = rayon::join(
            || samples.map(&numbers, write_files),
            || tables::write_peaks(out, job, &peaks),
        );
        let plots = peaks_written.and(plots)?;
        remove_stale(out, plots.len())?;
        tables::write_clusters(out, job, &clusters)?;
        tables::write_candidates(out, job, &candidates)?;
        let page = report::page(job, &clusters, &candidates, &plots, &warnings)?;
        write_atomic(&out.join("report.html"), page.as_bytes())?;
    }
    Ok(tables::terminal(job, &candidates))
}

/// Applies the job's filters, and folds the first of the candidates that pass them.
fn select(samples: &Samples, clusters: &[Cluster]) -> Result<(Vec<Candidate>, Vec<Folded>)> {
    let job = samples.job;
    let sifting = &job.sifting;
    let mut related = vec![0; clusters.len()];
    for tie in clusters.iter().filter_map(|cluster| cluster.tie) {
        related[tie.fundamental] += 1;
    }
    let dm_passes = |series| {
        sifting
            .dm_min
            .zip(job.dm(series))
            .is_none_or(|(min, dm)| dm >= min)
    };
    let may_pass = |cluster: &Cluster| {
        // The DM of a bright pulsar is not known until it has been folded.
        let bright = refine::is_bright(job, &cluster.best);
        dm_passes(if bright {
            cluster.series_span().1
        } else {
            cluster.best.series
        }) && sifting.snr_min.is_none_or(|min| cluster.best.snr >= min)
            && !(sifting.remove_harmonics && cluster.tie.is_some())
    };
    let candidate = |rank: usize, refined: Option<Refined>| {
        let cluster = &clusters[rank];
        // A bright pulsar's highest S/N comes with a smeared pulse at a wrong DM.
        let corrected = refined.filter(|_| refine::is_bright(job, &cluster.best));
        Candidate {
            rank,
            peak: corrected.map_or(cluster.best, |fit| *cluster.best_near(fit.series)),
            related: related[rank],
            refined,
        }
    };
    let wanted = sifting.max_number.unwrap_or(usize::MAX);
    let mut queue = (0..clusters.len()).filter(|&rank| may_pass(&clusters[rank]));
    let (mut candidates, mut folds) = (Vec::new(), Vec::new());
    // A cluster that fails once folded makes room for another, but not without end.
    let mut attempts = 2 * MAX_FOLDED;
    loop {
        let room = wanted.min(MAX_FOLDED) - folds.len();
        let batch: Vec<usize> = queue.by_ref().take(room.min(attempts)).collect();
        if batch.is_empty() {
            break;
        }
        attempts -= batch.len();
        let folded = samples.map(&batch, |&rank| refine::refine(samples, &clusters[rank]))?;
        for (rank, folded) in batch.into_iter().zip(folded) {
            if dm_passes(folded.refined.series) {
                candidates.push(candidate(rank, Some(folded.refined)));
                folds.push(folded);
            }
        }
    }
    let rest = queue.filter(|&rank| dm_passes(clusters[rank].best.series));
    candidates.extend(
        rest.take(wanted - folds.len())
            .map(|rank| candidate(rank, None)),
    );
    Ok((candidates, folds))
}

fn file_stem(number: usize) -> String {
    format!("candidate_{number:04}")
}

/// Removes the files that an earlier run wrote for candidates from number `first` on.
fn remove_stale(out: &Path, first: usize) -> Result<()> {
    let listing =
        std::fs::read_dir(out).with_context(|| format!("cannot list {}", out.display()))?;
    for entry in listing {
        let path = entry?.path();
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or("");
        let stem = name
            .strip_suffix(".json")
            .or(name.strip_suffix(".png"))
            .unwrap_or("");
        let number = stem
            .strip_prefix("candidate_")
            .and_then(|digits| digits.parse().ok());
        if number.is_some_and(|number| number >= first && stem == file_stem(number)) {
            std::fs::remove_file(&path)
                .with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    Ok(())
}

/// Points out those of the first candidates whose true period seems shorter than any searched.
fn short_period_hints(
    job: &Job,
    clusters: &[Cluster],
    candidates: &[Candidate],
    folds: &[Folded],
) -> Vec<String> {
    let shortest = job
        .ranges
        .iter()
        .map(|range| range.ffa.period_min)
        .fold(f64::MAX, f64::min);
    let hint = |(number, (candidate, folded)): (usize, (&Candidate, &Folded))| {
        let (repeats, gain) = profile::repeats(&folded.subints.sum())?;
        let period = folded.spin.period / repeats as f64;
        let clear = gain > 1.2 && (gain - 1.0) * candidate.peak.snr > 2.0;
        (clear && period < shortest && clusters[candidate.rank].tie.is_none()).then(|| {
            format!(
                "candidate {number} has {repeats} pulses in each turn, so its period may be \
                 {period:.6} s, shorter than any searched; try a lower --Pmin (period_min)"
            )
        })
    };
    candidates
        .iter()
        .zip(folds)
        .enumerate()
        .take(5)
        .filter_map(hint)
        .collect()
}

/// Says so if any trial had more peaks than it may keep.
fn flood_note(job: &Job, trials: &[TrialResult]) -> Option<String> {
    let cut = trials.iter().filter(|trial| trial.dropped > 0).count();
    let dropped = trials.iter().map(|trial| u128::from(trial.dropped));
    (cut > 0).then(|| {
        format!(
            "{cut} of {} trials had more than {} peaks and kept the strongest; {} weaker peaks \
             were dropped. If interference is the cause, remove it with --zap or --mask",
            trials.len(),
            job.max_peaks,
            dropped.sum::<u128>()
        )
    })
}

/// Seconds of delay across the band for each unit of DM, if the band is known.
fn sweep(job: &Job) -> Option<f64> {
    let (low, high) = match &job.input {
        Input::Filterbank(bank) => (*bank.freqs.last()?, bank.freqs[0]),
        Input::Series(_) => job.observation.band?,
    };
    let seconds = DISPERSION_CONSTANT * (1.0 / (low * low) - 1.0 / (high * high));
    (seconds.is_finite() && seconds > 0.0).then_some(seconds)
}
