//! Requantising cleaned spectra, and writing them channel after channel.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::CannotWrite;
use rayon::prelude::*;

use super::bandpass::Bandpass;
use super::clean::{Filters, Leveller};
use super::plan::FilterbankPlan;
use crate::data::DATA_MAGIC;
use crate::store::write_at;

/// The size of a tile: the samples of all channels that one thread makes at a time. It fits a
/// core's cache.
const TILE_BYTES: usize = 1 << 18;
/// The size of the tiles that are made in one round. Two rounds are in memory at once, because one
/// is written while the next is being made.
const ROUND_BYTES: usize = 64 << 20;

/// Counts of the samples that could not be stored as they were.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The number of raw samples that were missing, or in a channel that is left out.
    pub missing: u64,
    /// The number of summed spectra that clipping blanked.
    pub clipped: u64,
    /// The number of stored samples that were limited to their range.
    pub saturated: u64,
}

/// Turns a levelled value `x` into the stored sample `zero + gain * x`, limited to 0 to `top`.
#[derive(Clone, Copy)]
struct Digitiser {
    zero: f32,
    gain: f32,
    top: f32,
}

impl Digitiser {
    /// A digitiser for `nbits` bits. With 8, it tries to leave room for a pulse of `brightest`
    /// standard deviations.
    fn new(nbits: u32, brightest: f64) -> Digitiser {
        let top = ((1 << nbits) - 1) as f32;
        let (zero, gain) = match nbits {
            // Rounding costs 0.3% of the S/N at 4 counts to a standard deviation, and 1% at 2.
            8 => (56.0, (199.0 / brightest as f32).clamp(2.0, 4.0)),
            // With fewer bits, these gains lose the least S/N in normal noise.
            4 => (top / 2.0, 3.0),
            _ => (top / 2.0, 1.0),
        };
        Digitiser { zero, gain, top }
    }

    /// Digitises the spectrum of stored sample number `sample`, one value to a byte. Returns the
    /// number of values that had to be limited.
    #[inline(always)]
    fn apply(self, sample: usize, values: &[f32], out: &mut [u8]) -> u32 {
        // With fewer than 8 bits the mean lies halfway between two counts. A blank must then round
        // up or down at random, or a mask would leave the same step in every channel. The choice is
        // a hash of the sample and the channel, so it is the same in every run.
        let mut coin = (sample as u32).wrapping_mul(0x9e37_79b9);
        coin = (coin ^ (coin >> 15)).wrapping_mul(0x85eb_ca6b);
        let mut saturated = 0;
        for (index, (out, &x)) in out.iter_mut().zip(values).enumerate() {
            let toss = (coin ^ (index as u32).wrapping_mul(0xc2b2_ae35)).wrapping_mul(0x27d4_eb2f);
            let blank = if (toss as i32) < 0 { -0.01 } else { 0.01 };
            let counts = self.zero + self.gain * if x == 0.0 { blank } else { x };
            saturated += u32::from((counts < 0.0) | (counts > self.top));
            // Adding 2^23 leaves the rounded integer in the float's low bits, in a way that
            // vectorises.
            *out = (counts.clamp(0.0, self.top) + 8_388_608.0).to_bits() as u8;
        }
        saturated
    }
}

/// Writes the spool: the prepared filterbank, in the form of a task's `data` file.
pub struct Spooler<'a> {
    plan: &'a FilterbankPlan,
    bandpass: &'a Bandpass,
    filters: Filters,
    digitiser: Digitiser,
    /// The files' channels that make each stored channel.
    groups: &'a [Vec<usize>],
    cancel: &'a CancelFlag,
}

