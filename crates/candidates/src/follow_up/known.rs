//! Known pulsars: their spin at any date, and the candidates that they explain.

use std::f64::consts::TAU;
use std::fmt;

use pulsefold_core::job::{Job, SPEED_OF_LIGHT};
use pulsefold_formats::ephemeris::{Ephemeris, Orbit};
use pulsefold_formats::sky;

use super::frame::Frame;
use crate::dispersion::delay_per_dm;
use pulsefold_input::barycentre::DAY;
use pulsefold_input::kepler::{derivatives, place};

/// A pulsar is looked for within this many degrees. Below the second number, in MHz, the radius grows
/// as beams do.
const RADIUS: (f64, f64) = (1.0, 1400.0);
/// A catalogue's frequency may be off by this share, through glitches and its age.
const AGE: f64 = 1e-4;
/// The most that the Earth's motion shifts a frequency, and what is allowed for an unknown orbit.
const EARTH: f64 = 1.1e-4;
const ORBIT: f64 = 1e-3;
/// The highest harmonic and sub-harmonic, and the highest term of any other ratio.
const WHOLE: u32 = 32;
const FRACTION: u32 = 8;

/// The known pulsar that a candidate is, or is a harmonic of.
#[derive(Clone, Debug, PartialEq)]
pub struct Known {
    /// Its name in the catalogue.
    pub name: String,
    /// The candidate's frequency divided by the pulsar's, as numerator and denominator.
    pub ratio: (u32, u32),
}

/// One word, such as `B0329+54`, or `B0329+54(2/1)` for a harmonic.
impl fmt::Display for Known {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.ratio {
            (1, 1) => out.write_str(&self.name),
            (above, below) => write!(out, "{}({above}/{below})", self.name),
        }
    }
}

/// The frequency of `pulsar` and its derivative at the barycentric `mjd`, apart from any orbit.
fn own_spin(pulsar: &Ephemeris, mjd: Option<f64>) -> (f64, f64) {
    let seconds = (mjd.zip(pulsar.epoch)).map_or(0.0, |(now, then)| (now - then) * DAY);
    let [f0, f1, f2] = pulsar.spin;
    (f0 + seconds * (f1 + seconds * f2 / 2.0), f1 + seconds * f2)
}

/// The period of `pulsar` and its apparent acceleration in m/s^2, at the barycentric `mjd`.
pub fn spin_at(pulsar: &Ephemeris, mjd: Option<f64>) -> (f64, f64) {
    let (frequency, derivative) = own_spin(pulsar, mjd);
    let in_orbit = |(orbit, mjd): (Orbit, f64)| {
        let since = (mjd - orbit.epoch?) * DAY;
        let longitude = orbit.longitude + orbit.advance * since / DAY;
        let delay_of = |seconds: f64| {
            let anomaly = TAU * (since + seconds) / orbit.period;
            orbit.radius * place(anomaly, orbit.eccentricity, longitude).1
        };
        // A pulse left the pulsar earlier than it arrives by its own delay.
        let left = -delay_of(-delay_of(0.0));
        Some(derivatives(
            |seconds| delay_of(left + seconds),
            orbit.period / 4096.0,
        ))
    };
    let (away, change) = (pulsar.orbit.zip(mjd).and_then(in_orbit)).unwrap_or_default();
    (
        (1.0 + away) / frequency,
        (change - derivative / frequency) * SPEED_OF_LIGHT,
    )
}

/// What is compared of a candidate.
pub struct Sighting {
    /// The period, at the barycentre if that can be told, and three times its error.
    pub period: (f64, f64),
    pub dm: Option<f64>,
    /// The pulse's width in seconds.
    pub width: f64,
}

/// The pulsars that an observation may show.
pub struct InView<'a> {
    /// Each with its frequency, the share by which that may be off, and whether it is known to be near.
    pulsars: Vec<(&'a Ephemeris, f64, f64, bool)>,
    delay_per_dm: Option<f64>,
}

impl<'a> InView<'a> {
    pub fn new(job: &Job, frame: &Frame, catalogue: &'a [Ephemeris]) -> InView<'a> {
        let lowest = job.observation.band.map_or(RADIUS.1, |band| band.0);
        let radius = RADIUS.0 * (RADIUS.1 / lowest).max(1.0);
        let seen = |pulsar: &'a Ephemeris| {
            let apart = (frame.position.zip(pulsar.position)).map(|(a, b)| sky::separation(a, b));
            // The phase of an orbit cannot be trusted years on, so any is allowed.
            let speed = |orbit: Orbit| {
                let e = orbit.eccentricity;
                TAU * orbit.radius / orbit.period * ((1.0 + e) / (1.0 - e)).sqrt()
            };
            let orbit = (pulsar.orbit).map_or(f64::from(pulsar.is_binary) * ORBIT, speed);
            let earth = frame.lack().map_or(0.0, |_| EARTH);
            let slack = AGE + earth + orbit + pulsar.rounding.min(0.02) / 2.0;
            let frequency = own_spin(pulsar, frame.start).0;
            (apart.is_none_or(|apart| apart < radius)).then_some((
                pulsar,
                frequency,
                slack,
                apart.is_some(),
            ))
        };
        InView {
            pulsars: catalogue.iter().filter_map(seen).collect(),
            delay_per_dm: delay_per_dm(job),
        }
    }

