//! From what was measured of a candidate to its flag and its place in the list.

use pulsefold_core::job::Job;

use super::doubts::Doubts;
use crate::cluster::Cluster;
use crate::folding::Estimate;
use crate::sifting::candidate::Flag;

/// A candidate is transient if its persistence is below this, or leaves it under this share of the
/// S/N that noise reaches.
const LEAST_PERSISTENCE: f64 = 0.1;
const LEAST_SHARE: f64 = 0.6;
/// It is transient too if it is worth less than this share of its S/N, and less than noise reaches.
const LEAST_WORTH: f64 = 0.9;
/// The persistence with which a candidate is ranked if it was not measured.
const UNMEASURED: f64 = 0.5;
/// A candidate is undispersed if its DM is within this many standard errors of 0, and below this DM
/// by two standard errors.
const SIGMAS: f64 = 3.0;
const NEARBY: f64 = 10.0;
/// A DM up to this counts as 0. The nearest pulsars have over 2, and the fit to bright RFI can be
/// off by more than its error.
const ZERO: f64 = 0.7;

/// How well the data tell a signal's DM from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dispersion {
    /// The DM's distance from 0 in standard errors.
    sigmas: f64,
    /// The highest DM within two standard errors.
    highest: f64,
}

impl Dispersion {
    /// From a DM that was fitted to sub-bands.
    pub fn of_fit(dm: Estimate) -> Dispersion {
        Dispersion {
            sigmas: (dm.value - ZERO).max(0.0) / dm.error.max(1e-9),
            highest: dm.value.max(0.0) + 2.0 * dm.error,
        }
    }

    /// From the search's peaks.
    pub fn of_peaks(job: &Job, cluster: &Cluster) -> Option<Dispersion> {
        let peaks = cluster.best_by_series();
        let curve: Vec<(usize, f64)> = peaks.map(|peak| (peak.series, peak.snr)).collect();
        Dispersion::of_curve(job, &curve)
    }

    /// From the S/N in some of the series, in their order. It is `None` unless DM 0 was searched.
    pub fn of_curve(job: &Job, curve: &[(usize, f64)]) -> Option<Dispersion> {
        job.dm(0).filter(|&dm| dm <= ZERO)?;
        let best = curve.iter().map(|point| point.1).fold(0.0, f64::max);
        // The square of the S/N falls by n^2 at n standard errors. A high S/N is known only to a
        // few percent.
        let sigmas = |snr: f64| (best * best - snr * snr).sqrt() / (0.1 * best).max(1.0);
        let at_zero = curve.first().filter(|point| point.0 == 0);
        let at_zero = at_zero.map_or(job.ranges[0].peaks.smin.min(best), |point| point.1);
        let last = curve.iter().rfind(|point| sigmas(point.1) < 2.0)?.0;
        let next = (last + 1).min(job.series_count() - 1);
        Some(Dispersion {
            sigmas: sigmas(at_zero),
            highest: (job.dm(last)? + job.dm(next)?) / 2.0,
        })
    }
}

/// What a candidate is ranked by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evidence {
    pub snr: f64,
    pub persistence: Option<f64>,
    pub dispersion: Option<Dispersion>,
    pub doubts: Doubts,
}

/// A candidate's place in the list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub flag: Option<Flag>,
    /// Among candidates with the same flag, a higher merit comes first.
    pub merit: f64,
}

impl Place {
    /// The order of the list.
    pub fn order(&self, other: &Place) -> std::cmp::Ordering {
        (self.flag.cmp(&other.flag)).then(other.merit.total_cmp(&self.merit))
    }
}

/// The flags and the order of one search's candidates.
#[derive(Clone, Copy)]
pub struct Ranking {
    /// The S/N that noise reaches in one such search in ten.
    pub noise_snr: f64,
    /// Whether several DMs were searched. If not, the DM plays no part.
    pub has_dms: bool,
}

impl Ranking {
    pub fn place(self, evidence: Evidence) -> Place {
        let steady_snr = evidence.snr * evidence.persistence.unwrap_or(UNMEASURED);
        let dispersion = evidence.dispersion.filter(|_| self.has_dms);
        let least = LEAST_SHARE * self.noise_snr.min(evidence.snr);
        let is_transient = |persistence| persistence < LEAST_PERSISTENCE || steady_snr < least;
        let Doubts {
            worth,
            is_artificial,
        } = evidence.doubts;
        let is_chance = worth < LEAST_WORTH && worth * evidence.snr < self.noise_snr;
        let flag = if is_chance || evidence.persistence.is_some_and(is_transient) {
            Some(Flag::Transient)
        } else if dispersion.is_some_and(|dm| dm.sigmas < SIGMAS && dm.highest < NEARBY) {
            Some(Flag::Undispersed)
        } else if is_artificial && dispersion.is_none_or(|dm| dm.sigmas < SIGMAS) {
            Some(Flag::Birdie)
        } else {
            None
        };
        // Bright RFI with wide pulses has too uncertain a DM to be flagged. So the S/N counts in
        // full only as far as the DM stands clear of 0.
        let allowed = dispersion.map_or(f64::INFINITY, |dm| {
            self.noise_snr * (1.0 + dm.sigmas * dm.sigmas / (SIGMAS * SIGMAS))
        });
        let merit = match steady_snr > allowed {
            true => allowed + (1.0 - allowed / steady_snr),
            false => steady_snr,
        };
        Place { flag, merit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(has_dms: bool, snr: f64, persistence: f64, (value, error): (f64, f64)) -> Place {
        let ranking = Ranking {
            noise_snr: 6.0,
            has_dms,
        };
        ranking.place(Evidence {
            snr,
            persistence: Some(persistence),
            dispersion: Some(Dispersion::of_fit(Estimate { value, error })),
            doubts: Doubts::NONE,
        })
    }

    #[test]
    fn a_faint_dispersed_pulsar_comes_before_bright_rfi_of_every_kind() {
        let list = [
            place(true, 100.0, 0.95, (3.0, 0.4)),
            place(true, 10.0, 0.85, (150.0, 10.0)),
            place(true, 50.0, 0.95, (4.0, 8.0)),
            place(true, 300.0, 0.99, (0.3, 0.05)),
            place(true, 90.0, 0.05, (150.0, 1.0)),
        ];
        assert!(list.is_sorted_by(|a, b| a.order(b).is_lt()), "{list:?}");
        let flagged = [Some(Flag::Undispersed), Some(Flag::Transient)];
        assert_eq!(list.map(|place| place.flag)[..3], [None; 3]);
        assert_eq!(list.map(|place| place.flag)[3..], flagged);
        assert_eq!(place(false, 300.0, 0.99, (0.3, 0.05)).flag, None);
    }
}
