//! The integer Fourier transform of a real series. `kernels/whiten.cl` repeats it for devices.
//!
//! Each two neighbouring samples make one complex *point*. The points go through a radix-2
//! transform that decimates in time, and [`untangle`] turns its output into the series' spectrum.
//! Every butterfly halves, so no magnitude ever grows, and every engine may order the butterflies
//! as it likes. The way back is the same two steps in the other order, on conjugates.

use std::f64::consts::PI;

/// A real and an imaginary part.
pub type Complex = [i32; 2];

/// Fractional bits in a twiddle.
pub const TWIDDLE_BITS: u32 = 31;
/// The fewest points in a transform.
pub const FEWEST_POINTS: usize = 256;

/// The points in the transform of a series of `nsamples`, which zeros pad to a power of two.
pub fn points_for(nsamples: usize) -> usize {
    (nsamples.next_power_of_two() / 2).max(FEWEST_POINTS)
}

/// `(a + w b) / 2`, rounded, and what that leaves of `a`, which is `(a - w b) / 2`.
#[inline(always)]
pub fn butterfly(a: Complex, b: Complex, w: Complex) -> [Complex; 2] {
    let product = |x: i32, y: i32| i64::from(x).wrapping_mul(i64::from(y));
    let re = product(b[0], w[0]).wrapping_sub(product(b[1], w[1]));
    let im = product(b[0], w[1]).wrapping_add(product(b[1], w[0]));
    let half = |x: i32, turned: i64| {
        let turned = (turned >> TWIDDLE_BITS) as i32;
        x.wrapping_add(turned).wrapping_add(1) >> 1
    };
    let low = [half(a[0], re), half(a[1], im)];
    [low, [a[0].wrapping_sub(low[0]), a[1].wrapping_sub(low[1])]]
}

/// Bin k of the spectrum, halved, from outputs k and n - k of a transform of n points. Output n is
/// output 0, and `w` is twiddle n + k.
#[inline(always)]
pub fn untangle(own: Complex, mirror: Complex, w: Complex) -> Complex {
    let even = [
        own[0].wrapping_add(mirror[0]),
        own[1].wrapping_sub(mirror[1]),
    ];
    let odd = [
        own[1].wrapping_add(mirror[1]),
        mirror[0].wrapping_sub(own[0]),
    ];
    butterfly([even[0] >> 1, even[1] >> 1], [odd[0] >> 1, odd[1] >> 1], w)[0]
}

/// The two conditioned samples that a point holds at the end of the way back. They are limited to
/// the range that normalising takes.
#[inline(always)]
pub fn samples(point: Complex) -> [i32; 2] {
    const LIMIT: i32 = 1 << 24;
    [
        point[0].clamp(-LIMIT, LIMIT),
        -point[1].clamp(-LIMIT, LIMIT),
    ]
}

/// The `2 points` twiddles of a transform. For a power of two h and k below it, twiddle h + k is
/// exp(-i pi k / h). It joins bin k of two transforms of h points.
///
/// No part reaches 1. A sum that lies exactly between two integers is therefore rounded by the sign
/// of `b`, and not always up, which would add a spike to the series.
pub fn twiddles(points: usize) -> Vec<Complex> {
    // Angles add, so two small tables replace millions of sines.
    const FINE: usize = 1 << 10;
    let turn = |k: usize| libm::sincos(-PI * k as f64 / points as f64);
    let fine: Vec<(f64, f64)> = (0..points.min(FINE)).map(turn).collect();
    let fixed = |x: f64| (x * f64::from(i32::MAX) + 0.5_f64.copysign(x)) as i32;
    let mut table = vec![[0, 0]; 2 * points];
    for (index, piece) in table[points..].chunks_mut(FINE).enumerate() {
        let (sin, cos) = turn(index * FINE);
        for (twiddle, &(s, c)) in piece.iter_mut().zip(&fine) {
            *twiddle = [fixed(cos * c - sin * s), fixed(sin * c + cos * s)];
        }
    }
    for half in (0..points.ilog2()).rev().map(|power| 1 << power) {
        let (own, finer) = table[half..].split_at_mut(half);
        for (twiddle, pair) in own.iter_mut().zip(finer.as_chunks::<2>().0) {
            *twiddle = pair[0];
        }
    }
    table
}
