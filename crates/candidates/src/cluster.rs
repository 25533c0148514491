//! Peaks and clusters of peaks: the values that sifting, folding and output share.

use pulsefold_core::Science;
use pulsefold_core::job::{Job, Orbit};

/// The seconds at whose middle the periods of `series` are given. Science 2 takes its first series
/// for all, so that an accelerated pulsar has one period in series of every length.
pub fn span(job: &Job, series: usize) -> f64 {
    match job.science {
        Science::One => job.shape(series).duration(),
        Science::Two => job.shape(0).duration(),
    }
}

/// A peak of the search, together with the series and the template that gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// The period in seconds, at the middle of the [`span`]. In an orbit it is the mean over that.
    pub period: f64,
    pub snr: f64,
    /// The acceleration in m/s^2. That of an orbit is its mean.
    pub acc: f64,
    pub orbit: Option<Orbit>,
    /// The index of the time series, or of the DM, in the job.
    pub series: usize,
    /// The index of the period range in the job.
    pub range: usize,
    /// The width of the boxcar in phase bins.
    pub width: u32,
    /// The number of phase bins in the profile.
    pub bins: u32,
}

impl Detection {
    /// The frequency in Hz.
    pub fn freq(&self) -> f64 {
        1.0 / self.period
    }

    /// The duty cycle: the boxcar's width as a fraction of the period.
    pub fn ducy(&self) -> f64 {
        f64::from(self.width) / f64::from(self.bins)
    }

    /// The boxcar's width in seconds.
    pub fn duration(&self) -> f64 {
        self.ducy() * self.period
    }
}

/// Records that a cluster is a harmonic, a sub-harmonic or a side lobe of a stronger one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HarmonicRelation {
    /// The rank of the stronger cluster. Once sifting is done, that cluster is not a harmonic
    /// itself. In science 2 it is the one at the signal's own period and DM, which the search may
    /// have scored lower.
    pub fundamental: usize,
    /// This cluster's frequency divided by the fundamental's, as numerator and denominator. A side
    /// lobe of the fundamental has 1/1.
    pub ratio: (u32, u32),
}

/// The peaks that are one signal, seen at several widths, DMs and templates.
///
/// Clusters are kept in a list with the strongest first, and an index in that list is called a
/// rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// The strongest member.
    pub best: Detection,
    /// All the peaks, of which there is at least one. They are sorted by series, and within a
    /// series by decreasing S/N.
    pub members: Vec<Detection>,
    /// The stronger cluster that explains this one, if there is any.
    pub harmonic_of: Option<HarmonicRelation>,
    /// The best peak of a stronger cluster that this one must not be made a harmonic of, because
    /// this signal remained when that one was subtracted from the data. It is a peak and not a rank
    /// because ranks change when clusters are split.
    pub independent_of: Option<Detection>,
}

impl Cluster {
    /// The strongest member in each series that has one.
    pub fn best_by_series(&self) -> impl Iterator<Item = &Detection> {
        let runs = self.members.chunk_by(|a, b| a.series == b.series);
        runs.map(|run| &run[0])
    }

    /// The strongest member in `series`. If that series has none, the next series that has a member
    /// is used, or else the last.
    pub fn best_near(&self, series: usize) -> &Detection {
        let first_of = |series| self.members.partition_point(|peak| peak.series < series);
        let found = self.members.get(first_of(series));
        found.unwrap_or_else(|| &self.members[first_of(self.series_span().1)])
    }

    /// Splits off a new cluster around `other`, which is a member with a different period from the
    /// best. It takes the members that are no stronger than `other` and nearer in period to it than
    /// to the best.
    pub fn split_off(&mut self, other: Detection) -> Cluster {
        let goes = |peak: &Detection| {
            peak.snr <= other.snr
                && (peak.period - other.period).abs() < (peak.period - self.best.period).abs()
        };
        let (members, rest) = self.members.iter().copied().partition(goes);
        self.members = rest;
        Cluster {
            best: other,
            members,
            harmonic_of: None,
            independent_of: None,
        }
    }

    /// The first and the last series with a member.
    pub fn series_span(&self) -> (usize, usize) {
        let last = self.members.len() - 1;
        (self.members[0].series, self.members[last].series)
    }
}
