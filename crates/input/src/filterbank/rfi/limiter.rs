//! Limiting undispersed bursts in the mean over the band.

use super::robust::{THRESHOLD, median, sigma};

/// The most values from which the scatter at one width is measured.
const MOST_MEASURED: usize = 4096;

/// The standard deviation of the means of 1, 2, 4 and so on up to `widest` of `values`. None is
/// less than that of white noise whose standard deviation is `noise`. It overwrites the values.
pub fn scatters(values: &mut [f32], widest: usize, noise: f32) -> Vec<f32> {
    let (mut means, mut scatters) = (values, Vec::new());
    for level in 0..=widest.ilog2() {
        let some = || {
            let stride = means.len().div_ceil(MOST_MEASURED) | 1;
            means.iter().copied().step_by(stride)
        };
        let centre = median(some());
        let theory = noise / ((1_u32 << level) as f32).sqrt();
        scatters.push(sigma(some().map(|mean| mean - centre)).max(theory));
        let half = means.len() / 2;
        for index in 0..half {
            means[index] = (means[2 * index] + means[2 * index + 1]) / 2.0;
        }
        means = &mut means[..half];
    }
    scatters
}

/// What must be taken from `values` so that no run of 1, 2, 4 or more of them stands further out
/// than the threshold. `scatters` has the standard deviation for each of those widths.
///
/// A burst is cut down and never blanked, so a bright pulsar near DM 0 keeps some of every pulse.
pub fn excess(values: &[f32], scatters: &[f32]) -> Vec<f32> {
    let (mut left, mut removed) = (values.to_vec(), vec![0.0; values.len()]);
    for (level, scatter) in scatters.iter().enumerate() {
        let (width, limit) = (1_usize << level, THRESHOLD * scatter);
        for offset in (0..width.min(values.len())).step_by(width.div_ceil(2)) {
            let runs = left[offset..].chunks_exact_mut(width);
            for (run, removed) in runs.zip(removed[offset..].chunks_exact_mut(width)) {
                let mean = run.iter().sum::<f32>() / width as f32;
                if mean.abs() > limit {
                    let over = mean - limit.copysign(mean);
                    run.iter_mut().for_each(|value| *value -= over);
                    removed.iter_mut().for_each(|value| *value += over);
                }
            }
        }
    }
    removed
}
