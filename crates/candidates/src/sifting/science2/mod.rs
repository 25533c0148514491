//! How science 2 gets from clusters to a ranked list of candidates.
//!
//! 1. `separate` finds the strong signals and the clusters that they cause. It uses `study` for a
//!    signal's true period, DM and S/N, and `signal` and `residual` to take it out of the data.
//! 2. `measure` folds the most promising of the other clusters, and `doubts` looks for signs of
//!    RFI in them.
//! 3. `evidence` turns the measurements into a flag and a place in the list.
//!
//! `given` measures in the same way at periods that the user gives.

mod doubts;
mod evidence;
pub mod given;
mod measure;
mod residual;
mod separate;
mod signal;
mod study;

use std::collections::BTreeMap;

use anyhow::Result;
use pulsefold_core::job::{Input, Job, Sifting};
use pulsefold_core::plan::Significance;
use rayon::prelude::*;

use self::doubts::Doubts;
use self::evidence::{Dispersion, Evidence, Place, Ranking};
use self::measure::Measured;
use self::separate::{STRONG, Separated};
use self::study::Study;
use super::candidate::Candidate;
use super::select::MAX_FOLDED;
use super::threshold::threshold;
use crate::cluster::{Cluster, Detection, span};
use crate::folding::Folded;
use crate::folding::raw::RawReader;
use crate::follow_up::FollowUp;

/// A fold shows more than noise above the S/N that gives this many false alarms.
const FALSE_ALARMS: f64 = 0.1;
/// A fold confirms a candidate if it has this share of its S/N.
const CONFIRMED: f64 = 0.6;
/// The candidates that are measured have this many stored samples to read in all, within a range
/// for their number.
const SAMPLES: u64 = 1 << 36;
const MEASURED: (u64, u64) = (48, 128);
/// A filterbank's candidate with this many samples in a bin is folded from sums of samples, and
/// counts for this share of one.
const SLOW: (f64, f64) = (24.0, 0.375);

/// A candidate while the list is being ordered.
struct Entry {
    rank: usize,
    peak: Detection,
    /// The series at the reported DM.
    series: usize,
    snr_search: f64,
    evidence: Evidence,
    place: Place,
    folded: Option<Box<Folded>>,
}

impl Entry {
    /// With only the evidence of the search's peaks.
    fn new(job: &Job, ranking: Ranking, rank: usize, cluster: &Cluster, peak: Detection) -> Entry {
        let evidence = Evidence {
            snr: peak.snr,
            persistence: None,
            dispersion: Dispersion::of_peaks(job, cluster),
            doubts: Doubts::NONE,
        };
        Entry {
            rank,
            peak,
            series: peak.series,
            snr_search: peak.snr,
            evidence,
            place: ranking.place(evidence),
            folded: None,
        }
    }

    fn of_study(job: &Job, ranking: Ranking, cluster: &Cluster, study: Study) -> Entry {
        let mut entry = Entry::new(job, ranking, study.rank, cluster, study.peak);
        let folded = &study.measured.folded;
        entry.series = folded.series;
        entry.snr_search = entry.snr_search.max(study.found_snr);
        entry.evidence.snr = entry.snr_search;
        if study.is_bright {
            // The cap narrows a pulse, so its width too is the fold's.
            entry.take_width(folded);
            entry.snr_search = entry.snr_search.max(cluster.best.snr);
            entry.evidence.snr = folded.snr;
        }
        entry.take(job, ranking, study.measured);
        entry
    }

    /// Gives it the S/N of its fold if that has a fitted orbit, which wins back what the template lost.
    fn credit_orbit(&mut self, ranking: Ranking) {
        let folded = self.folded.take();
        let is_better =
            |folded: &&Folded| folded.spin.orbit().is_some() && folded.snr > self.evidence.snr;
        if let Some(better) = folded.as_deref().filter(is_better) {
            self.take_width(better);
            self.evidence.snr = better.snr;
            self.place = ranking.place(self.evidence);
        }
        self.folded = folded;
    }

