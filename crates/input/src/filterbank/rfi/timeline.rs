//! What cannot be decided from one block alone: the levels of masked cells, steps, bursts and
//! drift. It needs only the mean over the band and the means of windows, so one thread does it.

use std::collections::VecDeque;
use std::ops::Range;

use super::block::{Block, weighted_sum};
use super::cells::Verdict;
use super::limiter;
use super::robust::running_baseline;
use super::sizes::Sizes;
use super::steps::StepFinder;

/// The scatter of the mean over the band is measured over at least this many reaches of the past.
const HISTORY: usize = 32;
/// The fewest windows without a burst from which a channel's offset is measured, if there are any.
const FEWEST_QUIET: usize = 8;

/// A block that has been read and judged.
pub struct Judged {
    pub block: Block,
    pub verdict: Verdict,
    /// [`Block::common`] of the kept cells, with which the masked ones are filled.
    pub common: Vec<f32>,
    /// For each window, the mean of each channel. The timeline takes these.
    pub windows: Vec<Vec<f32>>,
}

/// A step that is taken out of the data.
pub struct Step {
    /// The first stored sample after it.
    pub sample: usize,
    /// Its height in each channel.
    pub heights: Vec<f32>,
}

/// All that is still to be done to a block. The lists are for its samples or for its channels.
pub struct Corrections {
    /// The sum of the steps before the block, for each channel.
    pub stepped: Vec<f32>,
    /// The steps within the block.
    pub steps: Vec<Step>,
    /// The mean over the band, once masked cells are filled and steps removed, and its baseline.
    pub band: Vec<f32>,
    pub baseline: Vec<f32>,
    /// What the limiter takes from the mean over the band.
    pub excess: Vec<f32>,
    /// The standard deviation of one sample of the mean over the band.
    pub scatter: f32,
    /// How far each channel lies above the mean over the band between bursts.
    pub offsets: Vec<f32>,
    /// What is subtracted from each channel to keep it in range, at the block's start and end.
    pub drift: [Vec<f32>; 2],
}

/// The recent past and the near future of the observation.
pub struct Timeline {
    sizes: Sizes,
    automatic: bool,
    /// How far a channel may drift from its level before it is followed.
    free_drift: f32,
    /// The weight of each channel in the mean over the band.
    weights: Vec<f32>,
    /// The least standard deviation of that mean.
    noise: f32,
    /// The number of the window with which `band`, `means` and `windows` start.
    start: usize,
    /// The mean over the band in each sample, and in each window.
    band: Vec<f32>,
    means: Vec<f32>,
    /// Room for `band` less its baseline.
    residuals: Vec<f32>,
    /// The mean of each channel in each window. Those of the distant past are emptied.
    windows: Vec<Vec<f32>>,
    /// The means of the last block's cells.
    last_means: Vec<f32>,
    /// How far each channel has lately lain above those around it.
    standing: Vec<f32>,
    /// The first window that has not been tested for a step.
    untested: usize,
    /// The sum of all steps found, and of those in finished blocks.
    found: Vec<f32>,
    stepped: Vec<f32>,
    pending: VecDeque<Step>,
    drift: Vec<f32>,
}

impl Timeline {
    /// A timeline for `nchans` channels, of which those in `live` count.
    pub fn new(
        sizes: Sizes,
        nchans: usize,
        live: &[usize],
        automatic: bool,
        free_drift: f32,
    ) -> Timeline {
        let zeros = || vec![0.0; nchans];
        let mut weights = zeros();
        for &channel in live {
            weights[channel] = 1.0 / live.len() as f32;
        }
        Timeline {
            sizes,
            automatic,
            free_drift,
            weights,
            noise: 1.0 / (live.len() as f32).sqrt(),
            start: 0,
            band: Vec::new(),
            means: Vec::new(),
            residuals: Vec::new(),
            windows: Vec::new(),
            last_means: zeros(),
            standing: zeros(),
            untested: 0,
            found: zeros(),
            stepped: zeros(),
            pending: VecDeque::new(),
            drift: zeros(),
        }
    }

