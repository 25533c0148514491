//! Science 1's pass over the observation, which levels each spectrum by itself.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::bandpass::Bandpass;
use super::clean::{Filters, Leveller};
use super::packer::Packer;
use super::plan::FilterbankPlan;
use super::spool::{SpoolFile, Tally};

/// The size of a tile: the samples of all channels that one thread makes at a time. It fits a
/// core's cache.
const TILE_BYTES: usize = 1 << 18;
/// The size of the tiles that are made in one round. Two rounds are in memory at once, because one
/// is written while the next is being made.
const ROUND_BYTES: usize = 64 << 20;

/// Writes science 1's spool.
pub struct Spooler<'a> {
    plan: &'a FilterbankPlan,
    bandpass: &'a Bandpass,
    filters: Filters,
    packer: Packer<'a>,
    cancel: &'a CancelFlag,
}

impl<'a> Spooler<'a> {
    /// `groups` has the files' channels that make each stored channel.
    pub fn new(
        plan: &'a FilterbankPlan,
        bandpass: &'a Bandpass,
        groups: &'a [Vec<usize>],
        cancel: &'a CancelFlag,
    ) -> Result<Spooler<'a>> {
        Ok(Spooler {
            plan,
            bandpass,
            filters: Filters::new(plan, bandpass, cancel)?,
            packer: Packer::new(plan, groups, bandpass.brightest),
            cancel,
        })
    }

    /// Makes the stored bytes of `samples`, one channel after another.
    #[inline(always)]
    fn tile(&self, samples: Range<usize>) -> Result<(Vec<u8>, Tally)> {
        let mut rows = self.packer.rows(samples.len());
        let mut leveller = Leveller::new(self.plan, self.bandpass, samples.clone(), self.cancel);
        let mut tally = Tally::default();
        for sample in samples.clone() {
            let spectrum = leveller.spectrum()?;
            tally.clipped += u64::from(self.filters.apply(spectrum));
            tally.saturated += u64::from(self.packer.push(&mut rows, sample, spectrum));
        }
        tally.missing = leveller.missing;
        let mut tile = self.packer.tile(samples.len(), Vec::new());
        self.packer.flush(&mut rows, samples.len(), &mut tile);
        Ok((tile, tally))
    }

    /// Writes the whole spool. Its bytes do not depend on the number of threads.
    pub fn write(&self, path: &Path) -> Result<Tally> {
        let mut spool = SpoolFile::create(path, self.plan, self.packer.groups().len())?;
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
        let (mut ready, mut total) = (make(0)?, Tally::default());
        for start in (0..nsamples).step_by(round_len) {
            let (tiles, tallies): (Vec<_>, Vec<_>) = ready.into_iter().unzip();
            tallies.into_iter().for_each(|tally| total += tally);
            let store = || spool.write(start, &tiles, self.cancel);
            let (written, next) = rayon::join(store, || make(start + round_len));
            written?;
            ready = next?;
        }
        Ok(total)
    }
}
