//! Separates the signals that are there from the clusters that they cause.
//!
//! The strongest cluster's signal is studied and subtracted from the data. The other clusters are
//! folded again in what is left, and those that have gone are its harmonics. Then the strongest that
//! remains has its turn. The work is limited: a cluster that could not be folded again is judged by
//! the S/N that the signals predict for it.

use anyhow::Result;
use pulsefold_core::job::{Job, Sifting};
use rayon::prelude::*;

use super::residual::Residual;
use super::signal::Signal;
use super::study::{Known, Study};
use crate::cluster::{Cluster, Detection};
use crate::dispersion::delay_per_dm;
use crate::folding::fold::{Series, Spin};
use crate::folding::profile::{self, Pulse};
use crate::folding::raw::{Raw, RawReader};
use crate::folding::refine;
use crate::sifting::{harmonics, subtract};

/// A cluster of a lower S/N is not capped, and has only a few simple harmonics.
pub const STRONG: f64 = 8.0;
/// The same for a pulse of under this duty cycle, in under this many turns.
const STRONG_IN_FEW: f64 = 12.0;
const NARROW: f64 = 0.01;
const FEW_TURNS: f64 = 32.0;
/// A weaker cluster is studied too, if one of this many is at a multiple of its period.
const MULTIPLES: usize = 32;
/// At most this many clusters are studied.
const MAX_STUDIES: usize = 8;
/// A signal below this S/N that is steady and not bright causes only what can be predicted.
const PREDICTABLE: f64 = 30.0;
/// Clusters are folded again in series of this many samples in all, within a range for their
/// number. That much is allowed while signals are found, and as much again afterwards.
const SAMPLES: usize = 1 << 25;
const SERIES: (usize, usize) = (16, 256);
/// At most this many clusters are folded each time a series is made.
const IN_A_SERIES: usize = 256;
/// A cluster stays if it keeps this share of its S/N and still stands above the noise, or if it
/// keeps nearly all.
const SOME: f64 = 0.35;
const NEARLY_ALL: f64 = 0.93;
/// Subtraction may leave this share of a signal's S/N at its harmonics.
const LEFT_OVER: f64 = 0.04;

/// A cluster that is neither a studied signal nor known to be a harmonic.
pub struct Suspect {
    pub rank: usize,
    /// Its best peak, or the peak of a second pulsar that lay under it.
    pub peak: Detection,
    /// It is known to be independent of this many signals, counted from the first.
    cleared: usize,
    /// Of the later signals, the one that predicts the highest S/N for it, with that S/N.
    cause: (usize, f64),
}

impl Suspect {
    fn is_predicted(&self) -> bool {
        self.cause.1 > 0.7 * self.peak.snr
    }
}

/// The outcome of the separation.
#[derive(Default)]
pub struct Separated {
    /// The strong signals in the order in which they were found, and the study of each.
    pub signals: Vec<Signal>,
    pub studies: Vec<Study>,
    /// The other independent clusters, with the strongest first.
    pub suspects: Vec<Suspect>,
}

/// Sets `harmonic_of` in every cluster that a signal causes. Clusters below `least_snr` are judged
/// only from the peaks. `noise_snr` is the S/N above which a fold shows more than noise.
pub fn separate(
    reader: &RawReader,
    settings: &Sifting,
    clusters: &mut [Cluster],
    (least_snr, noise_snr): (f64, f64),
) -> Result<Separated> {
    let listed = clusters.iter().take_while(|c| c.best.snr >= least_snr);
    let suspect = |(rank, cluster): (usize, &Cluster)| Suspect {
        rank,
        peak: cluster.best,
        cleared: 0,
        cause: (0, 0.0),
    };
    let found = Separated {
        suspects: listed.enumerate().map(suspect).collect(),
        ..Separated::default()
    };
    let allowance = (SAMPLES / reader.longest()).clamp(SERIES.0, SERIES.1);
    let mut work = Separation {
        reader,
        settings,
        clusters,
        noise_snr,
        found,
        series_left: allowance,
    };
    for _ in 0..MAX_STUDIES {
        let Some(next) = work.strongest()? else {
            break;
        };
        work.study(next)?;
    }
    work.series_left = allowance;
    while work.fold_again(None)? {}
    work.finish()
}