    /// Appends the next block, and sets the means of its masked cells to their fill.
    pub fn push(&mut self, judged: &mut Judged) {
        let (means, verdict) = (&mut judged.block.means, &judged.verdict);
        if verdict.kept.contains(&true) {
            for (channel, (mean, standing)) in means.iter_mut().zip(&mut self.standing).enumerate()
            {
                let around = verdict.surroundings[channel];
                if verdict.kept[channel] {
                    *standing += (*mean - around - *standing) / 4.0;
                } else {
                    *mean = around + *standing;
                }
            }
            self.last_means.copy_from_slice(means);
        } else {
            means.copy_from_slice(&self.last_means);
        }
        let level = weighted_sum(means, &self.weights) - weighted_sum(&self.found, &self.weights);
        self.band.extend(judged.common.iter().map(|x| level + x));
        let commons = judged.common.chunks(self.sizes.window);
        for (mut window, common) in judged.windows.drain(..).zip(commons) {
            let common = common.iter().sum::<f32>() / common.len() as f32;
            for (channel, mean) in window.iter_mut().enumerate() {
                if !verdict.kept[channel] {
                    *mean = means[channel] + common;
                }
                *mean -= self.found[channel];
            }
            self.means.push(level + common);
            self.windows.push(window);
        }
    }

    /// The corrections of the next blocks, which have the numbers `blocks`. They and the look-ahead
    /// after them must have been pushed.
    pub fn corrections(&mut self, blocks: Range<usize>) -> Vec<Corrections> {
        let Sizes { window, reach, .. } = self.sizes;
        let origin = self.start * window;
        let first = self.sizes.samples(blocks.start).start - origin;
        let end = self.sizes.samples(blocks.end - 1).end - origin;
        if self.automatic {
            self.remove_steps(end.div_ceil(window));
        }
        let medians = running_baseline(&self.means, reach);
        let baseline = |sample: usize| baseline_at(&medians, window, sample);
        let residuals = &mut self.residuals;
        residuals.clear();
        residuals.extend((self.band.iter().enumerate()).map(|(sample, x)| x - baseline(sample)));
        // The limiter starts a reach before the blocks.
        let from = first.saturating_sub(reach * window);
        let recent = residuals[from..].to_vec();
        let scatters = limiter::scatters(residuals, (reach * window / 3).max(1), self.noise);
        let excess = match self.automatic {
            true => limiter::excess(&recent, &scatters),
            false => vec![0.0; recent.len()],
        };
        let is_quiet = |window: &[f32]| window.iter().all(|&x| x == 0.0);
        let mut quiet = vec![true; from / window];
        quiet.extend(excess.chunks(window).map(is_quiet));
        let mut all = Vec::new();
        for index in blocks {
            let samples = self.sizes.samples(index);
            let held = samples.start - origin..samples.end - origin;
            let offsets = self.offsets(held.start / window..held.end.div_ceil(window), &quiet);
            if index == 0 {
                self.follow(baseline(0), &offsets, self.free_drift / 2.0);
            }
            let drift = self.drift.clone();
            self.follow(baseline(held.end - 1), &offsets, self.free_drift);
            let stepped = self.stepped.clone();
            all.push(Corrections {
                stepped,
                steps: self.take_steps(samples.end),
                band: self.band[held.clone()].to_vec(),
                baseline: held.clone().map(baseline).collect(),
                excess: excess[held.start - from..held.end - from].to_vec(),
                scatter: scatters[0],
                offsets,
                drift: [drift, self.drift.clone()],
            });
        }
        self.forget(end / window);
        all
    }

