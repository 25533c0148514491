//! From peaks to one candidate for each pulsar, and the files that describe them.

mod cluster;
mod harmonics;
mod tables;

use std::path::Path;

use anyhow::{Context, Result};

use self::cluster::{Cluster, Detection};
use crate::input::Data;
use crate::job::{DISPERSION_CONSTANT, Input, Job};
use crate::result::TrialResult;

/// m/s.
const LIGHT_SPEED: f64 = 299_792_458.0;

/// A cluster that passed the filters.
#[derive(Clone, Debug, PartialEq)]
struct Candidate {
    /// The cluster's rank.
    rank: usize,
    /// The cluster's best peak.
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
    if let Some(note) = flood_note(job, trials) {
        log::warn!("{note}");
    }
    let peaks = cluster::detections(job, trials);
    let mut clusters = cluster::clusters(job, &peaks);
    harmonics::tie(job, &mut clusters);
    let candidates = select(job, &clusters);
    if let Some(out) = out {
        std::fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
        tables::write_peaks(out, job, &peaks)?;
        tables::write_clusters(out, job, &clusters)?;
        tables::write_candidates(out, job, &candidates)?;
    }
    Ok(tables::terminal(job, &candidates))
}

fn select(job: &Job, clusters: &[Cluster]) -> Vec<Candidate> {
    let sifting = &job.sifting;
    let mut related = vec![0; clusters.len()];
    for tie in clusters.iter().filter_map(|cluster| cluster.tie) {
        related[tie.fundamental] += 1;
    }
    let passes = |cluster: &Cluster| {
        let dm = job.dm(cluster.best.series);
        sifting.snr_min.is_none_or(|min| cluster.best.snr >= min)
            && sifting.dm_min.zip(dm).is_none_or(|(min, dm)| dm >= min)
            && !(sifting.remove_harmonics && cluster.tie.is_some())
    };
    let passed = clusters.iter().enumerate().filter(|(_, c)| passes(c));
    let candidates = passed.map(|(rank, cluster)| Candidate {
        rank,
        peak: cluster.best,
        related: related[rank],
        refined: None,
    });
    candidates
        .take(sifting.max_number.unwrap_or(usize::MAX))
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

/// Text from a file's header, on one line.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ").trim().to_owned()
}
