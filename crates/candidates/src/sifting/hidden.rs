//! Finds pulsars that are hidden under another pulsar's harmonics.
//!
//! A strong pulsar has so many harmonics that a second pulsar often shares a cluster with one of
//! them. The second pulsar's peaks are those that remain when the first is subtracted from the
//! data.

use std::collections::BTreeMap;

use anyhow::Result;
use pulsefold_core::job::Job;
use rayon::prelude::*;

use super::subtract::{snr, without};
use crate::cluster::{Cluster, Detection};
use crate::folding::fold::Series;
use crate::folding::samples::Samples;

/// A fundamental with a lower S/N has too few harmonics to be worth the work.
const MIN_SNR: f64 = 40.0;
/// At most this many fundamentals are subtracted.
const MAX_FUNDAMENTALS: usize = 4;
/// At most this many harmonics of each fundamental are examined.
const MAX_HARMONICS: usize = 400;
/// Each fundamental is subtracted from at most this many series.
const MAX_SERIES: usize = 4;
/// At most this many peaks of each harmonic are measured again.
const MAX_PEAKS: usize = 6;

/// Gives each hidden pulsar a cluster of its own, and returns whether there was any.
///
/// If there was, ranks have changed: `clusters` are sorted again and every `harmonic_of` is
/// cleared, so the caller must mark the harmonics again.
pub fn uncover(samples: &Samples, clusters: &mut Vec<Cluster>) -> Result<bool> {
    let strong =
        |&rank: &usize| clusters[rank].harmonic_of.is_none() && clusters[rank].best.snr >= MIN_SNR;
    let mut found = Vec::new();
    for rank in (0..clusters.len()).filter(strong).take(MAX_FUNDAMENTALS) {
        let parent = clusters[rank].best;
        let hidden = under_harmonics(samples, clusters, rank)?;
        found.extend(
            hidden
                .into_iter()
                .map(|(harmonic, peak)| (harmonic, peak, parent)),
        );
    }
    for &(harmonic, peak, parent) in &found {
        if peak.period == clusters[harmonic].best.period {
            clusters[harmonic].independent_of = Some(parent);
        } else {
            let mut own = clusters[harmonic].split_off(peak);
            own.independent_of = Some(parent);
            clusters.push(own);
        }
    }
    if !found.is_empty() {
        clusters
            .iter_mut()
            .for_each(|cluster| cluster.harmonic_of = None);
        clusters.sort_by(|a, b| b.best.snr.total_cmp(&a.best.snr));
    }
    Ok(!found.is_empty())
}

/// Finds the harmonics of cluster `rank` in which a peak remains after that cluster's signal is
/// subtracted. Returns the rank of each, with the peak.
fn under_harmonics(
    samples: &Samples,
    clusters: &[Cluster],
    rank: usize,
) -> Result<Vec<(usize, Detection)>> {
    let (job, fundamental) = (samples.job, &clusters[rank]);
    let is_harmonic = |&harmonic: &usize| {
        clusters[harmonic]
            .harmonic_of
            .is_some_and(|relation| relation.fundamental == rank)
    };
    let mut by_series: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for harmonic in (0..clusters.len()).filter(is_harmonic).take(MAX_HARMONICS) {
        let (best, near) = (
            &clusters[harmonic].best,
            clusters[harmonic].best_near(fundamental.best.series),
        );
        // The fundamental's own series is used wherever the harmonic is nearly as strong there, so
        // that few series have to be read.
        let shared = near.series == fundamental.best.series && near.snr >= 0.8 * best.snr;
        let series = if shared { near.series } else { best.series };
        if by_series.len() < MAX_SERIES || by_series.contains_key(&series) {
            by_series.entry(series).or_default().push(harmonic);
        }
    }
    let by_series: Vec<_> = by_series.into_iter().collect();
    let found = samples.map(&by_series, |(index, harmonics)| {
        let series = samples.series(*index)?;
        let rest = without(job, &series, *index, fundamental);
        let look = |&harmonic: &usize| {
            samples.cancel.check()?;
            let peak = survivor(job, [&series, &rest], *index, &clusters[harmonic]);
            Ok(peak.map(|peak| (harmonic, peak)))
        };
        harmonics.par_iter().map(look).collect::<Result<Vec<_>>>()
    })?;
    Ok(found.into_iter().flatten().flatten().collect())
}

/// The peak of `harmonic` in series `index` that is strongest once the fundamental is subtracted.
/// It must keep most of its S/N, and be strong enough to have been found alone. Only the best peak
/// of each boxcar width is tried.
fn survivor(
    job: &Job,
    [with, without]: [&Series; 2],
    index: usize,
    harmonic: &Cluster,
) -> Option<Detection> {
    let tobs = job.shape(index).duration();
    let mut widths = Vec::new();
    let mut best: Option<(f64, Detection)> = None;
    for peak in harmonic.members.iter().filter(|peak| peak.series == index) {
        if widths.len() == MAX_PEAKS || widths.contains(&peak.width) {
            continue;
        }
        widths.push(peak.width);
        let left = snr(without, tobs, peak);
        let to_beat = best.map_or(job.ranges[peak.range].peaks.smin.max(7.0), |best| best.0);
        if left > to_beat && left > 0.6 * snr(with, tobs, peak) {
            best = Some((left, *peak));
        }
    }
    best.map(|best| best.1)
}
