//! What a user should know about a list of candidates, besides the list itself.

use std::fmt;

use pulsefold_core::Science;
use pulsefold_core::job::Job;
use pulsefold_support::text::counted;

use super::candidate::Candidate;
use super::gather::Gathered;
use crate::cluster::Cluster;
use crate::folding::profile;
use crate::spectrum::Spectrum;

/// Only this many candidates, the strongest, are checked for a shorter true period.
const CHECKED_FOR_SHORTER_PERIOD: usize = 5;
/// The note on notches names at most this many birdies.
const NAMED_BIRDIES: usize = 4;

/// A warning or a hint from sifting. It displays as a message with no final full stop.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Note {
    /// In science 1, some trials found more peaks than a trial may keep, which usually means RFI.
    PeaksDropped {
        /// The number of trials that dropped peaks.
        trials_affected: usize,
        /// The number of trials in the job.
        trials: usize,
        /// The number of peaks that a trial may keep.
        max_peaks: usize,
        /// The number of peaks dropped by all trials together.
        dropped: u128,
    },
    /// In science 2, some trials dropped peaks that were strong enough to be listed.
    Crowded {
        /// The number of trials that did.
        trials_affected: usize,
        /// The number of trials in the job.
        trials: usize,
        /// The number of peaks that a trial may keep.
        max_peaks: usize,
        /// No peak that was dropped had a higher S/N.
        snr: f64,
    },
    /// The search has more peaks than are sifted.
    Thinned {
        /// The number of peaks in the result.
        found: u64,
        /// The number that were sifted.
        sifted: usize,
        /// If peaks were left out for their weakness alone, the highest S/N among them.
        floor: Option<f64>,
    },
    /// The peaks would have made more clusters than are kept.
    TooManyClusters {
        /// The number of clusters that were kept.
        clusters: usize,
        /// The S/N of the weakest of them.
        snr: f64,
    },
    /// There were more candidates than are folded.
    NotAllFolded {
        /// The number of candidates that were folded.
        folded: usize,
        /// The number of candidates.
        candidates: usize,
    },
    /// A candidate's profile repeats within one turn, so its true period may be shorter than any
    /// that was searched.
    PeriodMayBeShorter {
        /// The candidate's index in the list.
        candidate: usize,
        /// The number of pulses in each turn.
        pulses: usize,
        /// The time from one pulse to the next, in seconds.
        period: f64,
    },
    /// Science 2 notched birdies at DM 0. A pulsar that is too fast for the search looks the same.
    Notched {
        /// The number of birdies.
        birdies: usize,
        /// The frequencies in Hz of the strongest few, each with as many decimals as are known.
        strongest: Vec<String>,
    },
    /// A given period spans too few samples, or too much of the data.
    Unfoldable {
        /// In seconds.
        period: f64,
    },
    /// A given pulsar's orbit is incomplete, of other data, or eccentric and too short for one acceleration.
    OrbitNotFollowed,
}

impl Note {
    /// The level at which a program should log the note.
    pub fn level(&self) -> log::Level {
        match self {
            Note::PeaksDropped { .. } | Note::NotAllFolded { .. } => log::Level::Warn,
            Note::Thinned { .. } | Note::TooManyClusters { .. } => log::Level::Warn,
            Note::Unfoldable { .. } | Note::OrbitNotFollowed => log::Level::Warn,
            Note::PeriodMayBeShorter { .. } => log::Level::Info,
            Note::Crowded { .. } | Note::Notched { .. } => log::Level::Info,
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Note::PeaksDropped {
                trials_affected,
                trials,
                max_peaks,
                dropped,
            } => write!(
                out,
                "{trials_affected} of {trials} trials had more than {max_peaks} peaks and kept the \
                 strongest; {dropped} weaker peaks were dropped. If interference is the cause, \
                 remove it with --zap or --mask"
            ),
            Note::Crowded {
                trials_affected,
                trials,
                max_peaks,
                snr,
            } => write!(
                out,
                "{trials_affected} of {trials} trials kept only their {max_peaks} strongest peaks, \
                 as is usual beside a bright signal; to look there for a pulsar below S/N \
                 {snr:.1}, raise --max-peaks"
            ),
            Note::Thinned {
                found,
                sifted,
                floor,
            } => {
                write!(
                    out,
                    "{found} peaks are too many to sift, so the tables rest on {sifted}: the \
                     strongest of each series at each frequency"
                )?;
                if let Some(snr) = floor {
                    write!(out, ", down to S/N {snr:.1}")?;
                }
                write!(out, ". The result has them all")
            }
            Note::Unfoldable { period } => write!(
                out,
                "the period of {period:.6} s is left out, as too short for the sampling or too long for the data"
            ),
            Note::OrbitNotFollowed => write!(
                out,
                "the pulsar's orbit is incomplete, of other data, or eccentric and shorter than ten times the data, so its pulse may be smeared"
            ),
            Note::TooManyClusters { clusters, snr } => write!(
                out,
                "only the strongest {clusters} clusters were sifted, down to S/N {snr:.1}"
            ),
            Note::NotAllFolded { folded, candidates } => write!(
                out,
                "only the first {folded} of {candidates} candidates were folded"
            ),
            Note::PeriodMayBeShorter {
                candidate,
                pulses,
                period,
            } => write!(
                out,
                "candidate {candidate} has {pulses} pulses in each turn, so its period may be \
                 {period:.6} s, shorter than any searched; try a lower --Pmin (period_min)"
            ),
            Note::Notched { birdies, strongest } => {
                write!(out, "notched {}", counted(*birdies, "birdie", "birdies"))?;
                if *birdies > strongest.len() {
                    write!(out, ", the strongest")?;
                }
                write!(
                    out,
                    " at {} Hz; to search for a pulsar that fast, lower --Pmin (period_min)",
                    strongest.join(", ")
                )
            }
        }
    }
}

