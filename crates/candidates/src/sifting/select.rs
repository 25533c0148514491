//! Applies the filters to the clusters, and folds the strongest of those that pass.

use anyhow::Result;
use pulsefold_core::job::Sifting;

use super::candidate::Candidate;
use crate::cluster::{Cluster, span};
use crate::folding::samples::Samples;
use crate::folding::{Folded, refine};
use crate::follow_up::FollowUp;

/// Usually only this many candidates, the strongest, are folded. Each gets a JSON file and a plot.
pub const MAX_FOLDED: usize = 50;

/// The candidates among `clusters`. Both lists have the strongest first.
pub fn candidates(
    samples: &Samples,
    (settings, follow_up): (&Sifting, &FollowUp),
    clusters: &[Cluster],
) -> Result<Vec<Candidate>> {
    let job = samples.job;
    let mut harmonics = vec![0; clusters.len()];
    for relation in clusters.iter().filter_map(|cluster| cluster.harmonic_of) {
        harmonics[relation.fundamental] += 1;
    }
    let dm_passes = |series| {
        let limit_and_dm = settings.dm_min.zip(job.dm(series));
        limit_and_dm.is_none_or(|(min, dm)| dm >= min)
    };
    let may_pass = |cluster: &Cluster| {
        // A bright pulsar's DM is not known until it has been folded, so until then it is given
        // the highest DM at which it was found.
        let series = if refine::is_bright(job, &cluster.best) {
            cluster.series_span().1
        } else {
            cluster.best.series
        };
        dm_passes(series)
            && !follow_up.ignores(cluster.best.period, span(job, series))
            && settings.snr_min.is_none_or(|min| cluster.best.snr >= min)
            && !(settings.remove_harmonics && cluster.harmonic_of.is_some())
    };
    let candidate = |rank: usize, folded: Option<Folded>| {
        let cluster = &clusters[rank];
        let series = folded.as_ref().map_or(cluster.best.series, |f| f.series);
        // A bright pulsar has its highest search S/N at a wrong DM, where the pulse is smeared.
        // Its peak at the DM that folding chose is reported instead.
        let peak = if folded.is_some() && refine::is_bright(job, &cluster.best) {
            cluster.best_near(series)
        } else {
            &cluster.best
        };
        Candidate {
            dm: job.dm(series),
            harmonics: harmonics[rank],
            folded,
            ..Candidate::of_peak(job, rank, peak)
        }
    };

    let wanted = settings.max_number.unwrap_or(usize::MAX);
    let mut queue = (0..clusters.len()).filter(|&rank| may_pass(&clusters[rank]));
    let mut chosen = Vec::new();
    // Folding can move a cluster's DM below the limit. The next cluster is then folded in its
    // place, but the total is capped so that a flood of RFI cannot make this take hours.
    let most = settings.fold.unwrap_or(MAX_FOLDED);
    let mut folds_left = 2 * most;
    loop {
        let room = wanted.min(most) - chosen.len();
        let ranks: Vec<usize> = queue.by_ref().take(room.min(folds_left)).collect();
        if ranks.is_empty() {
            break;
        }
        folds_left -= ranks.len();
        let folds = samples.map(&ranks, |&rank| refine::refine(samples, &clusters[rank]))?;
        for (rank, folded) in ranks.into_iter().zip(folds) {
            if dm_passes(folded.series) {
                chosen.push(candidate(rank, Some(folded)));
            }
        }
    }
    let unfolded = queue.filter(|&rank| dm_passes(clusters[rank].best.series));
    let room = wanted - chosen.len();
    chosen.extend(unfolded.take(room).map(|rank| candidate(rank, None)));
    Ok(chosen)
}
