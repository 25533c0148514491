//! Summing spectra in time, with a mark on what is missing.

use std::ops::Range;

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;

use super::parts::{Evener, Parts};
use crate::filterbank::plan::FilterbankPlan;
use crate::filterbank::reader::Reader;

/// Gives one summed spectrum for each stored sample.
pub struct Summer<'a> {
    reader: Reader<'a>,
    evener: Option<Evener<'a>>,
    factor: usize,
    /// What is subtracted from each channel. It is NaN for a channel that is left out.
    levels: &'a [f32],
    left_out: u32,
    /// For each channel, the number of raw samples that the current sum lacks.
    absent: Vec<f32>,
    /// The number of raw samples so far that were missing, or in a channel that is left out.
    pub missing: u64,
}

impl<'a> Summer<'a> {
    /// A summer that starts at the first of the stored samples `samples`, and evens out any `parts`.
    pub fn new(
        plan: &'a FilterbankPlan,
        parts: Option<&'a Parts>,
        levels: &'a [f32],
        samples: Range<usize>,
        cancel: &'a CancelFlag,
    ) -> Summer<'a> {
        let first = samples.start * plan.factor;
        Summer {
            evener: parts.map(|parts| Evener::new(parts, plan, first, cancel)),
            reader: plan.reader(samples, cancel),
            factor: plan.factor,
            levels,
            left_out: levels.iter().filter(|level| level.is_nan()).count() as u32,
            absent: vec![0.0; levels.len()],
            missing: 0,
        }
    }

    /// Fills `sums` with the next sums, less the levels. One that lacks more than half of its raw
    /// samples is NaN, and any other is scaled up to make good what it lacks. A channel that is
    /// left out gets 0 or NaN.
    ///
    /// This is inlined so that its loops use the vector instructions that the caller chose.
    #[inline(always)]
    pub fn next(&mut self, sums: &mut [f32]) -> Result<()> {
        sums.fill(0.0);
        let mut has_gaps = false;
        for _ in 0..self.factor {
            let mut spectrum = self.reader.spectrum()?;
            if let Some(evener) = &mut self.evener {
                spectrum = evener.apply(spectrum)?;
            }
            let mut missing = 0_u32;
            for ((sum, level), value) in sums.iter_mut().zip(self.levels).zip(spectrum) {
                let excess = value - level;
                *sum += if excess.is_finite() { excess } else { 0.0 };
                missing += u32::from(!excess.is_finite());
            }
            self.missing += u64::from(missing);
            if missing > self.left_out {
                has_gaps = true;
                let values = self.levels.iter().zip(spectrum);
                for (absent, (level, value)) in self.absent.iter_mut().zip(values) {
                    *absent += f32::from(!(value - level).is_finite());
                }
            }
        }
        if has_gaps {
            let factor = self.factor as f32;
            for (sum, absent) in sums.iter_mut().zip(&mut self.absent) {
                let whole = *sum * (factor / (factor - *absent));
                *sum = if 2.0 * *absent > factor {
                    f32::NAN
                } else {
                    whole
                };
                *absent = 0.0;
            }
        }
        Ok(())
    }
}

/// The variance of a channel's white noise, from half the mean square of its first differences in
/// each quarter of a stretch. `length` is the number of samples in a quarter.
///
/// The second lowest quarter decides, so that a pulse or a step is not taken for noise.
pub fn white_variance(mut quarters: [f64; 4], length: usize) -> f64 {
    quarters.sort_unstable_by(f64::total_cmp);
    // The second lowest of four normal values lies 0.3 standard deviations below their mean.
    quarters[1] / (1.0 - 0.3 * (3.0 / length as f64).sqrt())
}
