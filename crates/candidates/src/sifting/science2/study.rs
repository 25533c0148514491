//! Finds the period, DM and S/N that a strong signal really has.
//!
//! The search saw it with its pulses limited and its harmonics capped. Its strongest peak may
//! therefore lie at a multiple or a fraction of its period and at a wrong DM, and the S/N is too low.

use std::collections::BTreeMap;

use anyhow::Result;
use pulsefold_core::job::{Filterbank, Job, SearchRange};

use super::doubts::Doubts;
use super::measure::{self, Measured};
use super::residual::{self, Residual};
use super::signal::Signal;
use crate::cluster::{Cluster, Detection, span};
use crate::dispersion::delay_per_dm;
use crate::folding::fold::{Series, Spin};
use crate::folding::persistence::persistence;
use crate::folding::pulses::Pulses;
use crate::folding::raw::{Raw, RawReader};
use crate::folding::true_period::true_spin;
use crate::folding::{Folded, refine, subbands};
use crate::sifting::subtract;

/// A signal is folded at up to this many DMs, each fitted in the fold before.
const ROUNDS: usize = 3;
/// A signal is bright if a fold of the untouched data gives at least this S/N, and this many times
/// the search's.
const BRIGHT_SNR: f64 = 15.0;
const BRIGHT_GAIN: f64 = 1.05;
/// What was limited is not the signal's if putting it back leaves only this share of its S/N times
/// its persistence.
const BURSTS: f64 = 0.7;

/// A strong signal, with what its candidate reports.
pub struct Study {
    /// The rank of the cluster at its period and DM.
    pub rank: usize,
    /// That cluster's peak nearest to its DM.
    pub peak: Detection,
    /// The search's S/N for the peak that led to it, which may have had another period.
    pub found_snr: f64,
    pub measured: Measured,
    /// Whether the fold's S/N takes the place of the search's.
    pub is_bright: bool,
}

/// What is known when the next signal is studied.
pub struct Known<'a> {
    pub reader: &'a RawReader<'a>,
    pub clusters: &'a [Cluster],
    /// The stronger signals, which are subtracted first, and their studies.
    pub signals: &'a [Signal],
    pub studies: &'a [Study],
    /// Whether the period was given, so that no multiple or fraction of it is tried.
    pub keeps_period: bool,
}

