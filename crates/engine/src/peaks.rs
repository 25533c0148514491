//! Finding peaks among the scores above `smin`. Science 1 fits a threshold to the quartiles of all
//! scores, and science 2 compares neighbouring cells.

use std::ops::Range;

use pulsefold_core::plan::{RangePlan, Segments};
use pulsefold_core::result::{Peak, SCORE_ONE};

use crate::stages::{Point, Quartiles};

/// The peaks of one width of range number `range`, by increasing row. `quartiles` has an entry
/// for each of the plan's segments, if there are any points.
pub fn find(
    plan: &RangePlan,
    range: usize,
    width: u32,
    points: &[Point],
    quartiles: &[Quartiles],
) -> Vec<Peak> {
    if points.is_empty() {
        return Vec::new();
    }
    let threshold = plan
        .segments
        .map(|segments| Threshold::fit(plan, segments, quartiles));
    let mut above: Vec<(f64, Point)> = points
        .iter()
        .map(|&point| (1.0 / plan.period(point.0 as usize), point))
        .filter(|(frequency, Point(_, score))| {
            let snr = f64::from(*score) / f64::from(SCORE_ONE);
            threshold
                .as_ref()
                .is_none_or(|threshold| snr > threshold.at(*frequency))
        })
        .collect();
    above.sort_by(|a, b| b.0.total_cmp(&a.0));
    let radius = plan.peaks.clrad / plan.shape.duration();
    let mut peaks: Vec<Peak> = above
        .chunk_by(|a, b| a.0 - b.0 <= radius)
        .filter_map(|group| {
            group
                .iter()
                .map(|entry| entry.1)
                .min_by_key(|point| (-point.1, point.0))
        })
        .map(|point| peak(plan, range, width, point))
        .collect();
    peaks.sort_by_key(|peak| peak.row);
    peaks
}

/// The peaks in the cells `cells` of range number `range`. `best` has the width and the point of
/// each of those cells and of their two neighbours, by increasing row, as far as they are above
/// `smin`.
///
/// A peak is higher than the cell before it, and no lower than the cell after it.
pub fn among_cells(
    plan: &RangePlan,
    range: usize,
    cells: Range<usize>,
    best: &[(u32, Point)],
) -> Vec<Peak> {
    let cell_of = |point: Point| plan.cell_of(point.0 as usize);
    let is_peak = |&index: &usize| {
        let own = best[index].1;
        let neighbour = |other: usize| {
            let point = best.get(other).map(|entry| entry.1);
            point.filter(|&point| cell_of(point).abs_diff(cell_of(own)) == 1)
        };
        cells.contains(&cell_of(own))
            && neighbour(index.wrapping_sub(1)).is_none_or(|before| own.1 > before.1)
            && neighbour(index + 1).is_none_or(|after| own.1 >= after.1)
    };
    let peaks = (0..best.len()).filter(is_peak).map(|index| best[index]);
    peaks
        .map(|(width, point)| peak(plan, range, width, point))
        .collect()
}

/// The peak of range number `range` at a point of this `width`.
pub fn peak(plan: &RangePlan, range: usize, width: u32, Point(row, score): Point) -> Peak {
    Peak {
        range: range as u32,
        row,
        width,
        bins: plan.transforms[plan.transform_of(row as usize)].bins as u32,
        period: plan.period(row as usize),
        score,
        template: None,
    }
}

/// Keeps the `most` strongest peaks, in their order, and returns how many went. Of equal ones the
/// earlier stay.
pub fn keep_strongest(peaks: &mut Vec<Peak>, most: usize) -> u64 {
    let excess = peaks.len().saturating_sub(most);
    if excess > 0 {
        peaks.sort_by_key(|peak| (-peak.score, peak.range, peak.width, peak.row));
        peaks.truncate(most);
        peaks.sort_by_key(|peak| (peak.range, peak.width, peak.row));
    }
    excess as u64
}

