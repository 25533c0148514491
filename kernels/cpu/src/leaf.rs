//! The lowest levels: the whole transform of a few rows, in registers, straight from the samples.
//!
//! There is one loop for each number of rows, with all the additions of that tree unrolled. It runs
//! from the end of the rows to their start. A rotation to the left is then a slide across the
//! current vector and the one from the iteration before.

use fearless_simd::prelude::*;

use crate::hint::{prefetch, prefetch_far};
use crate::rows::{LINE, Row, Shape};
use crate::tree::{Term, levels};

/// The most rows in a leaf with the widest vectors.
const MOST: usize = 16;
/// How many bins ahead of the loop its cache lines are prefetched.
const LEAD: usize = 2 * LINE;

/// The most rows in a leaf with these vectors. A leaf's shifts reach half its number of rows, and
/// must fit in a vector.
#[inline(always)]
pub fn limit<S: Simd>() -> usize {
    MOST.min(2 * S::i32s::LEN)
}

/// Puts the transform of the first `out.len()` rows of `samples` in `out`. There may be at most
/// `limit` rows.
#[inline(always)]
pub fn fold<S: Simd>(simd: S, shape: Shape, samples: &[i32], out: &[Row]) {
    macro_rules! choose {
        ($($rows:literal)*) => {
            match out.len() {
                $($rows if const { $rows <= 2 * S::i32s::LEN } => {
                    unrolled::<S, $rows>(simd, shape, samples, out)
                })*
                rows => assert_eq!(rows, 0, "too many rows for a leaf"),
            }
        };
    }
    choose!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
}

/// How the row at `place` is made from the level below, at `depth` levels under the top of a leaf
/// of `rows` rows. Returns the places of its head row and its tail row, and the tail's shift. A
/// block of one row is not a sum, and gives `None`.
const fn sum(rows: usize, depth: u32, place: usize) -> Option<(usize, usize, usize)> {
    if place >= rows || depth >= levels(rows) {
        return None;
    }
    let (mut block, mut level) = (Term::root(rows, 0), 0);
    while level < depth {
        let [head, tail] = block.split();
        block = if place < tail.first { head } else { tail };
        level += 1;
    }
    block.row = place - block.first;
    let [head, tail] = block.split();
    match head.rows {
        0 => None,
        _ => Some((head.first + head.row, tail.first + tail.row, tail.shift)),
    }
}

/// Computes one vector of the row at `PLACE`. `below` is the level below at these bins, and `next`
/// is that level at the following vector's bins.
///
/// At the lowest level, where `below` is the samples, `next` is only one bin further on. It is
/// loaded from memory again, which saves registers.
#[inline(always)]
fn add<S: Simd, const ROWS: usize, const DEPTH: u32, const PLACE: usize>(
    below: &[S::i32s; MOST],
    next: &[S::i32s; MOST],
) -> S::i32s {
    let Some((head, tail, _)) = (const { sum(ROWS, DEPTH, PLACE) }) else {
        return below[PLACE];
    };
    macro_rules! shifted {
        ($($shift:literal)*) => {$(
            if const { matches!(sum(ROWS, DEPTH, PLACE), Some((_, _, $shift))) } {
                if const { DEPTH + 1 == levels(ROWS) } {
                    return below[head] + next[tail];
                }
                return below[head] + below[tail].slide::<$shift>(next[tail]);
            }
        )*};
    }
    shifted!(1 2 3 4 5 6 7 8);
    below[head] + below[tail]
}

