//! The integer factors that turn a boxcar sum into a score.

use super::conditioning::counts_per_sigma;
use super::range::{Downsampling, RangePlan, Transform};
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

    /// The factor that gives a boxcar of `width` bins in a profile of `bins` this `weight`.
    pub(in crate::plan) fn new(weight: f64, width: u32, bins: usize) -> Factor {
        let boxcar = libm::round(weight) as i32;
        Factor {
            boxcar,
            total: libm::round(f64::from(boxcar) * f64::from(width) / bins as f64) as i32,
        }
    }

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

/// The first transform's factor at each width, then the second's, and so on.
pub fn factors(plan: &RangePlan, map: MapDownsamplings) -> Vec<Factor> {
    let noises = Noise::of_each(plan, map);
    let mut factors = Vec::with_capacity(plan.transforms.len() * plan.widths.len());
    for transform in &plan.transforms {
        let noise = noises[transform.downsampling];
        factors.extend(plan.widths.iter().map(|&w| noise.factor(transform, w)));
    }
    factors
}

/// White noise of unit variance, once it has been downsampled.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The counts that stand for one standard deviation before downsampling.
    counts: f64,
    variance: f64,
    covariance: f64,
}

impl Noise {
    /// The noise of each downsampling of `plan`.
    pub fn of_each(plan: &RangePlan, map: MapDownsamplings) -> Vec<Noise> {
        let covariances = map(&plan.downsamplings, covariance);
        let noise = |(downsampling, covariance): (&Downsampling, f64)| Noise {
            counts: counts_per_sigma(plan.shape.nsamples),
            variance: downsampling.factor - 2.0 * covariance,
            covariance,
        };
        let each = plan.downsamplings.iter().zip(covariances);
        each.map(noise).collect()
    }

    /// The standard deviation of a sample, in counts.
    pub fn in_sample(self) -> f64 {
        self.counts * libm::sqrt(self.variance)
    }

    /// The standard deviation of a boxcar's sum less its share of the row's total, in counts.
    pub fn in_boxcar(self, transform: &Transform, width: u32) -> f64 {
        self.counts * libm::sqrt(self.boxcar_variance(transform, width))
    }

    fn boxcar_variance(self, transform: &Transform, width: u32) -> f64 {
        let (v, c, w) = (self.variance, self.covariance, f64::from(width));
        let (b, m) = (transform.bins as f64, transform.filled as f64);
        w * (b - w) / b * m * (v + 2.0 * c * (1.0 - b / (w * (b - w))))
    }

    /// The factor that gives 32-bit samples of this noise a score of unit variance.
    pub fn factor(self, transform: &Transform, width: u32) -> Factor {
        let scale = f64::from(SCORE_ONE) * f64::from(1 << Factor::SHIFT) / self.counts;
        let weight = scale / libm::sqrt(self.boxcar_variance(transform, width));
        Factor::new(weight, width, transform.bins)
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
