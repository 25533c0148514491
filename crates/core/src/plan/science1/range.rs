//! The downsamplings, transforms, trial periods and boxcar widths of one range of periods.

use std::ops::Range;

use crate::job::{FfaSearch, FindPeaks, SearchRange, Shape};

/// A downsampling of the series by a factor that need not be whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Downsampling {
    /// Samples of the series in one downsampled sample.
    pub factor: f64,
    /// `factor` with 32 fractional bits.
    pub step: u64,
    /// Seconds in a downsampled sample.
    pub tau: f64,
    /// Downsampled samples.
    pub len: usize,
}

/// One FFA transform: a downsampled series, cut into `rows` rows of `bins` bins and folded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transform {
    /// An index into the range's downsamplings.
    pub downsampling: usize,
    pub bins: usize,
    pub rows: usize,
    /// The leading rows that hold samples. Science 2 pads them with rows of zeros.
    pub filled: usize,
    /// Only this many leading rows are trial periods; the next transform covers the rest.
    pub scored: usize,
    /// The number of its first trial period in the range.
    pub first_row: usize,
    /// In science 2, the number of its first bundle in the range.
    pub first_bundle: usize,
    /// Operations in the range's earlier transforms.
    pub operations_before: f64,
}

impl Transform {
    /// Those of its rows that are among the range's trial periods `rows`, by its own numbering.
    pub fn rows_within(&self, rows: &Range<usize>) -> Range<usize> {
        let own = |row: usize| row.saturating_sub(self.first_row).min(self.scored);
        own(rows.start)..own(rows.end)
    }

    /// Its trial periods times its bins. Those that only padding adds are not counted.
    pub fn profile_bins(&self) -> f64 {
        (self.scored * self.bins) as f64 * self.filled as f64 / self.rows as f64
    }

    /// The additions and boxcars that it takes, with `widths` widths.
    fn operations(&self, widths: usize) -> f64 {
        let levels = self.rows.next_power_of_two().trailing_zeros();
        let folding = self.rows as u64 * u64::from(levels);
        (self.bins as u64 * (folding + self.scored as u64 * widths as u64)) as f64
    }
}

/// The runs of trial periods whose quartiles set the threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Segments {
    pub count: usize,
    /// Trial periods in each.
    pub rows: usize,
}

/// What one range of periods comes to for series of one shape.
#[derive(Clone, Debug, PartialEq)]
pub struct RangePlan {
    pub shape: Shape,
    pub search: FfaSearch,
    pub peaks: FindPeaks,
    /// The boxcar widths in bins, increasing.
    pub widths: Vec<u32>,
    pub downsamplings: Vec<Downsampling>,
    /// By increasing period. Each has a row to score.
    pub transforms: Vec<Transform>,
    /// Trial periods.
    pub rows: usize,
    /// `None` if there are too few segments to fit a threshold to.
    pub segments: Option<Segments>,
    /// In science 2, the bundles in a cell, of which only the best score can be a peak.
    pub cell: Option<usize>,
    pub operations: f64,
}

impl RangePlan {
    /// The plan of a checked range.
    pub fn new(range: &SearchRange, shape: Shape) -> RangePlan {
        let ffa = &range.ffa;
        let mut plan = RangePlan {
            shape,
            search: range.ffa,
            peaks: range.peaks,
            widths: widths(ffa).collect(),
            downsamplings: downsamplings(ffa, shape).collect(),
            transforms: Vec::new(),
            rows: 0,
            segments: None,
            cell: None,
            operations: 0.0,
        };
        for (index, downsampling) in plan.downsamplings.iter().enumerate() {
            // This is evaluated exactly as riptide does it. In any other order, rounding can change
            // the number of trial periods by one.
            let longest = ffa.period_max / downsampling.tau;
            for bins in ffa.bins_min..=ffa.bins_max.min(downsampling.len).min(longest as usize) {
                let (rows, b) = (downsampling.len / bins, bins as f64);
                let reach = b * (rows as f64 - 1.0) * (1.0 - b / longest.min(b + 1.0));
                let transform = Transform {
                    downsampling: index,
                    bins,
                    rows,
                    filled: rows,
                    first_bundle: 0,
                    scored: rows.min(libm::ceil(reach) as usize),
                    first_row: plan.rows,
                    operations_before: plan.operations,
                };
                if transform.scored > 0 {
                    plan.rows = plan.rows.saturating_add(transform.scored);
                    plan.operations += transform.operations(plan.widths.len());
                    plan.transforms.push(transform);
                }
            }
        }
        plan.segments = plan.cut_segments();
        plan
    }

    /// Cuts the trial periods into equal segments of about `segwidth` Fourier bins.
    fn cut_segments(&self) -> Option<Segments> {
        let span =
            self.frequency(0..self.rows.min(1))? - self.frequency(self.rows - 1..self.rows)?;
        let count = libm::ceil(span.abs() / (self.peaks.segwidth / self.shape.duration())) as usize;
        let rows = self.rows.checked_div(count)?;
        (count >= self.peaks.minseg && rows > 0).then_some(Segments { count, rows })
    }

