//! Where the peaks and the candidates of a science 2 search end.

use anyhow::Result;
use pulsefold_core::CheckedJob;
use pulsefold_core::job::Job;
use pulsefold_core::plan::Significance;

/// The list ends where noise would give this many candidates, unless the user says otherwise.
const FALSE_ALARMS: f64 = 0.1;
/// Peaks are kept down to this S/N even where the list ends higher. The weaker ones show how a
/// candidate fades with DM, and let a finished search be sifted again.
const PEAKS: f64 = 6.0;

/// Gives `job` its limit on false alarms, and each range its `smin`, except where the user has set
/// an S/N.
pub fn settle(job: CheckedJob, smin_is_set: bool) -> Result<CheckedJob> {
    let mut job = Job::clone(&job);
    if !smin_is_set && job.sifting.snr_min.is_none() {
        job.sifting.false_alarms.get_or_insert(FALSE_ALARMS);
    }
    if !smin_is_set {
        // Dead channels may yet shift the threshold a little, so it is rounded down.
        let threshold = |limit| Significance::new(&job).threshold(limit);
        let by_chance = job
            .sifting
            .false_alarms
            .map(|limit| (20.0 * threshold(limit)).floor() / 20.0);
        let lowest = [by_chance, job.sifting.snr_min]
            .into_iter()
            .flatten()
            .fold(3.0, f64::max);
        for range in &mut job.ranges {
            range.peaks.smin = lowest.min(PEAKS);
        }
    }
    CheckedJob::new(job)
}
