//! Groups the peaks that are one signal seen at several widths, DMs and templates.

use std::cmp::Ordering;

use pulsefold_core::Science;
use pulsefold_core::job::{Job, MAX_CLUSTERS, Sifting};
use pulsefold_support::cancel::{CancelFlag, Cancelled};

use crate::cluster::{Cluster, Detection};

/// A cluster may skip this many consecutive series in which its signal was below the threshold.
const SERIES_GAP: usize = 2;

/// Clusters `peaks`, which are sorted by period, and returns the strongest cluster first. It stops
/// at [`MAX_CLUSTERS`], which leaves the weakest peaks in none.
///
/// The strongest peak that is in no cluster yet starts a new one. It takes the remaining peaks
/// within the clustering radius of its own frequency, over the range of DMs in which they look like
/// one signal. A friends-of-friends algorithm would be simpler, but in strong RFI it chains the
/// whole frequency axis, pulsars included, into one cluster.
pub fn clusters(
    job: &Job,
    settings: &Sifting,
    peaks: &[Detection],
    cancel: &CancelFlag,
) -> Result<Vec<Cluster>, Cancelled> {
    let mut by_strength: Vec<usize> = (0..peaks.len()).collect();
    by_strength.sort_by(|&a, &b| stronger_first(&peaks[a], &peaks[b]));
    let mut free = FreeList::new(peaks.len());
    let mut found = Vec::new();
    let mut near = Vec::new();
    for seed in by_strength {
        if free.next_from(seed) != seed {
            continue;
        }
        if found.len() == MAX_CLUSTERS {
            break;
        }
        cancel.check()?;
        let best = peaks[seed];
        let radius = settings.radius.max(0.0) / job.shape(best.series).duration();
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
        let span = furthest_series(job, &best, below)..=furthest_series(job, &best, above);
        near.retain(|&index| span.contains(&peaks[index].series));
        near.iter().for_each(|&index| free.take(index));
        let members = near.iter().map(|&index| peaks[index]).collect();
        found.push(Cluster {
            best,
            members,
            harmonic_of: None,
            independent_of: None,
        });
    }
    Ok(found)
}

/// Orders peaks by decreasing S/N. A small acceleration may shift no sample at all and so give
/// exactly the same S/N as none, so among equal peaks the least accelerated comes first.
pub fn stronger_first(a: &Detection, b: &Detection) -> Ordering {
    (b.snr.total_cmp(&a.snr)).then(a.acc.abs().total_cmp(&b.acc.abs()))
}

/// The furthest series that belongs to the same signal as `best`. `outwards` gives the strongest
/// peak of each series, going away from `best` in one direction.
///
/// The signal ends at a gap of more than `SERIES_GAP` series. It also ends at a minimum of the S/N,
/// if beyond it the S/N rises steeply, or rises while the pulse becomes much narrower. Science 2
/// ends it at any clear rise, since it finds out later whether the two parts are one signal.
fn furthest_series<'a>(
    job: &Job,
    best: &'a Detection,
    outwards: impl Iterator<Item = &'a Detection>,
) -> usize {
    let (mut last, mut valley) = (best, best);
    for peak in outwards {
        if peak.series.abs_diff(last.series) > SERIES_GAP + 1 {
            break;
        }
        let sharpens = peak.ducy() < valley.ducy() / 2.5 && peak.snr > valley.snr + 3.0;
        let (factor, step) = match job.science {
            Science::One => (1.5, 5.0),
            Science::Two => (1.1, 1.0),
        };
        if sharpens || peak.snr > (factor * valley.snr).max(valley.snr + step) {
            return valley.series;
        }
        last = peak;
        if peak.snr < valley.snr {
            valley = peak;
        }
    }
    last.series
}

/// The indices of the peaks that are in no cluster yet.
///
/// A free index holds itself, and a taken one holds a later index at which to go on looking. Each
/// search shortens the chain that it follows, so skipping taken peaks costs almost nothing.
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
