//! The pass that levels the spectra and stores them.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;

use super::levels::Levels;
use super::summed::Summed;
use crate::filterbank::packer::Packer;
use crate::filterbank::plan::FilterbankPlan;
use crate::filterbank::spool::SpoolFile;
use crate::hashed_noise::even;

/// Writes the channels `groups` into the new file `path`. Returns their sum at each sample.
pub fn write(
    plan: &FilterbankPlan,
    levels: &Levels,
    groups: &[Vec<usize>],
    path: &Path,
    cancel: &CancelFlag,
) -> Result<Vec<u32>> {
    let (packer, level) = (&Packer::for_pulses(plan, groups), Level::new());
    let mut sums = Vec::with_capacity(plan.nsamples());
    let tile = |samples| dispatch!(level, _simd => tile(plan, levels, packer, samples, cancel));
    SpoolFile::create(path, plan, groups.len())?
        .write_all(cancel, tile, |more| sums.extend(more))?;
    Ok(sums)
}

/// The stored bytes of `samples`, one channel after another, and their sum over the channels.
///
/// Rounding is dithered, since samples of few bits would otherwise all round alike until the level had
/// drifted past a count. A missing sample becomes noise, so that the search measures no lull there.
#[inline(always)]
fn tile(
    plan: &FilterbankPlan,
    levels: &Levels,
    packer: &Packer,
    samples: Range<usize>,
    cancel: &CancelFlag,
) -> Result<(Vec<u8>, Vec<u32>)> {
    let (len, dither) = (samples.len(), packer.dither());
    let (mut rows, mut reader) = (packer.rows(len), Summed::new(plan, samples.clone(), cancel));
    let mut values = vec![0.0_f32; plan.wanted.len()];
    for sample in samples {
        let (index, share) = levels.place(sample);
        let (from, to) = (
            &levels.rows[index],
            &levels.rows[index + usize::from(share > 0.0)],
        );
        let gains = if share < 0.5 { &from.gains } else { &to.gains };
        let spectrum = reader.spectrum()?.iter().zip(gains);
        let ends = from.levels.iter().zip(&to.levels);
        for (channel, (value, ((x, gain), (from, to)))) in
            values.iter_mut().zip(spectrum.zip(ends)).enumerate()
        {
            let even = even(sample, channel);
            let levelled = (x - (from + (to - from) * share)) * gain;
            let is_known = levelled.abs() < f32::INFINITY;
            *value = if is_known {
                levelled + even * dither
            } else {
                even * 12.0_f32.sqrt()
            };
        }
        packer.push(&mut rows, sample, &values);
    }
    let (mut tile, mut sums) = (packer.tile(len, Vec::new()), vec![0_u32; len]);
    packer.flush(&mut rows, len, &mut tile);
    for channel in tile.chunks_exact(len) {
        (sums.iter_mut().zip(channel))
            .for_each(|(sum, &byte)| *sum = sum.wrapping_add(byte.into()));
    }
    Ok((tile, sums))
}
