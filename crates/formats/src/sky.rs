//! Sky positions as headers write them.

use anyhow::{Context, Result};
use pulsefold_support::text;

/// The angle between the equator and the ecliptic at J2000, in degrees.
pub const OBLIQUITY: f64 = 23.439_28;

/// Converts SIGPROC's `ddmmss.s` or `hhmmss.s`, written as one number, to degrees or hours.
pub fn from_packed(packed: f64) -> f64 {
    let size = packed.abs();
    let (degrees, minutes) = ((size / 1e4).floor(), (size % 1e4 / 100.0).floor());
    (degrees + minutes / 60.0 + size % 100.0 / 3600.0).copysign(packed)
}

/// Converts `dd:mm:ss.s` or `hh:mm:ss.s` to degrees or hours. The seconds may be left out.
pub fn from_sexagesimal(angle: &str) -> Option<f64> {
    let parts: Vec<&str> = angle.split(':').collect();
    if !(2..=3).contains(&parts.len()) {
        return None;
    }
    let mut size = 0.0;
    for (part, divisor) in parts.iter().zip([1.0, 60.0, 3600.0]) {
        size += text::number(part).ok()?.abs() / divisor;
    }
    Some(if angle.trim_start().starts_with('-') {
        -size
    } else {
        size
    })
}

/// Reads a right ascension in hours. The error is worded as a warning.
pub fn hours(angle: &str) -> Result<f64> {
    let hours = from_sexagesimal(angle).filter(|hours| (0.0..=24.0).contains(hours));
    hours.with_context(|| unreadable(angle, "a right ascension (hh:mm:ss.s)"))
}

/// Reads a declination in degrees. The error is worded as a warning.
pub fn degrees(angle: &str) -> Result<f64> {
    let degrees = from_sexagesimal(angle).filter(|degrees| degrees.abs() <= 90.0);
    degrees.with_context(|| unreadable(angle, "a declination (dd:mm:ss.s)"))
}

fn unreadable(angle: &str, expected: &str) -> String {
    let angle = text::quoted(angle);
    format!("{angle} is not {expected}, so the position is left out")
}

/// Right ascension and declination in degrees, if both are given and possible.
pub fn position(hours: Option<f64>, degrees: Option<f64>) -> Option<(f64, f64)> {
    let (hours, degrees) = hours.zip(degrees)?;
    ((0.0..=24.0).contains(&hours) && degrees.abs() <= 90.0).then_some((hours * 15.0, degrees))
}

/// A position in degrees as `hh:mm:ss.ssss` and `+dd:mm:ss.ssss`.
pub fn sexagesimal((ra, dec): (f64, f64)) -> (String, String) {
    const STEPS: u64 = 36_000_000;
    let parts = |value: f64, turn: u64| {
        let steps = (value * STEPS as f64).round() as u64 % (turn * STEPS);
        let (minutes, seconds) = (steps / 600_000, steps / 10_000 % 60);
        let (whole, minutes, rest) = (minutes / 60, minutes % 60, steps % 10_000);
        format!("{whole:02}:{minutes:02}:{seconds:02}.{rest:04}")
    };
    let sign = if dec < 0.0 { '-' } else { '+' };
    (
        parts(ra / 15.0, 24),
        format!("{sign}{}", parts(dec.abs(), 360)),
    )
}

/// The unit vector towards a position in degrees.
pub fn direction((ra, dec): (f64, f64)) -> [f64; 3] {
    let [(y, x), (z, across)] = [ra, dec].map(|angle| libm::sincos(angle.to_radians()));
    [x * across, y * across, z]
}

pub fn dot(one: [f64; 3], other: [f64; 3]) -> f64 {
    one[0] * other[0] + one[1] * other[1] + one[2] * other[2]
}

/// The angle between two positions. All are in degrees.
pub fn separation(one: (f64, f64), other: (f64, f64)) -> f64 {
    libm::acos(dot(direction(one), direction(other)).clamp(-1.0, 1.0)).to_degrees()
}

/// The right ascension and declination of an ecliptic longitude and latitude. All are in degrees.
pub fn from_ecliptic(place: (f64, f64)) -> (f64, f64) {
    let ([x, y, z], (sine, cosine)) = (direction(place), libm::sincos(OBLIQUITY.to_radians()));
    let (y, z) = (y * cosine - z * sine, y * sine + z * cosine);
    (
        libm::atan2(y, x).to_degrees().rem_euclid(360.0),
        libm::atan2(z, libm::hypot(x, y)).to_degrees(),
    )
}

/// The sine of the Galactic latitude of a J2000 position in degrees.
pub fn sin_galactic_latitude((ra, dec): (f64, f64)) -> f64 {
    let (pole_ra, pole_dec) = (192.859_48_f64.to_radians(), 27.128_25_f64.to_radians());
    let (ra, dec) = (ra.to_radians(), dec.to_radians());
    libm::sin(dec) * libm::sin(pole_dec)
        + libm::cos(dec) * libm::cos(pole_dec) * libm::cos(ra - pole_ra)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declination_just_south_keeps_its_sign() {
        assert_eq!(from_sexagesimal("-00:30:00.0"), Some(-0.5));
        assert_eq!(from_packed(-3000.0), -0.5);
        assert!((from_packed(-84743.7) + 8.795_472).abs() < 1e-6);
    }

    #[test]
    fn a_position_is_written_with_its_carries_and_its_sign() {
        let written = sexagesimal((359.999_999_99, -0.499_999_999_9));
        assert_eq!(written, ("00:00:00.0000".into(), "-00:30:00.0000".into()));
        assert!(separation(from_ecliptic((84.0976, -1.2945)), (83.6332, 22.0145)) < 1e-3);
    }

    #[test]
    fn the_crab_lies_5_78_degrees_below_the_plane() {
        let latitude = libm::asin(sin_galactic_latitude((83.6332, 22.0145))).to_degrees();
        assert!((latitude + 5.784).abs() < 0.002, "{latitude}");
    }
}
