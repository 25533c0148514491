//! The loops of the search for single pulses. `kernels/pulses.cl` has the same for devices.

use fearless_simd::{Level, dispatch};

/// The values in a cell.
pub const CELL: usize = 64;
/// Sums that stay in registers while the rows are added to them.
const RUN: usize = 128;

/// Makes each of `out` from `factor` consecutive `bytes`: their sum, times `gain`, plus `offset`,
/// over 2^16.
pub fn coarsen(
    level: Level,
    bytes: &[u8],
    factor: usize,
    (gain, offset): (i32, i32),
    out: &mut [u8],
) {
    #[inline(always)]
    fn each(sums: impl Iterator<Item = i32>, gain: i32, offset: i32, out: &mut [u8]) {
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = (sum.wrapping_mul(gain).wrapping_add(offset) >> 16).clamp(0, 255) as u8;
        }
    }
    #[inline(always)]
    fn total(bytes: &[u8]) -> i32 {
        bytes.iter().map(|&byte| i32::from(byte)).sum()
    }
    dispatch!(level, _simd => match factor {
        2 => each(bytes.as_chunks::<2>().0.iter().map(|run| total(run)), gain, offset, out),
        4 => each(bytes.as_chunks::<4>().0.iter().map(|run| total(run)), gain, offset, out),
        8 => each(bytes.as_chunks::<8>().0.iter().map(|run| total(run)), gain, offset, out),
        32 => each(bytes.as_chunks::<32>().0.iter().map(|run| total(run)), gain, offset, out),
        _ => each(bytes.chunks_exact(factor).map(total), gain, offset, out),
    })
}

/// Fills `out` with the sum of up to 256 `rows`. Its length is a multiple of 128.
pub fn add_channels(level: Level, rows: &[&[u8]], out: &mut [u16]) {
    dispatch!(level, _simd => {
        for (index, out) in out.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
            let mut sums = [0_u16; RUN];
            for row in rows {
                for (sum, &byte) in sums.iter_mut().zip(&row[index * RUN..][..RUN]) {
                    *sum = sum.wrapping_add(u16::from(byte));
                }
            }
            *out = sums;
        }
    })
}

/// Fills `out` with the sum of `rows`, times 2^`shift` over 16. Any `together` of the rows add up
/// within 16 bits. The length of `out` is a multiple of [`CELL`].
pub fn add_subbands(level: Level, rows: &[&[u16]], together: usize, shift: u32, out: &mut [i32]) {
    dispatch!(level, _simd => {
        for (index, out) in out.as_chunks_mut::<CELL>().0.iter_mut().enumerate() {
            let mut sums = [0_u32; CELL];
            for some in rows.chunks(together) {
                let mut narrow = [0_u16; CELL];
                for row in some {
                    for (sum, &value) in narrow.iter_mut().zip(&row[index * CELL..][..CELL]) {
                        *sum = sum.wrapping_add(value);
                    }
                }
                for (sum, value) in sums.iter_mut().zip(narrow) {
                    *sum = sum.wrapping_add(u32::from(value));
                }
            }
            for (out, sum) in out.iter_mut().zip(sums) {
                *out = (sum.wrapping_shl(shift) >> 4) as i32;
            }
        }
    })
}

/// Fills `sums` with the running sum of `values` from 0 on, which wraps, and `halves` with the means
/// of their pairs.
pub fn sum_and_halve(level: Level, values: &[i32], sums: &mut [i32], halves: &mut [i32]) {
    let mut sum = 0_i32;
    sums[0] = 0;
    for (out, &[first, second]) in
        (sums[1..].as_chunks_mut().0.iter_mut()).zip(values.as_chunks().0)
    {
        *out = [
            sum.wrapping_add(first),
            sum.wrapping_add(first.wrapping_add(second)),
        ];
        sum = out[1];
    }
    dispatch!(level, _simd => {
        for (half, [first, second]) in halves.iter_mut().zip(values.as_chunks().0) {
            *half = first.wrapping_add(*second) >> 1;
        }
    })
}

