//! The integer factors that turn a boxcar sum into a score.

use std::ops::Deref;

use super::conditioning::counts_per_sigma;
use super::range::{Downsampling, RangePlan};
use crate::result::SCORE_ONE;

/// The weights of a boxcar's sum and of its profile's total in a score.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Factor {
    pub boxcar: i32,
    pub total: i32,
}

impl Factor {
    /// Fractional bits in each weight.
    pub const SHIFT: u32 = 24;
    /// No score is larger in magnitude.
    pub const LIMIT: i32 = (1 << 30) - 1;

    /// The score of a boxcar's sum, in a profile whose bins add up to `total`.
    #[inline(always)]
    pub fn score(self, boxcar: i32, total: i32) -> i32 {
        let weighed =
            i64::from(boxcar) * i64::from(self.boxcar) - i64::from(total) * i64::from(self.total);
        let limit = i64::from(Self::LIMIT);
        ((weighed + (1 << (Self::SHIFT - 1))) >> Self::SHIFT).clamp(-limit, limit) as i32
    }
}

/// Applies a slow function to each downsampling, and returns the values in order. This crate starts
/// no thread, so the caller decides whether the calls run side by side.
pub type MapDownsamplings<'a> = &'a dyn Fn(&[Downsampling], fn(&Downsampling) -> f64) -> Vec<f64>;

/// A range's plan with its factors. They are kept apart from the plan because working them out
/// takes a pass over the edges of every downsampled series.
#[derive(Debug)]
pub struct ScoredRange {
    plan: RangePlan,
    /// The first transform's factor at each width, then the second's, and so on.
    pub factors: Vec<Factor>,
}

impl ScoredRange {
    /// Works out the factors that give white noise a score of unit variance at every width.
    pub fn new(plan: RangePlan, map: MapDownsamplings) -> ScoredRange {
        let covariances = map(&plan.downsamplings, covariance);
        let scale = f64::from(SCORE_ONE) * f64::from(1 << Factor::SHIFT)
            / counts_per_sigma(plan.shape.nsamples);
        let mut factors = Vec::with_capacity(plan.transforms.len() * plan.widths.len());
        for transform in &plan.transforms {
            let c = covariances[transform.downsampling];
            let v = plan.downsamplings[transform.downsampling].factor - 2.0 * c;
            let (b, m) = (transform.bins as f64, transform.rows as f64);
            factors.extend(plan.widths.iter().map(|&width| {
                let w = f64::from(width);
                let variance = w * (b - w) / b * m * (v + 2.0 * c * (1.0 - b / (w * (b - w))));
                let boxcar = libm::round(scale / libm::sqrt(variance)) as i32;
                Factor {
                    boxcar,
                    total: libm::round(f64::from(boxcar) * w / b) as i32,
                }
            }));
        }
        ScoredRange { plan, factors }
    }

    /// The factors of one transform, by width.
    pub fn factors_of(&self, transform: usize) -> &[Factor] {
        &self.factors[transform * self.widths.len()..][..self.widths.len()]
    }

    /// `smin` as an integer score. Only higher scores can be peaks.
    pub fn floor(&self) -> i32 {
        libm::floor(self.peaks.smin * f64::from(SCORE_ONE)) as i32
    }
}

impl Deref for ScoredRange {
    type Target = RangePlan;

    fn deref(&self) -> &RangePlan {
        &self.plan
    }
}

/// The covariance of neighbouring downsampled samples of white noise. They share the sample that
/// their edge cuts at a fraction r, so it is the mean of r (1 - r) over the edges.
fn covariance(downsampling: &Downsampling) -> f64 {
    let product = |edge: u32| {
        let r = edge.wrapping_mul(downsampling.step as u32) >> 16;
        u64::from(r * (0x1_0000 - r))
    };
    let sum: u64 = (1..downsampling.len as u32 + 1).map(product).sum();
    sum as f64 / 4_294_967_296.0 / downsampling.len as f64
}
