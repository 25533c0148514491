//! A time series as the search for single pulses sees it.

use anyhow::Result;
use pulsefold_core::job::Series;
use pulsefold_core::plan::pulses::Scan;
use rayon::prelude::*;

use crate::hashed_noise::even_noise;
use crate::quantise::{HOLE, fill_holes, read_with_holes};
use crate::store::Store;

/// About this many evenly spread pairs of samples give the level and the noise.
const PROBES: usize = 8192;
/// The noise keeps at least this many steps, even if a pulse must be cut short for it.
const FINEST: i32 = 128;

/// Fills `out` with `series` as the samples of a scan. Its holes get noise, so that the search measures
/// no lull there.
pub fn read(series: &Series, store: &Store, out: &mut [i32]) -> Result<()> {
    let has_holes = read_with_holes(series, store, out)?;
    let pairs = out.windows(2).step_by((out.len() / PROBES) | 1);
    let pairs = pairs.filter(|pair| !pair.contains(&HOLE));
    let (levels, changes): (Vec<i32>, Vec<i32>) = pairs
        .map(|pair| (pair[0], (pair[1] - pair[0]).abs()))
        .unzip();
    let ranked = |mut all: Vec<i32>, sixths: usize| {
        all.sort_unstable();
        all.get(all.len() * sixths / 6).copied().unwrap_or(0)
    };
    // Five sixths of the differences of normal noise are within twice its standard deviation.
    let (level, noise) = (ranked(levels, 3), ranked(changes, 5) / 2);
    if has_holes {
        let holes = Vec::from_iter(out.iter().map(|&sample| sample == HOLE));
        fill_holes(out);
        for (time, sample) in out.iter_mut().enumerate().filter(|(time, _)| holes[*time]) {
            *sample += even_noise(time, 0, noise);
        }
    }
    // A shift of 4 fits the whole range of a series into that of a scan.
    let shift = match noise {
        0 => 4,
        _ => (noise.ilog2() as i32 - FINEST.ilog2() as i32).min(4),
    };
    let lowest = out.iter().copied().min().unwrap_or(0);
    let origin = if shift == 4 {
        lowest
    } else {
        lowest.max(level - (1 << (19 + shift)))
    };
    out.par_iter_mut().with_min_len(1 << 16).for_each(|sample| {
        let scaled = (i64::from(*sample - origin) << 8) >> (8 + shift);
        *sample = scaled.clamp(0, Scan::HIGHEST.into()) as i32;
    });
    Ok(())
}
