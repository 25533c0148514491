//! From a series' stored samples to the integers that the engines search.

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_core::job::{Encoding, Part, Series};
use pulsefold_core::plan::Reduction;
use pulsefold_core::samples::SAMPLE_LIMIT;
use rayon::prelude::*;

use crate::store::{PIECE, Store};

/// Marks a hole: a sample that is padding, NaN or clipped, and has yet to be filled in.
pub const HOLE: i32 = i32::MIN;
/// About this many samples are scaled and then reduced at a time.
const SLICE: usize = 3072;

/// Evaluates `$body` with `$values` iterating over the samples in `$bytes` as `f32`. Each encoding
/// gets its own copy of `$body`, so that its loops vectorise.
macro_rules! with_values {
    ($encoding:expr, $bytes:expr, |$values:ident| $body:expr) => {
        match $encoding {
            Encoding::U8 => {
                let $values = $bytes.iter().map(|&x| f32::from(x));
                $body
            }
            Encoding::I8 => {
                let $values = $bytes.iter().map(|&x| f32::from(x as i8));
                $body
            }
            Encoding::U16 => {
                let $values = $bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&x| f32::from(u16::from_le_bytes(x)));
                $body
            }
            Encoding::I16 => {
                let $values = $bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&x| f32::from(i16::from_le_bytes(x)));
                $body
            }
            Encoding::F32 => {
                let $values = $bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x));
                $body
            }
        }
    };
}
pub(super) use with_values;

/// A linear map that centres a series' levels on 0 and stretches them to between half and all of
/// [`SAMPLE_LIMIT`].
#[derive(Clone, Copy)]
struct Scale {
    low: f32,
    high: f32,
    offset: f64,
    /// A power of two, so that multiplying by it is exact.
    gain: f64,
}

impl Scale {
    fn new((low, high): (f32, f32)) -> Scale {
        let half_range = (f64::from(high) - f64::from(low)) / 2.0;
        let (_, exponent) = libm::frexp(half_range);
        Scale {
            low,
            high,
            offset: (f64::from(high) + f64::from(low)) / 2.0,
            gain: libm::ldexp(f64::from(SAMPLE_LIMIT), -exponent),
        }
    }

    /// Scales `values` into `out` and rounds them, with halves going to the even integer. A value
    /// outside the levels becomes a hole. Returns whether there was any.
    #[inline(always)]
    fn apply(self, values: impl Iterator<Item = f32>, out: &mut [i32]) -> bool {
        // Adding 1.5 x 2^52 leaves the rounded value in the low bits, and vectorises everywhere.
        const ROUNDER: f64 = (3_u64 << 51) as f64;
        let mut lowest = 0;
        for (out, x) in out.iter_mut().zip(values) {
            let rounded = ((f64::from(x) - self.offset) * self.gain + ROUNDER).to_bits() as i32;
            *out = if (x >= self.low) & (x <= self.high) {
                rounded
            } else {
                HOLE
            };
            lowest = lowest.min(*out);
        }
        lowest == HOLE
    }

    /// Takes the level and the gain of `part` out of its scaled `samples`. They are also halved,
    /// since a level may lie at either end of the range.
    fn even_out(self, part: Part, samples: &mut [i32]) {
        let level = (f64::from(part.level) - self.offset) * self.gain;
        let (gain, limit) = (f64::from(part.gain) / 2.0, f64::from(SAMPLE_LIMIT));
        for sample in samples.iter_mut().filter(|sample| **sample != HOLE) {
            let even = ((f64::from(*sample) - level) * gain).clamp(-limit, limit);
            *sample = even.round_ties_even() as i32;
        }
    }
}

/// Fills `out` with the samples of `series` as integers, with every hole filled in.
pub fn read(series: &Series, store: &Store, out: &mut [i32]) -> Result<()> {
    if read_with_holes(series, store, out)? {
        fill_holes(out);
    }
    Ok(())
}

