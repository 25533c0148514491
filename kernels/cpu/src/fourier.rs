//! The integer Fourier transform of science 2, whose rounding `pulsefold_core` defines.
//!
//! The points are seen as a matrix, and a *strip* is [`LANES`] neighbouring columns. The first half
//! of the levels transforms each column, and leaves the matrix transposed. The second half
//! transforms the columns of that. So every butterfly works on whole vectors, a strip stays in
//! cache through half of the levels, and the output is in its natural order.

use fearless_simd::Level;

/// A real and an imaginary part.
pub type Complex = [i32; 2];
/// Points that go through a butterfly side by side.
pub const LANES: usize = 16;
/// One row of a strip.
pub type Points = [Complex; LANES];

/// The first half of the levels, for strip number `strip` of the matrix `input`. `out` receives the
/// strip's transformed columns one after another, and its length sets the matrix's rows.
pub fn first_half(
    level: Level,
    input: &[Points],
    strip: usize,
    twiddles: &[Complex],
    scratch: &mut Vec<Points>,
    out: &mut [Complex],
) {
    let rows = out.len() / LANES;
    scratch.clear();
    scratch.extend(input[strip..].iter().step_by(input.len() / rows));
    transform(level, scratch, |index| [twiddles[index]; LANES]);
    for first in (0..rows).step_by(LANES) {
        let tile: [&Points; LANES] = std::array::from_fn(|i| &scratch[reversed(first + i, rows)]);
        for (lane, column) in out.chunks_exact_mut(rows).enumerate() {
            for (point, row) in column[first..][..LANES].iter_mut().zip(tile) {
                *point = row[lane];
            }
        }
    }
}

/// The second half of the levels, in place. `rows` holds the same columns of each row of the
/// transposed matrix. That has `strips` strips, and these columns start with strip number `first`.
pub fn second_half(
    level: Level,
    rows: &mut [&mut [Points]],
    (first, strips): (usize, usize),
    twiddles: &[Complex],
    scratch: &mut Vec<Points>,
    pause: &dyn Fn(),
) {
    let (twiddles, _) = twiddles.as_chunks::<LANES>();
    for strip in 0..rows[0].len() {
        pause();
        scratch.clear();
        scratch.extend(rows.iter().map(|row| row[strip]));
        transform(level, scratch, |index| {
            twiddles[index * strips + first + strip]
        });
        for (index, row) in rows.iter_mut().enumerate() {
            row[strip] = scratch[reversed(index, scratch.len())];
        }
    }
}

/// `index` with its bits in the opposite order, among `count` indices, a power of two.
#[inline(always)]
fn reversed(index: usize, count: usize) -> usize {
    ((u64::from((index as u32).reverse_bits()) * count as u64) >> 32) as usize
}

/// Transforms each column of `strip` in place, and leaves its rows in bit-reversed order.
/// `twiddle` is given h + k for bin k of two transforms of h rows.
#[inline(always)]
fn transform(level: Level, strip: &mut [Points], twiddle: impl Fn(usize) -> Points) {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if let Some(avx2) = level.as_avx2() {
        return x86::transform(avx2, strip, twiddle);
    }
    let _ = level;
    each_level(strip, twiddle, butterflies);
}

#[inline(always)]
fn each_level(
    strip: &mut [Points],
    twiddle: impl Fn(usize) -> Points,
    butterflies: impl Fn(&mut Points, &mut Points, &Points),
) {
    let len = strip.len();
    for blocks in (0..len.trailing_zeros()).map(|level| 1 << level) {
        for (index, block) in strip.chunks_exact_mut(len / blocks).enumerate() {
            let w = twiddle(blocks + reversed(index, blocks));
            let (low, high) = block.split_at_mut(block.len() / 2);
            for (a, b) in low.iter_mut().zip(high) {
                butterflies(a, b, &w);
            }
        }
    }
}

#[inline(always)]
fn butterflies(low: &mut Points, high: &mut Points, twiddles: &Points) {
    let product = |x: i32, y: i32| i64::from(x).wrapping_mul(i64::from(y));
    for ((a, b), w) in low.iter_mut().zip(high).zip(twiddles) {
        let turned = [
            product(b[0], w[0]).wrapping_sub(product(b[1], w[1])),
            product(b[0], w[1]).wrapping_add(product(b[1], w[0])),
        ];
        for part in 0..2 {
            let sum = a[part].wrapping_add((turned[part] >> 31) as i32);
            let half = sum.wrapping_add(1) >> 1;
            (a[part], b[part]) = (half, a[part].wrapping_sub(half));
        }
    }
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x86 {
    #[cfg(target_arch = "x86")]
    use std::arch::x86::*;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;

    use super::{Points, each_level};

    fearless_simd::kernel!(
        /// A point fills one 64-bit lane, and `_mm256_mul_epi32` multiplies the lanes' low halves.
        pub fn transform(avx2: Avx2, strip: &mut [Points], twiddle: impl Fn(usize) -> Points) {
            let swap = |x: __m256i| _mm256_shuffle_epi32::<0b10_11_00_01>(x);
            each_level(strip, twiddle, |low, high, twiddles| {
                let vectors = bytemuck::cast::<Points, [__m256i; 4]>;
                let (mut a, mut b, w) = (vectors(*low), vectors(*high), vectors(*twiddles));
                for i in 0..4 {
                    let (b_im, w_im) = (swap(b[i]), swap(w[i]));
                    let re = _mm256_sub_epi64(
                        _mm256_mul_epi32(b[i], w[i]),
                        _mm256_mul_epi32(b_im, w_im),
                    );
                    let im = _mm256_add_epi64(
                        _mm256_mul_epi32(b[i], w_im),
                        _mm256_mul_epi32(b_im, w[i]),
                    );
                    let turned = _mm256_blend_epi32::<0b1010_1010>(
                        _mm256_srli_epi64::<31>(re),
                        _mm256_add_epi64(im, im),
                    );
                    let sum = _mm256_add_epi32(a[i], turned);
                    let half = _mm256_srai_epi32::<1>(_mm256_add_epi32(sum, _mm256_set1_epi32(1)));
                    (a[i], b[i]) = (half, _mm256_sub_epi32(a[i], half));
                }
                (*low, *high) = (bytemuck::cast(a), bytemuck::cast(b));
            });
        }
    );
}
