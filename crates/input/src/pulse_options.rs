//! The options of a search for single pulses, and their defaults.

use anyhow::{Result, ensure};
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{Job, MAX_BOXCAR, Shape};
use pulsefold_core::plan::pulses::PulseSignificance;

use crate::request::{Flags, Request, UsageError};

/// Detections are kept down to this far below the S/N at which the list of events ends.
const BELOW_THRESHOLD: f64 = 0.5;

/// The widest boxcar in samples, unless the user gives one: 0.25 s, or 320 samples if those are longer,
/// but at most a sixteenth of the data.
pub fn usual_widest(shape: Shape) -> usize {
    let widest = ((0.25 / shape.tsamp) as usize).clamp(320, MAX_BOXCAR);
    widest.min(shape.nsamples / 16).max(1)
}

/// The widest boxcar that `request` asks for, in samples of `shape`.
pub fn widest(request: &Request, shape: Shape) -> Result<usize> {
    let Some(seconds) = request.max_width else {
        return Ok(usual_widest(shape));
    };
    let samples = (seconds / shape.tsamp + 1e-6) as usize;
    let most = MAX_BOXCAR.min(shape.nsamples / 4).max(1);
    ensure!(
        (1..=most).contains(&samples),
        UsageError::tag(format!(
            "--max-width is {seconds} s, but must be from one sample of {} s to {:.6} s, which is a quarter of the data or {MAX_BOXCAR} samples",
            shape.tsamp,
            most as f64 * shape.tsamp
        ))
    );
    Ok(samples)
}

/// Refuses options that have no meaning in the search that `request` asks for.
pub fn check(request: &Request) -> Result<()> {
    let (flags, only) = (request.flags, request.single_pulse_only);
    let periodic = [
        ("--config", request.config.is_some()),
        (
            "--Pmin, --Pmax or rseek's other flags",
            Flags {
                smin: None,
                ..flags
            } != Flags::default(),
        ),
        ("--acc", request.acc.is_some()),
        ("--zap", !request.zap.is_empty()),
        ("--clip", request.clip.is_some()),
        ("--max-peaks", request.max_peaks.is_some()),
        ("--keep-harmonics", request.keep_harmonics),
        ("--periodogram", request.periodogram),
        ("--data-bits", request.preparation.bits.is_some()),
    ];
    let given = periodic.iter().find(|(_, is_given)| only && *is_given);
    let wrong = match given {
        Some((name, _)) => {
            format!("--single-pulse-only searches no periods, so it takes no {name}")
        }
        None if request.max_width.is_some() && !request.has_pulses() => {
            "--max-width needs --single-pulse or --single-pulse-only".to_owned()
        }
        None => return Ok(()),
    };
    Err(UsageError::tag(wrong))
}

/// Gives the search for single pulses of `job` the lowest S/N that it keeps.
pub fn settle(job: &Job) -> Result<CheckedJob> {
    let mut job = Job::clone(&*CheckedJob::new(job.clone())?);
    let (settings, is_alone) = (job.sifting, !job.is_periodic());
    if let Some(search) = &mut job.pulses {
        let significance = PulseSignificance::new(search, job.observation.band);
        let threshold = significance.listed_from(&settings, is_alone);
        search.smin = ((20.0 * (threshold - BELOW_THRESHOLD)).floor() / 20.0).clamp(4.0, 7.0);
    }
    CheckedJob::new(job)
}
