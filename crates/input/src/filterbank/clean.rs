//! Summing spectra in time, bringing each channel to a mean of 0 and a noise of 1, and removing
//! undispersed RFI.

use std::ops::Range;

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::bandpass::{self, Bandpass};
use super::plan::FilterbankPlan;
use super::reader::Reader;
use crate::median::median;

/// Gives one levelled spectrum for each stored sample. A raw sample that is missing counts as its
/// channel's level, so a value whose raw samples are all missing is exactly 0.
pub struct Leveller<'a> {
    bandpass: &'a Bandpass,
    reader: Reader<'a>,
    factor: usize,
    sample: usize,
    levels: Vec<f32>,
    sums: Vec<f32>,
    /// The number of raw samples so far that were missing, or in a channel that is left out.
    pub missing: u64,
}

impl<'a> Leveller<'a> {
    /// A leveller that starts at the first of the stored samples `samples`.
    pub fn new(
        plan: &'a FilterbankPlan,
        bandpass: &'a Bandpass,
        samples: Range<usize>,
        cancel: &'a CancelFlag,
    ) -> Leveller<'a> {
        Leveller {
            bandpass,
            factor: plan.factor,
            sample: samples.start,
            reader: plan.reader(samples, cancel),
            levels: vec![0.0; plan.wanted.len()],
            sums: vec![0.0; plan.wanted.len()],
            missing: 0,
        }
    }

    /// The next levelled spectrum. This is inlined so that its loops use the vector instructions
    /// that the caller chose.
    #[inline(always)]
    pub fn spectrum(&mut self) -> Result<&mut [f32]> {
        self.bandpass.levels(self.sample, &mut self.levels);
        self.sample += 1;
        self.sums.fill(0.0);
        for _ in 0..self.factor {
            let mut missing = 0_u32;
            for ((sum, level), value) in self
                .sums
                .iter_mut()
                .zip(&self.levels)
                .zip(self.reader.spectrum()?)
            {
                let excess = value - level;
                *sum += if excess.is_finite() { excess } else { 0.0 };
                missing += u32::from(!excess.is_finite());
            }
            self.missing += u64::from(missing);
        }
        for (sum, weight) in self.sums.iter_mut().zip(&self.bandpass.weights) {
            // The bound keeps later sums from overflowing into a NaN, whose bits differ between
            // processors.
            *sum = (*sum * weight).clamp(-1e9, 1e9);
        }
        Ok(&mut self.sums)
    }
}

/// The mean of the channels that are not missing, summed in a fixed order that vectorises.
#[inline(always)]
fn band_mean(spectrum: &[f32]) -> f32 {
    let (rows, rest) = spectrum.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for row in rows {
        for (lane, x) in lanes.iter_mut().zip(row) {
            *lane += x;
        }
    }
    let present: u32 = spectrum.iter().map(|&x| u32::from(x != 0.0)).sum();
    lanes.iter().chain(rest).sum::<f32>() / present.max(1) as f32
}

/// The filters that act on a spectrum's mean over the band: clipping, and the zero-DM filter.
pub struct Filters {
    zero_dm: bool,
    /// The usual mean, and the distance from it beyond which a spectrum is blanked.
    clip: Option<(f32, f32)>,
}

impl Filters {
    /// Sets up the filters that `plan` asks for. Clipping reads the probes to find its threshold.
    pub fn new(plan: &FilterbankPlan, bandpass: &Bandpass, cancel: &CancelFlag) -> Result<Filters> {
        let clip = plan.clip.map(|sigmas| -> Result<_> {
            let probe_means = |probe: Range<usize>| {
                let mut leveller = Leveller::new(plan, bandpass, probe.clone(), cancel);
                probe
                    .map(|_| Ok(band_mean(leveller.spectrum()?)))
                    .collect::<Result<Vec<f32>>>()
            };
            let means: Vec<Vec<f32>> = bandpass::probes(plan.nsamples())
                .into_par_iter()
                .map(probe_means)
                .collect::<Result<_>>()?;
            let means = || means.iter().flatten().copied().filter(|&mean| mean != 0.0);
            let centre = median(means()).unwrap_or(0.0);
            let spread = median(
                means()
                    .map(|mean| (mean - centre).abs())
                    .filter(|&x| x > 0.0),
            );
            // For normal noise, the median deviation is 0.6745 standard deviations.
            Ok(spread.map(|spread| (centre, sigmas as f32 * spread / 0.6745)))
        });
        Ok(Filters {
            zero_dm: plan.zero_dm,
            clip: clip.transpose()?.flatten(),
        })
    }

    /// Filters a levelled spectrum in place. Returns whether clipping blanked it.
    #[inline(always)]
    pub fn apply(&self, spectrum: &mut [f32]) -> bool {
        if !self.zero_dm && self.clip.is_none() {
            return false;
        }
        let mean = band_mean(spectrum);
        if self
            .clip
            .is_some_and(|(centre, reach)| mean != 0.0 && (mean - centre).abs() > reach)
        {
            spectrum.fill(0.0);
            return true;
        }
        if self.zero_dm {
            for x in spectrum {
                *x = if *x == 0.0 { 0.0 } else { *x - mean };
            }
        }
        false
    }
}
