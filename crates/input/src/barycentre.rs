//! How a telescope moves against the Solar System's barycentre.
//!
//! The Earth and the Moon, and the four giant planets, move on ellipses, and the Earth turns evenly. That
//! gives the velocity to 1e-8 of the speed of light, and needs no ephemeris file.

use std::f64::consts::TAU;

use pulsefold_core::job::SPEED_OF_LIGHT;
use pulsefold_formats::sky::{self, OBLIQUITY};

use crate::kepler::{derivatives, place, turned};

pub const DAY: f64 = 86_400.0;
const METRES_IN_AN_AU: f64 = 149_597_870_700.0;
const J2000: f64 = 51_544.5;
/// The MJDs at which UTC fell another second behind, from 10 s behind atomic time.
const LEAP_SECONDS: [u16; 27] = [
    41499, 41683, 42048, 42413, 42778, 43144, 43509, 43874, 44239, 44786, 45151, 45516, 46247,
    47161, 47892, 48257, 48804, 49169, 49534, 50083, 50630, 51179, 53736, 54832, 56109, 57204,
    57754,
];

/// A telescope's motion towards a source at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Motion {
    /// Its velocity over the speed of light. A period at the barycentre is longer by this share.
    pub doppler: f64,
    /// In m/s^2.
    pub acceleration: f64,
    /// The MJD, in TDB, at which what it receives passes the barycentre.
    pub epoch: f64,
}

impl Motion {
    /// That of the ITRF `site` towards `position`, at `mjd` in UTC.
    pub fn of(site: [f64; 3], position: (f64, f64), mjd: f64) -> Motion {
        let leaps = LEAP_SECONDS.partition_point(|&day| f64::from(day) <= mjd);
        let tdb = (42.184 + leaps as f64) / DAY;
        let towards = |seconds: f64| {
            let days = mjd - J2000 + seconds / DAY;
            let spin = TAU * (0.779_057_273_264 + 1.002_737_811_911_354_6 * days).fract();
            let ((x, y), earth) = (turned((site[0], site[1]), spin), earth(days + tdb));
            let place = [earth[0] + x, earth[1] + y, earth[2] + site[2]];
            sky::dot(place, sky::direction(position))
        };
        let (velocity, acceleration) = derivatives(towards, 30.0);
        Motion {
            doppler: velocity / SPEED_OF_LIGHT,
            acceleration,
            epoch: mjd + tdb + towards(0.0) / SPEED_OF_LIGHT / DAY,
        }
    }
}

/// `position`, unless it is the zeros that programs write for one that they do not know.
pub fn known_position(position: Option<(f64, f64)>) -> Option<(f64, f64)> {
    position.filter(|&(ra, dec)| (ra, dec) != (0.0, 0.0) && ra.is_finite() && dec.abs() <= 90.0)
}

/// The Earth's centre from the barycentre, in metres along the J2000 equatorial axes.
fn earth(days: f64) -> [f64; 3] {
    let t = days / 36_525.0;
    let with_moon = planet(
        (1.000_002_61, 0.016_711_23 - 0.000_043_92 * t),
        [
            -0.012_946_68 * t,
            100.464_571_66 + 35_999.372_449_81 * t,
            102.937_681_93 + 0.323_273_64 * t,
            0.0,
        ],
    );
    // Each has the mass of the Solar System over its own. The outer two hardly change the velocity, but move
    // the Sun by a light second, which matters to the phase of an orbit.
    #[rustfmt::skip]
    let giants = [
        (1048.35, (5.2029, 0.04839), [1.3044, 34.3964 + 3034.7461 * t, 14.7285, 100.4739]),
        (3498.9, (9.5367, 0.05386), [2.486, 49.9542 + 1222.4936 * t, 92.5989, 113.6624]),
        (22_934.0, (19.1892, 0.04726), [0.7726, 313.2381 + 428.482 * t, 170.9543, 74.0169]),
        (19_438.0, (30.0699, 0.00859), [1.77, 304.88 + 218.4595 * t, 44.9648, 131.7842]),
    ];
    let pulls =
        giants.map(|(lightness, size, angles)| planet(size, angles).map(|part| part / lightness));
    let lunar_anomaly = (134.963 + 477_198.868 * t).to_radians();
    let longitude = 218.316 + 481_266.484 * t + 6.289 * libm::sin(lunar_anomaly);
    // The Earth circles its common centre with the Moon, and the Sun circles theirs with the planets.
    let (x, y) = turned((4.671e6, 0.0), longitude.to_radians());
    let [x, y, z] = std::array::from_fn(|i| {
        with_moon[i] - [x, y, 0.0][i] - pulls.iter().map(|pull| pull[i]).sum::<f64>()
    });
    let (y, z) = turned((y, z), OBLIQUITY.to_radians());
    [x, y, z]
}

/// A planet from the Sun, in metres along the ecliptic axes. It has a semi-major axis in au and an
/// eccentricity, and in degrees an inclination, a mean longitude, and those of perihelion and node.
fn planet((axis, eccentricity): (f64, f64), angles: [f64; 4]) -> [f64; 3] {
    let [inclination, longitude, perihelion, node] = angles.map(f64::to_radians);
    let (x, y) = place(longitude - perihelion, eccentricity, perihelion - node);
    let (y, z) = turned((y, 0.0), inclination);
    let (x, y) = turned((x, y), node);
    [x, y, z].map(|part| part * axis * METRES_IN_AN_AU)
}

#[cfg(test)]
mod tests {
    use pulsefold_formats::telescopes::Site;

    use super::*;

    /// The values are astropy's, with the DE421 ephemeris.
    #[test]
    fn the_velocity_is_that_of_a_planetary_ephemeris() {
        #[rustfmt::skip]
        let cases = [
            ("GBT", 59_313.309_837_974, 21.475, (271.908_333, -8.795_485), 9.292_447e-5),
            ("Jodrell", 51_037.253_553_241, 286.72, (97.273_75, 24.261_528), 6.777_645e-5),
            ("Jodrell", 52_582.453_518_519, 327.68, (293.058_75, 10.992_611), -8.068_533e-5),
            ("Jodrell", 51_088.460_312_5, 196.608, (227.356_667, 55.525_667), 1.780_409e-6),
        ];
        for (name, mjd, seconds, position, doppler) in cases {
            let site = Site::named(name).unwrap().position;
            let motion = Motion::of(site, position, mjd + seconds / 2.0 / DAY);
            assert!((motion.doppler - doppler).abs() < 2e-8, "{motion:?}");
            assert!(motion.acceleration.abs() < 0.04, "{motion:?}");
        }
    }
}