/// The same with the holes left in. Returns whether there is any.
pub fn read_with_holes(series: &Series, store: &Store, out: &mut [i32]) -> Result<bool> {
    let (scale, size, level) = (
        Scale::new(series.levels),
        series.encoding.size(),
        Level::new(),
    );
    let holes = out
        .par_chunks_mut(PIECE / size)
        .enumerate()
        .with_min_len(4)
        .map_init(
            || vec![0; PIECE],
            |buffer, (index, out)| -> Result<bool> {
                let bytes = &mut buffer[..out.len() * size];
                store.read(index as u64 * PIECE as u64, bytes)?;
                Ok(dispatch!(level, _simd => with_values!(series.encoding, bytes, |values| scale.apply(values, out))))
            },
        )
        .try_reduce(|| false, |a, b| Ok(a | b))?;
    let mut end = out.len();
    for &part in series.parts.iter().rev() {
        let pieces = out[part.start..end].par_chunks_mut(PIECE);
        pieces.for_each(|samples| scale.even_out(part, samples));
        end = part.start;
    }
    for gap in &series.padding {
        out[gap.clone()].fill(HOLE);
    }
    Ok(holes || !series.padding.is_empty())
}

/// Fills `out` with what `reduction` makes of the samples that [`read`] gives. A series with no hole
/// and no part is reduced piece by piece, while that is in the cache.
pub fn read_reduced(
    series: &Series,
    store: &Store,
    reduction: Reduction,
    out: &mut [i32],
) -> Result<()> {
    let (scale, level) = (Scale::new(series.levels), Level::new());
    let (size, factor) = (series.encoding.size(), reduction.factor);
    let runs = (PIECE / size / factor).max(1);
    let has_holes = |(bytes, samples): &mut (Vec<u8>, Vec<i32>),
                     (index, out): (usize, &mut [i32])|
     -> Result<bool> {
        bytes.resize(out.len() * factor * size, 0);
        store.read((index * runs * factor * size) as u64, bytes)?;
        let mut holes = false;
        let slices = SLICE.div_ceil(factor);
        samples.resize(slices * factor, 0);
        for (bytes, out) in bytes
            .chunks(slices * factor * size)
            .zip(out.chunks_mut(slices))
        {
            dispatch!(level, _simd => {
                holes |= with_values!(series.encoding, bytes, |values| scale.apply(values, samples));
                reduction.apply(samples, out);
            });
        }
        Ok(holes)
    };
    if series.parts.is_empty() && series.padding.is_empty() {
        let pieces = out.par_chunks_mut(runs).enumerate().with_min_len(4);
        if !pieces
            .map_init(Default::default, has_holes)
            .try_reduce(|| false, |a, b| Ok(a | b))?
        {
            return Ok(());
        }
    }
    let mut whole = vec![0; series.shape.nsamples];
    read(series, store, &mut whole)?;
    let pieces = out
        .par_chunks_mut(runs)
        .zip(whole.par_chunks(runs * factor));
    pieces.for_each(|(out, samples)| dispatch!(level, _simd => reduction.apply(samples, out)));
    Ok(())
}

/// Replaces each run of holes by a straight line between the mean levels on its two sides.
pub fn fill_holes(samples: &mut [i32]) {
    let mean = |side: &[i32]| {
        let real = side.iter().filter(|&&x| x != HOLE);
        let (sum, count) = real.fold((0, 0), |(sum, count), &x| (sum + i64::from(x), count + 1));
        (count > 0).then(|| sum / count)
    };
    let mut end = 0;
    while let Some(skip) = samples[end..].iter().position(|&x| x == HOLE) {
        let start = end + skip;
        let length = samples[start..].iter().take_while(|&&x| x == HOLE).count();
        end = start + length;
        // Any error in a mean is repeated all along the run, so a longer run averages more samples.
        let reach = (4 * length).max(32);
        let before = mean(&samples[start.saturating_sub(reach)..start]);
        let after = mean(&samples[end..samples.len().min(end + reach)]);
        let (from, to) = (before.or(after).unwrap_or(0), after.or(before).unwrap_or(0));
        for (step, sample) in (1..).zip(&mut samples[start..end]) {
            *sample = (from + (to - from) * step / (length as i64 + 1)) as i32;
        }
    }
}