    fn take_width(&mut self, folded: &Folded) {
        self.peak.width = folded.width_in(self.peak.bins);
    }

    fn take(&mut self, job: &Job, ranking: Ranking, measured: Measured) {
        let (folded, spin) = (&measured.folded, measured.folded.spin);
        let confirmed = folded.snr / self.evidence.snr;
        // The peak can be that of another signal's harmonic, which lay over this one.
        let drift = (self.peak.period / spin.period - 1.0).abs() * spin.tobs;
        if drift > 2.0 * folded.width() && confirmed > CONFIRMED {
            self.peak.period = spin.period;
            self.take_width(folded);
        }
        // The search's S/N changes little with the DM of a wide pulse, so the fit can know better.
        if let Some((filterbank, fit)) = measure::dispersed(job).zip(measured.folded.dm)
            && (filterbank.dms[self.series] - fit.value).abs() > 2.0 * fit.error
        {
            self.series = measure::nearest_series(filterbank, fit.value);
        }
        self.evidence.persistence = Some(measured.persistence);
        self.evidence.dispersion = measured.dispersion;
        self.evidence.doubts = measured.doubts;
        if confirmed < CONFIRMED {
            self.evidence.doubts.worth = measured.doubts.worth.min(confirmed);
        }
        self.place = ranking.place(self.evidence);
        self.keep(measured.folded);
    }

    /// Keeps `folded`, and puts its orbit in the place of the template's.
    fn keep(&mut self, folded: Folded) {
        if self.peak.orbit.is_some() {
            (self.peak.acc, self.peak.orbit) = (folded.spin.acc, folded.spin.orbit());
        }
        self.folded = Some(Box::new(folded));
    }
}

/// Marks the harmonics among `clusters`, and returns the candidates with the best first.
pub fn candidates(
    reader: &RawReader,
    (settings, follow_up): (&Sifting, &FollowUp),
    clusters: &mut [Cluster],
) -> Result<Vec<Candidate>> {
    let (samples, job) = (reader.samples, reader.samples.job);
    let (significance, threshold) = (Significance::new(job), threshold(job, settings));
    let ranking = Ranking {
        noise_snr: significance.threshold(FALSE_ALARMS),
        has_dms: job.dm(0) != job.dm(job.series_count() - 1),
    };
    // A cluster below a high threshold may still be a bright pulsar that was capped.
    let limits = (threshold.min(STRONG), threshold.min(ranking.noise_snr));
    let Separated {
        signals,
        studies,
        suspects,
    } = separate::separate(reader, settings, clusters, limits)?;
    let clusters = &*clusters;
    let passes = |entry: &Entry| {
        let limit_and_dm = settings.dm_min.zip(job.dm(entry.series));
        entry.evidence.snr >= threshold && limit_and_dm.is_none_or(|(min, dm)| dm >= min)
    };
    let sort = |list: &mut [Entry]| list.sort_by(|a, b| a.place.order(&b.place));
    let measure = |entries: &[&mut Entry], signals| {
        let peak = |entry: &&mut Entry| (entry.peak, &clusters[entry.rank]);
        measure::all(
            reader,
            signals,
            &entries.iter().map(peak).collect::<Vec<_>>(),
        )
    };

    let entry = |rank: usize, peak| Entry::new(job, ranking, rank, &clusters[rank], peak);
    let others = suspects.iter().map(|one| entry(one.rank, one.peak));
    let mut list: Vec<Entry> = others.filter(passes).collect();
    sort(&mut list);
    let count = most_measured(job, &list);
    let promising: Vec<&mut Entry> = list.iter_mut().take(count).collect();
    let measured = measure(&promising, &signals)?;
    for (entry, measured) in promising.into_iter().zip(measured) {
        entry.take(job, ranking, measured);
    }
    let studied = |study: Study| Entry::of_study(job, ranking, &clusters[study.rank], study);
    list.splice(0..0, studies.into_iter().map(studied));
    if !settings.remove_harmonics {
        let harmonics = harmonics(clusters, &list, threshold, entry);
        list.extend(harmonics);
    }
    // Ignored signals are measured like the rest, so that ignoring one changes no other.
    list.retain(|entry| passes(entry) && !follow_up.ignores(entry.peak.period, span(job, 0)));
    list.iter_mut()
        .for_each(|entry| entry.credit_orbit(ranking));
    sort(&mut list);
    list.truncate(settings.max_number.unwrap_or(usize::MAX));

    // What is folded only now changes no flag and no place, so that those do not depend on how many
    // plots were asked for.
    let count = settings.fold.unwrap_or(MAX_FOLDED).min(list.len());
    let (first, rest) = list.split_at_mut(count);
    rest.iter_mut().for_each(|entry| entry.folded = None);
    let unfolded = first.iter_mut().filter(|entry| entry.folded.is_none());
    let (harmonics, others): (Vec<_>, Vec<_>) =
        unfolded.partition(|entry| clusters[entry.rank].harmonic_of.is_some());
    for (entries, signals) in [(harmonics, &signals[..0]), (others, &signals[..])] {
        let measured = measure(&entries, signals)?;
        for (entry, measured) in entries.into_iter().zip(measured) {
            entry.keep(measured.folded);
        }
    }

    let mut related = vec![0; clusters.len()];
    for relation in clusters.iter().filter_map(|cluster| cluster.harmonic_of) {
        related[relation.fundamental] += 1;
    }
    let candidate = |entry: Entry| {
        samples.cancel.check()?;
        Ok(Candidate {
            dm: job.dm(entry.series),
            snr: entry.evidence.snr,
            snr_search: entry.snr_search,
            false_alarms: Some(significance.false_alarms(entry.snr_search)),
            flag: entry.place.flag,
            persistence: entry.evidence.persistence,
            harmonics: related[entry.rank],
            folded: entry.folded.map(|folded| *folded),
            ..Candidate::of_peak(job, entry.rank, &entry.peak)
        })
    };
    list.into_par_iter().map(candidate).collect()
}

