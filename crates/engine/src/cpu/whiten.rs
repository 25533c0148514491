//! Reducing a series and filtering it in the Fourier domain, as science 2 does.

use pulsefold_core::plan::fourier::{self, Complex};
use pulsefold_core::plan::{Extent, Filter, Gain, Level, Lines, Reduction, Spectrum, Whitening};
use pulsefold_kernels::fourier::{LANES, Points, first_half, second_half};
use pulsefold_support::pages::room;
use rayon::prelude::*;

use super::context::Context;
use super::isa::vectorised;

/// Samples or points that a thread takes at a time.
const PIECE: usize = 1 << 14;

/// The two buffers of points that the steps alternate between, and the last spectrum's levels.
#[derive(Default)]
pub struct Whitener {
    points: [Vec<Complex>; 2],
    pub levels: Vec<Level>,
}

impl Whitener {
    /// Whitens `stored`, which still needs `reduction`, into `out`. Returns the filter that it took.
    pub fn whiten(
        &mut self,
        context: Context,
        plan: &Whitening,
        lines: Lines,
        (stored, reduction): (&[i32], Reduction),
        out: &mut [i32],
    ) -> Filter {
        let [one, other] = self.points.each_mut().map(|all| room(all, plan.points));
        load(context, reduction, stored, one.as_flattened_mut());
        transform(context, plan, one, other);
        untangle(context, plan, other, one);
        measure(context, one, &mut self.levels);
        let filter = Filter::new(plan, Spectrum(&self.levels), lines);
        weigh(context, &filter.gains, one);
        untangle(context, plan, one, other);
        transform(context, plan, other, one);
        let pieces = out.par_chunks_mut(2 * PIECE).zip(one.par_chunks(PIECE));
        pieces.for_each(|(out, points)| vectorised!(context, store(points, out)));
        filter
    }
}

/// Reduces `stored` into the start of `padded`, takes the ramp out, and fills the rest with zeros.
fn load(context: Context, reduction: Reduction, stored: &[i32], padded: &mut [i32]) {
    let (reduced, padding) = padded.split_at_mut(reduction.shape.nsamples);
    padding.fill(0);
    let blocks = reduced.par_chunks_mut(reduction.block);
    let extents: Vec<Extent> = blocks
        .zip(stored.par_chunks(reduction.block * reduction.factor))
        .with_min_len(PIECE.div_ceil(reduction.block * reduction.factor))
        .map(|(block, stored)| {
            (context.pause)();
            vectorised!(context, {
                reduction.apply(stored, block);
                Extent::of(block)
            })
        })
        .collect();
    let ramp = reduction.ramp(&extents);
    let pieces = reduced.par_chunks_mut(PIECE).enumerate();
    pieces.for_each(|(index, piece)| {
        vectorised!(context, {
            for (offset, sample) in piece.iter_mut().enumerate() {
                *sample = ramp.remove(*sample, index * PIECE + offset);
            }
        });
    });
}

/// The complex transform of `input`.
fn transform(context: Context, plan: &Whitening, input: &[Complex], out: &mut [Complex]) {
    let (level, twiddles) = (context.isa.level, &plan.twiddles[..]);
    let rows = 1 << (plan.points.trailing_zeros() / 2);
    let (input, _) = input.as_chunks::<LANES>();
    out.par_chunks_mut(LANES * rows)
        .enumerate()
        .with_min_len(PIECE.div_ceil(LANES * rows))
        .for_each_init(Vec::new, |scratch, (strip, out)| {
            (context.pause)();
            first_half(level, input, strip, twiddles, scratch, out);
        });

    // Each task gets its own columns of every row.
    let strips = rows / LANES;
    let tasks = (2 * rayon::current_num_threads()).min(plan.points.div_ceil(PIECE));
    let share = strips.div_ceil(tasks);
    let mut columns: Vec<Vec<&mut [Points]>> = Vec::new();
    columns.resize_with(strips.div_ceil(share), Vec::new);
    for row in out.as_chunks_mut::<LANES>().0.chunks_mut(strips) {
        for (own, part) in columns.iter_mut().zip(row.chunks_mut(share)) {
            own.push(part);
        }
    }
    columns.par_iter_mut().enumerate().for_each(|(task, rows)| {
        let place = (task * share, strips);
        second_half(level, rows, place, twiddles, &mut Vec::new(), context.pause);
    });
}

fn untangle(context: Context, plan: &Whitening, input: &[Complex], out: &mut [Complex]) {
    let twiddles = &plan.twiddles[plan.points..];
    out[0] = fourier::untangle(input[0], input[0], twiddles[0]);
    let pieces = out[1..]
        .par_chunks_mut(PIECE)
        .zip(twiddles[1..].par_chunks(PIECE));
    pieces
        .zip(
            input[1..]
                .par_chunks(PIECE)
                .zip(input[1..].par_rchunks(PIECE)),
        )
        .for_each(|((out, twiddles), (own, mirror))| {
            (context.pause)();
            vectorised!(context, {
                let len = out.len();
                let (twiddles, own, mirror) = (&twiddles[..len], &own[..len], &mirror[..len]);
                for i in 0..len {
                    out[i] = fourier::untangle(own[i], mirror[len - 1 - i], twiddles[i]);
                }
            });
        });
}

fn measure(context: Context, bins: &[Complex], levels: &mut Vec<Level>) {
    levels.clear();
    levels.extend(bins[..Spectrum::FINE].chunks(1).map(Level::of));
    levels.resize(Spectrum::slots(bins.len()), Level::default());
    // A transform has a power of two of points, and at least 32 groups.
    let (levels, _) = levels[Spectrum::FINE..].as_chunks_mut();
    let pieces = levels.par_chunks_mut(PIECE / 32);
    pieces
        .zip(bins.as_chunks().0.par_chunks(PIECE / 32))
        .for_each(|(levels, groups)| {
            vectorised!(context, {
                for (levels, groups) in levels.iter_mut().zip(groups) {
                    *levels = Level::of_groups(groups);
                }
            });
        });
}

/// Applies the gains, and leaves the conjugates.
fn weigh(context: Context, gains: &[Gain], bins: &mut [Complex]) {
    let (fine, rest) = bins.split_at_mut(Spectrum::FINE);
    for (bin, value) in fine.iter_mut().enumerate() {
        *value = gains[bin].apply(*value, bin);
    }
    let (groups, _) = rest.as_chunks_mut::<{ Spectrum::GROUP }>();
    let gains = gains[Spectrum::slot_of(Spectrum::FINE)..].par_chunks(PIECE);
    groups
        .par_chunks_mut(PIECE)
        .zip(gains)
        .for_each(|(groups, gains)| {
            vectorised!(context, {
                // Most groups have the same gain as their neighbours.
                let mut done = 0;
                for run in gains.chunk_by(PartialEq::eq) {
                    run[0].apply_to_groups(&mut groups[done..][..run.len()]);
                    done += run.len();
                }
            });
        });
}

#[inline(always)]
fn store(points: &[Complex], out: &mut [i32]) {
    let (pairs, last) = out.as_chunks_mut::<2>();
    for (pair, &point) in pairs.iter_mut().zip(points) {
        *pair = fourier::samples(point);
    }
    if let [last] = last {
        *last = fourier::samples(points[pairs.len()])[0];
    }
}