    /// The median frequency of the trial periods `rows`, in Hz.
    pub fn frequency(&self, rows: Range<usize>) -> Option<f64> {
        let middle = [rows.len().checked_sub(1)? / 2, rows.len() / 2];
        let [low, high] = middle.map(|offset| 1.0 / self.period(rows.start + offset));
        Some((low + high) / 2.0)
    }

    /// The index of the transform that holds trial period `row`.
    pub fn transform_of(&self, row: usize) -> usize {
        self.transforms
            .partition_point(|t| t.first_row + t.scored <= row)
    }

    /// The indices of the transforms that hold the trial periods `rows`, which must not be empty.
    pub fn transforms_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.transform_of(rows.start)..self.transform_of(rows.end - 1) + 1
    }

    /// Trial period `row` in seconds.
    pub fn period(&self, row: usize) -> f64 {
        let transform = &self.transforms[self.transform_of(row)];
        self.period_in(transform, row - transform.first_row)
    }

    /// Every trial period in seconds, in order.
    pub fn periods(&self) -> impl Iterator<Item = f64> {
        (self.transforms.iter()).flat_map(|t| (0..t.scored).map(|row| self.period_in(t, row)))
    }

    /// The bins in the profile of each of those.
    pub fn foldbins(&self) -> impl Iterator<Item = u32> {
        (self.transforms.iter()).flat_map(|t| std::iter::repeat_n(t.bins as u32, t.scored))
    }

    /// The period of a `transform`'s own `row`.
    fn period_in(&self, transform: &Transform, row: usize) -> f64 {
        let bins = transform.bins as f64;
        let drift = row as f64 / (transform.rows as f64 - 1.0);
        self.downsamplings[transform.downsampling].tau * bins * bins / (bins - drift)
    }

    /// Operations that the trial periods before `row` cost. Grows with `row`.
    pub fn operations_before(&self, row: usize) -> f64 {
        let index = self.transform_of(row);
        let next = self.transforms.get(index + 1);
        let after = next.map_or(self.operations, |next| next.operations_before);
        self.transforms.get(index).map_or(self.operations, |t| {
            let share = (row - t.first_row) as f64 / t.scored as f64;
            t.operations_before + share * (after - t.operations_before)
        })
    }

    /// The bins in the widest boxcar.
    pub fn widest(&self) -> usize {
        self.widths[self.widths.len() - 1] as usize
    }

    /// Cuts `transforms` into runs whose downsampled series have at most `samples` samples
    /// together. A run has at least one such series, however long.
    pub fn runs_within(&self, transforms: Range<usize>, samples: usize) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        let (mut held, mut last) = (0, None);
        for index in transforms {
            let downsampling = self.transforms[index].downsampling;
            let more = if last == Some(downsampling) {
                0
            } else {
                self.downsamplings[downsampling].len
            };
            match runs.last_mut() {
                Some(run) if more == 0 || held + more <= samples => run.end = index + 1,
                _ => {
                    runs.push(index..index + 1);
                    held = 0;
                }
            }
            held += more;
            last = Some(downsampling);
        }
        runs
    }

    /// The indices of the downsamplings that `transforms` use.
    pub fn downsamplings_of(&self, transforms: &Range<usize>) -> Range<usize> {
        self.transforms[transforms.start].downsampling
            ..self.transforms[transforms.end - 1].downsampling + 1
    }
}

/// The boxcar widths: from 1 bin, each `wtsp` times the last or one more, up to `ducy_max` of the
/// fewest bins.
pub fn widths(ffa: &FfaSearch) -> impl Iterator<Item = u32> {
    let (wtsp, widest) = (
        ffa.wtsp,
        ((ffa.ducy_max * ffa.bins_min as f64) as u32).max(1),
    );
    std::iter::successors(Some(1_u32), move |&w| {
        Some(((wtsp * f64::from(w)) as u32).max(w + 1)).filter(|&next| next <= widest)
    })
}

/// The downsamplings of a range, as far as they leave enough samples for two rows.
pub fn downsamplings(ffa: &FfaSearch, shape: Shape) -> impl Iterator<Item = Downsampling> + use<> {
    let shortest = 2 * ffa.bins_min;
    let first = ffa.period_min / (shape.tsamp * ffa.bins_min as f64);
    let ratio = (ffa.bins_max as f64 + 1.0) / ffa.bins_min as f64;
    let count = libm::ceil(libm::log(ffa.period_max / ffa.period_min) / libm::log(ratio)) as usize;
    (0..count)
        .map(move |index| {
            let factor = (first * libm::pow(ratio, index as f64)).max(1.0);
            Downsampling {
                factor,
                step: libm::round(factor * 4_294_967_296.0) as u64,
                tau: factor * shape.tsamp,
                len: (shape.nsamples as f64 / factor) as usize,
            }
        })
        .take_while(move |downsampling| downsampling.len >= shortest)
}
