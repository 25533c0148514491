//! Groups the peaks that are one signal seen at several widths, DMs and accelerations.

use std::cmp::Ordering;

use pulsefold_core::job::Job;
use pulsefold_core::result::TrialResult;

/// A cluster reaches over this many series in which its signal fell short of the threshold.
const SERIES_GAP: usize = 2;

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
pub struct Tie {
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
    pub tie: Option<Tie>,
    /// The best peak of a fundamental whose subtraction this cluster has outlived.
    pub outlives: Option<Detection>,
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
            tie: None,
            outlives: None,
        }
    }

    /// The first and the last series with a member.
    pub fn series_span(&self) -> (usize, usize) {
        let last = self.members.len() - 1;
        (self.members[0].series, self.members[last].series)
    }
}

/// Every peak of the job, by increasing period.
pub fn detections(job: &Job, trials: &[TrialResult]) -> Vec<Detection> {
    let mut all = Vec::with_capacity(trials.iter().map(|trial| trial.peaks.len()).sum());
    for (trial, result) in trials.iter().enumerate() {
        all.extend(result.peaks.iter().map(|peak| Detection {
            period: peak.period,
            snr: peak.snr(),
            acc: job.acceleration_of(trial),
            series: job.series_of(trial),
            range: peak.range as usize,
            width: peak.width,
            bins: peak.bins,
        }));
    }
    all.sort_by(|a, b| a.period.total_cmp(&b.period));
    all
}

/// Clusters `peaks`, which are sorted by period, and returns the strongest cluster first.
///
/// The strongest free peak takes the free peaks within the clustering radius of its own frequency,
/// as far in DM as they are one signal. Friends of friends would be simpler, but in a flood
/// of interference they join the whole frequency axis, pulsars included, into one cluster.
pub fn clusters(job: &Job, peaks: &[Detection]) -> Vec<Cluster> {
    let mut by_strength: Vec<usize> = (0..peaks.len()).collect();
    by_strength.sort_by(|&a, &b| stronger_first(&peaks[a], &peaks[b]));
    let mut free = FreeList::new(peaks.len());
    let mut found = Vec::new();
    let mut near = Vec::new();
    for seed in by_strength {
        if free.next_from(seed) != seed {
            continue;
        }
        let best = peaks[seed];
        let radius = job.sifting.radius.max(0.0) / job.shape(best.series).duration();
        let first = peaks.partition_point(|peak| peak.freq() > best.freq() + radius);
        let end = peaks.partition_point(|peak| peak.freq() >= best.freq() - radius);
        near.clear();
        let mut index = free.next_from(first);
        while index < end {
            near.push(index);
            index = free.next_from(index + 1);
        }
        near.sort_by(|&a, &b| {
            let (a, b) = (&peaks[a], &peaks[b]);
            a.series.cmp(&b.series).then_with(|| stronger_first(a, b))
        });
        let runs = near.chunk_by(|&a, &b| peaks[a].series == peaks[b].series);
        let curve = runs.map(|run| &peaks[run[0]]);
        let below = curve.clone().rev().filter(|peak| peak.series < best.series);
        let above = curve.filter(|peak| peak.series > best.series);
        let span = reach(&best, below)..=reach(&best, above);
        near.retain(|&index| span.contains(&peaks[index].series));
        near.iter().for_each(|&index| free.take(index));
        let members = near.iter().map(|&index| peaks[index]).collect();
        found.push(Cluster {
            best,
            members,
            tie: None,
            outlives: None,
        });
    }
    found
}

/// Of equal peaks the least accelerated leads: small accelerations may move no sample at all.
fn stronger_first(a: &Detection, b: &Detection) -> Ordering {
    (b.snr.total_cmp(&a.snr)).then(a.acc.abs().total_cmp(&b.acc.abs()))
}

/// The last series that belongs with `best`, given the best peak of each series going outwards.
/// Another signal begins after a gap, or where the S/N climbs again out of a valley: steeply, or
/// with a pulse that grows sharp again.
fn reach<'a>(best: &'a Detection, outwards: impl Iterator<Item = &'a Detection>) -> usize {
    let (mut last, mut valley) = (best, best);
    for peak in outwards {
        if peak.series.abs_diff(last.series) > SERIES_GAP + 1 {
            break;
        }
        let sharpens = peak.ducy() < valley.ducy() / 2.5 && peak.snr > valley.snr + 3.0;
        if sharpens || peak.snr > (1.5 * valley.snr).max(valley.snr + 5.0) {
            return valley.series;
        }
        last = peak;
        if peak.snr < valley.snr {
            valley = peak;
        }
    }
    last.series
}

/// The indices not yet taken. Skipping those that are taken costs next to nothing.
struct FreeList(Vec<usize>);

impl FreeList {
    fn new(len: usize) -> FreeList {
        FreeList((0..=len).collect())
    }

    fn take(&mut self, index: usize) {
        self.0[index] = index + 1;
    }

    /// The first free index from `index` on, or the length if there is none.
    fn next_from(&mut self, mut index: usize) -> usize {
        while self.0[index] != index {
            self.0[index] = self.0[self.0[index]];
            index = self.0[index];
        }
        index
    }
}