impl Known<'_> {
    fn job(&self) -> &Job {
        self.reader.samples.job
    }

    /// Studies the signal that causes `peak`, of the cluster `rank`.
    pub fn study(&self, mut rank: usize, mut peak: Detection) -> Result<(Signal, Study)> {
        let (samples, job) = (self.reader.samples, self.job());
        let (mut index, mut curve) = (peak.series, BTreeMap::new());
        let (mut round, found_snr) = (0, peak.snr);
        loop {
            round += 1;
            let raw = self.reader.one(index)?;
            let (capped, mut uncapped) = Residual::both(self.reader, &raw, self.signals);
            let mut spin = self.spin(index, &peak, [&capped.series, &uncapped.series]);
            if let Some(found) = self.cluster_at(spin, index, peak.ducy()) {
                let own = (found == rank && index == peak.series).then_some(peak);
                (rank, peak) = (found, own.unwrap_or(*self.clusters[found].best_near(index)));
            } else {
                peak = moved_to(job, peak, spin.period);
            }

            let filterbank = measure::dispersed(job);
            let cleaned = filterbank.zip(samples.data.cleaning());
            let pulses =
                cleaned.map(|(all, record)| Pulses::among(&record.bursts, all.tsamp, spin));
            let mut pulses = pulses.unwrap_or_default();
            let restored = filterbank.filter(|_| !pulses.is_empty());
            let mut restored = restored.map(|filterbank| pulses.restore(filterbank, &raw));
            if let Some(whole) = &restored {
                let with = Residual::restored(self.reader, whole, self.signals);
                let steady_snr = |series: &Series| {
                    let folded =
                        measure::fold(job, series, index, &peak, fine_bins(job, series, &peak));
                    folded.snr * persistence(&folded.subints, folded.off_pulse.pulse)
                };
                match steady_snr(&with.series) > BURSTS * steady_snr(&uncapped.series) {
                    true => uncapped = with,
                    false => (pulses, restored) = (Pulses::default(), None),
                }
            }
            let untouched = restored.as_ref().unwrap_or(&raw);
            let untouched = residual::untouched(job, untouched, self.signals);
            let (mut folded, mut series) =
                self.best_fold(index, &peak, [&untouched, &uncapped.series]);
            let search_snr = self.clusters[rank].best.snr;
            let is_bright = folded.snr > BRIGHT_SNR.max(BRIGHT_GAIN * search_snr);
            if !is_bright {
                series = &capped.series;
                folded = measure::fold(job, series, index, &peak, refine::bins_for(job, &peak));
            }
            if (folded.spin.period / spin.period - 1.0).abs() * (spin.turns() as f64) < 1.0 {
                spin = folded.spin;
            }
            folded.for_file = Some(series.fold_for_file(folded.spin, job.ranges[peak.range].fold));

            let doubts = Doubts::of(&folded, &uncapped);

            let may_be_far = is_bright || search_snr > BRIGHT_SNR || !pulses.is_empty();
            let (measured, next) = match filterbank {
                Some(filterbank) => {
                    let bounds = self.dm_bounds(filterbank, &folded, &peak, may_be_far);
                    let weights = measure::weights(&folded, &uncapped.spectrum, self.signals);
                    let bands = subbands::fold_all(samples, filterbank, &[&folded], &pulses)?;
                    let bands = bands.into_iter().next().expect("one fold was asked for");
                    let measured =
                        measure::in_subbands(job, (folded, doubts), bands, &weights, bounds);
                    let next = better_series(job, filterbank, &measured.folded, is_bright);
                    (measured, next)
                }
                None if is_bright && job.series_count() > 1 => {
                    let next = self.best_series(&folded, &peak, &mut curve)?;
                    let points: Vec<(usize, f64)> = curve.clone().into_iter().collect();
                    let by_dm = points
                        .iter()
                        .filter_map(|&(i, snr)| Some((job.dm(i)?, snr)));
                    folded.dm_curve = by_dm.collect();
                    (measure::in_series(job, (folded, doubts), &points), next)
                }
                None => {
                    let points = measure::search_curve(&self.clusters[rank]);
                    (measure::in_series(job, (folded, doubts), &points), index)
                }
            };
            if next == index || round == ROUNDS {
                let both = [&untouched, &uncapped.series];
                let signal = Signal::new(index, spin, both, (measured.band_share, doubts.worth));
                let study = Study {
                    rank,
                    peak,
                    found_snr,
                    measured,
                    is_bright,
                };
                return Ok((signal, study));
            }
            index = next;
            let spin = measured.folded.spin;
            peak.period = spin.period;
            if peak.orbit.is_some() {
                (peak.acc, peak.orbit) = (spin.acc, spin.orbit());
            }
        }
    }

    /// The rotation of the signal that causes `peak`.
    fn spin(&self, index: usize, peak: &Detection, [capped, uncapped]: [&Series; 2]) -> Spin {
        let job = self.job();
        // Unless the signal is capped itself, the cap only keeps brighter ones out of its folds.
        let snr = |series| subtract::snr(series, span(job, index), peak);
        let series = match snr(uncapped) > 1.5 * snr(capped) {
            true => uncapped,
            false => capped,
        };
        let folded = measure::fold(job, series, index, peak, fine_bins(job, series, peak));
        match self.keeps_period {
            true => folded.spin,
            false => true_spin(series, &folded, searched_periods(job).1),
        }
    }

    /// The cluster that stands for the signal with `spin` in series `index`. For a period that was
    /// not searched, it is at the nearest multiple or fraction that was.
    fn cluster_at(&self, spin: Spin, index: usize, ducy: f64) -> Option<usize> {
        let (shortest, longest) = searched_periods(self.job());
        let nearest =
            spin.period * (shortest / spin.period).ceil() / (spin.period / longest).ceil();
        let at = |period: f64| {
            let is_there = |(rank, cluster): &(usize, &Cluster)| {
                let drift = (cluster.best.freq() - 1.0 / period).abs() * spin.tobs;
                drift < 0.2 + ducy.max(cluster.best.ducy())
                    && cluster.harmonic_of.is_none()
                    && self.studies.iter().all(|study| study.rank != *rank)
            };
            let there = self.clusters.iter().enumerate().filter(is_there);
            there.min_by_key(|(_, cluster)| cluster.best_near(index).series.abs_diff(index) / 3)
        };
        // A range ends a little beyond its nominal periods, so the period itself is tried first.
        at(spin.period)
            .or_else(|| at(nearest))
            .map(|(rank, _)| rank)
    }

    /// The better of the folds of `peak` in a series before and after whitening, with that series.
    /// Whitening removes red noise, but also much of a pulsar that outshines the noise. Red noise
    /// alone can give the first fold a high S/N, so it counts only if the second is bright too.
    fn best_fold<'s>(
        &self,
        index: usize,
        peak: &Detection,
        [raw, whitened]: [&'s Series; 2],
    ) -> (Folded, &'s Series) {
        let (job, bins) = (self.job(), fine_bins(self.job(), raw, peak));
        let fold = |series| measure::fold(job, series, index, peak, bins);
        let (before, after) = rayon::join(|| fold(raw), || fold(whitened));
        // In red noise, the highest bump of the raw profile need not be the pulse.
        let (bump, pulse) = (before.off_pulse.pulse, after.off_pulse.pulse);
        let offset = (pulse.start + pulse.width / 2 + bins - bump.start) % bins;
        let is_pulse = (offset < 2 * bump.width || offset + bump.width > bins)
            && bump.width <= (4 * pulse.width).max(bins / 4);
        match is_pulse && after.snr > BRIGHT_SNR && before.snr > after.snr {
            true => (before, raw),
            false => (after, whitened),
        }
    }

    /// The DMs between which the signal is sought. If it `may_be_far` from where it was folded, they
    /// are all that were searched, up to halfway to a stronger signal that shows in its fold.
    fn dm_bounds(
        &self,
        filterbank: &Filterbank,
        folded: &Folded,
        peak: &Detection,
        may_be_far: bool,
    ) -> (f64, f64) {
        let near = measure::nearby_dms(self.job(), filterbank, folded, peak);
        if !may_be_far {
            return near;
        }
        let (dms, reach) = (&filterbank.dms, (near.1 - near.0) / 2.0);
        let (own, mut low, mut high) = (dms[folded.series], -reach, dms[dms.len() - 1] + reach);
        for signal in self.signals {
            let harmonics = 1..=(1.0 / peak.ducy()) as u32;
            let leaks = harmonics.map(|number| signal.leak(f64::from(number) * peak.freq()));
            let halfway = (own + dms[signal.series]) / 2.0;
            match leaks.map(|snr| snr * snr).sum::<f64>().sqrt() > 0.3 * folded.snr {
                true if halfway < own => low = low.max(halfway),
                true => high = high.min(halfway),
                false => {}
            }
        }
        (low.min(near.0), high.max(near.1))
    }

    /// The stored series in which the bright signal of `folded` has the best off-pulse S/N. That of
    /// each series that is tried is put in `curve`.
    fn best_series(
        &self,
        folded: &Folded,
        peak: &Detection,
        curve: &mut BTreeMap<usize, f64>,
    ) -> Result<usize> {
        let snr_in = |raw: &Raw| {
            let whitened = Residual::uncapped(self.reader, raw, self.signals).series;
            let untouched = residual::untouched(self.job(), raw, self.signals);
            Ok(self
                .best_fold(raw.index, peak, [&untouched, &whitened])
                .0
                .snr)
        };
        curve.insert(folded.series, folded.snr);
        // A few series spread over all DMs are tried first, and then ever closer neighbours of the
        // best.
        let count = self.job().series_count();
        let mut stride = (count - 1).div_ceil(6);
        let mut wanted: Vec<usize> = (0..count).step_by(stride).collect();
        loop {
            wanted.retain(|series| !curve.contains_key(series) && *series < count);
            curve.extend(
                wanted
                    .iter()
                    .copied()
                    .zip(self.reader.map(&wanted, snr_in)?),
            );
            let best = curve.iter().max_by(|a, b| a.1.total_cmp(b.1));
            let best = best.map_or(folded.series, |(&series, _)| series);
            if stride == 1 && wanted.is_empty() {
                return Ok(best);
            }
            stride = stride.div_ceil(2);
            wanted = vec![best.saturating_sub(stride), best + stride];
        }
    }
}

