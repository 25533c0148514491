//! The summary of a power spectrum that an engine gives the host.

use super::fourier::Complex;

/// The highest and the mean power of some bins, each as a 14-bit code.
///
/// A code is a small floating-point number: the count of the power's bits, then the 8 bits below
/// its leading one. An engine needs only shifts to make it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Level(u32);

impl Level {
    /// The level of one bin or of one group.
    #[inline(always)]
    pub fn of(bins: &[Complex]) -> Level {
        let (mut highest, mut sum) = (0, 0_u64);
        for &bin in bins {
            highest = squared(bin).max(highest);
            sum = sum.wrapping_add(squared(bin));
        }
        Level::new(highest, sum / bins.len() as u64)
    }

    /// The level of each of 32 groups. It pairs neighbours three times over, which vectorises, as a
    /// loop over each group's bins does not.
    #[inline(always)]
    pub fn of_groups(bins: &[Complex; 32 * Spectrum::GROUP]) -> [Level; 32] {
        #[inline(always)]
        fn pair<const N: usize>(highest: &[u64], sums: &[u64]) -> [[u64; N]; 2] {
            let mut paired = [[0; N]; 2];
            for i in 0..N {
                paired[0][i] = highest[2 * i].max(highest[2 * i + 1]);
                paired[1][i] = sums[2 * i].wrapping_add(sums[2 * i + 1]);
            }
            paired
        }
        let mut powers = [0; 32 * Spectrum::GROUP];
        for (power, &bin) in powers.iter_mut().zip(bins) {
            *power = squared(bin);
        }
        let [highest, sums] = pair::<128>(&powers, &powers);
        let [highest, sums] = pair::<64>(&highest, &sums);
        let [highest, sums] = pair::<32>(&highest, &sums);
        let mut levels = [Level(0); 32];
        for i in 0..32 {
            levels[i] = Level::new(highest[i], sums[i] / Spectrum::GROUP as u64);
        }
        levels
    }

    #[inline(always)]
    fn new(highest: u64, mean: u64) -> Level {
        Level(code(highest) << 16 | code(mean))
    }

    /// The highest power.
    pub fn highest(self) -> f32 {
        power(self.0 >> 16)
    }

    /// The mean power.
    pub fn mean(self) -> f32 {
        power(self.0)
    }
}

#[inline(always)]
fn squared(bin: Complex) -> u64 {
    let square = |part: i32| i64::from(part).wrapping_mul(i64::from(part)) as u64;
    square(bin[0]).wrapping_add(square(bin[1]))
}

#[inline(always)]
fn code(power: u64) -> u32 {
    let zeros = (power | 1).leading_zeros();
    (63 - zeros) << 8 | ((power << zeros) >> 55) as u32 & 0xFF
}

/// The middle of the powers that have `code`. It is finite and at least 1, whatever the bits.
fn power(code: u32) -> f32 {
    f32::from_bits(((code & 0x3FFF) + (127 << 8)) << 15 | 1 << 14)
}

/// A level for each *slot* of a spectrum: first each of the lowest [`Spectrum::FINE`] bins, and
/// then each group of [`Spectrum::GROUP`] bins from bin 0 on. Gains are given by slot too.
#[derive(Clone, Copy)]
pub struct Spectrum<'a>(pub &'a [Level]);

impl<'a> Spectrum<'a> {
    /// The lowest bins get a gain each, because red noise changes quickly among them.
    pub const FINE: usize = 256;
    /// Bins in a group.
    pub const GROUP: usize = 8;

    /// The slots in a spectrum of `bins`.
    pub fn slots(bins: usize) -> usize {
        Self::FINE + bins / Self::GROUP
    }

    /// The slot whose gain applies to `bin`.
    #[inline(always)]
    pub fn slot_of(bin: usize) -> usize {
        match bin < Self::FINE {
            true => bin,
            false => Self::FINE + bin / Self::GROUP,
        }
    }

    /// The level of each of the lowest bins.
    pub fn fine(self) -> &'a [Level] {
        &self.0[..Self::FINE]
    }

    /// The level of each group.
    pub fn groups(self) -> &'a [Level] {
        &self.0[Self::FINE..]
    }
}
