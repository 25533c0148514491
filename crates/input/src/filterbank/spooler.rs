//! Science 1's pass over the observation, which levels each spectrum by itself.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;

use super::bandpass::Bandpass;
use super::clean::{Filters, Leveller};
use super::packer::Packer;
use super::plan::FilterbankPlan;
use super::spool::{SpoolFile, Tally};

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
        let spool = SpoolFile::create(path, self.plan, self.packer.groups().len())?;
        let (level, mut total) = (Level::new(), Tally::default());
        let tile = |samples| dispatch!(level, _simd => self.tile(samples));
        spool.write_all(self.cancel, tile, |tally| total += tally)?;
        Ok(total)
    }
}