/// A least-squares polynomial in log(frequency), as a sum of polynomials that are orthogonal over
/// the segments. That needs no matrix, and stays well conditioned at any degree.
struct Threshold {
    /// For each degree, its weight and the two numbers of the recurrence that gives the next.
    terms: Vec<[f64; 3]>,
}

impl Threshold {
    /// Fits the level `nstd` standard deviations above the median of each segment. For normal noise
    /// the interquartile range is 1.349 standard deviations.
    fn fit(plan: &RangePlan, segments: Segments, quartiles: &[Quartiles]) -> Threshold {
        let level = |quartiles: &Quartiles| {
            let [low, median, high] = [1, 2, 3].map(|quarter| {
                let [below, above] = quartiles[quarter - 1].map(f64::from);
                let fraction = (quarter * (segments.rows - 1) % 4) as f64 / 4.0;
                (below + (above - below) * fraction) / f64::from(SCORE_ONE)
            });
            median + plan.peaks.nstd * (high - low) / 1.349
        };
        let centres = (0..segments.count)
            .filter_map(|index| plan.frequency(index * segments.rows..(index + 1) * segments.rows));
        let x: Vec<f64> = centres.map(libm::log).collect();
        let y: Vec<f64> = quartiles.iter().map(level).collect();
        Threshold::through(&x, &y, plan.peaks.polydeg)
    }

    /// Fits the points `x`, `y`, with a lower degree if they are too few.
    fn through(x: &[f64], y: &[f64], degree: usize) -> Threshold {
        let (mut previous, mut current) = (vec![0.0; x.len()], vec![1.0; x.len()]);
        let mut previous_norm = 1.0;
        let mut terms = Vec::new();
        for _ in 0..=degree.min(x.len() - 1) {
            let dot = |other: &dyn Fn(usize) -> f64| {
                (0..x.len()).map(|i| current[i] * other(i)).sum::<f64>()
            };
            let norm = dot(&|i| current[i]);
            if norm <= 0.0 {
                break;
            }
            let (centre, ratio) = (dot(&|i| x[i] * current[i]) / norm, norm / previous_norm);
            terms.push([dot(&|i| y[i]) / norm, centre, ratio]);
            for i in 0..x.len() {
                previous[i] = (x[i] - centre) * current[i] - ratio * previous[i];
            }
            std::mem::swap(&mut previous, &mut current);
            previous_norm = norm;
        }
        Threshold { terms }
    }

    /// The threshold, as an S/N, at `frequency` in Hz.
    fn at(&self, frequency: f64) -> f64 {
        let x = libm::log(frequency);
        let (mut previous, mut current, mut sum) = (0.0, 1.0, 0.0);
        for &[weight, centre, ratio] in &self.terms {
            sum += weight * current;
            (previous, current) = (current, (x - centre) * current - ratio * previous);
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_recovers_a_polynomial() {
        let cubic = |x: f64| 7.0 - 0.5 * x + 0.25 * x * x + 0.01 * x * x * x;
        let x: Vec<f64> = (1..40).map(|i| libm::log(f64::from(i))).collect();
        let y: Vec<f64> = x.iter().map(|&x| cubic(x)).collect();
        for degree in 3..=8 {
            let fit = Threshold::through(&x, &y, degree);
            assert!((fit.at(2.5) - cubic(libm::log(2.5))).abs() < 1e-9);
        }
    }

    #[test]
    fn the_degree_drops_to_what_the_segments_allow() {
        assert_eq!(Threshold::through(&[0.3], &[8.5], 2).at(77.0), 8.5);
    }

    #[test]
    fn a_flood_is_cut_to_the_strongest_and_earliest() {
        let peak = |row, score| Peak {
            template: None,
            range: 0,
            row,
            width: 1,
            bins: 9,
            period: 1.0,
            score,
        };
        let mut peaks = vec![peak(0, 5), peak(1, 7), peak(2, 5), peak(3, 9), peak(4, 1)];
        assert_eq!(keep_strongest(&mut peaks, 3), 2);
        assert_eq!(peaks, [peak(0, 5), peak(1, 7), peak(3, 9)]);
    }
}
