//! Ties harmonics, sub-harmonics and side lobes to their fundamental, from the peaks alone.
//!
//! Some fraction is close to any ratio of frequencies, so closeness proves nothing. A cluster is
//! tied only if the fundamental alone would have given about its S/N at its frequency.

use std::f64::consts::PI;

use pulsefold_core::job::{Job, SPEED_OF_LIGHT, Sifting};
use pulsefold_support::cancel::{CancelFlag, Cancelled};

use crate::cluster::{Cluster, Detection, HarmonicRelation};
use crate::dispersion::delay_per_dm;

/// Only this many fundamentals, the strongest, have their echoes looked for.
const MAX_FUNDAMENTALS: usize = 1000;
/// Neither term of a ratio is larger.
const MAX_TERM: u32 = 2000;
/// The allowance for pulses that are not the shape that `echo` assumes.
const SHAPE_ALLOWANCE: f64 = 1.1;
/// Whatever the settings, a fundamental must account for this share of an echo's S/N.
const MIN_SHARE: f64 = 0.4;

/// Sets the ties of `clusters`, which are sorted by decreasing S/N.
pub fn mark(
    job: &Job,
    settings: &Sifting,
    clusters: &mut [Cluster],
    cancel: &CancelFlag,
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

    let mut fundamentals = 0;
    for rank in 0..clusters.len() {
        if clusters[rank].harmonic_of.is_some() {
            continue;
        }
        cancel.check()?;
        let parent = &clusters[rank];
        let mut matches = Vec::new();
        for window in windows(job, settings, &parent.best, faintest, freqs) {
            let first = by_freq.partition_point(|entry| entry.0 < window.low);
            let inside = by_freq[first..].iter();
            for &(_, other) in inside.take_while(|entry| entry.0 <= window.high) {
                let child = &clusters[other];
                let free = child.harmonic_of.is_none() && child.independent_of != Some(parent.best);
                if other > rank && free && same_dm(job, settings, parent, &child.best) {
                    let snr = predicted_snr(job, settings, parent, &child.best, window.ratio);
                    if SHAPE_ALLOWANCE * snr >= needed(child.best.snr) {
                        matches.push((snr, other, window.ratio));
                    }
                }
            }
        }
        // Where several ratios would do, the one that gives the most is written last.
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

/// The frequencies at which one harmonic and its side lobes can be seen.
struct Window {
    ratio: (u32, u32),
    low: f64,
    high: f64,
}

/// Where, between the frequencies `freqs`, `parent` can have an echo of S/N `faintest` or more.
fn windows(
    job: &Job,
    settings: &Sifting,
    parent: &Detection,
    faintest: f64,
    freqs: (f64, f64),
) -> Vec<Window> {
    let tobs = job.shape(parent.series).duration();
    let grid = job.accelerations;
    let acc_span = (grid.value(grid.count - 1) - grid.first).abs();
    let mut found = Vec::new();
    // Harmonics above 1 / ducy hold next to no power.
    for a in 1..=((1.5 / parent.ducy()) as u32).clamp(2, MAX_TERM) {
        for b in 1..=MAX_TERM {
            let strength = 1.5 * parent.snr / f64::from(a * b).sqrt() / faintest;
            let ratio = f64::from(a) / f64::from(b);
            let centre = parent.freq() * ratio;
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

/// The Fourier bins through which an error of `acc` moves a signal at `freq`.
fn chirp(freq: f64, acc: f64, tobs: f64) -> f64 {
    freq * acc.abs() * tobs * tobs / SPEED_OF_LIGHT
}

/// Whether `child` is near enough in DM to `parent`. Far from a pulsar's DM its echoes are smeared
/// as it is, so a sharp pulse there is another source's.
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

/// About the highest S/N that `parent` alone gives with the trial and boxcar of `child`, whose
/// frequency is near a / b of its own.
///
/// Harmonic j a of the pulsar falls on harmonic j b of the fold. The S/N is the sum over j of the
/// two amplitudes, the pulse's and the boxcar's, times what drifting leaves of them.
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

/// Harmonic `k` of a smooth pulse of duty cycle `ducy` and unit power.
fn amplitude(ducy: f64, k: f64) -> f64 {
    let x = k * ducy;
    (2.0 * ducy / (1.0 - ducy.min(0.5))).sqrt() * libm::exp(-PI / 2.0 * x * x)
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
