//! Making downsampled series from the running sum.

use std::slice::Chunks;

use pulsefold_core::plan::Downsampling;
use pulsefold_kernels::{LINE, prefetch_far};
use pulsefold_support::pages::room;
use pulsefold_support::share::share;
use rayon::prelude::*;

use super::context::Context;
use super::isa::vectorised;
use crate::arithmetic::{between, sum_at};

/// Edges that are looked up before any is worked on.
const BURST: usize = 128;

/// Makes a series for each of `downsamplings` in `buffer`, and returns each with at least `margin`
/// more values. `converter` gives the function that stores a sample of the series with some index.
///
/// It takes the running sum a piece at a time and makes that piece of every series, so the sum is
/// read from main memory only once.
pub fn all<'a, T: Copy + Default + Send, F: Fn(i32) -> T>(
    context: Context,
    sum: &[i32],
    downsamplings: &[Downsampling],
    margin: usize,
    converter: impl Fn(usize) -> F + Sync,
    buffer: &'a mut Vec<T>,
) -> Vec<&'a [T]> {
    let pieces = sum.len().div_ceil((1 << 16).max(64 * downsamplings.len()));
    let len: usize = downsamplings.iter().map(|one| one.len).sum();
    let buffer = room(buffer, len + margin);
    let start = |downsampling: &Downsampling, piece: usize| share(downsampling.len, piece, pieces);

    let mut parts: Vec<Vec<&mut [T]>> = (0..pieces).map(|_| Vec::new()).collect();
    let mut rest = &mut *buffer;
    for downsampling in downsamplings {
        for (piece, parts) in parts.iter_mut().enumerate() {
            parts.extend(
                rest.split_off_mut(..start(downsampling, piece + 1) - start(downsampling, piece)),
            );
        }
    }
    parts
        .into_par_iter()
        .enumerate()
        .for_each(|(piece, parts)| {
            (context.pause)();
            // The next piece is prefetched a little at a time while this one is worked on.
            let next = sum
                .chunks(sum.len().div_ceil(pieces))
                .nth(piece + 1)
                .unwrap_or(&[]);
            let bursts: usize = parts.iter().map(|part| part.len() / BURST).sum();
            let share = next.len().div_ceil(bursts.max(1)).clamp(1, 32 * LINE);
            let mut shares = next.chunks(share.next_multiple_of(LINE));
            for (index, (downsampling, part)) in downsamplings.iter().zip(parts).enumerate() {
                let position = start(downsampling, piece) as u64 * downsampling.step;
                vectorised!(
                    context,
                    fill(
                        sum,
                        position,
                        downsampling.step,
                        part,
                        converter(index),
                        &mut shares
                    )
                );
            }
        });

    let mut rest = &*buffer;
    let next = |downsampling: &Downsampling| {
        let series = rest;
        rest = &rest[downsampling.len..];
        series
    };
    downsamplings.iter().map(next).collect()
}

/// Makes the samples from number `first` on of the series with this `step`, on this thread.
pub fn stretch(context: Context, sum: &[i32], step: u64, first: usize, out: &mut [i32]) {
    let nothing = &mut [].chunks(1);
    vectorised!(
        context,
        fill(
            sum,
            first as u64 * step,
            step,
            out,
            |sample| sample,
            nothing
        )
    );
}

/// Makes the samples from the edge at `position` on. The look-ups are a loop of their own, so that
/// the arithmetic can be done in vectors. Each burst prefetches one slice of `ahead`.
#[inline(always)]
fn fill<T>(
    sum: &[i32],
    mut position: u64,
    step: u64,
    out: &mut [T],
    convert: impl Fn(i32) -> T,
    ahead: &mut Chunks<i32>,
) {
    let (mut pairs, mut edges) = ([[0; 2]; BURST], [0; BURST + 1]);
    edges[0] = sum_at(sum, position);
    let (bursts, _) = out.as_chunks_mut::<BURST>();
    let mut done = 0;
    for burst in bursts {
        let last = ((position + BURST as u64 * step) >> 32) as usize;
        if last + 2 > sum.len() {
            break;
        }
        for line in ahead.next().unwrap_or(&[]).chunks(LINE) {
            prefetch_far(line.as_ptr());
        }
        let mut fraction = position as u32;
        for pair in &mut pairs {
            position += step;
            let index = (position >> 32) as usize;
            // SAFETY: positions only grow, so `index` is at most `last`, and `last + 2` was checked
            // against the length of `sum` above.
            pair.copy_from_slice(unsafe { sum.get_unchecked(index..index + 2) });
        }
        for (edge, &[left, right]) in edges[1..].iter_mut().zip(&pairs) {
            fraction = fraction.wrapping_add(step as u32);
            *edge = between(left, right, fraction);
        }
        for (index, sample) in burst.iter_mut().enumerate() {
            *sample = convert(edges[index + 1].wrapping_sub(edges[index]));
        }
        edges[0] = edges[BURST];
        done += BURST;
    }
    let mut left = edges[0];
    for sample in &mut out[done..] {
        position += step;
        let right = sum_at(sum, position);
        *sample = convert(right.wrapping_sub(left));
        left = right;
    }
}
