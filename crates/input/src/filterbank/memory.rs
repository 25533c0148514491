//! How much memory preparing a filterbank takes.

use pulsefold_core::Science;

use super::plan::FilterbankPlan;

/// About the most bytes that preparing holds in large buffers, however long the files are.
pub fn memory(plan: &FilterbankPlan) -> u64 {
    let channels = plan.wanted.len() as u64;
    let values = channels * plan.nsamples() as u64;
    let rounds = match plan.science {
        // Two rounds of stored samples.
        Science::One => values.min(128 << 20),
        // Up to three rounds of floats, with their statistics and their stored samples.
        Science::Two => 6 * values.min(3 << 25),
    };
    // Each channel also has its levels at some hundreds of times.
    // The spool holds back up to a round of stored samples.
    rounds + 8192 * channels + values.min(64 << 20).min(channels << 16)
}
