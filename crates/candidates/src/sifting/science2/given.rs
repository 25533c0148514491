//! Folds the data at periods and DMs that the user gives, in place of a search's.

use anyhow::Result;
use pulsefold_core::job::{Job, Orbit, SearchRange};

use super::measure::{self, Measured};
use super::residual::Residual;
use super::separate::STRONG;
use super::study::Known;
use crate::cluster::{Cluster, Detection};
use crate::folding::fold::{Series, Spin};
use crate::folding::profile::{self, Pulse};
use crate::folding::raw::{Raw, RawReader};
use crate::folding::refine::period_levers;
use crate::sifting::candidate::Candidate;

/// The most bins and sub-integrations in which a pulse is looked for.
const BINS: usize = 512;
const SUBINTS: usize = 64;
/// Periods are tried as far as drift from the given one by this many turns.
const TURNS: f64 = 1.0;
/// Another period is taken only if it raises the square of the S/N by this much, which noise does in
/// about one fold of a hundred.
const BETTER: f64 = 25.0;

/// A signal to fold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// In seconds and in the samples' frame, at the middle of the job's first series.
    pub period: f64,
    /// In m/s^2, positive away from us.
    pub acceleration: f64,
    /// With an orbit, the period and the acceleration are its means.
    pub orbit: Option<Orbit>,
    /// The job's series that has its DM, or the nearest.
    pub series: usize,
}

/// A cluster and a candidate for each of `targets`, in their order.
pub fn candidates(
    reader: &RawReader,
    targets: &[Target],
) -> Result<(Vec<Cluster>, Vec<Candidate>)> {
    let job = reader.samples.job;
    let mut indices = Vec::from_iter(targets.iter().map(|target| target.series));
    indices.sort_unstable();
    indices.dedup();
    let peaks_in = |raw: &Raw| {
        let series = Residual::capped(reader, raw, &[]).series;
        let here = (0..targets.len()).filter(|&number| targets[number].series == raw.index);
        Ok(Vec::from_iter(here.map(|number| {
            (number, peak(job, &series, targets[number]))
        })))
    };
    let mut peaks = reader.map(&indices, peaks_in)?.concat();
    peaks.sort_by_key(|(number, _)| *number);
    let alone = |&(_, best): &(usize, Detection)| Cluster {
        best,
        members: vec![best],
        harmonic_of: None,
        independent_of: None,
    };
    let clusters = Vec::from_iter(peaks.iter().map(alone));
    let pairs = Vec::from_iter(clusters.iter().map(|cluster| (cluster.best, cluster)));
    let mut candidates = Vec::new();
    for (rank, mut measured) in measure::all(reader, &[], &pairs)?.into_iter().enumerate() {
        let (peak, mut snr) = (clusters[rank].best, clusters[rank].best.snr);
        // Cleaning may have held a strong pulsar down, so it is folded again with nothing limited.
        if snr > STRONG {
            let known = Known {
                reader,
                clusters: &clusters[rank..=rank],
                signals: &[],
                studies: &[],
                keeps_period: true,
            };
            let study = known.study(0, peak)?.1;
            if study.is_bright {
                (snr, measured) = (study.measured.folded.snr, study.measured);
            }
        }
        candidates.push(candidate(job, (rank, targets[rank]), peak, snr, measured));
    }
    Ok((clusters, candidates))
}

/// The peak that a search of the whitened `series` would have found at `target`, or close by.
fn peak(job: &Job, series: &Series, target: Target) -> Detection {
    let holds = |range: &SearchRange| target.period < range.ffa.period_max;
    let bins = ((target.period / series.tsamp) as usize).clamp(8, BINS);
    let mut peak = Detection {
        period: target.period,
        snr: 0.0,
        acc: target.acceleration,
        orbit: target.orbit,
        series: target.series,
        range: (job.ranges.iter().position(holds)).unwrap_or(job.ranges.len() - 1),
        width: 1,
        bins: bins as u32,
    };
    let spin = Spin::in_series(job, &peak, target.series);
    let (rows, noise) = (series.fold(spin, SUBINTS, bins), series.noise(spin, bins));
    let levers = period_levers(spin, &rows);
    let pulse_at = |change: f64| Pulse::find(&profile::sheared_sum(&rows, &levers, change));
    let reach = (TURNS * spin.period / spin.tobs).min(0.05) * spin.period;
    let steps = bins.min(128) as i32;
    let change = |step: i32| reach * f64::from(step) / f64::from(steps);
    let strengths = (-steps..=steps).map(|step| pulse_at(change(step)).strength);
    let (best, strength) = profile::highest(strengths);
    let mut pulse = pulse_at(0.0);
    if strength * strength - pulse.strength * pulse.strength > BETTER * noise * noise {
        peak.period += change(best as i32 - steps);
        pulse = Pulse::find(
            &series
                .fold(Spin::in_series(job, &peak, peak.series), 1, bins)
                .cells,
        );
    }
    (peak.snr, peak.width) = (pulse.strength / noise, pulse.width as u32);
    peak
}

fn candidate(
    job: &Job,
    (rank, target): (usize, Target),
    peak: Detection,
    snr: f64,
    measured: Measured,
) -> Candidate {
    let folded = measured.folded;
    let peak = Detection {
        period: target.period,
        width: folded.width_in(peak.bins),
        ..peak
    };
    Candidate {
        snr,
        is_given: true,
        persistence: Some(measured.persistence),
        folded: Some(folded),
        ..Candidate::of_peak(job, rank, &peak)
    }
}
