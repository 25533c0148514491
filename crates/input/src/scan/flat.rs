//! Finding long runs of one value in a noisy series. They are padding or dropouts that the header
//! does not mark.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::{Encoding, Series};

use crate::quantise::with_values;
use crate::store::{PIECE, Store};

/// A run is noticed if it covers a whole block of this many samples.
const BLOCK: usize = 128;
/// A run of this many samples covers a block wherever it lies.
pub const ALWAYS_NOTICED: usize = 2 * BLOCK - 1;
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

/// Whether most samples differ from the one before, outside the constant blocks.
pub fn is_noisy(pieces: &[Piece]) -> bool {
    pieces.iter().map(|piece| piece.repeats).sum::<isize>() < 0
}

/// Joins the constant blocks of all the pieces into runs of samples, each with its value.
///
/// In data that usually repeat their values, such as photon counts, a run is no sign of padding, so
/// none is returned.
pub fn runs(encoding: Encoding, pieces: &[Piece]) -> Vec<(Range<usize>, f32)> {
    let mut runs: Vec<(Range<usize>, f32)> = Vec::new();
    if !is_noisy(pieces) {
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

/// Whether any of `samples` is padding.
pub fn touches_padding(series: &Series, samples: &Range<usize>) -> bool {
    let passed = (series.padding).partition_point(|gap| gap.end <= samples.start);
    (series.padding.get(passed)).is_some_and(|gap| gap.start < samples.end)
}

/// Those of `runs` that are searched, because neither the padding nor the levels leave them out.
fn searched(series: &Series, runs: &[(Range<usize>, f32)]) -> Vec<(Range<usize>, f32)> {
    let is_searched = |(run, value): &&(Range<usize>, f32)| {
        let passed = series.padding.partition_point(|gap| gap.end < run.end);
        let gap = series.padding.get(passed);
        *value >= series.levels.0 && gap.is_none_or(|gap| gap.start > run.start)
    };
    runs.iter().filter(is_searched).cloned().collect()
}

/// Adds to the padding of `series` the `runs` that it lacks, and returns a warning. If they are
/// many, or one has the series' highest value, they may belong to pulses and are left alone.
pub fn mark(
    series: &mut Series,
    store: &Store,
    runs: &[(Range<usize>, f32)],
) -> Result<Option<String>> {
    let runs = searched(series, runs);
    let is_saturated = runs.iter().any(|(_, value)| *value == series.levels.1);
    if runs.is_empty() || runs.len() > MOST_RUNS || is_saturated {
        return Ok(None);
    }
    let total = pad(series, store, &runs)?;
    Ok(Some(format!(
        "{total} samples lie in long runs of one value; they are taken for padding and filled in from their neighbours"
    )))
}

/// A warning if any of `runs` is still searched.
pub fn remaining(series: &Series, runs: &[(Range<usize>, f32)]) -> Option<String> {
    let total: usize = searched(series, runs).iter().map(|run| run.0.len()).sum();
    (total > 0).then(|| {
        format!(
            "{total} samples lie in long runs of one value and are searched as they are; if they are dropouts, they lower every S/N"
        )
    })
}

/// The stored `samples` of `series`.
pub fn read(series: &Series, store: &Store, samples: Range<usize>) -> Result<Vec<f32>> {
    let size = series.encoding.size();
    let mut bytes = vec![0; samples.len() * size];
    store.read((samples.start * size) as u64, &mut bytes)?;
    Ok(with_values!(series.encoding, bytes, |values| values.collect()))
}

/// Adds `runs` to the padding of `series`, extended to their exact ends. Returns the number of their
/// samples.
pub fn pad(series: &mut Series, store: &Store, runs: &[(Range<usize>, f32)]) -> Result<usize> {
    if runs.is_empty() {
        return Ok(0);
    }
    let padded = |series: &Series| series.padding.iter().map(Range::len).sum::<usize>();
    let (nsamples, known) = (series.shape.nsamples, padded(series));
    for (run, value) in runs {
        let before = read(series, store, run.start.saturating_sub(BLOCK)..run.start)?;
        let after = read(series, store, run.end..nsamples.min(run.end + BLOCK))?;
        let earlier = before.iter().rev().take_while(|x| *x == value).count();
        let later = after.iter().take_while(|x| *x == value).count();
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
    Ok(padded(series) - known)
}
