//! Requantising cleaned spectra, and writing them channel after channel.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::Plan;
use super::bandpass::Bandpass;
use super::clean::{Filters, Leveller};
use crate::data::DATA_MAGIC;
use crate::store::write_at;

/// One thread's share of the work, which stays in its cache.
const TILE_BYTES: usize = 1 << 18;
/// Two batches are in memory at once: one being made and one being written.
const BATCH_BYTES: usize = 64 << 20;

/// What became of the samples.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Raw samples that were missing, or in a channel that is left out.
    pub missing: u64,
    /// Sums of spectra that were blanked.
    pub clipped: u64,
    /// Stored samples at either end of their range.
    pub saturated: u64,
}

/// From units of the noise to stored samples.
#[derive(Clone, Copy)]
struct Digitiser {
    zero: f32,
    gain: f32,
    top: f32,
}

impl Digitiser {
    fn new(nbits: u32, brightest: f64) -> Digitiser {
        let top = ((1 << nbits) - 1) as f32;
        let (zero, gain) = match nbits {
            // At 4 counts to the noise rounding costs 0.3% of the S/N, and at 2 it costs 1%.
            8 => (56.0, (199.0 / brightest as f32).clamp(2.0, 4.0)),
            // The steps that lose least of normal noise.
            4 => (top / 2.0, 3.0),
            _ => (top / 2.0, 1.0),
        };
        Digitiser { zero, gain, top }
    }

    /// Returns the number of samples at either end of the range.
    #[inline(always)]
    fn apply(self, sample: usize, values: &[f32], out: &mut [u8]) -> u32 {
        // With fewer than 8 bits the mean lies between two counts. A blank then goes up or down
        // at random, or else a mask would leave a step in every channel at once.
        let mut coin = (sample as u32).wrapping_mul(0x9e37_79b9);
        coin = (coin ^ (coin >> 15)).wrapping_mul(0x85eb_ca6b);
        let mut saturated = 0;
        for (index, (out, &x)) in out.iter_mut().zip(values).enumerate() {
            let toss = (coin ^ (index as u32).wrapping_mul(0xc2b2_ae35)).wrapping_mul(0x27d4_eb2f);
            let blank = if (toss as i32) < 0 { -0.01 } else { 0.01 };
            let counts = self.zero + self.gain * if x == 0.0 { blank } else { x };
            saturated += u32::from((counts < 0.0) | (counts > self.top));
            // Adding 2^23 rounds to an integer in the low bits, and vectorises.
            *out = (counts.clamp(0.0, self.top) + 8_388_608.0).to_bits() as u8;
        }
        saturated
    }
}

pub struct Spooler<'a> {
    plan: &'a Plan,
    bandpass: &'a Bandpass,
    filters: Filters,
    digitiser: Digitiser,
    /// The files' channels that make each stored channel.
    groups: &'a [Vec<usize>],
    cancel: &'a CancelFlag,
}

impl<'a> Spooler<'a> {
    pub fn new(
        plan: &'a Plan,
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

    fn packed_len(&self, samples: usize) -> usize {
        (samples * self.plan.nbits as usize).div_ceil(8)
    }

    /// The stored bytes of `samples`, one channel after another.
    #[inline(always)]
    fn tile(&self, samples: Range<usize>) -> Result<(Vec<u8>, Tally)> {
        let single = self.plan.group == 1;
        let width = if single {
            self.plan.wanted.len()
        } else {
            self.groups.len()
        };
        // An odd number of cache lines, so that a column does not crowd into one cache set.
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

    /// Packs the first sample of a byte into its lowest bits.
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

    /// Writes the whole `data` file. The bytes do not depend on the number of threads.
    pub fn write(&self, path: &Path) -> Result<Tally> {
        let cannot_write = || format!("cannot write the prepared filterbank to {}", path.display());
        let file = File::create(path).with_context(cannot_write)?;
        write_at(&file, 0, DATA_MAGIC).with_context(cannot_write)?;
        let (nsamples, nchans, level) =
            (self.plan.nsamples(), self.plan.wanted.len(), Level::new());
        let tile_len = (TILE_BYTES / nchans)
            .min(nsamples / 64)
            .min(4096)
            .next_multiple_of(8)
            .max(16);
        let batch_len = tile_len * (BATCH_BYTES / (tile_len * nchans)).max(1);
        let make = |start: usize| -> Result<Vec<(Vec<u8>, Tally)>> {
            let starts = (start.min(nsamples)..nsamples.min(start + batch_len))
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
        for start in (0..nsamples).step_by(batch_len) {
            for (_, tally) in &ready {
                total.missing += tally.missing;
                total.clipped += tally.clipped;
                total.saturated += tally.saturated;
            }
            let (written, next) = rayon::join(|| store(start, &ready), || make(start + batch_len));
            written?;
            ready = next?;
        }
        Ok(total)
    }
}
