//! Checking that time series are DM trials of one observation.

use anyhow::{Result, bail};
use pulsefold_core::job::DISPERSION_CONSTANT;
use pulsefold_support::text::quoted;

use crate::series::SeriesFile;

/// Positions this close, in degrees, are one position that was rounded in two ways.
const SAME_POSITION: f64 = 20.0 / 3600.0;
/// The frequency in MHz that bounds the delay of a series whose band is unknown.
const LOWEST_FREQUENCY: f64 = 100.0;

/// Refuses series whose headers name different sources, positions or dates.
pub fn check(files: &[SeriesFile]) -> Result<()> {
    let name = |file: &SeriesFile| file.observation.source_name.clone();
    compare(files, name, |(_, a), (_, b)| {
        (source(a) != source(b))
            .then(|| format!("are of different sources, {} and {}", quoted(a), quoted(b)))
    })?;

    // Programs write zeros for a position or a date that they do not know.
    let position = |file: &SeriesFile| file.observation.position.filter(|&at| at != (0.0, 0.0));
    compare(files, position, |(_, a), (_, b)| {
        let along = ((a.0 - b.0 + 540.0) % 360.0 - 180.0) * libm::cos(a.1.to_radians());
        let apart = libm::hypot(along, a.1 - b.1);
        (apart > SAME_POSITION).then(|| format!("are of positions {apart:.3} degrees apart"))
    })?;

    let date = |file: &SeriesFile| file.observation.mjd.filter(|&mjd| mjd != 0.0);
    compare(files, date, |(first, a), (file, b)| {
        ((a - b).abs() * 86400.0 > leeway(first, file))
            .then(|| format!("are of different dates, MJD {a} and {b}"))
    })
}

/// A source's name as it is compared: in one case, and without a DM that was appended to it.
fn source(name: &str) -> String {
    let name = name.to_uppercase();
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let stem = stem.strip_suffix("DM").unwrap_or(&name);
    stem.trim_end_matches(['_', ' ']).to_owned()
}

/// The seconds by which two series of one observation may differ in their start. Their delays
/// differ, and beyond that they must have most of their time in common.
fn leeway(a: &SeriesFile, b: &SeriesFile) -> f64 {
    let dms = (a.series.dm.unwrap_or(0.0) - b.series.dm.unwrap_or(0.0)).abs();
    let lowest = a.observation.band.map_or(LOWEST_FREQUENCY, |band| band.0);
    let longer = a.series.shape.duration().max(b.series.shape.duration());
    DISPERSION_CONSTANT * dms / (lowest * lowest) + longer / 2.0
}

/// Compares each file that has a `value` with the first such file, and fails with the first
/// `difference`.
fn compare<T>(
    files: &[SeriesFile],
    value: impl Fn(&SeriesFile) -> Option<T>,
    difference: impl Fn((&SeriesFile, &T), (&SeriesFile, &T)) -> Option<String>,
) -> Result<()> {
    let mut known = files.iter().filter_map(|file| Some((file, value(file)?)));
    let Some((first, usual)) = known.next() else {
        return Ok(());
    };
    for (file, found) in known {
        if let Some(difference) = difference((first, &usual), (file, &found)) {
            bail!(
                "{} and {} {difference}, so they are not DM trials of one observation; search each observation by itself",
                first.name,
                file.name
            );
        }
    }
    Ok(())
}
