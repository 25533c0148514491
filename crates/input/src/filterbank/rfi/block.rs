//! One block of spectra in memory, and the statistics of its cells. A cell is one channel in one
//! block.

use std::ops::Range;

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::pages;

use super::scale::Scale;
use super::summer::{Summer, white_variance};
use crate::filterbank::plan::FilterbankPlan;

/// The bound on a value, in units of the noise. It keeps sums of squares from overflowing into a
/// NaN, whose bits differ between processors.
const LARGEST: f32 = 1e9;
/// The fewest sums whose variance is tested.
const FEWEST_SUMS: usize = 8;

/// The spectra of a block, in units of each channel's noise.
pub struct Block {
    /// The numbers of its stored samples.
    pub samples: Range<usize>,
    /// One spectrum after another, in the files' order of channels. A missing value has been
    /// replaced by its cell's mean, and a channel that is left out is 0.
    pub values: Vec<f32>,
    /// The mean of each cell.
    pub means: Vec<f32>,
    /// The share of each cell's samples that are not missing.
    pub present: Vec<f32>,
    /// The number of raw samples that were missing, or in a channel that is left out.
    pub missing: u64,
}

/// The variance of the sums of some number of neighbouring samples, over that number. It is 1 in
/// white noise.
pub struct Variances {
    /// One for each cell.
    pub cells: Vec<f32>,
    /// The degrees of freedom of each.
    pub freedom: usize,
}

/// What the cells of a block are judged by.
pub struct Moments {
    /// The variances for sums of 1, 4, 16 and so on.
    pub variances: Vec<Variances>,
    /// Half the mean square of each cell's first differences.
    pub differences: Vec<f32>,
    /// The same in the second loudest quarter of each cell, which one burst does not raise.
    pub second_loudest: Vec<f32>,
    /// The variance of each cell's white noise, which one pulse or step does not raise.
    pub white: Vec<f32>,
    /// For each window, the mean of each channel.
    pub windows: Vec<Vec<f32>>,
}

impl Block {
    /// Reads the stored samples `samples` into `values`, which may be the memory of an earlier
    /// block.
    #[inline(always)]
    pub fn read(
        plan: &FilterbankPlan,
        scale: &Scale,
        samples: Range<usize>,
        mut values: Vec<f32>,
        cancel: &CancelFlag,
    ) -> Result<Block> {
        let (nchans, length) = (scale.weights.len(), samples.len());
        pages::room(&mut values, nchans * length);
        values.truncate(nchans * length);
        let parts = scale.parts.as_deref();
        let mut summer = Summer::new(plan, parts, &scale.levels, samples.clone(), cancel);
        let (mut totals, mut counts) = (vec![0.0_f32; nchans], vec![0.0_f32; nchans]);
        let mut sums = vec![0.0; nchans];
        for row in values.chunks_exact_mut(nchans) {
            summer.next(&mut sums)?;
            let scaled = sums.iter().zip(&scale.weights);
            let cells = totals.iter_mut().zip(&mut counts);
            for ((x, (sum, weight)), (total, count)) in row.iter_mut().zip(scaled).zip(cells) {
                *x = (sum * weight).clamp(-LARGEST, LARGEST);
                *total += if x.is_nan() { 0.0 } else { *x };
                *count += if x.is_nan() { 0.0 } else { 1.0 };
            }
        }
        let mean = |(total, count): (&f32, &f32)| total / count.max(1.0);
        let means: Vec<f32> = totals.iter().zip(&counts).map(mean).collect();
        if counts.iter().any(|&count| count < length as f32) {
            for row in values.chunks_exact_mut(nchans) {
                for (x, &mean) in row.iter_mut().zip(&means) {
                    *x = if x.is_nan() { mean } else { *x };
                }
            }
        }
        Ok(Block {
            present: counts.iter().map(|count| count / length as f32).collect(),
            missing: summer.missing,
            samples,
            values,
            means,
        })
    }