/// The shortest and the longest period of the job's ranges.
fn searched_periods(job: &Job) -> (f64, f64) {
    let ranges = job.ranges.iter().map(|range| range.ffa);
    ranges.fold((f64::INFINITY, 0.0), |(shortest, longest), ffa| {
        (ffa.period_min.min(shortest), ffa.period_max.max(longest))
    })
}

/// `peak` at its signal's own `period`, if that was searched. It had no cluster of its own if a
/// stronger signal's harmonic lay on it.
fn moved_to(job: &Job, peak: Detection, period: f64) -> Detection {
    let holds =
        |range: &SearchRange| (range.ffa.period_min..=range.ffa.period_max).contains(&period);
    match job.ranges.iter().position(holds) {
        Some(range) if (period / peak.period - 1.0).abs() > 0.1 => {
            let bins = job.ranges[range].ffa.bins_min as u32;
            let width = (peak.duration() / period * f64::from(bins)).round() as u32;
            Detection {
                period,
                range,
                bins,
                width: width.clamp(1, bins / 2),
                ..peak
            }
        }
        _ => peak,
    }
}

/// Bins enough for a pulse that the search did not resolve.
fn fine_bins(job: &Job, series: &Series, peak: &Detection) -> usize {
    let finest = (peak.period / series.tsamp).min(16.0 / peak.ducy());
    refine::bins_for(job, peak).max((finest as usize).min(1024))
}

/// The series nearest to the fitted DM. A signal that is not bright stays where it is, unless that
/// smears its pulse.
fn better_series(job: &Job, filterbank: &Filterbank, folded: &Folded, is_bright: bool) -> usize {
    let Some((dm, delay)) = folded.dm.zip(delay_per_dm(job)) else {
        return folded.series;
    };
    let smear = (dm.value - filterbank.dms[folded.series]).abs() * delay;
    match is_bright || smear > folded.width() / 2.0 {
        true => measure::nearest_series(filterbank, dm.value),
        false => folded.series,
    }
}
