//! A candidate's `.par` file, for tempo2, TEMPO and PINT.

use anyhow::{Context, Result};
use pulsefold_core::job::{Input, Job, SPEED_OF_LIGHT};
use pulsefold_formats::sky;

use crate::folding::Folded;
use crate::follow_up::Frame;
use crate::sifting::Candidate;

/// The text of the file. `frame` must have a position and a date.
pub fn text(job: &Job, frame: &Frame, candidate: &Candidate, folded: &Folded) -> Result<String> {
    const LACK: &str = "a .par file needs a position and a date";
    let timing = candidate.barycentric.context(LACK)?;
    let (ra, dec) = sky::sexagesimal(frame.position.context(LACK)?);
    let frequency = 1.0 / timing.period;
    let derivative = 0.0 - frequency * timing.acceleration / SPEED_OF_LIGHT;

    // Phase 0 is the middle of a pulse near the middle of the data.
    let (spin, pulse) = (folded.spin, folded.off_pulse.pulse);
    let phase = (pulse.start as f64 + pulse.width as f64 / 2.0) / folded.subints.bins as f64;
    let arrival = frame.epoch(spin.time(spin.phase(spin.span / 2.0).floor() + phase));
    let (site, mhz) = match (frame.is_barycentric, &job.input) {
        (Some(true), _) => (Some("@"), None),
        (_, Input::Filterbank(filterbank)) => (frame.site.code, Some(filterbank.freqs[0])),
        _ => (frame.site.code, job.observation.band.map(|band| band.1)),
    };

    let name = format!("J{}{}", &ra[..5], &dec[..6]).replace(':', "");
    let lines = [
        ("PSRJ", name),
        ("RAJ", ra),
        ("DECJ", dec),
        ("F0", format!("{frequency:.14}")),
        ("F1", format!("{derivative:.9e}")),
        ("PEPOCH", format!("{:.9}", timing.epoch.context(LACK)?)),
        ("DM", format!("{:.4}", candidate.best().dm.unwrap_or(0.0))),
        ("UNITS", "TDB".to_owned()),
        ("EPHEM", "DE405".to_owned()),
        ("TZRMJD", format!("{:.11}", arrival.context(LACK)?)),
        // A frequency of 0 stands for an infinite one.
        ("TZRFRQ", format!("{:.6}", mhz.unwrap_or(0.0))),
        ("TZRSITE", site.unwrap_or("coe").to_owned()),
    ];
    Ok(lines
        .map(|(key, value)| format!("{key:8} {value}\n"))
        .concat())
}
