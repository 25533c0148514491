//! Reads the orbits that a user gives: a list, or a `.par` file.

use std::f64::consts::TAU;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_core::job::{DISPERSION_CONSTANT, Job, MAX_ORBITS, Orbit};
use pulsefold_formats::ephemeris::{self, parse_binary};
use pulsefold_formats::telescopes::Site;
use pulsefold_support::text;

use crate::barycentre::{DAY, Motion, known_position};

/// Enough for the most orbits, with every digit.
const MAX_BYTES: u64 = 64 << 20;
/// The columns of a list, as `candidates.csv` names them. A list may start with this heading.
const COLUMNS: [&str; 3] = ["orbit_period", "orbit_radius", "orbit_phase"];

/// The orbits in the file `path`, for the observation of `job` and pulses of `width` seconds.
pub fn read(path: &Path, (job, is_barycentric): (&Job, bool), width: f64) -> Result<Vec<Orbit>> {
    let text = text::read_within(path, MAX_BYTES)?;
    let is_key = |word: &str| word.eq_ignore_ascii_case("A1");
    match (text.lines()).any(|line| line.split_whitespace().next().is_some_and(is_key)) {
        true => of_par(&text, (job, is_barycentric), width).map(|orbit| vec![orbit]),
        false => parse_list(&text),
    }
}

/// Reads lines of three numbers, with blanks, commas or semicolons between them.
fn parse_list(list: &str) -> Result<Vec<Orbit>> {
    let mut orbits = Vec::new();
    for (number, line) in (1..).zip(list.lines()) {
        let line = line.split('#').next().unwrap_or_default().to_lowercase();
        let words = line.split(|letter: char| letter.is_whitespace() || ",;\"".contains(letter));
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        if !words.is_empty() && words != COLUMNS {
            orbits.push(parse_orbit(&words).with_context(|| format!("line {number}"))?);
        }
        ensure!(
            orbits.len() <= MAX_ORBITS,
            "the list is past the limit of {MAX_ORBITS} orbits"
        );
    }
    ensure!(!orbits.is_empty(), "the file has no orbit");
    Ok(orbits)
}

fn parse_orbit(words: &[&str]) -> Result<Orbit> {
    let [period, radius, phase] = words else {
        bail!(
            "expected three numbers: a period in seconds, a radius in light seconds and a phase in turns"
        );
    };
    // Adding 0 turns -0 into 0, which is the same job.
    let number = |word: &str| text::number(word).map(|value| value + 0.0);
    let orbit = Orbit {
        period: number(period)?,
        radius: number(radius)?,
        phase: number(phase)?,
    };
    orbit.check().map(|()| orbit)
}

fn of_par(par: &str, (job, is_barycentric): (&Job, bool), width: f64) -> Result<Orbit> {
    let (binary, observed) = (parse_binary(par)?, &job.observation);
    let start = observed
        .mjd
        .context("the header has no date to place the orbit by")?;
    let (mut start, mut doppler) = (start, 0.0);
    if !is_barycentric {
        let position = binary.position.or(known_position(observed.position));
        let position =
            position.context("the header has no position, so give this file RAJ and DECJ")?;
        let site = observed.telescope.as_deref().and_then(Site::named);
        let motion = Motion::of(
            site.unwrap_or_else(Site::geocentre).position,
            position,
            start,
        );
        let top = observed.band.map_or(f64::INFINITY, |band| band.1);
        let late = DISPERSION_CONSTANT * binary.dm.unwrap_or(0.0) / (top * top);
        (start, doppler) = (motion.epoch - late / DAY, motion.doppler);
    }
    if binary.orbit.radius * binary.orbit.eccentricity > width {
        log::warn!("the orbit is taken as circular, so its eccentricity may smear narrow pulses");
    }
    circular(binary.orbit, start, doppler)
}

/// `orbit` without its eccentricity, in data whose first sample has the barycentric MJD `start`. A time at the
/// barycentre is longer than theirs by the share `doppler`.
pub fn circular(orbit: ephemeris::Orbit, start: f64, doppler: f64) -> Result<Orbit> {
    let days = start - orbit.epoch.context("no line gives TASC or T0")?;
    let turns = days * DAY / orbit.period + (orbit.longitude + orbit.advance * days) / TAU;
    let own = Orbit {
        period: orbit.period / (1.0 + doppler),
        radius: orbit.radius / (1.0 + doppler),
        phase: turns - libm::floor(turns),
    };
    own.check().map(|()| own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_write_it_or_refused_by_its_line() {
        let read = |list: &str| parse_list(list).map_err(|error| format!("{error:#}"));
        let clean = read("1200 0.4 0.25\n7200 0 0\n").unwrap();
        assert_eq!((clean.len(), clean[0].radius), (2, 0.4));
        let typed = "# mine\n\"Orbit_period\";orbit_radius,orbit_phase\n\n 1.2e3,\t0.4, .25 # first\n7200 0 -0";
        assert_eq!(format!("{:?}", read(typed).unwrap()), format!("{clean:?}"));
        for (list, cause) in [
            ("1200 0,4 0,25", "line 1: expected three numbers"),
            ("\n1200 0.4 3.14", "line 2: the orbital phase in turns"),
            ("1200 40 0", "1% of the speed of light"),
            ("0.014 0.4 0", "the orbital period in seconds"),
            ("# nothing", "no orbit"),
        ] {
            assert!(read(list).unwrap_err().contains(cause), "{list}");
        }
    }
}
