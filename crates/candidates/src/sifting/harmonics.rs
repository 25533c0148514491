//! Finds the clusters that are harmonics, sub-harmonics or side lobes of a stronger one, from the
//! peaks alone.
//!
//! Any ratio of two frequencies is close to some fraction, so being close proves nothing. A cluster
//! counts as a harmonic only if the fundamental alone would have produced about its S/N at its
//! frequency. In this file `parent` is the possible fundamental and `child` the weaker cluster's
//! peak.

use std::f64::consts::PI;

use pulsefold_core::job::{Job, SPEED_OF_LIGHT, Sifting};
use pulsefold_support::cancel::{CancelFlag, Cancelled};

use crate::cluster::{Cluster, Detection, HarmonicRelation};
use crate::dispersion::delay_per_dm;

/// Harmonics are looked for only for this many fundamentals, the strongest.
const MAX_FUNDAMENTALS: usize = 1000;
/// The largest numerator or denominator of a frequency ratio.
const MAX_TERM: u32 = 2000;
/// The predicted S/N is raised by this factor, because real pulses are not the Gaussians that
/// `predicted_snr` assumes.
const SHAPE_ALLOWANCE: f64 = 1.1;
/// Whatever the settings, the predicted S/N must be at least this share of a harmonic's S/N.
const MIN_SHARE: f64 = 0.4;

/// Sets `harmonic_of` in each cluster that a stronger one explains. `clusters` are sorted by
/// decreasing S/N.
pub fn mark(
    job: &Job,
    settings: &Sifting,
    clusters: &mut [Cluster],
    cancel: &CancelFlag,
) -> Result<(), Cancelled> {
    mark_unless(job, settings, clusters, cancel, |_, _| false)
}

/// As [`mark`], but leaves each pair of ranks, the stronger first, that `is_spared`.
pub fn mark_unless(
    job: &Job,
    settings: &Sifting,
    clusters: &mut [Cluster],
    cancel: &CancelFlag,
    is_spared: impl Fn(usize, usize) -> bool,
) -> Result<(), Cancelled> {
    let Some(weakest) = clusters.last() else {
        return Ok(());
    };
    let needed = |snr: f64| (snr - settings.snr_distance_max).max(MIN_SHARE * snr);
    let faintest = needed(weakest.best.snr).max(1.0) / SHAPE_ALLOWANCE;
    let ranks = clusters.iter().enumerate();
    let mut by_freq: Vec<(f64, usize)> = ranks.map(|(rank, c)| (c.best.freq(), rank)).collect();
    by_freq.sort_by(|a, b| a.0.total_cmp(&b.0));
    let freqs = (by_freq[0].0, by_freq[by_freq.len() - 1].0);

    let acc_span = match (&job.orbits, job.accelerations) {
        (Some(_), _) => {
            2.0 * clusters
                .iter()
                .map(|c| c.best.acc.abs())
                .fold(0.0, f64::max)
        }
        (None, grid) => (grid.value(grid.count - 1) - grid.first).abs(),
    };
    let mut fundamentals = 0;
    for rank in 0..clusters.len() {
        if clusters[rank].harmonic_of.is_some() {
            continue;
        }
        cancel.check()?;
        let parent = &clusters[rank];
        let mut matches = Vec::new();
        for window in windows(job, settings, &parent.best, faintest, (freqs, acc_span)) {
            let first = by_freq.partition_point(|entry| entry.0 < window.low);
            let inside = by_freq[first..].iter();
            for &(_, other) in inside.take_while(|entry| entry.0 <= window.high) {
                let child = &clusters[other];
                let free = child.harmonic_of.is_none() && child.independent_of != Some(parent.best);
                if other > rank && free && same_dm(job, settings, parent, &child.best) {
                    let snr = predicted_snr(job, settings, parent, &child.best, window.ratio);
                    if SHAPE_ALLOWANCE * snr >= needed(child.best.snr) && !is_spared(rank, other) {
                        matches.push((snr, other, window.ratio));
                    }
                }
            }
        }
        // If several ratios explain a cluster, the one that predicts the highest S/N is written
        // last and so is kept.
        matches.sort_by(|a, b| a.0.total_cmp(&b.0));
        for &(_, other, ratio) in &matches {
            clusters[other].harmonic_of = Some(HarmonicRelation {
                fundamental: rank,
                ratio,
            });
        }
        if !matches.is_empty() {
            by_freq.retain(|entry| clusters[entry.1].harmonic_of.is_none());
        }
        fundamentals += 1;
        if fundamentals == MAX_FUNDAMENTALS {
            break;
        }
    }
    Ok(())
}

/// The range of frequencies, in Hz, in which one harmonic and its side lobes can be seen.
struct Window {
    ratio: (u32, u32),
    low: f64,
    high: f64,
}

