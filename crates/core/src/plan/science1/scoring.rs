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

    #[inline(always)]
    pub fn score(self, boxcar: i32, total: i32) -> i32 {
        let weighed =
            i64::from(boxcar) * i64::from(self.boxcar) - i64::from(total) * i64::from(self.total);
        let limit = i64::from(Self::LIMIT);
        ((weighed + (1 << (Self::SHIFT - 1))) >> Self::SHIFT).clamp(-limit, limit) as i32
    }
}

/// Applies a slow function to each downsampling, and returns the values in order. This crate starts no
/// thread, so the caller decides whether the calls run side by side.
pub type MapDownsamplings<'a> = &'a dyn Fn(&[Downsampling], fn(&Downsampling) -> f64) -> Vec<f64>;

/// A range's plan with its factors, which take a pass over every downsampling's edges to work out.
#[derive(Debug)]
pub struct ScoredRange {
    plan: RangePlan,
    /// Transforms by widths.
    pub factors: Vec<Factor>,
}

impl ScoredRange {
    pub fn new(plan: RangePlan, map: MapDownsamplings) -> ScoredRange {
        let covariances = map(&plan.downsamplings, covariance);
        let unit = f64::from(SCORE_ONE) * f64::from(1 << Factor::SHIFT)
            / counts_per_sigma(plan.shape.nsamples);
        let mut factors = Vec::with_capacity(plan.transforms.len() * plan.widths.len());
        for transform in &plan.transforms {
            let c = covariances[transform.downsampling];
            let v = plan.downsamplings[transform.downsampling].factor - 2.0 * c;
            let (b, m) = (transform.bins as f64, transform.rows as f64);
            factors.extend(plan.widths.iter().map(|&width| {
                let w = f64::from(width);
                let variance = w * (b - w) / b * m * (v + 2.0 * c * (1.0 - b / (w * (b - w))));
                let boxcar = libm::round(unit / libm::sqrt(variance)) as i32;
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

    /// Only a score above this is above `smin`.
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

/// The covariance of neighbouring samples: the mean of r (1 - r) over the edges' fractions r.
fn covariance(downsampling: &Downsampling) -> f64 {
    let product = |edge: u32| {
        let r = edge.wrapping_mul(downsampling.step as u32) >> 16;
        u64::from(r * (0x1_0000 - r))
    };
    let sum: u64 = (1..downsampling.len as u32 + 1).map(product).sum();
    sum as f64 / 4_294_967_296.0 / downsampling.len as f64
}