struct Separation<'a> {
    reader: &'a RawReader<'a>,
    settings: &'a Sifting,
    clusters: &'a mut [Cluster],
    noise_snr: f64,
    found: Separated,
    /// The number of series that may yet be made to fold clusters in.
    series_left: usize,
}

impl Separation<'_> {
    /// The index of the strongest suspect that no signal causes, if it is worth a study.
    fn strongest(&mut self) -> Result<Option<usize>> {
        let job = self.reader.samples.job;
        loop {
            let suspects = &self.found.suspects;
            let is_next = |s: &Suspect| {
                (is_worth_a_study(job, &s.peak) || self.may_be_a_fraction(s)) && !s.is_predicted()
            };
            let first = suspects.iter().position(is_next);
            match first {
                Some(index) if suspects[index].cleared < self.found.signals.len() => {
                    if !self.fold_again(Some(suspects[index].peak.series))? {
                        return Ok(None);
                    }
                }
                _ => return Ok(first),
            }
        }
    }

    /// Whether `suspect` stands above the noise, and one of the strongest clusters has two or three
    /// times its period.
    fn may_be_a_fraction(&self, suspect: &Suspect) -> bool {
        let (job, peak) = (self.reader.samples.job, suspect.peak);
        let is_multiple = |cluster: &Cluster| {
            let drift = |factor: f64| {
                (cluster.best.freq() * factor - peak.freq()).abs()
                    * job.shape(peak.series).duration()
            };
            cluster.harmonic_of.is_none()
                && drift(2.0).min(drift(3.0)) < (2.0 * peak.ducy()).min(0.2)
        };
        peak.snr >= self.noise_snr
            && !is_like_bursts(job, &peak)
            && self.clusters.iter().take(MULTIPLES).any(is_multiple)
    }

    /// Studies the suspect `index`, and adds its signal to those found.
    fn study(&mut self, index: usize) -> Result<()> {
        let (job, found) = (self.reader.samples.job, &mut self.found);
        let known = Known {
            reader: self.reader,
            clusters: self.clusters,
            signals: &found.signals,
            studies: &found.studies,
            keeps_period: false,
        };
        let Suspect { rank, peak, .. } = found.suspects[index];
        let (signal, study) = known.study(rank, peak)?;
        let is_same = |other: &Signal| other.is(job, signal.spin, signal.series);
        if let Some(same) = found.signals.iter().position(is_same) {
            found.suspects.remove(index);
            self.blame(rank, same);
            return Ok(());
        }
        found.suspects.retain(|suspect| suspect.rank != study.rank);
        let (number, series) = (found.signals.len(), signal.series);
        // A wrong orbit spreads a signal over frequencies in ways that only a fold can tell.
        let is_predictable = job.orbits.is_none()
            && !study.is_bright
            && study.peak.snr < PREDICTABLE
            && study.measured.persistence > 0.7;
        let cancel = self.reader.samples.cancel;
        found.suspects.par_iter_mut().try_for_each(|suspect| {
            let predicted = signal.predicted_snr(job, &suspect.peak);
            if is_predictable && predicted < 1.0 && suspect.cleared == number {
                suspect.cleared += 1;
            } else if predicted >= suspect.cause.1 {
                suspect.cause = (number, predicted);
            }
            cancel.check()
        })?;
        found.signals.push(signal);
        found.studies.push(study);
        self.fold_again(Some(series)).map(drop)
    }

    /// Folds the doubtful suspects that show in series `only`, or else in the few series that the
    /// most doubtful need. It returns whether there was anything that it was allowed to fold.
    fn fold_again(&mut self, only: Option<usize>) -> Result<bool> {
        let (samples, job) = (self.reader.samples, self.reader.samples.job);
        let Separated {
            signals,
            studies,
            suspects,
        } = &self.found;
        let most = self.reader.series_in_a_pass().min(self.series_left);
        let mut plan: Vec<(usize, Vec<(usize, Detection)>)> = Vec::new();
        plan.extend(only.filter(|_| most > 0).map(|series| (series, Vec::new())));
        let doubtful = |is_predicted: bool| {
            let all = suspects.iter().enumerate();
            all.filter(move |(_, s)| s.cleared < signals.len() && s.is_predicted() == is_predicted)
        };
        for (index, suspect) in doubtful(false).chain(doubtful(true)) {
            let cluster = &self.clusters[suspect.rank];
            let mut open = plan.iter_mut().filter(|(_, list)| list.len() < IN_A_SERIES);
            let shown =
                open.find_map(|(i, list)| Some((peak_in(job, *i, suspect, cluster)?, list)));
            if let Some((peak, list)) = shown {
                list.push((index, peak));
            } else if only.is_none() && plan.len() < most {
                let own = suspect.peak.series;
                if plan.iter().all(|(series, _)| *series != own) {
                    plan.push((own, vec![(index, suspect.peak)]));
                }
            }
        }
        plan.retain(|(_, list)| !list.is_empty());
        plan.sort_by_key(|(series, _)| *series);
        self.series_left -= plan.len();
        let indices: Vec<usize> = plan.iter().map(|(series, _)| *series).collect();
        let (radius, noise_snr) = (self.settings.radius, self.noise_snr);
        let judge_series = |raw: &Raw| {
            let rest = Residual::capped(self.reader, raw, signals).series;
            let judge = |&(index, peak): &(usize, Detection)| {
                samples.cancel.check()?;
                let spin = Spin::in_series(job, &peak, raw.index);
                let mut left = strongest_near(&rest, spin, &peak, radius);
                let has_moved = (left.freq() - peak.freq()).abs() * spin.tobs > 2.0 * peak.ducy();
                if has_moved && left.snr > noise_snr {
                    // Its rows were smeared in the first fold, and it may lie further out.
                    left = strongest_near(
                        &rest,
                        Spin::in_series(job, &left, raw.index),
                        &left,
                        radius / 2.0,
                    );
                }
                let usual = noise_snr.min(NEARLY_ALL * peak.snr).max(SOME * peak.snr);
                let suspect = &suspects[index];
                // A peak that has moved was sought beyond the search's own trials.
                let needed = match (has_moved, suspect.is_predicted()) {
                    (true, _) => usual.max(STRONG),
                    (false, true) => {
                        usual.max(LEFT_OVER * studies[suspect.cause.0].measured.folded.snr)
                    }
                    (false, false) => usual,
                };
                Ok((
                    index,
                    (left.snr >= needed).then_some(has_moved.then_some(left)),
                ))
            };
            let list = &plan[indices.partition_point(|&series| series < raw.index)].1;
            list.par_iter().map(judge).collect::<Result<Vec<_>>>()
        };
        let mut gone = vec![false; suspects.len()];
        for (index, verdict) in self.reader.map(&indices, judge_series)?.concat() {
            let suspect = &mut self.found.suspects[index];
            match verdict {
                Some(moved) => {
                    (suspect.cleared, suspect.cause) = (self.found.signals.len(), (0, 0.0));
                    suspect.peak = moved.unwrap_or(suspect.peak);
                }
                None => gone[index] = true,
            }
        }
        self.blame_all(gone);
        Ok(!plan.is_empty())
    }

    /// Makes a harmonic of each suspect that has `gone`.
    fn blame_all(&mut self, gone: Vec<bool>) {
        let suspects = std::mem::take(&mut self.found.suspects);
        for (suspect, is_gone) in suspects.into_iter().zip(gone) {
            match is_gone {
                true => self.blame(suspect.rank, suspect.cause.0),
                false => self.found.suspects.push(suspect),
            }
        }
    }

    /// Makes the cluster `rank` a harmonic of signal number `signal`.
    fn blame(&mut self, rank: usize, signal: usize) {
        let (job, fundamental) = (self.reader.samples.job, self.found.studies[signal].rank);
        let relation =
            subtract::best_relation(job, self.settings, self.clusters, fundamental, rank);
        self.clusters[rank].harmonic_of = Some(relation);
    }

    /// Whether the suspect `index` has moved onto a peak that another suspect stands for.
    fn is_repeat(&self, index: usize) -> bool {
        let (job, suspects) = (self.reader.samples.job, &self.found.suspects);
        let has_moved = |suspect: &Suspect| suspect.peak != self.clusters[suspect.rank].best;
        let peak = suspects[index].peak;
        let is_same = |(other_index, other): (usize, &Suspect)| {
            let drift = (other.peak.freq() - peak.freq()).abs() * job.shape(peak.series).duration();
            (other_index < index || !has_moved(other))
                && drift < self.settings.radius
                && smear(job, other.peak.series, peak.series)
                    .is_none_or(|s| s < 3.0 * peak.duration())
        };
        has_moved(&suspects[index]) && suspects.iter().enumerate().any(is_same)
    }

    /// Judges the rest from the peaks alone.
    fn finish(mut self) -> Result<Separated> {
        let (job, cancel) = (self.reader.samples.job, self.reader.samples.cancel);
        let predicted = self.found.suspects.iter().map(Suspect::is_predicted);
        self.blame_all(predicted.collect());
        let repeats = (0..self.found.suspects.len()).map(|index| self.is_repeat(index));
        self.blame_all(repeats.collect());
        let Separated {
            studies, suspects, ..
        } = &mut self.found;
        let signal = |rank: usize| studies.iter().position(|study| study.rank == rank);
        let is_spared = |parent: usize, child: usize| {
            let suspect = suspects.binary_search_by_key(&child, |suspect| suspect.rank);
            let cleared = suspect.map_or(0, |index| suspects[index].cleared);
            signal(child).is_some() || signal(parent).is_some_and(|number| number < cleared)
        };
        harmonics::mark_unless(job, self.settings, self.clusters, cancel, is_spared)?;
        suspects.retain(|suspect| self.clusters[suspect.rank].harmonic_of.is_none());
        Ok(self.found)
    }
}

