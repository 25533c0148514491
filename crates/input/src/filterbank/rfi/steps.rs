//! Finding steps in the mean over the band: a jump in gain, or a transmitter that is too wide for
//! the mask going on or off.
//!
//! A step is sharp, and the level stays flat before and after it. No pulse is all three.

use std::ops::Range;

use super::robust::{median, sigma};
use super::sizes::Sizes;

/// A step must be this many standard deviations high.
const STEP_THRESHOLD: f32 = 6.0;
/// Next to a step, the level may change by at most this share of its height.
const FLATNESS: f32 = 0.4;

/// A step, and the windows from which its height in each channel should be measured.
pub struct Edge {
    /// The first sample after the step.
    pub sample: usize,
    pub before: Vec<usize>,
    pub after: Vec<usize>,
}

/// Tests windows for a step. Samples and windows are counted from the first that it is given.
pub struct StepFinder {
    sizes: Sizes,
    /// The number of windows whose median is the level just before or after a step.
    near: usize,
    /// The standard deviation of one window's mean, without any slow drift.
    window_noise: f32,
    /// The least height of a step.
    lowest: f32,
}

impl StepFinder {
    /// A finder for data whose windows have the means `means`. `noise` is the least standard
    /// deviation of one sample.
    pub fn new(sizes: Sizes, means: &[f32], noise: f32) -> StepFinder {
        let theory = noise / (sizes.window as f32).sqrt();
        let changes = means.windows(2).map(|pair| pair[1] - pair[0]);
        let near = (sizes.reach / 6).max(3) | 1;
        let mut finder = StepFinder {
            window_noise: (sigma(changes) / std::f32::consts::SQRT_2).max(theory),
            lowest: 0.0,
            sizes,
            near,
        };
        let heights = (near..means.len().saturating_sub(near))
            .map(|window| finder.levels(means, window))
            .map(|(before, after)| after - before);
        // The difference of two medians of n normal values has a variance of about pi / n.
        let theory = theory * (std::f32::consts::PI / near as f32).sqrt();
        finder.lowest = STEP_THRESHOLD * sigma(heights).max(theory);
        finder
    }

    /// The levels just before and just after `window`.
    fn levels(&self, means: &[f32], window: usize) -> (f32, f32) {
        (
            level(means, window.saturating_sub(self.near)..window),
            level(means, window + 1..window + 1 + self.near),
        )
    }

    /// The step that lies in `window` or shortly after it, if there is one. `values` are the
    /// samples, and `means` the means of their windows.
    pub fn find(&self, values: &[f32], means: &[f32], window: usize) -> Option<Edge> {
        let (near, reach, length) = (self.near, self.sizes.reach, self.sizes.window);
        if window < near || window + 2 * near + 2 > means.len() {
            return None;
        }
        let (before, after) = self.levels(means, window);
        if (after - before).abs() <= self.lowest {
            return None;
        }
        let stretch = &values[window * length..(window + near) * length];
        let sample = window * length + crossing(stretch, before, after);
        let window = sample / length;
        let (before, after) = self.levels(means, window);
        let height = after - before;
        let back = |count: usize| window.saturating_sub(count);
        let earlier = level(means, back(2 * near)..back(near).max(1));
        let later = level(means, window + 1 + near..window + 1 + 2 * near);
        let is_flat = (before - earlier).abs().max((later - after).abs()) < FLATNESS * height.abs();
        // The look back is the longer, so that the end of a burst is never taken for a step when
        // its start was not.
        let lasting =
            level(means, window + 1..window + 1 + reach) - level(means, back(2 * reach)..window);
        if height.abs() <= self.lowest || !is_flat || lasting / height < 0.5 {
            return None;
        }
        let alike = |windows: Range<usize>, level: f32| {
            let is_alike = |&other: &usize| (means[other] - level).abs() <= 3.0 * self.window_noise;
            windows.filter(is_alike).collect()
        };
        Some(Edge {
            sample,
            before: alike(back(reach)..window, before),
            after: alike(window + 1..means.len().min(window + 1 + reach), after),
        })
    }
}

/// The median of `means` over as much of `windows` as there is.
fn level(means: &[f32], windows: Range<usize>) -> f32 {
    median(means.iter().copied().take(windows.end).skip(windows.start))
}

/// The place in `values` at which a step from `before` to `after` fits best.
fn crossing(values: &[f32], before: f32, after: f32) -> usize {
    let (middle, sign) = ((before + after) / 2.0, (after - before).signum());
    let (mut total, mut best) = (0.0, (0.0, 0));
    for (place, value) in values.iter().enumerate() {
        total += sign * (middle - value);
        if total > best.0 {
            best = (total, place + 1);
        }
    }
    best.1
}
