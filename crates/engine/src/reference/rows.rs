//! What both science versions do to rows: making, folding and measuring them.

use pulsefold_core::plan::{RangePlan, Transform};

use crate::arithmetic::sum_at;

/// The samples of `transform`, from the running sum `sum`.
pub fn downsample(plan: &RangePlan, transform: &Transform, sum: &[i32]) -> Vec<i32> {
    let step = plan.downsamplings[transform.downsampling].step;
    let edge = |k: usize| sum_at(sum, k as u64 * step);
    (0..transform.filled * transform.bins)
        .map(|k| edge(k + 1).wrapping_sub(edge(k)))
        .collect()
}

/// The highest circular sum of `width` bins of `profile`.
pub fn highest_sum(profile: &[i32], width: usize) -> i32 {
    let bins = profile.len();
    let mut boxcar = profile[..width]
        .iter()
        .fold(0, |sum: i32, &x| sum.wrapping_add(x));
    let mut best = boxcar;
    // The boxcar slides round the profile, so the bins that enter it wrap at the end.
    let mut entering = width % bins;
    for &leaving in profile {
        boxcar = boxcar.wrapping_add(profile[entering]).wrapping_sub(leaving);
        best = best.max(boxcar);
        entering = if entering + 1 < bins { entering + 1 } else { 0 };
    }
    best
}

/// The FFA transform of science 1, straight from its definition.
pub fn fold(samples: &[i32], bins: usize) -> Vec<Vec<i32>> {
    let rows = samples.len() / bins;
    if rows == 1 {
        return vec![samples.to_vec()];
    }
    let (head, tail) = samples.split_at(rows / 2 * bins);
    let (head, tail) = (fold(head, bins), fold(tail, bins));
    let nearest = |s: usize, part: usize| {
        let [s, part, rows] = [s, part, rows].map(|count| count as u64);
        ((2 * s * (part - 1) + rows - 1) / (2 * (rows - 1))) as usize
    };
    (0..rows)
        .map(|s| {
            let (h, t) = (nearest(s, head.len()), nearest(s, tail.len()));
            let mut row = tail[t].clone();
            row.rotate_left((s - t) % bins);
            for (bin, &value) in row.iter_mut().zip(&head[h]) {
                *bin = bin.wrapping_add(value);
            }
            row
        })
        .collect()
}
