//! The screen, which picks the few bundles that are scored, and the factors of their scores.

use super::quantiser::Quantiser;
use crate::plan::science1::{Factor, MapDownsamplings, Noise, RangePlan};
use crate::result::SCORE_ONE;

/// A bundle passes at this share of the lowest S/N that is kept. The rest allows for the rows and
/// the widths that the screen leaves out.
const SHARE: f64 = 0.8;

/// The tables of a range of science 2, besides its factors.
#[derive(Debug)]
pub struct Screen {
    /// One for each downsampling.
    pub quantisers: Vec<Quantiser>,
    /// For each transform and then each width, how far a boxcar must rise above the mean to pass.
    pub levels: Vec<i32>,
    noises: Vec<Noise>,
}

impl Screen {
    /// Fractional bits in the mean of a profile's bins.
    pub const MEAN_BITS: u32 = 8;
    /// A score of 16-bit samples lacks this many of a score's fractional bits.
    pub const COARSER: u32 = 4;

    /// The factors of `plan`, laid out like the levels, and its screen.
    pub(in crate::plan) fn new(plan: &RangePlan, map: MapDownsamplings) -> (Vec<Factor>, Screen) {
        let mut screen = Screen {
            quantisers: Vec::new(),
            levels: Vec::new(),
            noises: Noise::of_each(plan, map),
        };
        let unit = libm::ldexp(
            f64::from(SCORE_ONE >> Screen::COARSER),
            Factor::SHIFT as i32,
        );
        let mut factors = Vec::new();
        for transform in &plan.transforms {
            let noise = screen.noises[transform.downsampling];
            if transform.downsampling == screen.quantisers.len() {
                let quantiser = Quantiser::new(noise.in_sample(), transform);
                screen.quantisers.push(quantiser);
            }
            let scale = screen.quantisers[transform.downsampling].scale();
            let widths = plan.widths_of(transform);
            // A width that this transform lacks repeats its last one, to keep the tables square.
            for index in 0..plan.widths.len() {
                let width = widths[index.min(widths.len() - 1)];
                let sigma = scale * noise.in_boxcar(transform, width);
                factors.push(Factor::new(unit / sigma, width, transform.bins));
                let level = libm::ceil(SHARE * plan.peaks.smin * sigma) as i32;
                screen.levels.push(level.min(1 << 29));
            }
        }
        (factors, screen)
    }

    /// Whether the screen tries `width` on the row with this `index` in a bundle of `rows`. It tries
    /// 1 on every row, and the other powers of two on the middle row.
    pub fn tries(width: u32, index: usize, rows: usize) -> bool {
        width == 1 || (width.is_power_of_two() && index == rows / 2)
    }

    /// The mean of a finished bin, in a transform of `bins` bins whose samples add up to `total`.
    pub fn mean(quantiser: &Quantiser, bins: usize, total: i64) -> i32 {
        let mean = ((total << Self::MEAN_BITS) / bins as i64) >> quantiser.later_shift();
        mean.clamp(-1 << 23, 1 << 23) as i32
    }

    /// The sum at which a boxcar of `width` passes, if it must rise `level` above the `mean`.
    pub fn threshold(level: i32, width: u32, mean: i32) -> i32 {
        level + ((i64::from(width) * i64::from(mean)) >> Self::MEAN_BITS) as i32
    }

    /// The factors with which transform number `index` of `plan` is scored in 32 bits.
    pub fn wide_factors(&self, plan: &RangePlan, index: usize) -> Vec<Factor> {
        let transform = &plan.transforms[index];
        let noise = self.noises[transform.downsampling];
        let widths = plan.widths_of(transform).iter();
        widths.map(|&w| noise.factor(transform, w)).collect()
    }
}