/// All the notes that apply to `candidates`, with the warnings first.
pub fn notes(
    job: &Job,
    gathered: &Gathered,
    clusters: &[Cluster],
    candidates: &[Candidate],
) -> Vec<Note> {
    let strongest = candidates.iter().take(CHECKED_FOR_SHORTER_PERIOD);
    let hints = strongest
        .enumerate()
        .filter(|(_, candidate)| clusters[candidate.rank].harmonic_of.is_none())
        .filter_map(|(number, candidate)| shorter_period(job, number, candidate));
    let warnings = [
        peaks_dropped(job, gathered),
        thinned(gathered),
        too_many_clusters(gathered, clusters),
        not_all_folded(candidates),
    ];
    warnings.into_iter().flatten().chain(hints).collect()
}

/// The notes that only science 2 has.
pub fn of_science_2(
    job: &Job,
    gathered: &Gathered,
    spectrum: &Spectrum,
) -> impl Iterator<Item = Note> {
    [crowded(job, gathered), notched(spectrum)]
        .into_iter()
        .flatten()
}

fn notched(spectrum: &Spectrum) -> Option<Note> {
    let strongest = spectrum.birdies.iter().take(NAMED_BIRDIES);
    (!spectrum.birdies.is_empty()).then(|| Note::Notched {
        birdies: spectrum.birdies.len(),
        strongest: strongest.map(|birdie| spectrum.frequency(birdie)).collect(),
    })
}

fn crowded(job: &Job, gathered: &Gathered) -> Option<Note> {
    let (trials_affected, snr) = gathered.crowded?;
    Some(Note::Crowded {
        trials_affected,
        trials: job.periodic_trials(),
        max_peaks: job.max_peaks,
        snr,
    })
}

fn peaks_dropped(job: &Job, gathered: &Gathered) -> Option<Note> {
    (gathered.full_trials > 0 && job.science == Science::One).then(|| Note::PeaksDropped {
        trials_affected: gathered.full_trials,
        trials: job.periodic_trials(),
        max_peaks: job.max_peaks,
        dropped: gathered.dropped,
    })
}

fn thinned(gathered: &Gathered) -> Option<Note> {
    gathered.is_thinned().then_some(Note::Thinned {
        found: gathered.found,
        sifted: gathered.peaks.len(),
        floor: gathered.floor,
    })
}

fn too_many_clusters(gathered: &Gathered, clusters: &[Cluster]) -> Option<Note> {
    let members: usize = clusters.iter().map(|cluster| cluster.members.len()).sum();
    (members < gathered.peaks.len()).then_some(Note::TooManyClusters {
        clusters: clusters.len(),
        snr: clusters.last()?.best.snr,
    })
}

fn not_all_folded(candidates: &[Candidate]) -> Option<Note> {
    let folded = candidates.iter().filter(|c| c.folded.is_some()).count();
    (folded < candidates.len()).then_some(Note::NotAllFolded {
        folded,
        candidates: candidates.len(),
    })
}

/// A hint, if a fraction of the candidate's period gives a clearly higher S/N and was too short to
/// be searched.
fn shorter_period(job: &Job, number: usize, candidate: &Candidate) -> Option<Note> {
    let folded = candidate.folded.as_ref()?;
    let (pulses, gain) = profile::repeats(&folded.subints.sum())?;
    let period = folded.spin.period / pulses as f64;
    let clearly_higher = gain > 1.2 && (gain - 1.0) * candidate.snr > 2.0;
    let too_short = job.ranges.iter().all(|range| period < range.ffa.period_min);
    (clearly_higher && too_short).then_some(Note::PeriodMayBeShorter {
        candidate: number,
        pulses,
        period,
    })
}
