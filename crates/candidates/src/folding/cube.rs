//! Folds the data in sub-integrations and sub-bands at once, for an archive.

use anyhow::Result;
use pulsefold_core::job::{DISPERSION_CONSTANT, Filterbank, Input};
use rayon::prelude::*;

use super::fold::{Folder, Rows, Series, running_sum};
use super::folded::Folded;
use super::samples::Samples;

/// The most sub-integrations and sub-bands, and the fewest and the most bins.
const SUBINTS: usize = 32;
const SUBBANDS: usize = 32;
const BINS: (usize, usize) = (64, 1024);
/// This many samples of a channel are read at a time.
const PIECE: usize = 1 << 16;

/// The sub-integrations of each sub-band, from the lowest up. One with no channel has none.
///
/// The sub-bands divide `band` evenly. Each is dedispersed at `dm` to its own centre. If `restored`,
/// what cleaning took from bursts is put back.
pub fn fold(
    samples: &Samples,
    folded: &Folded,
    (band, dm): ((f64, f64), f64),
    restored: bool,
) -> Result<Vec<Option<Rows>>> {
    let (job, spin) = (samples.job, folded.spin);
    // Other programs halve the bins, and want several across the pulse.
    let wanted = (8.0 * spin.period / folded.width()) as usize;
    let most = (spin.period / job.shape(folded.series).tsamp) as usize;
    let bins = 1
        << wanted
            .next_power_of_two()
            .min(most)
            .clamp(BINS.0, BINS.1)
            .ilog2();
    let Input::Filterbank(filterbank) = &job.input else {
        let stored = pulsefold_engine::raw_series(job, samples.data, folded.series)?;
        let mean = stored.iter().map(|&x| f64::from(x)).sum::<f64>() / stored.len() as f64;
        let series = Series {
            running: running_sum(stored.iter().map(|&x| f64::from(x) - mean)),
            tsamp: job.shape(folded.series).tsamp,
            variance_rate: 1.0,
        };
        return Ok(vec![Some(series.fold(spin, SUBINTS, bins))]);
    };
    let (plain, whole) = (
        samples.data.channels(job)?,
        samples.data.restored_channels(job)?,
    );
    let read = |channel: usize, first: usize, out: &mut [f32]| {
        samples.cancel.check()?;
        if restored {
            return whole.read(channel, first, out);
        }
        let mut bytes = vec![0; out.len()];
        plain.read(channel, first, &mut bytes)?;
        (out.iter_mut().zip(bytes)).for_each(|(out, byte)| *out = f32::from(byte));
        Ok(())
    };
    let count = 1 << SUBBANDS.min(filterbank.freqs.len()).ilog2();
    let width = (band.1 - band.0) / count as f64;
    let subband = |index: usize| {
        let centre = band.0 + (index as f64 + 0.5) * width;
        let is_own =
            |&(_, mhz): &(usize, &f64)| (((mhz - band.0) / width) as usize).min(count - 1) == index;
        let delay = |(channel, mhz): (usize, &f64)| {
            let seconds = DISPERSION_CONSTANT * dm * (1.0 / (mhz * mhz) - 1.0 / (centre * centre));
            (channel, libm::round(seconds / filterbank.tsamp) as i64)
        };
        let delays = Vec::from_iter(
            filterbank
                .freqs
                .iter()
                .enumerate()
                .filter(is_own)
                .map(delay),
        );
        let folder = || Folder::new(spin, filterbank.tsamp, SUBINTS, bins);
        let rows = || fold_channels(filterbank, &delays, folder(), &read);
        (!delays.is_empty()).then(rows).transpose()
    };
    (0..count).into_par_iter().map(subband).collect()
}

/// Folds the sum of some channels, each after its delay in samples. Each loses its mean, so that what
/// lies beyond the data counts as 0.
fn fold_channels(
    filterbank: &Filterbank,
    delays: &[(usize, i64)],
    mut folder: Folder,
    read: &impl Fn(usize, usize, &mut [f32]) -> Result<()>,
) -> Result<Rows> {
    let (mut values, mut levels) = (vec![0.0; PIECE], vec![None; delays.len()]);
    for first in (0..filterbank.nsamples).step_by(PIECE) {
        let mut sums = vec![0.0_f32; PIECE];
        for (&(channel, delay), level) in delays.iter().zip(&mut levels) {
            let start = first as i64 + delay;
            let [from, to] =
                [start, start + PIECE as i64].map(|at| at.clamp(0, filterbank.nsamples as i64));
            let values = &mut values[..(to - from) as usize];
            if values.is_empty() {
                continue;
            }
            read(channel, from as usize, values)?;
            let mean = || values.iter().map(|&x| f64::from(x)).sum::<f64>() / values.len() as f64;
            let level = *level.get_or_insert_with(mean) as f32;
            let sums = sums[(from - start) as usize..].iter_mut();
            sums.zip(&*values).for_each(|(sum, x)| *sum += x - level);
        }
        folder.take(&running_sum(sums.into_iter().map(f64::from)));
    }
    Ok(folder.finish())
}
