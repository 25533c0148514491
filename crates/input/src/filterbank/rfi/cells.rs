//! Deciding which cells of a block to mask, by comparing each with the channels around it.

use super::block::{Block, Moments};
use super::robust::{THRESHOLD, across_band, median, sigma};
use super::scale::Scale;

/// A cell with less than this share of its samples is too empty to judge, and is masked.
const LEAST_PRESENT: f32 = 0.25;
/// A cell is masked if its white noise has this many times the variance of the block's typical
/// cell, however many of its neighbours have the same.
const LOUD: f32 = 4.0;
/// Cells whose white noise has more than this variance are scaled back to 1.
const RAISED: f32 = 1.5;
/// The least standard deviation of the cube root of a variance. A channel's noise is not known
/// better than that.
const LEAST_SCATTER: f32 = 0.01;

/// What becomes of each cell of a block, in the files' order of channels.
pub struct Verdict {
    /// Whether the cell is kept.
    pub kept: Vec<bool>,
    /// Whether the cell was masked as RFI.
    pub rfi: Vec<bool>,
    /// The mean that the kept cells around it have.
    pub surroundings: Vec<f32>,
    /// What its noise is multiplied by.
    pub gains: Vec<f32>,
    /// Its variance at each width, over that of the cells around it where that is more than 1.
    /// The last list is for first differences. There are none unless RFI is looked for.
    pub relative: Vec<Vec<f32>>,
}

impl Verdict {
    /// Judges the cells of `block`. Unless `automatic`, only empty ones are masked.
    pub fn new(block: &Block, moments: &Moments, scale: &Scale, automatic: bool) -> Verdict {
        let nchans = block.means.len();
        let least = if automatic { LEAST_PRESENT } else { 0.0 };
        let filled = scale.live.iter().copied();
        let filled: Vec<usize> = filled.filter(|&c| block.present[c] > least).collect();
        let mut verdict = Verdict {
            kept: vec![false; nchans],
            rfi: vec![false; nchans],
            surroundings: vec![0.0; nchans],
            gains: vec![1.0; nchans],
            relative: Vec::new(),
        };
        if automatic {
            verdict.test_noise(block, moments, &filled);
            verdict.test_beside_burst(moments, &verdict.passing(&filled));
            verdict.test_variances(moments, &verdict.passing(&filled));
            verdict.test_means(block, scale, &verdict.passing(&filled));
        }
        let kept = verdict.passing(&filled);
        kept.iter().for_each(|&c| verdict.kept[c] = true);
        // A masked cell takes the surroundings of the nearest kept one above it in frequency.
        let (around, mut passed) = (across_band(&gather(&block.means, &kept)), 0_usize);
        for &channel in &scale.live {
            passed += usize::from(verdict.kept[channel]);
            let nearest = around.get(passed.saturating_sub(1));
            verdict.surroundings[channel] = nearest.copied().unwrap_or(0.0);
            if !verdict.kept[channel] {
                verdict.gains[channel] = 1.0;
            }
        }
        verdict
    }

    /// Those of `channels` in which no RFI has been found so far.
    fn passing(&self, channels: &[usize]) -> Vec<usize> {
        channels.iter().copied().filter(|&c| !self.rfi[c]).collect()
    }

    /// Masks loud cells, and finds the gains that undo a smaller or a band-wide rise in the noise.
    fn test_noise(&mut self, block: &Block, moments: &Moments, channels: &[usize]) {
        let white = gather(&moments.white, channels);
        let typical = median(white.iter().copied()).max(1.0);
        // Noise that is loud for less than half of the block shows only in the whole of it.
        let whole = median(gather(&moments.differences, channels)).max(1.0);
        // This is six standard deviations of the running median, in white noise.
        let neighbours = (channels.len() / 4).max(5).min(channels.len());
        let chance = 16.0 / ((block.samples.len() * neighbours) as f32).sqrt();
        for ((&channel, &own), around) in channels.iter().zip(&white).zip(across_band(&white)) {
            self.rfi[channel] = own > LOUD * typical || moments.differences[channel] > LOUD * whole;
            if around > RAISED.max(1.0 + chance) {
                self.gains[channel] = 1.0 / around.sqrt();
            }
        }
    }

    /// Masks the cells that have a loud pulse of their own besides a burst that their neighbours have
    /// too. Over the whole block, that burst would hide the pulse.
    fn test_beside_burst(&mut self, moments: &Moments, channels: &[usize]) {
        let [seconds, wholes] = [&moments.second_loudest, &moments.differences]
            .map(|values| across_band(&gather(values, channels)));
        for ((&channel, second), whole) in channels.iter().zip(seconds).zip(wholes) {
            self.rfi[channel] |= moments.second_loudest[channel] > LOUD * second.max(1.0)
                && moments.differences[channel] > RAISED * whole;
        }
    }

    /// Masks the cells that vary more than those around them, at any width.
    fn test_variances(&mut self, moments: &Moments, channels: &[usize]) {
        for variances in &moments.variances {
            // The cube root of a variance is close to normal.
            let roots = channels.iter().map(|&c| libm::cbrtf(variances.cells[c]));
            let roots: Vec<f32> = roots.collect();
            let around = across_band(&roots);
            let residual = |i: usize| (roots[i] - around[i]) / around[i].max(1.0);
            let theory = (2.0 / (9.0 * variances.freedom as f32)).sqrt();
            let scatter = sigma((0..roots.len()).map(residual));
            let limit = THRESHOLD * scatter.max(theory).max(LEAST_SCATTER);
            let mut relative = vec![0.0; self.rfi.len()];
            for (i, &channel) in channels.iter().enumerate() {
                self.rfi[channel] |= residual(i) > limit;
                let root = around[i].max(1.0);
                relative[channel] = variances.cells[channel] / (root * root * root);
            }
            self.relative.push(relative);
        }
        let mut relative = vec![0.0; self.rfi.len()];
        let around = across_band(&gather(&moments.differences, channels));
        for (&channel, around) in channels.iter().zip(around) {
            relative[channel] = moments.differences[channel] / around.max(1.0);
        }
        self.relative.push(relative);
    }

    /// Masks the cells whose mean is far above or below those around them.
    fn test_means(&mut self, block: &Block, scale: &Scale, channels: &[usize]) {
        let means = gather(&block.means, channels);
        let around = across_band(&means);
        let residual = |i: usize| {
            let channel = channels[i];
            (means[i] - around[i]) * self.gains[channel] * block.present[channel].sqrt()
        };
        let residuals: Vec<f32> = (0..means.len()).map(residual).collect();
        let error = scale.level_error;
        let theory = (1.0 / block.samples.len() as f32 + error * error).sqrt();
        let limit = THRESHOLD * sigma(residuals.iter().copied()).max(theory);
        for (&channel, residual) in channels.iter().zip(residuals) {
            self.rfi[channel] |= residual.abs() > limit;
        }
    }
}

/// The `values` of `channels`, in that order.
fn gather(values: &[f32], channels: &[usize]) -> Vec<f32> {
    channels.iter().map(|&channel| values[channel]).collect()
}
