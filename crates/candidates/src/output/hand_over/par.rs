//! A candidate's `.par` file, for tempo2, TEMPO and PINT.

use anyhow::{Context, Result};
use pulsefold_core::job::{Job, SPEED_OF_LIGHT};
use pulsefold_formats::sky;

use crate::folding::Folded;
use crate::follow_up::{DAY, Frame};
use crate::sifting::Candidate;

/// The text of the file. `frame` must have a position and a date.
pub fn text(job: &Job, frame: &Frame, candidate: &Candidate, folded: &Folded) -> Result<String> {
    const LACK: &str = "a .par file needs a position and a date";
    let timing = candidate.barycentric.context(LACK)?;
    let (ra, dec) = sky::sexagesimal(frame.position.context(LACK)?);
    let (frequency, derivative) = match folded.spin.delay {
        Some(delay) => (delay.doppler_factor() / timing.period, 0.0),
        None => (
            1.0 / timing.period,
            0.0 - timing.acceleration / SPEED_OF_LIGHT / timing.period,
        ),
    };
    let dm = candidate.best().dm.unwrap_or(0.0);
    // The file's epochs are those at an infinite frequency.
    let late = frame.dispersion_delay(job, dm) / DAY;

    // Phase 0 is the middle of a pulse near the middle of the data.
    let (spin, pulse) = (folded.spin, folded.off_pulse.pulse);
    let phase = (pulse.start as f64 + pulse.width as f64 / 2.0) / folded.subints.bins as f64;
    let arrival = frame.epoch(spin.time(spin.phase(spin.span / 2.0).floor() + phase));
    let mhz = frame.reference_frequency(job);
    let site = if frame.is_barycentric == Some(true) {
        Some("@")
    } else {
        frame.site.code
    };

    let name = format!("J{}{}", &ra[..5], &dec[..6]).replace(':', "");
    let mut lines = vec![
        ("PSRJ", name),
        ("RAJ", ra),
        ("DECJ", dec),
        ("F0", format!("{frequency:.14}")),
        ("F1", format!("{derivative:.9e}")),
        (
            "PEPOCH",
            format!("{:.9}", timing.epoch.context(LACK)? - late),
        ),
        ("DM", format!("{dm:.4}")),
        ("UNITS", "TDB".to_owned()),
        ("EPHEM", "DE405".to_owned()),
        ("TZRMJD", format!("{:.11}", arrival.context(LACK)?)),
        // A frequency of 0 stands for an infinite one.
        ("TZRFRQ", format!("{:.6}", mhz.unwrap_or(0.0))),
        ("TZRSITE", site.unwrap_or("coe").to_owned()),
    ];
    if let Some(orbit) = spin.orbit() {
        let (start, doppler) = frame.clock(spin.span).context(LACK)?;
        let period = orbit.period * (1.0 + doppler);
        let node = start - late - orbit.phase * period / DAY;
        lines.extend([
            ("BINARY", "ELL1".to_owned()),
            ("PB", format!("{:.14}", period / DAY)),
            ("A1", format!("{:.9}", orbit.radius * (1.0 + doppler))),
            ("TASC", format!("{node:.11}")),
            ("EPS1", "0".to_owned()),
            ("EPS2", "0".to_owned()),
        ]);
    }
    Ok(lines
        .iter()
        .map(|(key, value)| format!("{key:8} {value}\n"))
        .collect())
}
