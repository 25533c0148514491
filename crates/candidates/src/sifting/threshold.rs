//! Where the list of candidates ends.

use pulsefold_core::Science;
use pulsefold_core::job::{Job, Sifting};
use pulsefold_core::plan::Significance;

/// The S/N below which there is no candidate: the highest of the limits on peaks, on S/N and, in
/// science 2, on false alarms.
pub fn threshold(job: &Job, settings: &Sifting) -> f64 {
    let peaks = job.ranges.iter().map(|range| range.peaks.smin);
    let smin = peaks.fold(f64::INFINITY, f64::min);
    let false_alarms = (settings.false_alarms).filter(|_| job.science != Science::One);
    let by_chance = false_alarms.map(|limit| Significance::new(job).threshold(limit));
    let limits = [settings.snr_min, by_chance].into_iter().flatten();
    limits.fold(smin, f64::max)
}
