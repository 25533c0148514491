//! The integer Fourier transform of science 2, whose rounding `pulsefold_core` defines.
//!
//! The points are seen as a matrix, and a *strip* is [`LANES`] neighbouring columns. The first half
//! of the levels transforms each column, and leaves the matrix transposed. The second half
//! transforms the columns of that. So every butterfly works on whole vectors, a strip stays in
//! cache through half of the levels, and the output is in its natural order.

use fearless_simd::{Level, dispatch};

use crate::{LINE, prefetch_far};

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
    scratch: &mut Vec<Complex>,
    out: &mut [Complex],
) {
    let rows = out.len() / LANES;
    let (strips, scratch) = (input.len() / rows, aligned(scratch, rows));
    gather(scratch, |row| &input[row * strips + strip]);
    transform(level, scratch, |index| [twiddles[index]; LANES]);
    dispatch!(level, _simd => {
        for first in (0..rows).step_by(LANES) {
            let tile: [&Points; LANES] = std::array::from_fn(|i| &scratch[reversed(first + i, rows)]);
            for (lane, column) in out.chunks_exact_mut(rows).enumerate() {
                column[first..][..LANES].copy_from_slice(&tile.map(|row| row[lane]));
            }
        }
    });
}

/// The second half of the levels, in place. `rows` holds the same columns of each row of the
/// transposed matrix. That has `strips` strips, and these columns start with strip number `first`.
pub fn second_half(
    level: Level,
    rows: &mut [&mut [Points]],
    (first, strips): (usize, usize),
    twiddles: &[Complex],
    scratch: &mut Vec<Complex>,
    pause: &dyn Fn(),
) {
    let (twiddles, _) = twiddles.as_chunks::<LANES>();
    let count = rows.len();
    let (scratch, own) = aligned(scratch, 2 * count).split_at_mut(count);
    for strip in 0..rows[0].len() {
        pause();
        gather(scratch, |row| &rows[row][strip]);
        gather(own, |index| &twiddles[index * strips + first + strip]);
        transform(level, scratch, |index| own[index]);
        for (index, row) in rows.iter_mut().enumerate() {
            row[strip] = scratch[reversed(index, count)];
        }
    }
}

/// `rows` rows of `scratch` that start on a cache line.
fn aligned(scratch: &mut Vec<Complex>, rows: usize) -> &mut [Points] {
    scratch.resize((rows + 1) * LANES, [0; 2]);
    let skip = scratch
        .as_ptr()
        .align_offset(size_of::<Points>())
        .min(LANES);
    &mut scratch[skip..].as_chunks_mut().0[..rows]
}