/// The number of the first of `list` that are measured.
fn most_measured(job: &Job, list: &[Entry]) -> usize {
    let each = match &job.input {
        Input::Filterbank(all) => all.freqs.len() as u64 * all.series_len as u64,
        Input::Series(_) => job.shape(0).nsamples as u64,
    };
    let mut left = (SAMPLES / each.max(1)).clamp(MEASURED.0, MEASURED.1) as f64;
    let has_sums = measure::dispersed(job).is_some();
    let fits = |entry: &&Entry| {
        let bin = entry.peak.period / f64::from(entry.peak.bins);
        let is_slow = has_sums && bin > SLOW.0 * job.shape(entry.series).tsamp;
        left -= if is_slow { SLOW.1 } else { 1.0 };
        left >= 0.0
    };
    list.iter()
        .take(MEASURED.1 as usize)
        .take_while(fits)
        .count()
}

/// An entry for each harmonic of at least `threshold`. It has the flag of its fundamental in
/// `fundamentals`, and comes after it.
fn harmonics(
    clusters: &[Cluster],
    fundamentals: &[Entry],
    threshold: f64,
    entry: impl Fn(usize, Detection) -> Entry,
) -> Vec<Entry> {
    let by_rank: BTreeMap<usize, &Entry> = fundamentals.iter().map(|e| (e.rank, e)).collect();
    let listed = clusters.iter().take_while(|c| c.best.snr >= threshold);
    let harmonic = |(rank, cluster): (usize, &Cluster)| {
        let relation = cluster.harmonic_of?;
        let mut harmonic = entry(rank, cluster.best);
        if let Some(own) = by_rank.get(&relation.fundamental) {
            harmonic.place = Place {
                flag: own.place.flag,
                merit: own.place.merit * (cluster.best.snr / own.evidence.snr).min(1.0),
            };
        }
        Some(harmonic)
    };
    listed.enumerate().filter_map(harmonic).collect()
}