    /// Finds the steps up to the window `end`, and takes them out of all that is held.
    fn remove_steps(&mut self, end: usize) {
        let finder = StepFinder::new(self.sizes, &self.means, self.noise);
        let length = self.sizes.window;
        while self.untested < self.start + end {
            let edge = finder.find(&self.band, &self.means, self.untested - self.start);
            self.untested += 1;
            let Some(edge) = edge else { continue };
            let (before, after) = (self.mean_of(&edge.before), self.mean_of(&edge.after));
            let heights: Vec<f32> = after.iter().zip(before).map(|(a, b)| a - b).collect();
            let height = weighted_sum(&heights, &self.weights);
            self.band[edge.sample..]
                .iter_mut()
                .for_each(|x| *x -= height);
            for window in edge.sample / length..self.means.len() {
                let share =
                    ((window + 1) * length - edge.sample).min(length) as f32 / length as f32;
                self.means[window] -= share * height;
                add(&mut self.windows[window], -share, &heights);
            }
            add(&mut self.found, 1.0, &heights);
            self.untested = self.start + edge.sample / length + 1;
            self.pending.push_back(Step {
                sample: self.start * length + edge.sample,
                heights,
            });
        }
    }

    /// Hands over the steps before the stored sample `end`.
    fn take_steps(&mut self, end: usize) -> Vec<Step> {
        let count = self.pending.partition_point(|step| step.sample < end);
        let steps: Vec<Step> = self.pending.drain(..count).collect();
        for step in &steps {
            add(&mut self.stepped, 1.0, &step.heights);
        }
        steps
    }

    /// The mean of each channel over `windows`.
    fn mean_of(&self, windows: &[usize]) -> Vec<f32> {
        let mut means = vec![0.0; self.weights.len()];
        for &window in windows {
            add(
                &mut means,
                1.0 / windows.len() as f32,
                &self.windows[window],
            );
        }
        means
    }

    /// How far each channel lies above the mean over the band, in the `quiet` ones of the windows
    /// `own`. If those are few, windows on both sides are added.
    fn offsets(&self, own: Range<usize>, quiet: &[bool]) -> Vec<f32> {
        let mut chosen: Vec<usize> = own.clone().filter(|&window| quiet[window]).collect();
        for distance in 1..=self.sizes.reach {
            if chosen.len() < FEWEST_QUIET {
                let sides = [
                    own.start.checked_sub(distance),
                    Some(own.end - 1 + distance),
                ];
                let sides = sides.into_iter().flatten();
                chosen.extend(sides.filter(|&window| quiet.get(window) == Some(&true)));
            }
        }
        if chosen.is_empty() {
            chosen.extend(own);
        }
        let mut offsets = self.mean_of(&chosen);
        let band = weighted_sum(&offsets, &self.weights);
        offsets.iter_mut().for_each(|offset| *offset -= band);
        offsets
    }

    /// Moves the drift just far enough to bring every channel within `free` of its level.
    fn follow(&mut self, baseline: f32, offsets: &[f32], free: f32) {
        for (drift, offset) in self.drift.iter_mut().zip(offsets) {
            *drift = drift.clamp(baseline + offset - free, baseline + offset + free);
        }
    }

    /// Drops what is no longer needed once the windows before `done` are finished.
    fn forget(&mut self, done: usize) {
        let Sizes { window, reach, .. } = self.sizes;
        self.windows[..done.saturating_sub(reach)].fill(Vec::new());
        let count = done.saturating_sub(HISTORY * reach);
        self.band.drain(..count * window);
        self.means.drain(..count);
        self.windows.drain(..count);
        self.start += count;
    }
}

/// The baseline at `sample`: the running `medians` of windows of `length`, joined by straight lines.
fn baseline_at(medians: &[f32], length: usize, sample: usize) -> f32 {
    let past_middle = sample.saturating_sub(length / 2);
    let (window, share) = (past_middle >> length.ilog2(), past_middle & (length - 1));
    let (from, to) = (
        medians[window],
        medians[(window + 1).min(medians.len() - 1)],
    );
    from + (to - from) * (share as u32 as f32 / length as f32)
}

/// Adds `factor` times `values` to `totals`.
#[inline(always)]
pub fn add(totals: &mut [f32], factor: f32, values: &[f32]) {
    for (total, value) in totals.iter_mut().zip(values) {
        *total += factor * value;
    }
}