/// Copies rows that lie too far apart for the processor to foresee them.
#[inline(always)]
fn gather<'a>(out: &mut [Points], row: impl Fn(usize) -> &'a Points) {
    const AHEAD: usize = 16;
    let last = out.len() - 1;
    for (index, out) in out.iter_mut().enumerate() {
        let later = row((index + AHEAD).min(last)).as_flattened();
        [0, LINE, later.len() - 1]
            .into_iter()
            .for_each(|at| prefetch_far(&later[at]));
        *out = *row(index);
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
    match (level.as_avx512(), level.as_avx2()) {
        (Some(token), _) => return x86::transform_512(token, strip, twiddle),
        (_, Some(token)) => return x86::transform_256(token, strip, twiddle),
        _ => {}
    }
    let _ = level;
    each_level(strip, twiddle, butterflies);
}

/// Takes two levels in each pass, with `butterflies` on each part `V` of a row.
#[inline(always)]
fn each_level<V: bytemuck::Pod>(
    strip: &mut [Points],
    twiddle: impl Fn(usize) -> Points,
    butterflies: impl Fn(V, V, V) -> [V; 2],
) {
    let (len, size) = (strip.len(), size_of::<V>());
    let get = |row: &Points, at: usize| -> V {
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(row)[at..at + size])
    };
    let set = |row: &mut Points, at: usize, part: V| {
        bytemuck::bytes_of_mut(row)[at..at + size].copy_from_slice(bytemuck::bytes_of(&part));
    };
    let parts = || (0..size_of::<Points>() / size).map(|part| part * size);
    let mut blocks = 1;
    if len.trailing_zeros() % 2 == 1 {
        let (w, (low, high)) = (twiddle(1), strip.split_at_mut(len / 2));
        for (a, b) in low.iter_mut().zip(high) {
            for at in parts() {
                let [sum, rest] = butterflies(get(a, at), get(b, at), get(&w, at));
                set(a, at, sum);
                set(b, at, rest);
            }
        }
        blocks = 2;
    }
    while blocks < len {
        for (index, block) in strip.chunks_exact_mut(len / blocks).enumerate() {
            let bin = reversed(index, blocks);
            let w = [
                twiddle(blocks + bin),
                twiddle(2 * blocks + bin),
                twiddle(3 * blocks + bin),
            ];
            let (low, high) = block.split_at_mut(block.len() / 2);
            let ((a, b), (c, d)) = (
                low.split_at_mut(low.len() / 2),
                high.split_at_mut(high.len() / 2),
            );
            for ((a, b), (c, d)) in a.iter_mut().zip(b).zip(c.iter_mut().zip(d)) {
                for at in parts() {
                    let [first, third] = butterflies(get(a, at), get(c, at), get(&w[0], at));
                    let [second, fourth] = butterflies(get(b, at), get(d, at), get(&w[0], at));
                    let [first, second] = butterflies(first, second, get(&w[1], at));
                    let [third, fourth] = butterflies(third, fourth, get(&w[2], at));
                    set(a, at, first);
                    set(b, at, second);
                    set(c, at, third);
                    set(d, at, fourth);
                }
            }
        }
        blocks *= 4;
    }
}

#[inline(always)]
fn butterflies(mut low: Points, mut high: Points, twiddles: Points) -> [Points; 2] {
    let product = |x: i32, y: i32| i64::from(x).wrapping_mul(i64::from(y));
    for ((a, b), w) in low.iter_mut().zip(&mut high).zip(twiddles) {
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
    [low, high]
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
        pub fn transform_256(avx2: Avx2, strip: &mut [Points], twiddle: impl Fn(usize) -> Points) {
            let swap = |x: __m256i| _mm256_shuffle_epi32::<0b10_11_00_01>(x);
            each_level(strip, twiddle, |a, b, w| {
                let (b_im, w_im) = (swap(b), swap(w));
                let re = _mm256_sub_epi64(_mm256_mul_epi32(b, w), _mm256_mul_epi32(b_im, w_im));
                let im = _mm256_add_epi64(_mm256_mul_epi32(b, w_im), _mm256_mul_epi32(b_im, w));
                let (re, im) = (_mm256_srli_epi64::<31>(re), _mm256_add_epi64(im, im));
                let sum = _mm256_add_epi32(a, _mm256_blend_epi32::<0b1010_1010>(re, im));
                let half = _mm256_srai_epi32::<1>(_mm256_add_epi32(sum, _mm256_set1_epi32(1)));
                [half, _mm256_sub_epi32(a, half)]
            });
        }
    );

    fearless_simd::kernel!(
        /// The same with vectors twice as wide.
        pub fn transform_512(
            avx512: Avx512,
            strip: &mut [Points],
            twiddle: impl Fn(usize) -> Points,
        ) {
            let swap = |x: __m512i| _mm512_shuffle_epi32::<0b10_11_00_01>(x);
            each_level(strip, twiddle, |a, b, w| {
                let (b_im, w_im) = (swap(b), swap(w));
                let re = _mm512_sub_epi64(_mm512_mul_epi32(b, w), _mm512_mul_epi32(b_im, w_im));
                let im = _mm512_add_epi64(_mm512_mul_epi32(b, w_im), _mm512_mul_epi32(b_im, w));
                let (re, im) = (_mm512_srli_epi64::<31>(re), _mm512_add_epi64(im, im));
                let sum = _mm512_add_epi32(a, _mm512_mask_blend_epi32(0xAAAA, re, im));
                let half = _mm512_srai_epi32::<1>(_mm512_add_epi32(sum, _mm512_set1_epi32(1)));
                [half, _mm512_sub_epi32(a, half)]
            });
        }
    );
}
