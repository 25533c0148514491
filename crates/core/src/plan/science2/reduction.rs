//! Reducing a series to the resolution that the search needs, and levelling its ends.

use crate::job::{SearchRange, Shape};

/// A reduced series is surveyed in at least this many blocks, if it has that many samples.
const BLOCKS: usize = 512;
/// The level at each end comes from two windows, each of this share of the blocks.
const END_WINDOWS: usize = 64;
/// No reduced sample is larger in magnitude.
const LIMIT: i32 = 1 << 28;

/// Sums runs of neighbouring samples. Samples after the last whole run are left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reduction {
    /// The samples in a run.
    pub factor: usize,
    /// The right shift that divides a run's sum by the least power of two that is no smaller than
    /// its length.
    pub shift: u32,
    /// The shape of the reduced series.
    pub shape: Shape,
    /// Reduced samples in each block that has an [`Extent`]. The last block may have fewer.
    pub block: usize,
}

/// The sum, the lowest and the highest of a block of reduced samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub sum: i64,
    pub low: i32,
    pub high: i32,
}

/// The straight line that joins the levels at the two ends of a series. The Fourier transform takes
/// a series for periodic, so a step between its ends would spread power over every frequency.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ramp {
    /// The level at the first sample and its rise with each, with 32 fractional bits.
    pub start: i64,
    pub slope: i64,
    /// The left shift that brings the series less the line up to at most 2^29.
    pub shift: u32,
}

impl Reduction {
    /// Fractional bits that a reduced sample has beyond those of a stored one.
    pub const EXTRA_BITS: u32 = 5;

    /// The reduction that leaves at least two samples in the shortest bin of `ranges`.
    pub fn new(ranges: &[SearchRange], shape: Shape) -> Reduction {
        let bins = ranges
            .iter()
            .map(|r| r.ffa.period_min / r.ffa.bins_min as f64);
        let wanted = bins.fold(f64::INFINITY, f64::min) / (2.0 * shape.tsamp);
        let factor = (wanted as usize).min(shape.nsamples / 2).max(1);
        let nsamples = shape.nsamples / factor;
        Reduction {
            factor,
            shift: factor.next_power_of_two().trailing_zeros(),
            shape: Shape {
                nsamples,
                tsamp: shape.tsamp * factor as f64,
            },
            block: (nsamples / BLOCKS).max(1),
        }
    }

    /// What is left to do for a series that has been reduced already: it changes no sample.
    pub fn done(self) -> Reduction {
        Reduction {
            factor: 1,
            shift: Self::EXTRA_BITS,
            ..self
        }
    }

    /// The reduced sample of a run whose samples add up to `sum`.
    #[inline(always)]
    pub fn sample(self, sum: i64) -> i32 {
        (sum << Self::EXTRA_BITS >> self.shift) as i32
    }

    /// Reduces `stored` into `out`. This is inlined so that its loops use the vector instructions
    /// that the caller chose.
    #[inline(always)]
    pub fn apply(self, stored: &[i32], out: &mut [i32]) {
        match self.factor {
            1 if self.shift > 0 => out.copy_from_slice(&stored[..out.len()]),
            1 => self.apply_short::<1>(stored, out),
            2 => self.apply_short::<2>(stored, out),
            3 => self.apply_short::<3>(stored, out),
            4 => self.apply_short::<4>(stored, out),
            5 => self.apply_short::<5>(stored, out),
            6 => self.apply_short::<6>(stored, out),
            _ => {
                for (reduced, run) in out.iter_mut().zip(stored.chunks_exact(self.factor)) {
                    let sum = run.iter().fold(0_i64, |sum, &x| sum.wrapping_add(x.into()));
                    *reduced = self.sample(sum);
                }
            }
        }
    }

    /// A short run loses no bit to the shift, and its sum fits in a word.
    #[inline(always)]
    fn apply_short<const FACTOR: usize>(self, stored: &[i32], out: &mut [i32]) {
        for (reduced, run) in out.iter_mut().zip(stored.as_chunks::<FACTOR>().0) {
            let sum = run.iter().copied().fold(0, i32::wrapping_add);
            *reduced = sum << (Self::EXTRA_BITS - self.shift);
        }
    }

    /// The number of blocks, with a last one that is not whole.
    pub fn blocks(self) -> usize {
        self.shape.nsamples.div_ceil(self.block)
    }

    /// The line for a series whose blocks have `extents`. Any extents give some line, so that a
    /// faulty device's do no harm before an audit finds them out.
    pub fn ramp(self, extents: &[Extent]) -> Ramp {
        let bounded = |value: Option<i32>| value.unwrap_or(0).clamp(-LIMIT, LIMIT);
        let low = bounded(extents.iter().map(|extent| extent.low).min());
        let high = bounded(extents.iter().map(|extent| extent.high).max()).max(low);
        let whole = self.shape.nsamples / self.block;
        let window = (whole / END_WINDOWS).max(1);
        // A median is not moved by a bright pulse that happens to lie near an end.
        let median = |first: usize| {
            let mut sums: Vec<i64> = extents[first..][..window].iter().map(|e| e.sum).collect();
            sums.sort_unstable();
            (sums[(window - 1) / 2] as f64 + sums[window / 2] as f64) / (2 * self.block) as f64
        };
        // The trend from the inner window to the outer one is carried on to the end of the series,
        // which lies `beyond` samples past the outer window.
        let level = |outer: f64, inner: f64, beyond: usize| {
            let reach = 0.5 + beyond as f64 / (window * self.block) as f64;
            (outer + (outer - inner) * reach).clamp(f64::from(low), f64::from(high))
        };
        let first = level(median(0), median(window), 0);
        let (outer, inner) = (median(whole - window), median(whole - 2 * window));
        let last = level(outer, inner, self.shape.nsamples % self.block);
        let fixed = |value: f64| libm::ldexp(value, 32) as i64;
        Ramp {
            start: fixed(first),
            slope: fixed((last - first) / self.shape.nsamples as f64),
            shift: 29 - high.abs_diff(low).next_power_of_two().trailing_zeros(),
        }
    }
}

impl Extent {
    /// The extent of a block with at least one sample.
    #[inline(always)]
    pub fn of(block: &[i32]) -> Extent {
        let (mut sum, mut low, mut high) = (0_i64, i32::MAX, i32::MIN);
        for &sample in block {
            sum = sum.wrapping_add(i64::from(sample));
            (low, high) = (low.min(sample), high.max(sample));
        }
        Extent { sum, low, high }
    }
}

impl Ramp {
    /// Reduced sample number `index` less the line, at full scale.
    #[inline(always)]
    pub fn remove(self, sample: i32, index: usize) -> i32 {
        let level = self
            .start
            .wrapping_add(self.slope.wrapping_mul(index as i64));
        sample.wrapping_sub((level >> 32) as i32) << self.shift
    }
}