impl<'a> Spooler<'a> {
    pub fn new(
        plan: &'a FilterbankPlan,
        bandpass: &'a Bandpass,
        groups: &'a [Vec<usize>],
        cancel: &'a CancelFlag,
    ) -> Result<Spooler<'a>> {
        let brightest = bandpass.brightest * (plan.group as f64).sqrt();
        Ok(Spooler {
            plan,
            bandpass,
            filters: Filters::new(plan, bandpass, cancel)?,
            digitiser: Digitiser::new(plan.nbits, brightest),
            groups,
            cancel,
        })
    }

    /// The number of bytes that this many samples of one channel take.
    fn packed_len(&self, samples: usize) -> usize {
        (samples * self.plan.nbits as usize).div_ceil(8)
    }

    /// Makes the stored bytes of `samples`, one channel after another.
    #[inline(always)]
    fn tile(&self, samples: Range<usize>) -> Result<(Vec<u8>, Tally)> {
        let single = self.plan.group == 1;
        let width = if single {
            self.plan.wanted.len()
        } else {
            self.groups.len()
        };
        // Rows are an odd number of cache lines apart, so that the bytes of a column do not all
        // compete for one set of the cache.
        let stride = (width.div_ceil(64) | 1) * 64;
        let mut rows = vec![0; stride * samples.len()];
        let mut merged = vec![0.0; self.groups.len()];
        let mut leveller = Leveller::new(self.plan, self.bandpass, samples.clone(), self.cancel);
        let mut tally = Tally::default();
        for (sample, row) in samples.clone().zip(rows.chunks_exact_mut(stride)) {
            let spectrum = leveller.spectrum()?;
            tally.clipped += u64::from(self.filters.apply(spectrum));
            if !single {
                for (merged, group) in merged.iter_mut().zip(self.groups) {
                    *merged = group.iter().map(|&channel| spectrum[channel]).sum::<f32>()
                        / (group.len() as f32).sqrt();
                }
            }
            tally.saturated += u64::from(self.digitiser.apply(
                sample,
                if single { spectrum } else { &merged },
                row,
            ));
        }
        tally.missing = leveller.missing;
        let columns = self
            .groups
            .iter()
            .enumerate()
            .map(|(index, group)| if single { group[0] } else { index });
        Ok((self.transpose(&rows, stride, columns), tally))
    }

    /// Turns `rows`, one for each sample and `stride` bytes apart, into packed channels, one for
    /// each of `columns`. The first sample of a byte goes into its lowest bits.
    fn transpose(
        &self,
        rows: &[u8],
        stride: usize,
        columns: impl Iterator<Item = usize>,
    ) -> Vec<u8> {
        let (nbits, length) = (
            self.plan.nbits as usize,
            self.packed_len(rows.len() / stride),
        );
        let mut tile = vec![0; length * self.groups.len()];
        for (channel, column) in tile.chunks_exact_mut(length).zip(columns) {
            let samples = rows.chunks_exact(stride).map(|row| row[column]);
            if nbits == 8 {
                channel
                    .iter_mut()
                    .zip(samples)
                    .for_each(|(out, sample)| *out = sample);
            } else {
                samples.enumerate().for_each(|(index, sample)| {
                    channel[index * nbits / 8] |= sample << (index * nbits % 8)
                });
            }
        }
        tile
    }

    /// Writes the whole spool. Its bytes do not depend on the number of threads.
    pub fn write(&self, path: &Path) -> Result<Tally> {
        let cannot_write = || CannotWrite(path.to_owned());
        let file = File::create(path).with_context(cannot_write)?;
        write_at(&file, 0, DATA_MAGIC).with_context(cannot_write)?;
        let (nsamples, nchans, level) =
            (self.plan.nsamples(), self.plan.wanted.len(), Level::new());
        let tile_len = (TILE_BYTES / nchans)
            .min(nsamples / 64)
            .min(4096)
            .next_multiple_of(8)
            .max(16);
        let round_len = tile_len * (ROUND_BYTES / (tile_len * nchans)).max(1);
        let make = |start: usize| -> Result<Vec<(Vec<u8>, Tally)>> {
            let starts = (start.min(nsamples)..nsamples.min(start + round_len))
                .into_par_iter()
                .step_by(tile_len);
            starts.map(|first| dispatch!(level, _simd => self.tile(first..nsamples.min(first + tile_len)))).collect()
        };
        let store = |start: usize, tiles: &[(Vec<u8>, Tally)]| {
            let (stored, mut run) = (self.groups.len(), Vec::new());
            (0..stored).try_for_each(|channel| {
                self.cancel.check()?;
                run.clear();
                for (tile, _) in tiles {
                    run.extend_from_slice(
                        &tile[tile.len() / stored * channel..][..tile.len() / stored],
                    );
                }
                let at =
                    DATA_MAGIC.len() + channel * self.packed_len(nsamples) + self.packed_len(start);
                write_at(&file, at as u64, &run).with_context(cannot_write)
            })
        };
        let (mut ready, mut total) = (make(0)?, Tally::default());
        for start in (0..nsamples).step_by(round_len) {
            for (_, tally) in &ready {
                total.missing += tally.missing;
                total.clipped += tally.clipped;
                total.saturated += tally.saturated;
            }
            let (written, next) = rayon::join(|| store(start, &ready), || make(start + round_len));
            written?;
            ready = next?;
        }
        Ok(total)
    }
}
