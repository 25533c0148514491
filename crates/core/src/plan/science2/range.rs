//! The transforms of one range of periods, on the padded tree.
//!
//! A transform's rows are padded with zeros to a power of two times 4 to 7, so that its tree
//! factors like that of an FFT. The rows that its last step makes together are a *bundle*.

use std::ops::{Range, RangeInclusive};

use crate::job::{FfaSearch, SearchRange, Shape};
use crate::plan::science1::{self, Downsampling, RangePlan, Transform};

/// The most rows in a bundle. Seven rows of 1040 bins fit in 32 KiB of local memory.
pub const BUNDLE_ROWS: usize = 7;
/// A cell has one bundle for this many bins, which makes it about an eighth of a Fourier bin.
const BINS_FOR_A_BUNDLE: usize = 40;
/// The most cells in a range. An engine hands over one score for each, so this bounds its work.
const MOST_CELLS: usize = 1 << 15;

/// The plan of a checked range, for a series that has already been reduced to `shape`. No bin
/// is shorter than `coarseness` of its samples.
pub fn range_plan(range: &SearchRange, shape: Shape, coarseness: usize) -> RangePlan {
    let ffa = &range.ffa;
    let widths = (0..).flat_map(|power| [2 << power, 3 << power]);
    let widths = [1].into_iter().chain(widths);
    let mut plan = RangePlan {
        shape,
        search: range.ffa,
        peaks: range.peaks,
        widths: Vec::from_iter(widths.take_while(|&w| w <= widest(ffa, ffa.bins_min))),
        downsamplings: Vec::new(),
        transforms: Vec::new(),
        rows: 0,
        segments: None,
        cell: None,
        operations: 0.0,
    };
    for (downsampling, bins) in downsamplings(ffa, shape, coarseness) {
        let longest = ffa.period_max / downsampling.tau;
        let most = (*bins.end()).min(downsampling.len / 2);
        // A downsampled series is quantised for its fewest bins, so it serves under twice as many.
        let mut fewest = 0;
        for bins in *bins.start()..=most.min(longest as usize) {
            let (filled, b) = (downsampling.len / bins, bins as f64);
            let bundles = filled.div_ceil(BUNDLE_ROWS).next_power_of_two();
            let rows = filled.next_multiple_of(bundles);
            let reach = b * (rows as f64 - 1.0) * (1.0 - b / longest.min(b + 1.0));
            if reach <= 0.0 {
                continue;
            }
            if bins >= 2 * fewest {
                plan.downsamplings.push(downsampling);
                fewest = bins;
            }
            let transform = Transform {
                downsampling: plan.downsamplings.len() - 1,
                bins,
                rows,
                filled,
                scored: rows.min(libm::ceil(reach) as usize),
                first_row: plan.rows,
                first_bundle: plan.transforms.last().map_or(0, |t| t.bundle_numbers().end),
                operations_before: plan.operations,
            };
            // A 16-bit addition counts as half an operation, and the screen as two more levels.
            plan.operations += (rows * bins) as f64 * f64::from(rows.ilog2() + 3) / 2.0;
            plan.rows = plan.rows.saturating_add(transform.scored);
            plan.transforms.push(transform);
        }
    }
    let bundles = plan.transforms.last().map_or(0, |t| t.bundle_numbers().end);
    let cell = (ffa.bins_min / BINS_FOR_A_BUNDLE).max(bundles.div_ceil(MOST_CELLS));
    plan.cell = Some(cell.max(1));
    plan
}

/// The downsamplings of a range, each with the bins that it is folded into. Where the samples are
/// too coarse for `bins_min` bins, a profile has as many bins as samples.
fn downsamplings(
    ffa: &FfaSearch,
    shape: Shape,
    coarseness: usize,
) -> impl Iterator<Item = (Downsampling, RangeInclusive<usize>)> {
    let finest = Downsampling {
        factor: coarseness as f64,
        step: (coarseness as u64) << 32,
        tau: shape.tsamp * coarseness as f64,
        len: shape.nsamples / coarseness,
    };
    let held = (ffa.period_min / finest.tau * (1.0 + 1e-9)) as usize;
    let resolved = FfaSearch {
        period_min: ffa.period_min.max(ffa.bins_min as f64 * finest.tau),
        ..*ffa
    };
    let bins = ffa.bins_min..=ffa.bins_max;
    let usual = science1::downsamplings(&resolved, shape).map(move |one| (one, bins.clone()));
    let coarse = (finest, held.max(2)..=ffa.bins_min - 1);
    [coarse].into_iter().chain(usual)
}

/// The widest boxcar for profiles of `bins` bins. One of over half a turn would find a dip.
fn widest(ffa: &FfaSearch, bins: usize) -> u32 {
    ((ffa.ducy_max.min(0.5) * bins as f64) as u32).max(1)
}

/// What only a transform of science 2 has.
impl Transform {
    /// The number of its bundles, which is a power of two.
    pub fn bundles(&self) -> usize {
        self.filled.div_ceil(BUNDLE_ROWS).next_power_of_two()
    }

    /// The rows in each of its bundles.
    pub fn bundle_rows(&self) -> usize {
        self.rows / self.bundles()
    }

    /// The numbers of its bundles in the range.
    pub fn bundle_numbers(&self) -> Range<usize> {
        self.first_bundle..self.first_bundle + self.bundles()
    }
}

/// What only a range of science 2 has.
impl RangePlan {
    /// The boxcar widths of `transform`, which are the first of the range's.
    pub fn widths_of(&self, transform: &Transform) -> &[u32] {
        let widest = widest(&self.search, transform.bins);
        &self.widths[..self.widths.partition_point(|&width| width <= widest)]
    }

    /// The number of the cell that holds the range's bundle number `bundle`.
    pub fn cell_of_bundle(&self, bundle: usize) -> usize {
        bundle / self.cell.unwrap_or(1)
    }

    /// The number of the cell that holds trial period `row`.
    pub fn cell_of(&self, row: usize) -> usize {
        let transform = &self.transforms[self.transform_of(row)];
        let own = (row - transform.first_row) / transform.bundle_rows();
        self.cell_of_bundle(transform.first_bundle + own)
    }
}
