//! How many high scores a search of white noise gives.

use std::f64::consts::SQRT_2;

use pulsefold_core::plan::RangePlan;

/// The expected number of a range's scores above `smin`.
pub fn points(range: &RangePlan) -> f64 {
    let share = |&width: &u32| share_above(range, width, range.peaks.smin);
    let all = range.rows as f64 * range.widths.iter().map(share).sum::<f64>();
    range.cell.map_or(all, |_| all.min(cells(range) as f64))
}

/// The parts of cells in a range of science 2: a cell can lie in several transforms.
pub fn cells(range: &RangePlan) -> usize {
    let last = range.transforms.last();
    range.cell_of_bundle(last.map_or(0, |t| t.bundle_numbers().end)) + range.transforms.len()
}

/// The expected number of scores that also pass the threshold which follows the quartiles.
/// Neighbouring ones make one peak, so there are no more peaks than this.
pub fn peaks(range: &RangePlan) -> f64 {
    let share = |&width: &u32| {
        let fitted = range.segments.map_or(f64::MIN, |_| {
            let [low, median, high] = [0.75, 0.5, 0.25].map(|share| level(range, width, share));
            median + range.peaks.nstd * (high - low) / 1.349
        });
        share_above(range, width, range.peaks.smin.max(fitted))
    };
    range.rows as f64 * range.widths.iter().map(share).sum::<f64>()
}

/// The share of the scores at `width` that exceed `snr`.
///
/// A score is the best boxcar of all phases. Overlapping boxcars are correlated, so a stretch
/// of `width` bins counts as about `snr` squared independent ones (Pickands 1969).
fn share_above(range: &RangePlan, width: u32, snr: f64) -> f64 {
    let independent = ((1.0 + snr * snr) / f64::from(width)).min(1.0);
    let tail = libm::erfc(snr / SQRT_2) / 2.0;
    -libm::expm1(-(range.search.bins_max as f64) * independent * tail)
}

/// The S/N that `share` of the scores at `width` exceed, by bisection.
fn level(range: &RangePlan, width: u32, share: f64) -> f64 {
    let (mut low, mut high) = (0.0, 8.0);
    for _ in 0..12 {
        let middle = (low + high) / 2.0;
        match share_above(range, width, middle) > share {
            true => low = middle,
            false => high = middle,
        }
    }
    low
}
