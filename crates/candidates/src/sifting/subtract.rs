//! Finds the harmonics that cannot be recognised from the peaks alone. It subtracts the fundamental
//! from the time series and measures the weaker clusters again: a harmonic has then gone, while an
//! unrelated pulsar is still there.

use std::collections::BTreeMap;

use anyhow::Result;
use pulsefold_core::job::{Job, Sifting};
use rayon::prelude::*;

use super::harmonics;
use super::select::MAX_FOLDED;
use crate::cluster::{Cluster, Detection, HarmonicRelation};
use crate::folding::fold::{Series, Spin};
use crate::folding::profile::Pulse;
use crate::folding::samples::Samples;
use crate::folding::{model, refine};

/// At most this many fundamentals, the strongest, are subtracted.
const MAX_SUBTRACTED: usize = 8;
/// A fundamental with a lower S/N has only a few simple harmonics, which `harmonics` has already
/// found.
const MIN_SNR: f64 = 10.0;
/// For each fundamental, at most this many weaker clusters are measured again.
const MAX_SUSPECTS: usize = 400;

/// Sets `harmonic_of` in the clusters that vanish when a stronger one is subtracted. `clusters` are
/// sorted by decreasing S/N, and `harmonics::mark` has been run on them.
pub fn mark(samples: &Samples, settings: &Sifting, clusters: &mut [Cluster]) -> Result<()> {
    let job = samples.job;
    let mut next = 0;
    for _ in 0..MAX_SUBTRACTED {
        let wanted = |c: &Cluster| {
            c.harmonic_of.is_none() && settings.snr_min.is_none_or(|min| c.best.snr >= min)
        };
        let mut free = (next..clusters.len()).filter(|&rank| wanted(&clusters[rank]));
        let Some(rank) = free
            .next()
            .filter(|&rank| clusters[rank].best.snr >= MIN_SNR)
        else {
            break;
        };
        let suspect =
            |&other: &usize| may_be_harmonic(job, settings, &clusters[rank], &clusters[other]);
        let suspects: Vec<usize> = free.filter(suspect).take(MAX_SUSPECTS).collect();
        next = rank + 1;
        if suspects.is_empty() {
            continue;
        }
        for harmonic in vanishing(samples, &clusters[rank], clusters, &suspects)? {
            clusters[harmonic].harmonic_of =
                Some(best_relation(job, settings, clusters, rank, harmonic));
        }
    }
    // A cluster that has just become a harmonic may have had harmonics of its own. They now belong
    // to its fundamental.
    for rank in 0..clusters.len() {
        samples.cancel.check()?;
        if let Some(relation) = clusters[rank]
            .harmonic_of
            .and_then(|relation| clusters[relation.fundamental].harmonic_of)
        {
            clusters[rank].harmonic_of = Some(best_relation(
                job,
                settings,
                clusters,
                relation.fundamental,
                rank,
            ));
        }
    }
    Ok(())
}

/// Whether subtracting `fundamental` is a fair test of `suspect`.
///
/// The fundamental's profile is fitted to the suspect's own series, so the subtraction would also
/// remove a different pulsar of nearly the same period at that DM. The two must therefore be close
/// in DM, or the fundamental must have been found in that series with about the suspect's S/N or
/// more.
fn may_be_harmonic(
    job: &Job,
    settings: &Sifting,
    fundamental: &Cluster,
    suspect: &Cluster,
) -> bool {
    let (peak, local) = (&suspect.best, fundamental.best_near(suspect.best.series));
    let seen = local.series == peak.series && 1.2 * local.snr >= peak.snr;
    suspect.independent_of != Some(fundamental.best)
        && (seen || harmonics::same_dm(job, settings, fundamental, peak))
}

/// The ranks among `suspects` whose signal vanishes when `fundamental` is subtracted.
fn vanishing(
    samples: &Samples,
    fundamental: &Cluster,
    clusters: &[Cluster],
    suspects: &[usize],
) -> Result<Vec<usize>> {
    let (job, parent) = (samples.job, &fundamental.best);
    let look = |index: usize, ranks: &[usize]| -> Result<Vec<(usize, Verdict)>> {
        let tobs = job.shape(index).duration();
        let series = samples.series(index)?;
        let rest = without(job, &series, index, fundamental);
        let has_parent = fundamental.best_near(index).series == index;
        let judge = |&rank: &usize| {
            samples.cancel.check()?;
            let (best, near) = (&clusters[rank].best, clusters[rank].best_near(index));
            let here = near.series == index && near.snr >= 0.8 * best.snr;
            let peak = if here { near } else { best };
            let found_here = here && has_parent;
            Ok((rank, verdict(job, [&series, &rest], tobs, peak, found_here)))
        };
        ranks.par_iter().map(judge).collect()
    };
    // Most harmonics can be judged in the fundamental's own series. Another series is read only for
    // the strongest suspects that are too weak there.
    let mut verdicts = look(parent.series, suspects)?;
    let mut elsewhere: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    let open = verdicts
        .iter()
        .filter(|(_, verdict)| *verdict != Verdict::Harmonic);
    for &(rank, verdict) in open.take(MAX_FOLDED) {
        let series = clusters[rank].best.series;
        if verdict == Verdict::Unseen && series != parent.series {
            elsewhere.entry(series).or_default().push(rank);
        }
    }
    let elsewhere: Vec<_> = elsewhere.into_iter().collect();
    verdicts.extend(
        samples
            .map(&elsewhere, |(series, ranks)| look(*series, ranks))?
            .concat(),
    );
    verdicts.retain(|(_, verdict)| *verdict == Verdict::Harmonic);
    Ok(verdicts.into_iter().map(|(rank, _)| rank).collect())
}

