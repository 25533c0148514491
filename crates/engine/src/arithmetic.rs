//! Small formulas that are part of the science version. `kernels/common.cl` repeats them for
//! devices.

use pulsefold_core::samples::SAMPLE_LIMIT;

/// The running sum at `position`, which has 32 fractional bits. `sum` has an entry for each edge
/// between samples, both ends included.
///
/// The rounding is dithered by a hash of the sum itself. With any fixed rule the rounding errors
/// repeat with the positions of the edges, and a fold of many thousand rows adds them up to a false
/// pulse.
#[inline(always)]
pub fn sum_at(sum: &[i32], position: u64) -> i32 {
    let index = (position >> 32) as usize;
    let Some(&[left, right]) = sum.get(index..index + 2) else {
        return sum[sum.len() - 1];
    };
    between(left, right, position as u32)
}

/// The running sum at `fraction` of the way from an edge to the next.
#[inline(always)]
pub fn between(left: i32, right: i32, fraction: u32) -> i32 {
    let dither = (left as u32).wrapping_mul(0x9E37_79B1);
    // The rise is signed, but an unsigned product is cheaper in vectors. `excess` corrects it.
    let rise = right.wrapping_sub(left);
    let part = u64::from(rise as u32) * u64::from(fraction) + u64::from(dither);
    let excess = if rise < 0 { fraction } else { 0 };
    left.wrapping_add(((part >> 32) as u32).wrapping_sub(excess) as i32)
}

/// What one score adds to a trial's digest. `width` is the index of the width, not its bins.
#[inline(always)]
pub fn digest(row: u32, width: u32, score: i32) -> u64 {
    let key = row
        .wrapping_mul(0x9E37_79B1)
        .wrapping_add((width + 1).wrapping_mul(0x85EB_CA77));
    let mut mixed = key ^ score as u32;
    mixed = (mixed ^ mixed >> 16).wrapping_mul(0x7FEB_352D);
    mixed = (mixed ^ mixed >> 15).wrapping_mul(0x846C_A68B);
    u64::from(mixed ^ mixed >> 16) * u64::from(key | 1)
}

/// The ranks at or just below the three quartiles of `len` values.
pub fn quartile_ranks(len: usize) -> [usize; 3] {
    [1, 2, 3].map(|quarter| quarter * (len - 1) / 4)
}

/// Turns a sum over channels into a sample. `shift` is `plan::dedispersed_shift`.
#[inline(always)]
pub fn dedispersed_sample(sum: u32, shift: u32) -> i32 {
    (sum << shift) as i32 - SAMPLE_LIMIT
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_rise_between_edges_is_signed(left: i32, right: i32, fraction: u32) {
            let dither = (left as u32).wrapping_mul(0x9E37_79B1);
            let part = i128::from(right.wrapping_sub(left)) * i128::from(fraction);
            let expected = left.wrapping_add(((part + i128::from(dither)) >> 32) as i32);
            prop_assert_eq!(between(left, right, fraction), expected);
        }
    }
}
