//! How a downsampled series becomes 16-bit samples that no fold can overflow.

use crate::plan::science1::Transform;

/// The noise in a finished bin, in counts, and the most that a finished bin can reach.
const SIGMA: f64 = 200.0;
const LIMIT: usize = 31_000;
/// The most values that add up to a finished bin. With more, each would have too few counts.
const MOST_TERMS: usize = 2900;
/// Values that are requantised later have at most this noise, which leaves four sigmas of room.
const FINE_SIGMA: f64 = 120.0;

/// Scales, rounds and clamps the samples of one downsampled series.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantiser {
    /// The scale, with [`Quantiser::SHIFT`] fractional bits.
    pub gain: i32,
    pub limit: i32,
    /// A series of very many rows is *deep*. It starts on a finer scale, and its blocks are
    /// requantised when they have [`Requantiser::ROWS`] rows, then the square of that, and so on.
    pub requantisers: Vec<Requantiser>,
}

/// Brings sums of many rows back to fewer counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requantiser {
    pub shift: u32,
    pub limit: i32,
}

impl Quantiser {
    pub const SHIFT: u32 = 24;

    /// For samples whose noise is `sigma` counts, and whose transform of the most rows is `first`.
    pub(super) fn new(sigma: f64, first: &Transform) -> Quantiser {
        let count = Quantiser::depth(first);
        let terms = first.filled.div_ceil(Requantiser::ROWS.pow(count as u32));
        let plain = SIGMA / libm::sqrt(first.filled as f64);
        let finer = match count {
            0 => 0,
            _ => libm::ilogb(FINE_SIGMA / plain),
        };
        // The noise of 64 rows is 2^3 times that of one, so a shift of 3 restores it. The last
        // requantiser takes out what is left of the finer scale.
        let inner = Requantiser {
            shift: 3,
            limit: (LIMIT / Requantiser::ROWS) as i32,
        };
        let mut requantisers = vec![inner; count];
        let limit = (LIMIT / terms) as i32;
        if let Some(last) = requantisers.last_mut() {
            let shift = finer as u32 - inner.shift * (count as u32 - 1);
            *last = Requantiser { shift, limit };
        }
        Quantiser {
            // An odd gain leaves no product exactly between two counts, so rounding has no bias.
            gain: libm::ldexp(plain / sigma, finer + Self::SHIFT as i32) as i32 | 1,
            limit: if count == 0 { limit } else { inner.limit },
            requantisers,
        }
    }

    /// The number of requantisers for a series whose transform of the most rows is `first`.
    pub fn depth(first: &Transform) -> usize {
        let terms =
            std::iter::successors(Some(first.filled), |n| Some(n.div_ceil(Requantiser::ROWS)));
        terms.take_while(|&terms| terms > MOST_TERMS).count()
    }

    /// The 16-bit sample that stands for a downsampled one.
    #[inline(always)]
    pub fn sample(&self, sample: i32) -> i16 {
        let product = i64::from(sample).wrapping_mul(i64::from(self.gain));
        let rounded = (product.wrapping_add(1 << (Self::SHIFT - 1)) >> Self::SHIFT) as i32;
        rounded.max(-self.limit).min(self.limit) as i16
    }

    /// The bits that all its requantisers together shift out.
    pub fn later_shift(&self) -> u32 {
        self.requantisers.iter().map(|one| one.shift).sum()
    }

    /// The counts in a finished bin for each count of a downsampled sample.
    pub(super) fn scale(&self) -> f64 {
        let bits = Self::SHIFT + self.later_shift();
        libm::ldexp(f64::from(self.gain), -(bits as i32))
    }

    /// The requantiser of blocks that have just reached `rows` rows, if they have one.
    pub fn at(&self, rows: usize) -> Option<Requantiser> {
        let sizes = (1..).map(|power| Requantiser::ROWS.pow(power));
        let mut all = self.requantisers.iter().zip(sizes);
        all.find_map(|(&one, size)| (size == rows).then_some(one))
    }
}

impl Requantiser {
    pub const ROWS: usize = 64;

    /// `value` shifted, with halves rounded to the even count, and clamped.
    pub fn apply(self, value: i32) -> i32 {
        let is_odd = value >> self.shift & 1;
        let rounded = (value + (1 << (self.shift - 1)) - 1 + is_odd) >> self.shift;
        rounded.clamp(-self.limit, self.limit)
    }
}
