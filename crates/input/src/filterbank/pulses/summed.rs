//! Reading one spectrum for each stored sample.

use std::ops::Range;

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;

use crate::filterbank::plan::FilterbankPlan;
use crate::filterbank::reader::Reader;

/// Sums the spectra of each stored sample. A sum that lacks any of them is NaN.
pub struct Summed<'a> {
    reader: Reader<'a>,
    factor: usize,
    sums: Vec<f32>,
}

impl<'a> Summed<'a> {
    pub fn new(plan: &'a FilterbankPlan, samples: Range<usize>, cancel: &'a CancelFlag) -> Self {
        Summed {
            reader: plan.reader(samples, cancel),
            factor: plan.factor,
            sums: vec![0.0; plan.wanted.len()],
        }
    }

    /// The next sample of every channel. It is inlined for the caller's vector instructions.
    #[inline(always)]
    pub fn spectrum(&mut self) -> Result<&[f32]> {
        if self.factor == 1 {
            return self.reader.spectrum();
        }
        self.sums.fill(0.0);
        for _ in 0..self.factor {
            let values = self.sums.iter_mut().zip(self.reader.spectrum()?);
            values.for_each(|(sum, value)| *sum += value);
        }
        Ok(&self.sums)
    }
}