/// What subtracting the fundamental from one series shows about a weaker peak.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// The fundamental caused the peak.
    Harmonic,
    /// The peak is a separate signal.
    Independent,
    /// The peak is too weak in this series to tell.
    Unseen,
}

/// Judges `peak` by its S/N in a series with and without the fundamental. `found_here` says that
/// the search found both the peak and the fundamental in this series.
fn verdict(
    job: &Job,
    [with, without]: [&Series; 2],
    tobs: f64,
    peak: &Detection,
    found_here: bool,
) -> Verdict {
    let before = snr(with, tobs, peak);
    // The FFA rounds its shifts in a regular pattern, so a strong signal causes false peaks at
    // periods where an exact fold shows nothing.
    if found_here && before < 0.5 * peak.snr {
        return Verdict::Harmonic;
    }
    if !found_here && before < 0.75 * peak.snr {
        return Verdict::Unseen;
    }
    // The peak is a harmonic if only a small share of its S/N is left, or if it has dropped clearly
    // and is now below the threshold of the search.
    let left = snr(without, tobs, peak) / before;
    let smin = job.ranges[peak.range].peaks.smin;
    if left < 0.4 || (left < 0.8 && left * before.max(peak.snr) < smin) {
        Verdict::Harmonic
    } else if before < 0.9 * peak.snr {
        Verdict::Unseen
    } else {
        Verdict::Independent
    }
}

/// Measures the S/N in `series` as the search defines it, at the period, acceleration and duty
/// cycle of `peak`. `tobs` is the length of the observation in seconds.
pub fn snr(series: &Series, tobs: f64, peak: &Detection) -> f64 {
    let spin = Spin::of(peak, tobs);
    // The bins are sized so that the boxcar covers this many, which tries it at as many phases
    // within its own width.
    let width = 6u32;
    let bins = ((f64::from(width) / peak.ducy()).round() as usize).max(width as usize + 1);
    let profile = series.fold(spin, 1, bins).cells;
    let variance = series.variance_rate * spin.period * spin.turns() as f64 / bins as f64;
    Pulse::among(&profile, std::iter::once(width as usize)).strength / variance.sqrt()
}

/// Returns `series`, which is the job's series `index`, with `pulsar` subtracted.
pub fn without(job: &Job, series: &Series, index: usize, pulsar: &Cluster) -> Series {
    let local = pulsar.best_near(index);
    let peak = if local.snr >= 0.7 * pulsar.best.snr {
        local
    } else {
        &pulsar.best
    };
    let mut spin = Spin::of(peak, job.shape(index).duration());
    spin.period = refine::fit_period(series, peak, spin, refine::bins_for(job, peak)).value;
    let bins = ((16.0 / peak.ducy()) as usize).max(peak.bins as usize);
    let bins = bins
        .min((spin.period / series.tsamp) as usize)
        .clamp(4, 4096);
    model::subtract(series, spin, (peak.ducy(), bins), |_| ())
}

/// The relation of cluster `harmonic` to cluster `fundamental`, with the frequency ratio that would
/// give it the highest S/N.
pub fn best_relation(
    job: &Job,
    settings: &Sifting,
    clusters: &[Cluster],
    fundamental: usize,
    harmonic: usize,
) -> HarmonicRelation {
    let (parent, child) = (&clusters[fundamental].best, &clusters[harmonic].best);
    let (fast, slow) = (
        parent.freq().max(child.freq()),
        parent.freq().min(child.freq()),
    );
    let tobs = job.shape(child.series).duration();
    let options = (1..=settings.denom_max.clamp(1, 1000)).map(|small| {
        let large = (fast / slow * f64::from(small)).round();
        let bins_off = (fast * f64::from(small) - slow * large).abs() * tobs;
        // The merit is proportional to the S/N that this ratio would give.
        let merit = 1.0 / ((large * f64::from(small)).sqrt() * (3.0 * bins_off).max(1.0));
        (merit, large as u32, small)
    });
    let better =
        |best: (f64, u32, u32), next: (f64, u32, u32)| if next.0 > best.0 { next } else { best };
    let (_, large, small) = options.fold((0.0, 1, 1), better);
    HarmonicRelation {
        fundamental,
        ratio: if child.period < parent.period {
            (large, small)
        } else {
            (small, large)
        },
    }
}