/// The windows in which `parent` can cause a peak with an S/N of `faintest` or more. Only windows
/// that overlap the frequency range `freqs` are returned. Accelerations differ by `acc_span` at most.
fn windows(
    job: &Job,
    settings: &Sifting,
    parent: &Detection,
    faintest: f64,
    (freqs, acc_span): ((f64, f64), f64),
) -> Vec<Window> {
    let tobs = job.shape(parent.series).duration();
    let mut found = Vec::new();
    // The ratio is a / b. A pulse has almost no power in harmonics far above 1 / ducy, which limits
    // a.
    for a in 1..=((1.5 / parent.ducy()) as u32).clamp(2, MAX_TERM) {
        for b in 1..=MAX_TERM {
            let strength = 1.5 * parent.snr / f64::from(a * b).sqrt() / faintest;
            let ratio = f64::from(a) / f64::from(b);
            let centre = parent.freq() * ratio;
            // The window's half width has three parts, in Fourier bins: the drift that the settings
            // tolerate, the side lobes that are strong enough, and the effect of a wrong
            // acceleration.
            let in_step = settings.phase_distance_max * parent.ducy() * ratio;
            let lobes = strength / (PI * f64::from(b));
            let half = (in_step + lobes + chirp(centre, acc_span, tobs) / 2.0) / tobs;
            if strength < 1.0 || centre + half < freqs.0 {
                break;
            }
            if centre - half <= freqs.1 && a.min(b) <= settings.denom_max && gcd(a, b) == 1 {
                found.push(Window {
                    ratio: (a, b),
                    low: centre - half,
                    high: centre + half,
                });
            }
        }
    }
    found
}

/// The number of Fourier bins through which a signal at `freq` Hz drifts in `tobs` seconds, if its
/// acceleration is wrong by `acc` m/s^2.
pub fn chirp(freq: f64, acc: f64, tobs: f64) -> f64 {
    freq * acc.abs() * tobs * tobs / SPEED_OF_LIGHT
}

/// Whether `child` is near enough to `parent` in DM to be its harmonic.
///
/// Far from a pulsar's DM its harmonics are as smeared as the pulsar is, so a narrow pulse there
/// comes from another source. If the band or the DMs are unknown, distance is counted in series and
/// compared with the number of series that `parent` spans.
pub fn same_dm(job: &Job, settings: &Sifting, parent: &Cluster, child: &Detection) -> bool {
    match (
        delay_per_dm(job),
        job.dm(parent.best.series),
        job.dm(child.series),
    ) {
        (Some(sweep), Some(one), Some(other)) => {
            let width = parent.best.duration().max(child.duration());
            (one - other).abs() * sweep <= settings.dm_distance_max * width
        }
        _ => {
            let (first, last) = parent.series_span();
            child.series.abs_diff(parent.best_near(child.series).series) <= last - first + 1
        }
    }
}

/// Estimates the highest S/N that `parent` alone would give with the trial and the boxcar of
/// `child`, whose frequency is near a / b times its own.
///
/// For each whole j, Fourier harmonic j * a of the pulsar falls on Fourier harmonic j * b of the
/// folded profile. The S/N is the sum over j of the pulse's amplitude times the boxcar's, each term
/// reduced by the drift in phase that an error in frequency or acceleration causes.
fn predicted_snr(
    job: &Job,
    settings: &Sifting,
    parent: &Cluster,
    child: &Detection,
    (a, b): (u32, u32),
) -> f64 {
    let (a, b) = (f64::from(a), f64::from(b));
    let tobs = job.shape(child.series).duration();
    let source = parent.best_near(child.series);
    let smear = chirp(child.freq(), child.acc - parent.best.acc, tobs);
    let in_step = settings.phase_distance_max * parent.best.ducy() * a / b;
    let drift = (child.freq() - parent.best.freq() * a / b).abs() * tobs;
    let drift = (drift - in_step - smear / 2.0).max(0.0);
    let terms = (1.5 / (a * source.ducy()).max(b * child.ducy())).clamp(1.0, 500.0) as u32;
    let mut sum = 0.0;
    for j in (1..=terms).map(f64::from) {
        let loss = (PI * j * b * drift).max((j * b * smear / 2.0).sqrt());
        sum += amplitude(source.ducy(), j * a) * amplitude(child.ducy(), j * b) / loss.max(1.0);
    }
    source.snr * sum
}

/// The amplitude of Fourier harmonic `k` of a Gaussian pulse that has duty cycle `ducy` and a total
/// power of 1.
pub fn amplitude(ducy: f64, k: f64) -> f64 {
    let x = k * ducy;
    (2.0 * ducy / (1.0 - ducy.min(0.5))).sqrt() * libm::exp(-PI / 2.0 * x * x)
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
