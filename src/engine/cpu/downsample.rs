//! Making stages from the running sum.

use rayon::prelude::*;

use super::{Context, room};
use crate::engine::arithmetic::sum_at;
use crate::plan::Stage;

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
            for (stage, part) in stages.iter().zip(parts) {
                let mut position = start(stage, piece) as u64 * stage.step;
                let mut left = sum_at(sum, position);
                for sample in part {
                    position += stage.step;
                    let right = sum_at(sum, position);
                    *sample = right.wrapping_sub(left);
                    left = right;
                }
            }
        });

    let mut rest = &*buffer;
    stages
        .iter()
        .filter_map(|stage| rest.split_off(..stage.len))
        .collect()
}
