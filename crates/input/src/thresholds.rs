//! Where the peaks and the candidates of a science 2 search end.

use anyhow::Result;
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{Job, Sifting};
use pulsefold_core::plan::Significance;

/// Peaks are kept down to this S/N even where the list ends higher. The weaker ones show how a
/// candidate fades with DM, and let a finished search be sifted again.
const PEAKS: f64 = 6.0;
/// A job needs a positive `smin`, whatever the threshold. Noise passes this one nearly everywhere.
const LOWEST_PEAKS: f64 = 1.0;

/// Gives `job` its limit on false alarms, unless the user has set that or an S/N. Then gives each
/// range its `smin`, except those whose indices are in `own_smin`.
pub fn settle(job: CheckedJob, own_smin: &[usize]) -> Result<CheckedJob> {
    let mut job = Job::clone(&job);
    if own_smin.is_empty() && job.sifting.snr_min.is_none() {
        job.sifting
            .false_alarms
            .get_or_insert(Sifting::USUAL_FALSE_ALARMS);
    }
    // Dead channels may yet shift the threshold a little, so it is rounded down.
    let significance = Significance::new(&job);
    let rounded = |limit| (20.0 * significance.threshold(limit)).floor() / 20.0;
    // A trial of many templates would fill up with noise, so it keeps only what noise gives it about once.
    let peaks = match job.packing {
        Some(_) => rounded(job.periodic_trials() as f64).max(PEAKS),
        None => PEAKS,
    };
    let limits = [job.sifting.false_alarms.map(rounded), job.sifting.snr_min];
    let threshold = limits.into_iter().flatten().reduce(f64::max);
    let smin = threshold.unwrap_or(PEAKS).clamp(LOWEST_PEAKS, peaks);
    for (index, range) in job.ranges.iter_mut().enumerate() {
        if !own_smin.contains(&index) {
            range.peaks.smin = smin;
        }
    }
    CheckedJob::new(job)
}