    /// The pulsar that explains `seen` by the simplest ratio, and of those most exactly.
    pub fn explain(&self, seen: &Sighting) -> Option<Known> {
        let (period, error) = seen.period;
        let smeared = (self.delay_per_dm).map_or(0.0, |delay| 2.0 * seen.width / delay);
        let mut best: Option<((u32, f64), Known)> = None;
        for &(pulsar, frequency, slack, is_near) in &self.pulsars {
            let has_dm = (seen.dm.zip(pulsar.dm))
                .map(|(own, theirs)| (own - theirs).abs() < smeared.max(2.0 + 0.1 * theirs));
            let (ratio, slack) = (1.0 / (period * frequency), slack + error / period);
            // The whole sky has a pulsar near any ratio, so there it must be the period and the DM.
            let most = match (has_dm, is_near) {
                (Some(false), _) | (None, false) => continue,
                (_, true) => WHOLE,
                (_, false) => 1,
            };
            for below in 1..=most {
                let above = (ratio * f64::from(below)).round().min(1e3) as u32;
                let off = (ratio * f64::from(below) / f64::from(above) - 1.0).abs();
                let highest = if above.min(below) == 1 {
                    most
                } else {
                    FRACTION
                };
                let merit = (above * below, off);
                // A vague period is near some ratio by chance, so it must be one of the simplest.
                let is_telling = slack * f64::from(above * below) < 0.02 || merit.0 == 1;
                if off < slack
                    && above.max(below) <= highest.min(most)
                    && is_telling
                    && best.as_ref().is_none_or(|best| merit < best.0)
                {
                    let (name, ratio) = (pulsar.name.clone(), (above, below));
                    best = Some((merit, Known { name, ratio }));
                }
            }
        }
        best.map(|best| best.1)
    }
}

#[cfg(test)]
mod tests {
    use pulsefold_formats::ephemeris::parse_par;

    use super::*;

    #[test]
    fn a_pulsar_recedes_at_its_ascending_node_and_turns_back_behind_its_companion() {
        let pulsar = parse_par("F0 10\nPB 0.1\nA1 2\nTASC 60000\n").unwrap();
        let rate = TAU / 8640.0;
        let (period, acceleration) = spin_at(&pulsar, Some(60_000.0));
        assert!((period - 0.1 * (1.0 + 2.0 * rate)).abs() < 1e-10 && acceleration.abs() < 1e-3);
        let (period, acceleration) = spin_at(&pulsar, Some(60_000.025 + 2.0 / DAY));
        assert!((period - 0.1).abs() < 1e-10, "{period}");
        assert!((acceleration / (2.0 * rate * rate * SPEED_OF_LIGHT) + 1.0).abs() < 1e-5);
    }

    #[test]
    fn only_a_pulsar_of_the_right_place_dm_and_ratio_explains_a_candidate() {
        let near = parse_par("PSRJ A\nF0 2.0000000\nDM 50\n").unwrap();
        let far = parse_par("PSRJ B\nF0 7.7770000\nDM 50\n").unwrap();
        let view = InView {
            pulsars: vec![(&near, 2.0, AGE, true), (&far, 7.777, AGE, false)],
            delay_per_dm: Some(1e-3),
        };
        let label = |period: f64, dm: f64| {
            let (period, dm, width) = ((period, 1e-6 * period), Some(dm), 0.002);
            let known = view.explain(&Sighting { period, dm, width });
            known.map_or(String::new(), |known| known.to_string())
        };
        assert_eq!(label(0.50002, 52.0), "A");
        assert_eq!(label(0.25, 50.0), "A(2/1)");
        assert_eq!(label(1.5, 50.0), "A(1/3)");
        assert_eq!(label(0.75, 50.0), "A(2/3)");
        assert_eq!(label(1.0 / 7.777, 50.0), "B");
        for (period, dm) in [
            (0.5002, 50.0),
            (0.5, 70.0),
            (2.0 / 7.777, 50.0),
            (1e4, 50.0),
        ] {
            assert_eq!(label(period, dm), "", "{period} {dm}");
        }
    }
}