    /// Measures the cells, and the windows of `window` samples.
    #[inline(always)]
    pub fn moments(&self, window: usize) -> Moments {
        let (nchans, length) = (self.means.len(), self.samples.len());
        let zeros = || vec![0.0_f32; nchans];
        // The longer last block is tested at the same widths as the others.
        let widths = std::iter::successors(Some(1), |width| Some(4 * width))
            .take_while(|width| FEWEST_SUMS * width <= 1 << length.ilog2());
        let widths: Vec<usize> = widths.collect();
        // `sums[i]` gathers four sums of width `widths[i]`.
        let mut sums = vec![zeros(); widths.len().max(1)];
        let mut squares = sums.clone();
        let mut quarters: [_; 4] = std::array::from_fn(|_| zeros());
        let mut windows = vec![zeros(); length.div_ceil(window)];
        let mut previous = &self.values[..nchans];
        for (sample, row) in self.values.chunks_exact(nchans).enumerate() {
            let cells = sums[0].iter_mut().zip(&mut squares[0]);
            for ((sum, square), (x, mean)) in cells.zip(row.iter().zip(&self.means)) {
                *sum += x - mean;
                *square += (x - mean) * (x - mean);
            }
            let quarter = quarters[4 * sample / length].iter_mut();
            let cells = quarter.zip(&mut windows[sample / window]);
            for ((square, total), (x, before)) in cells.zip(row.iter().zip(previous)) {
                *square += (x - before) * (x - before);
                *total += x;
            }
            previous = row;
            for level in 1..widths.len() {
                if !(sample + 1).is_multiple_of(widths[level]) {
                    break;
                }
                let (narrower, wider) = sums.split_at_mut(level);
                let cells = wider[0].iter_mut().zip(&mut squares[level]);
                for ((sum, square), part) in cells.zip(&mut narrower[level - 1]) {
                    *sum += *part;
                    *square += *part * *part;
                    *part = 0.0;
                }
            }
        }
        for (index, totals) in windows.iter_mut().enumerate() {
            let count = window.min(length - index * window) as f32;
            totals.iter_mut().for_each(|total| *total /= count);
        }
        // Values that were filled in add nothing to a square, so they do not count.
        let present = |channel: usize| self.present[channel].max(1.0 / length as f32);
        let variances = widths.iter().zip(&squares).map(|(width, squares)| {
            let freedom = length / width - 1;
            let variance = |c: usize| squares[c] / ((width * freedom) as f32 * present(c));
            Variances {
                cells: (0..nchans).map(variance).collect(),
                freedom,
            }
        });
        let of = |c: usize| {
            let scale = 2.0 / (length as f32 * present(c));
            [0, 1, 2, 3].map(|quarter| f64::from(quarters[quarter][c] * scale))
        };
        let difference = |c: usize| (of(c).iter().sum::<f64>() / 4.0) as f32;
        let second_loudest = |c: usize| {
            let mut quarters = of(c);
            quarters.sort_by(f64::total_cmp);
            quarters[2] as f32
        };
        let white = |c: usize| white_variance(of(c), length.div_ceil(4)) as f32;
        Moments {
            variances: variances.collect(),
            differences: (0..nchans).map(difference).collect(),
            second_loudest: (0..nchans).map(second_loudest).collect(),
            white: (0..nchans).map(white).collect(),
            windows,
        }
    }

    /// For each spectrum, the mean over the `kept` cells of how far they lie from their own means.
    #[inline(always)]
    pub fn common(&self, kept: &[bool]) -> Vec<f32> {
        let count = kept.iter().filter(|&&kept| kept).count().max(1) as f32;
        let weights: Vec<f32> = kept.iter().map(|&kept| f32::from(kept) / count).collect();
        let centre = weighted_sum(&self.means, &weights);
        let mut common = Vec::with_capacity(self.samples.len());
        for row in self.values.chunks_exact(kept.len()) {
            common.push(weighted_sum(row, &weights) - centre);
        }
        common
    }
}

/// The sum of `values` times `weights`, in a fixed order that vectorises.
#[inline(always)]
pub fn weighted_sum(values: &[f32], weights: &[f32]) -> f32 {
    let ((rows, rest), (row_weights, rest_weights)) =
        (values.as_chunks::<16>(), weights.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (row, weights) in rows.iter().zip(row_weights) {
        for ((lane, x), weight) in lanes.iter_mut().zip(row).zip(weights) {
            *lane += x * weight;
        }
    }
    let rest = rest.iter().zip(rest_weights).map(|(x, weight)| x * weight);
    lanes.into_iter().chain(rest).sum()
}
