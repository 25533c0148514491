//! Removing the zapped frequencies with an integer Fourier filter.

use pulsefold_core::plan::Notch;
use rayon::prelude::*;

use super::context::Context;
use super::isa::vectorised;

type Complex = [i32; 2];

/// A block of this many points is filtered whole while it is in cache.
const SMALL: usize = 1 << 12;

/// Isolates the zapped frequencies of `series`, and subtracts them from it.
pub fn zap(context: Context, series: &mut [i32], notch: &Notch) {
    let mut points = vec![[0, 0]; notch.len];
    points
        .par_iter_mut()
        .zip(&*series)
        .for_each(|(point, sample)| point[0] = sample << Notch::HEADROOM);
    filter(context, notch, &mut points, 0);
    series
        .par_iter_mut()
        .zip(points)
        .for_each(|(sample, [zapped, _])| *sample = Notch::subtract(*sample, zapped));
}

/// Filters `points`, which are block number `block` among the blocks of their size: transforms
/// them, keeps only the zapped frequencies, and transforms them back.
fn filter(context: Context, notch: &Notch, points: &mut [Complex], block: usize) {
    let (len, first) = (points.len(), block * points.len());
    if len <= SMALL {
        (context.pause)();
        return vectorised!(context, filter_small(notch, points, first));
    }
    let twiddle = notch.twiddles[block];
    let (low, high) = points.split_at_mut(len / 2);
    low.par_chunks_mut(SMALL)
        .zip(high.par_chunks_mut(SMALL))
        .for_each(|(low, high)| {
            (context.pause)();
            vectorised!(context, butterflies::<true>(low, high, twiddle));
        });
    rayon::join(
        || filter(context, notch, low, 2 * block),
        || filter(context, notch, high, 2 * block + 1),
    );
    low.par_chunks_mut(SMALL)
        .zip(high.par_chunks_mut(SMALL))
        .for_each(|(low, high)| {
            (context.pause)();
            vectorised!(context, butterflies::<false>(low, high, twiddle));
        });
}

/// The same on one thread, for a block that starts at point number `first`.
#[inline(always)]
fn filter_small(notch: &Notch, points: &mut [Complex], first: usize) {
    let levels = 0..points.len().trailing_zeros();
    for level in levels.clone().rev() {
        pass::<true>(notch, points, first, 1 << level);
    }
    for (place, point) in (first..).zip(points.iter_mut()) {
        if !notch.is_zapped(place) {
            *point = [0, 0];
        }
    }
    for level in levels {
        pass::<false>(notch, points, first, 1 << level);
    }
}

#[inline(always)]
fn pass<const FORWARD: bool>(notch: &Notch, points: &mut [Complex], first: usize, half: usize) {
    for (block, &twiddle) in points
        .chunks_exact_mut(2 * half)
        .zip(&notch.twiddles[first / (2 * half)..])
    {
        let (low, high) = block.split_at_mut(half);
        butterflies::<FORWARD>(low, high, twiddle);
    }
}

#[inline(always)]
fn butterflies<const FORWARD: bool>(low: &mut [Complex], high: &mut [Complex], twiddle: Complex) {
    for (a, b) in low.iter_mut().zip(high) {
        [*a, *b] = if FORWARD {
            Notch::forward(*a, *b, twiddle)
        } else {
            Notch::inverse(*a, *b, twiddle)
        };
    }
}