/// Whether `peak` may be capped or cause many clusters.
fn is_worth_a_study(job: &Job, peak: &Detection) -> bool {
    match is_like_bursts(job, peak) {
        true => peak.snr >= STRONG_IN_FEW,
        false => peak.snr >= STRONG,
    }
}

/// Whether `peak` is a narrow pulse in a few turns, which two or three limited bursts can give.
fn is_like_bursts(job: &Job, peak: &Detection) -> bool {
    job.shape(peak.series).duration() / peak.period < FEW_TURNS && peak.ducy() < NARROW
}

/// The seconds over which a pulse at the DM of one series is smeared in another, if that is known.
fn smear(job: &Job, one: usize, other: usize) -> Option<f64> {
    Some((job.dm(one)? - job.dm(other)?).abs() * delay_per_dm(job)?)
}

/// The peak by which `suspect` can be judged in `series`, if it is about as strong there.
fn peak_in(job: &Job, series: usize, suspect: &Suspect, cluster: &Cluster) -> Option<Detection> {
    let (peak, near) = (suspect.peak, *cluster.best_near(series));
    let is_close = |smear: f64| smear < 0.3 * peak.duration();
    if series == peak.series || smear(job, series, peak.series).is_some_and(is_close) {
        return Some(peak);
    }
    (near.series == series && near.snr >= 0.9 * peak.snr && peak == cluster.best).then_some(near)
}

