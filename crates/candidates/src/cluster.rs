//! Groups the peaks that are one signal seen at several widths, DMs and accelerations.

/// A peak, with what its trial says about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Seconds, at mid-observation.
    pub period: f64,
    pub snr: f64,
    /// m/s^2.
    pub acc: f64,
    pub series: usize,
    pub range: usize,
    /// Boxcar width in bins.
    pub width: u32,
    pub bins: u32,
}

impl Detection {
    /// Hz.
    pub fn freq(&self) -> f64 {
        1.0 / self.period
    }

    pub fn ducy(&self) -> f64 {
        f64::from(self.width) / f64::from(self.bins)
    }

    /// The boxcar's width in seconds.
    pub fn duration(&self) -> f64 {
        self.ducy() * self.period
    }
}

/// Says that a cluster is the echo of a stronger one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HarmonicRelation {
    /// The rank of the fundamental, which has no tie itself.
    pub fundamental: usize,
    /// This cluster's frequency over the fundamental's; 1/1 is a side lobe.
    pub ratio: (u32, u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub best: Detection,
    /// By series, and in each series the strongest first.
    pub members: Vec<Detection>,
    pub harmonic_of: Option<HarmonicRelation>,
    /// The best peak of a fundamental whose subtraction this cluster has outlived.
    pub independent_of: Option<Detection>,
}

impl Cluster {
    /// The strongest member in each series that has one.
    pub fn best_by_series(&self) -> impl Iterator<Item = &Detection> {
        let runs = self.members.chunk_by(|a, b| a.series == b.series);
        runs.map(|run| &run[0])
    }

    /// The strongest member in `series`, or else in a series as near to it as any.
    pub fn best_near(&self, series: usize) -> &Detection {
        let first_of = |series| self.members.partition_point(|peak| peak.series < series);
        let found = self.members.get(first_of(series));
        found.unwrap_or_else(|| &self.members[first_of(self.series_span().1)])
    }

    /// Moves the members that are nearer in period to `other` than to the best, and no stronger
    /// than `other`, into a cluster of their own. `other` is a member with another period.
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
