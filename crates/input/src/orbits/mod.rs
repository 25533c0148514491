//! Choosing the orbits to try, and whether the series are packed.

mod bank;
mod file;

use std::f64::consts::TAU;

use anyhow::{Context, Result};
use pulsefold_core::Science;
use pulsefold_core::job::{Bank, Job, Packing};
use pulsefold_support::text::counted;

pub use self::file::circular;
use crate::request::{Request, UsageError};

/// The heaviest companion in solar masses, unless the user gives one.
const COMPANION: f64 = 1.6;
/// With more accelerations than this, the series are packed.
const MANY_ACCELERATIONS: usize = 64;
/// The bits of a packed sample, unless the user gives them.
const BITS: u32 = 4;
/// The trials of a packed series keep this many peaks together, unless the user says otherwise. That holds
/// its part of a result under 100 kB.
const PEAKS_OF_A_SERIES: usize = 1280;

/// Gives `job` the orbits that `request` asks for, in `seconds` of data and for pulses of `width` seconds.
/// Then decides on its packing.
pub(crate) fn settle(
    job: &mut Job,
    (request, is_barycentric): (&Request, bool),
    (seconds, width): (f64, f64),
) -> Result<()> {
    if let Some(shortest) = request.orbit_min {
        let companion = request.companion_max.unwrap_or(COMPANION);
        let orbits = bank::build((shortest, companion), seconds, width).map_err(UsageError::tag)?;
        log::info!(
            "{} for orbits from {shortest} s, companions up to {companion} solar masses and pulses from {:.2} ms",
            counted(orbits.len(), "template", "templates"),
            1e3 * width
        );
        job.orbits = Some(Bank::from(orbits));
    }
    if let Some(path) = &request.orbits {
        let orbits = file::read(path, (job, is_barycentric), width);
        let orbits = orbits.with_context(|| path.display().to_string())?;
        let count = counted(orbits.len(), "template", "templates");
        log::info!("{count} for the orbits in {}", path.display());
        job.orbits = Some(Bank::from(orbits));
    }
    allow_for_doppler(job);
    let has_many = job.orbits.is_some() || job.accelerations.count > MANY_ACCELERATIONS;
    let bits = request.series_bits.or(has_many.then_some(BITS));
    if let Some(bits) = bits.filter(|_| job.science == Science::Two) {
        let hashes = Vec::new();
        job.packing = Some(Packing { bits, hashes });
        let usual = job
            .max_peaks
            .min(PEAKS_OF_A_SERIES / job.trials_per_series());
        job.max_peaks = request.max_peaks.unwrap_or(usual);
    }
    Ok(())
}

/// Lowers the shortest period by the Doppler shift of the fastest orbit, so that a pulsar of that period is
/// still searched while it comes towards us. The fewest bins fall with it, and so keep their length.
fn allow_for_doppler(job: &mut Job) {
    let orbits = job.orbits.iter().flat_map(|bank| &bank.held);
    let speed = orbits
        .map(|orbit| TAU * orbit.radius / orbit.period)
        .fold(0.0, f64::max);
    let ranges = job.ranges.iter_mut().map(|range| &mut range.ffa);
    let Some(ffa) = ranges.min_by(|a, b| a.period_min.total_cmp(&b.period_min)) else {
        return;
    };
    let bins = (ffa.bins_min as f64 * (1.0 - speed)) as usize;
    if (2..ffa.bins_min).contains(&bins) {
        // It is rounded to six digits, and upwards, since a shorter bin might need finer samples.
        let period = ffa.period_min / ffa.bins_min as f64 * bins as f64 * 1.000_006;
        ffa.period_min = format!("{period:.5e}").parse().unwrap_or(period);
        ffa.bins_min = bins;
    }
}