/// The strongest pulse in `series` within `radius` Fourier bins of `peak`, whose rotation is `spin`.
/// A second pulsar may share a cluster with a harmonic, and have another period and width.
fn strongest_near(series: &Series, spin: Spin, peak: &Detection, radius: f64) -> Detection {
    // A narrow pulse could fall between the search's bins.
    let split = if peak.width <= 4 { 2 } else { 1 };
    let bins = (split * peak.bins as usize).max(4);
    let rows = series.fold(spin, 16, bins);
    let levers = refine::period_levers(spin, &rows);
    let reach = radius.clamp(0.0, 0.25).max(peak.ducy());
    let steps = (reach / peak.ducy()).ceil().min(12.0) as i32;
    let drifts = (-steps..=steps).map(|step| reach * f64::from(step) / f64::from(steps));
    let drifts = drifts.chain([-0.5, 0.5].map(|widths| widths * peak.ducy()));
    let pulse_at = |drift: f64| {
        let change = drift * spin.period * spin.period / spin.tobs;
        (
            change,
            Pulse::find(&profile::sheared_sum(&rows, &levers, change)),
        )
    };
    let pulses: Vec<(f64, Pulse)> = drifts.map(pulse_at).collect();
    let (change, pulse) = pulses[profile::highest(pulses.iter().map(|p| p.1.strength)).0];
    Detection {
        period: peak.period + change,
        snr: pulse.strength / series.noise(spin, bins),
        width: pulse.width.div_ceil(split) as u32,
        ..*peak
    }
}
