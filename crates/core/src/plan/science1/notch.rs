//! The tables and butterflies of the integer Fourier filter that removes zapped frequencies.

use std::f64::consts::PI;

use crate::job::{Shape, ZapBand};

/// A Fourier transform of `len` points, and the frequencies to take out of the series. It works in
/// place, and leaves its output in bit-reversed order.
#[derive(Debug)]
pub struct Notch {
    /// A power of two; zeros pad the series to it.
    pub len: usize,
    /// Cosine and sine for the butterflies of each block, whatever its level.
    pub twiddles: Vec<[i32; 2]>,
    /// A bit for each output place, set if its frequency is zapped.
    pub mask: Vec<u32>,
}

impl Notch {
    /// Fractional bits in a twiddle.
    pub const ONE: u32 = 30;
    /// Bits by which samples are shifted up on the way in.
    pub const HEADROOM: u32 = 5;

    /// The filter for `bands`, each widened to at least one Fourier bin. `None` if no band is below
    /// the Nyquist frequency.
    pub fn new(bands: &[ZapBand], shape: Shape) -> Option<Notch> {
        let len = Notch::len_for(bands, shape)?;
        let bits = len.trailing_zeros();
        let mut mask = vec![0; len.div_ceil(32)];
        let bin = |hz: f64| libm::round(hz * len as f64 * shape.tsamp) as usize;
        let mut spans: Vec<(usize, usize)> = bands
            .iter()
            .map(|band| {
                let grow = (1.0 / shape.duration() - (band.high - band.low)).max(0.0) / 2.0;
                (bin(band.low - grow), bin(band.high + grow).min(len / 2))
            })
            .collect();
        spans.sort_unstable();
        let mut next = 0;
        for (low, high) in spans {
            for frequency in (low.max(next)..=high).flat_map(|k| [k, (len - k) % len]) {
                let place = ((frequency as u32).reverse_bits() >> (32 - bits)) as usize;
                mask[place / 32] |= 1 << (place % 32);
            }
            next = next.max(high + 1);
        }
        Some(Notch {
            len,
            twiddles: twiddles(len / 2),
            mask,
        })
    }

    /// The length of the transform, or `None` if no band is below the Nyquist frequency.
    pub fn len_for(bands: &[ZapBand], shape: Shape) -> Option<usize> {
        let audible = bands.iter().any(|band| band.low <= 0.5 / shape.tsamp);
        audible.then(|| shape.nsamples.next_power_of_two().max(2))
    }

    /// Whether the frequency at `place` in the output is zapped.
    pub fn is_zapped(&self, place: usize) -> bool {
        self.mask[place / 32] >> (place % 32) & 1 == 1
    }

    /// The forward butterfly: `(a + w b) / 2` and `(a - w b) / 2`, rounded.
    #[inline(always)]
    pub fn forward(a: [i32; 2], b: [i32; 2], w: [i32; 2]) -> [[i32; 2]; 2] {
        let [re, im] = multiply(b, w);
        let [x, y] = a.map(|part| (i64::from(part) + 1) << Self::ONE);
        let halve = |sum: i64| (sum >> (Self::ONE + 1)) as i32;
        [
            [halve(x + re), halve(y + im)],
            [halve(x - re), halve(y - im)],
        ]
    }

    /// Undoes `forward`.
    #[inline(always)]
    pub fn inverse(a: [i32; 2], b: [i32; 2], w: [i32; 2]) -> [[i32; 2]; 2] {
        let turned = multiply(
            [a[0].wrapping_sub(b[0]), a[1].wrapping_sub(b[1])],
            [w[0], -w[1]],
        );
        [
            [a[0].wrapping_add(b[0]), a[1].wrapping_add(b[1])],
            turned.map(|part| ((part + (1 << (Self::ONE - 1))) >> Self::ONE) as i32),
        ]
    }

    /// `sample` minus `zapped`, its part at the zapped frequencies as the inverse transform gave
    /// it.
    #[inline(always)]
    pub fn subtract(sample: i32, zapped: i32) -> i32 {
        let zapped = ((zapped >> (Self::HEADROOM - 1)) + 1) >> 1;
        (sample - zapped).clamp(-(1 << 24), 1 << 24)
    }
}

#[inline(always)]
fn multiply(a: [i32; 2], b: [i32; 2]) -> [i64; 2] {
    let ([p, q], [r, s]) = (a.map(i64::from), b.map(i64::from));
    [p * r - q * s, p * s + q * r]
}

/// The twiddles of `count` blocks. The angle of block k is half a circle times k's bits read as a
/// binary fraction, lowest bit first. The angles of k's high and low bits add, so two small tables
/// replace millions of sines.
fn twiddles(count: usize) -> Vec<[i32; 2]> {
    const LOW: usize = 1 << 12;
    let turn =
        |k: usize| libm::sincos(-PI * f64::from((k as u32).reverse_bits()) / 4_294_967_296.0);
    let low: Vec<(f64, f64)> = (0..count.min(LOW)).map(turn).collect();
    let fixed = |x: f64| (x * f64::from(1 << Notch::ONE) + 0.5_f64.copysign(x)) as i32;
    let mut table = Vec::with_capacity(count);
    for (sin, cos) in (0..count).step_by(LOW).map(turn) {
        table.extend(
            low.iter()
                .map(|&(s, c)| [fixed(cos * c - sin * s), fixed(sin * c + cos * s)]),
        );
    }
    table
}
