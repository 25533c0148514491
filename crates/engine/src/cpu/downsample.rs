//! Making stages from the running sum.

use std::slice::Chunks;

use pulsefold_kernels::{LINE, prefetch_far};
use rayon::prelude::*;

use super::Context;
use super::isa::vectorised;
use crate::arithmetic::{between, sum_at};
use crate::pages::room;
use pulsefold_core::plan::Stage;

/// Edges that are looked up before any is worked on.
const BATCH: usize = 128;

/// Makes all of `stages` in `buffer`. It takes the running sum a piece at a time and makes that
/// piece of every stage, so the sum comes from main memory once.
pub fn stages<'a>(
    context: Context,
    sum: &[i32],
    stages: &[Stage],
    buffer: &'a mut Vec<i32>,
) -> Vec<&'a [i32]> {
    let pieces = sum.len().div_ceil((1 << 16).max(64 * stages.len()));
    let buffer = room(buffer, stages.iter().map(|stage| stage.len).sum());
    let start = |stage: &Stage, piece: usize| stage.len * piece / pieces;

    let mut parts: Vec<Vec<&mut [i32]>> = (0..pieces).map(|_| Vec::new()).collect();
    let mut rest = &mut *buffer;
    for stage in stages {
        for (piece, parts) in parts.iter_mut().enumerate() {
            parts.extend(rest.split_off_mut(..start(stage, piece + 1) - start(stage, piece)));
        }
    }
    parts
        .into_par_iter()
        .enumerate()
        .for_each(|(piece, parts)| {
            (context.pause)();
            // The next piece comes from memory bit by bit while this one is worked on.
            let next = sum
                .chunks(sum.len().div_ceil(pieces))
                .nth(piece + 1)
                .unwrap_or(&[]);
            let batches: usize = parts.iter().map(|part| part.len() / BATCH).sum();
            let share = next.len().div_ceil(batches.max(1)).clamp(1, 32 * LINE);
            let mut shares = next.chunks(share.next_multiple_of(LINE));
            for (stage, part) in stages.iter().zip(parts) {
                let position = start(stage, piece) as u64 * stage.step;
                vectorised!(context, fill(sum, position, stage.step, part, &mut shares));
            }
        });

    let mut rest = &*buffer;
    stages
        .iter()
        .filter_map(|stage| rest.split_off(..stage.len))
        .collect()
}

/// Makes the samples from the edge at `position` on. The look-ups are a loop of their own, so that
/// the arithmetic can be done in vectors. Each batch asks for one of `ahead`.
#[inline(always)]
fn fill(sum: &[i32], mut position: u64, step: u64, out: &mut [i32], ahead: &mut Chunks<i32>) {
    let (mut pairs, mut edges) = ([[0; 2]; BATCH], [0; BATCH + 1]);
    edges[0] = sum_at(sum, position);
    let (batches, _) = out.as_chunks_mut::<BATCH>();
    let mut done = 0;
    for batch in batches {
        let last = ((position + BATCH as u64 * step) >> 32) as usize;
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
            // SAFETY: no index is past `last`.
            pair.copy_from_slice(unsafe { sum.get_unchecked(index..index + 2) });
        }
        for (edge, &[left, right]) in edges[1..].iter_mut().zip(&pairs) {
            fraction = fraction.wrapping_add(step as u32);
            *edge = between(left, right, fraction);
        }
        for (index, sample) in batch.iter_mut().enumerate() {
            *sample = edges[index + 1].wrapping_sub(edges[index]);
        }
        edges[0] = edges[BATCH];
        done += BATCH;
    }
    let mut left = edges[0];
    for sample in &mut out[done..] {
        position += step;
        let right = sum_at(sum, position);
        *sample = right.wrapping_sub(left);
        left = right;
    }
}
