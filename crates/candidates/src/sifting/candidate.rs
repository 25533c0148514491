//! One possible pulsar.

use std::fmt;

use pulsefold_core::job::{Job, Orbit};

use crate::cluster::Detection;
use crate::folding::Folded;
use crate::follow_up::{Known, Timing};

/// Why a candidate is probably RFI. The variants are in the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    /// Its DM is 0, as far as the data can tell.
    Undispersed,
    /// It is periodic but not like a pulsar: it keeps time like a clock, or has a dip as deep as its
    /// pulse.
    Birdie,
    /// Its S/N comes from a few events, or from a small part of the observation or of the band.
    Transient,
}

/// The word in the `flag` column.
impl fmt::Display for Flag {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Flag::Undispersed => "undispersed",
            Flag::Birdie => "birdie",
            Flag::Transient => "transient",
        })
    }
}

/// A signal that passed the filters: one row of `candidates.csv`.
///
/// The period, acceleration, S/N and width are those of the signal's strongest peak in the search.
/// For a very bright pulsar, whose search S/N is highest at a wrong DM, they are those of its
/// strongest peak at the reported DM.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// The period in seconds, at the middle of the observation.
    pub period: f64,
    /// The DM in pc cm^-3, if the input states one. It is always one of the DMs that were searched:
    /// for a folded candidate, the one nearest to the DM with the best off-pulse S/N.
    pub dm: Option<f64>,
    /// The acceleration in m/s^2, positive away from the observer.
    pub acceleration: f64,
    /// The orbit of its template, or the fitted one if it was measured. The period and the acceleration are then the means over the observation.
    pub orbit: Option<Orbit>,
    /// The S/N that the search measured. In science 2, a bright pulsar has that of its fold instead, and so
    /// has one that gains by the fit of its orbit.
    pub snr: f64,
    /// The S/N that the search measured, which science 2's cap holds down for a bright pulsar.
    pub snr_search: f64,
    /// In science 2, the number of candidates that noise would give at `snr_search` or above in the
    /// whole search.
    pub false_alarms: Option<f64>,
    /// In science 2, why the candidate is probably RFI, if it is.
    pub flag: Option<Flag>,
    /// In science 2, how evenly the S/N is spread over time and band, from 0 to 1. In a flood, only
    /// the most promising candidates are measured.
    pub persistence: Option<f64>,
    /// The width in phase bins of the boxcar that matched the pulse best.
    pub width: u32,
    /// The number of phase bins in the search's profile.
    pub bins: u32,
    /// The duty cycle, which is `width / bins`.
    pub ducy: f64,
    /// The number of other clusters that are harmonics, sub-harmonics or side lobes of this one.
    pub harmonics: usize,
    /// What folding measured. Only the first candidates are folded, usually 50.
    pub folded: Option<Folded>,
    /// The MJD at which its periods hold, if the header has a date.
    pub epoch: Option<f64>,
    /// Its best period and acceleration at the barycentre, if the headers tell enough.
    pub barycentric: Option<Timing>,
    /// The catalogue's pulsar that explains it.
    pub known: Option<Known>,
    /// Whether the user gave its period. It then has a cluster of one peak, which no search found.
    pub(crate) is_given: bool,
    /// The rank of the candidate's cluster, counting from 0 for the strongest.
    pub(crate) rank: usize,
    /// The DM at which the search found the peak. Folding may have moved `dm` away from it.
    pub(crate) peak_dm: Option<f64>,
    /// The index of the job's period range in which the search found the peak.
    pub(crate) range: usize,
}

/// A candidate's fitted values, or the search's where there is no fit.
pub struct Best {
    pub period: f64,
    pub dm: Option<f64>,
    pub acceleration: f64,
}

impl Candidate {
    /// What the search alone knows of `peak`, of the cluster `rank`.
    pub(crate) fn of_peak(job: &Job, rank: usize, peak: &Detection) -> Candidate {
        Candidate {
            period: peak.period,
            dm: job.dm(peak.series),
            acceleration: peak.acc,
            orbit: peak.orbit,
            snr: peak.snr,
            snr_search: peak.snr,
            false_alarms: None,
            flag: None,
            persistence: None,
            width: peak.width,
            bins: peak.bins,
            ducy: peak.ducy(),
            harmonics: 0,
            folded: None,
            epoch: None,
            barycentric: None,
            known: None,
            is_given: false,
            rank,
            peak_dm: job.dm(peak.series),
            range: peak.range,
        }
    }

    pub(crate) fn best(&self) -> Best {
        let folded = self.folded.as_ref();
        Best {
            period: folded.map_or(self.period, |folded| folded.period.value),
            dm: (folded.and_then(|folded| Some(folded.dm?.value))).or(self.dm),
            acceleration: folded.map_or(self.acceleration, |folded| folded.spin.acc),
        }
    }

    /// The spin frequency in Hz.
    pub fn frequency(&self) -> f64 {
        1.0 / self.period
    }
}