/// Replaces `values` with the level above them, and keeps them in `next` for the following
/// iteration.
#[inline(always)]
fn level<S: Simd, const ROWS: usize, const DEPTH: u32>(
    values: &mut [S::i32s; MOST],
    next: &mut [S::i32s; MOST],
) {
    macro_rules! places {
        ($($place:literal)*) => {
            if const { DEPTH < levels(ROWS) } {
                let below = *values;
                $(if const { $place < ROWS } {
                    values[$place] = add::<S, ROWS, DEPTH, $place>(&below, next);
                })*
                *next = below;
            }
        };
    }
    places!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

/// Aligns a local to a cache line. That aligns the whole stack frame, and so also the vectors that
/// the compiler spills to it.
#[repr(align(64))]
struct Aligned<T>(T);

/// The loop for a leaf of `ROWS` rows. The rows of `out` must be consecutive places in the store.
fn unrolled<S: Simd, const ROWS: usize>(simd: S, shape: Shape, samples: &[i32], out: &[Row]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            let (lanes, bins, stride, pitch) =
                (S::i32s::LEN, shape.bins, shape.stride, shape.pitch());
            let (samples, out) = (&samples[..ROWS * bins], &out[..ROWS]);
            // A load from `corner` on would run off the end of its row. Those loads use the row's
            // seam, which is a copy of its last bins followed by its first.
            let corner = bins.saturating_sub(lanes);
            let mut seams = Aligned([[0; 2 * LINE]; ROWS]);
            for (index, seam) in seams.0.iter_mut().enumerate() {
                let row = &samples[index * bins..][..bins];
                if bins >= lanes {
                    seam[..lanes].copy_from_slice(&row[corner..][..lanes]);
                    seam[lanes..2 * lanes].copy_from_slice(&row[..lanes]);
                } else {
                    *seam = repeat(row);
                }
            }

            let zeros = [S::i32s::splat(simd, 0); MOST];
            let mut next = [zeros; 4];
            // A bin's sum needs the bins after it, as far as the last row drifts. So the loop
            // starts that far beyond the end, and its first results are overwritten.
            let mut bin = stride.max((shape.period + LINE + ROWS - 1).next_multiple_of(lanes));
            let (mut source, step) = (bin % bins, lanes % bins);
            while bin > 0 {
                bin -= lanes;
                source = source.wrapping_sub(step);
                source = source.min(source.wrapping_add(bins));
                let (rows, apart) = match source < corner {
                    true => (&samples[source..], bins),
                    false => (&seams.0.as_flattened()[source - corner..], 2 * LINE),
                };
                assert!((ROWS - 1) * apart + lanes < rows.len());
                let mut values = zeros;
                let bottom = &mut next[const { levels(ROWS).saturating_sub(1) as usize }];
                for index in 0..ROWS {
                    // SAFETY: the assertion above checks this range for the last row, which lies
                    // furthest in.
                    let row =
                        unsafe { rows.get_unchecked(index * apart..index * apart + lanes + 1) };
                    values[index] = S::i32s::from_slice(simd, &row[..lanes]);
                    bottom[index] = S::i32s::from_slice(simd, &row[1..]);
                }
                level::<S, ROWS, 3>(&mut values, &mut next[3]);
                level::<S, ROWS, 2>(&mut values, &mut next[2]);
                level::<S, ROWS, 1>(&mut values, &mut next[1]);
                level::<S, ROWS, 0>(&mut values, &mut next[0]);
                let place = bin.min(stride - lanes);
                for index in 0..ROWS {
                    // SAFETY: `place` is at least a vector before the end of a row.
                    unsafe { out[index].store::<S>(place, values[index]) };
                }

                // No processor's prefetcher follows this many streams, so prefetch once for each
                // line. Beyond these rows, the prefetches go on into the next leaf's.
                if !bin.is_multiple_of(LINE) || bin >= stride {
                    continue;
                }
                if shape.is_long() {
                    let (first, bin) = match bin.checked_sub(LEAD) {
                        Some(bin) => (0, bin),
                        None => (ROWS, bin + stride - LEAD),
                    };
                    for row in first..first + ROWS {
                        prefetch(samples.as_ptr().wrapping_add(row * bins + bin));
                        prefetch(out[0].address().wrapping_add(row * pitch + bin));
                    }
                } else if bin < bins {
                    let next = samples.as_ptr_range().end.wrapping_add((bins + bin) * ROWS);
                    for line in 0..ROWS {
                        prefetch_far(next.wrapping_add(line * LINE));
                    }
                }
            }
        },
    );
}

/// The seam of a row that is shorter than a vector: the row over and over.
#[cold]
fn repeat(row: &[i32]) -> [i32; 2 * LINE] {
    std::array::from_fn(|bin| row[bin % row.len()])
}
