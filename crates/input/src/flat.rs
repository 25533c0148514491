//! Finding long runs of one value in a noisy series. They are padding or dropouts that the header
//! does not mark.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::{Encoding, Series};

use crate::quantise::with_values;
use crate::store::{PIECE, Store};

/// A run is noticed if it covers a whole block of this many samples.
const BLOCK: usize = 128;
/// More runs than this may be the flat parts of a pulse profile, so they are left alone.
const MOST_RUNS: usize = 16;

/// The evidence from one piece of a series.
pub struct Piece {
    /// The number within the piece, and the value, of each block whose samples are all equal.
    flat: Vec<(usize, f32)>,
    /// In the first few other blocks, the number of samples that equal the one before, less the
    /// number that do not. It is negative for ordinary noise.
    repeats: isize,
}

/// Examines the stored bytes of one piece.
pub fn look(encoding: Encoding, bytes: &[u8]) -> Piece {
    let size = encoding.size();
    let (mut piece, mut sampled) = (
        Piece {
            flat: Vec::new(),
            repeats: 0,
        },
        0,
    );
    for (index, block) in bytes.chunks_exact(BLOCK * size).enumerate() {
        if block[size..] == block[..block.len() - size] {
            let value = with_values!(encoding, block[..size], |values| values.sum());
            piece.flat.push((index, value));
        } else if sampled < 8 {
            sampled += 1;
            let pairs = block.chunks(size).zip(block[size..].chunks(size));
            piece.repeats += pairs
                .map(|(a, b)| if a == b { 1 } else { -1 })
                .sum::<isize>();
        }
    }
    piece
}

/// Joins the constant blocks of all the pieces into runs of samples, each with its value.
///
/// In data that usually repeat their values, such as photon counts, a run is no sign of padding, so
/// none is returned.
pub fn runs(encoding: Encoding, pieces: &[Piece]) -> Vec<(Range<usize>, f32)> {
    let mut runs: Vec<(Range<usize>, f32)> = Vec::new();
    if pieces.iter().map(|piece| piece.repeats).sum::<isize>() >= 0 {
        return runs;
    }
    for (number, piece) in pieces.iter().enumerate() {
        for &(block, value) in piece.flat.iter().filter(|(_, value)| value.is_finite()) {
            let start = number * (PIECE / encoding.size()) + block * BLOCK;
            match runs.last_mut() {
                Some((run, same)) if run.end == start && *same == value => run.end += BLOCK,
                _ => runs.push((start..start + BLOCK, value)),
            }
        }
    }
    runs
}

/// Adds to the padding of `series` the `runs` that it lacks, extended to their exact ends, and
/// returns a warning. If a run has the series' `highest` value it may be a saturated pulse, so the
/// runs are then only reported.
pub fn mark(
    series: &mut Series,
    store: &Store,
    runs: &[(Range<usize>, f32)],
    highest: f32,
) -> Result<Option<String>> {
    let marked = |run: &Range<usize>| {
        let gap = series
            .padding
            .get(series.padding.partition_point(|gap| gap.end < run.end));
        gap.is_some_and(|gap| gap.start <= run.start)
    };
    let runs: Vec<_> = runs.iter().filter(|(run, _)| !marked(run)).collect();
    let mut total: usize = runs.iter().map(|(run, _)| run.len()).sum();
    if runs.is_empty() {
        return Ok(None);
    }
    if runs.len() > MOST_RUNS || runs.iter().any(|(_, value)| *value == highest) {
        return Ok(Some(format!(
            "{total} samples lie in long runs of one value and are searched as they are; if they are dropouts, they lower every S/N"
        )));
    }
    let (encoding, nsamples) = (series.encoding, series.shape.nsamples);
    let read = |samples: Range<usize>| -> Result<Vec<f32>> {
        let mut bytes = vec![0; samples.len() * encoding.size()];
        store.read((samples.start * encoding.size()) as u64, &mut bytes)?;
        Ok(with_values!(encoding, bytes, |values| values.collect()))
    };
    for (run, value) in runs {
        let before = read(run.start.saturating_sub(BLOCK)..run.start)?;
        let after = read(run.end..nsamples.min(run.end + BLOCK))?;
        let earlier = before.iter().rev().take_while(|x| *x == value).count();
        let later = after.iter().take_while(|x| *x == value).count();
        total += earlier + later;
        series.padding.push(run.start - earlier..run.end + later);
    }
    series.padding.sort_by_key(|gap| gap.start);
    series.padding.dedup_by(|next, gap| {
        let joins = next.start <= gap.end;
        if joins {
            gap.end = gap.end.max(next.end);
        }
        joins
    });
    Ok(Some(format!(
        "{total} samples lie in long runs of one value; they are taken for padding and filled in from their neighbours"
    )))
}