/// Fills `out` with the median of each run of nine `values`.
pub fn medians_of_nine(level: Level, values: &[i32], out: &mut [i32]) {
    #[inline(always)]
    fn sorted([a, b, c]: [i32; 3]) -> [i32; 3] {
        let (low, high) = (a.min(b), a.max(b));
        [low.min(c), low.max(high.min(c)), high.max(c)]
    }
    dispatch!(level, _simd => {
        let values = &values[..out.len() + 8];
        for (at, out) in out.iter_mut().enumerate() {
            let three = |from: usize| sorted([values[at + from], values[at + from + 1], values[at + from + 2]]);
            let (a, b, c) = (three(0), three(3), three(6));
            let (low, high) = (a[0].max(b[0]).max(c[0]), a[2].min(b[2]).min(c[2]));
            *out = sorted([low, sorted([a[1], b[1], c[1]])[1], high])[1];
        }
    })
}

/// Runs the boxcars of `widths` over one cell for each of `baselines`, which are sums over a cell.
/// `sums` is a running sum that starts at the first cell.
///
/// For each width and then each cell, `best` gets the highest boxcar times [`CELL`] plus its start,
/// and `spreads` the sum of the boxcars without their signs.
pub fn boxcars(
    level: Level,
    sums: &[i32],
    baselines: &[i32],
    widths: &[usize],
    best: &mut [i32],
    spreads: &mut [i32],
) {
    dispatch!(level, _simd => {
        for (cell, &baseline) in baselines.iter().enumerate() {
            let lefts = &sums[cell * CELL..][..CELL];
            for (index, &width) in widths.iter().enumerate() {
                let rights = &sums[cell * CELL + width..][..CELL];
                let offset = baseline.wrapping_mul(width as i32) >> CELL.ilog2();
                let (mut highest, mut spread) = (i32::MIN, 0_i32);
                for (start, (right, left)) in rights.iter().zip(lefts).enumerate() {
                    let boxcar = right.wrapping_sub(*left).wrapping_sub(offset);
                    highest = highest.max(boxcar << CELL.ilog2() | start as i32);
                    spread = spread.wrapping_add(boxcar.wrapping_abs());
                }
                let at = index * baselines.len() + cell;
                (best[at], spreads[at]) = (highest, spread);
            }
        }
    })
}

/// The sum and the number of those `spreads` that are at most `limit`.
pub fn sum_up_to(level: Level, spreads: &[i32], limit: i32) -> (u64, u32) {
    dispatch!(level, _simd => {
        let (mut sum, mut count) = (0_u64, 0_u32);
        for &spread in spreads {
            sum = sum.wrapping_add(u64::from(if spread <= limit { spread as u32 } else { 0 }));
            count = count.wrapping_add(u32::from(spread <= limit));
        }
        (sum, count)
    })
}

/// Raises each of `keys` to the key of its cell's `best` boxcar. That has the S/N, then `index` in 4
/// bits, and then the boxcar's start. The S/N is the boxcar times a factor over 2^24, but at most
/// `limit`. Each of `factors` serves `each` cells.
pub fn raise_keys(
    level: Level,
    best: &[i32],
    (factors, each): (&[u32], usize),
    limit: i32,
    index: usize,
    keys: &mut [i32],
) {
    dispatch!(level, _simd => {
        for ((keys, best), &factor) in keys.chunks_mut(each).zip(best.chunks(each)).zip(factors) {
            for (key, &best) in keys.iter_mut().zip(best) {
                let boxcar = (best >> CELL.ilog2()).max(0) as u32;
                let snr = (u64::from(boxcar).wrapping_mul(u64::from(factor)) >> 24).min(limit as u64);
                let own = (snr as i32) << 10 | (index as i32) << 6 | best & (CELL as i32 - 1);
                *key = (*key).max(own);
            }
        }
    })
}
