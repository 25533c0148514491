//! Builds a bank of circular orbits.
//!
//! Orbits are drawn from a fixed sequence. One becomes a template if no template is close enough to it in
//! the metric, and the bank is complete when few enough do. Most orbits differ from their neighbours only
//! in acceleration and jerk, so this takes far fewer templates than a grid in each parameter would.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{MAX_ORBITS, Orbit};
use pulsefold_core::plan::Residuals;

/// A template covers the orbits that it smears by this share of the narrowest pulse, as a root mean square.
const REACH: f64 = 0.5;
/// The stages of filling a bank. Each has the powers to which even draws of the frequency and the radius are
/// raised, and ends once no more than the given share of a round of draws was not covered.
///
/// Few even draws are both short and heavy, although such orbits fill most of the metric's volume and are the
/// most prized. The second stage draws mostly those.
const STAGES: [([f64; 2], f64); 2] = [([1.0, 1.0], 0.08), ([0.2, 0.4], 0.03)];
/// A round has this many draws, or half as many as there are templates if those are more.
const ROUND: usize = 2000;
/// The most turns that the shortest orbit may make during the observation.
const MOST_TURNS: f64 = 4.0;
/// A template is rounded to the fewest digits that move it by under this share of the reach.
const ROUNDING: f64 = 0.1;
/// What each draw adds to the frequency, the radius and the phase, as shares of their ranges with 64
/// fractional bits. They are the inverse powers of the root of x^4 = x + 1, which fill a cube evenly.
const STRIDES: [u64; 3] = [
    0xD1B5_4A32_D192_ED03,
    0xABC9_8388_FB8F_AC03,
    0x8CB9_2BA7_2F3D_8DD7,
];

/// The bank within `limits`, which are the shortest period in seconds and the heaviest companion in solar masses, for
/// `seconds` of data and pulses that are `width` seconds wide. It is ordered by acceleration.
pub fn build(limits: (f64, f64), seconds: f64, width: f64) -> Result<Vec<Orbit>> {
    ensure!(
        MOST_TURNS * limits.0 >= seconds,
        "--orbit-min must be at least a quarter of the observation, which is {:.0} s",
        (seconds / MOST_TURNS).ceil()
    );
    (drawn(limits, [1.0; 3]).check())
        .context("--orbit-min is too short for this --companion-max")?;
    // Coarser banks are quick to fill, and their growth shows early if the real one would be far too large.
    let (mut bank, mut forecast) = (Vec::new(), 0);
    for coarser in [64.0, 16.0, 4.0, 1.0] {
        let before = bank.len();
        if forecast <= 2 * MAX_ORBITS as u64 {
            bank = fill(limits, seconds, coarser * REACH * width);
        }
        ensure!(
            forecast <= 2 * MAX_ORBITS as u64 && bank.len() <= MAX_ORBITS,
            "these orbits need over {MAX_ORBITS} templates; raise --orbit-min or --Pmin, or lower --companion-max or --bmin"
        );
        let len = bank.len() as u64;
        forecast = (len * len).checked_div(before as u64).unwrap_or(0);
    }
    bank.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(bank.into_iter().map(|(_, orbit)| orbit).collect())
}

/// The orbit that has these shares of the highest frequency, of the widest radius at that, and of a turn.
fn drawn((shortest, companion): (f64, f64), [frequency, radius, phase]: [f64; 3]) -> Orbit {
    let period = shortest / frequency;
    let radius = radius * Orbit::radius_for(period, companion);
    Orbit {
        period,
        radius,
        phase,
    }
}

/// The templates that cover the orbits within `limits` to `reach` seconds, each after its place along the
/// first axis. It stops once there are too many.
fn fill(limits: (f64, f64), seconds: f64, reach: f64) -> Vec<(f64, Orbit)> {
    let mut draws = (1..).map(|number: u64| {
        STRIDES.map(|stride| libm::ldexp((number.wrapping_mul(stride) >> 11 | 1) as f64, -53))
    });
    let mut bank = Placed::new(seconds, reach);
    bank.add(drawn(limits, [1.0, 0.0, 0.0]));
    for ([high, wide], uncovered) in STAGES {
        while bank.orbits.len() <= MAX_ORBITS {
            let (before, round) = (bank.orbits.len(), ROUND.max(bank.orbits.len() / 2));
            for [frequency, radius, phase] in draws.by_ref().take(round) {
                let draw = drawn(
                    limits,
                    [libm::pow(frequency, high), libm::pow(radius, wide), phase],
                );
                if !bank.covers(draw) {
                    bank.add(draw);
                }
            }
            if (bank.orbits.len() - before) as f64 <= uncovered * round as f64 {
                break;
            }
        }
    }
    bank.orbits
}

/// The templates so far, in cells by their places along three axes of the metric.
struct Placed {
    seconds: f64,
    reach: f64,
    /// The directions of acceleration, jerk and snap. Each has a length of 1.
    axes: [Residuals; 3],
    /// Each template after its place along the first axis.
    orbits: Vec<(f64, Orbit)>,
    /// A cell is twice the reach wide, so all that covers an orbit lies in the eight that are nearest to it.
    cells: HashMap<[i64; 3], Vec<[f32; Residuals::LEN]>>,
}

impl Placed {
    fn new(seconds: f64, reach: f64) -> Placed {
        let mut powers = [0, 1, 2, 3, 4].map(Residuals::power);
        for degree in 0..powers.len() {
            let own =
                (powers[..degree].iter()).fold(powers[degree], |own, lower| own.without(lower));
            powers[degree] = Residuals(own.0.map(|value| value / own.length()));
        }
        Placed {
            seconds,
            reach,
            axes: [powers[2], powers[3], powers[4]],
            orbits: Vec::new(),
            cells: HashMap::new(),
        }
    }

    /// The place of `residuals` in cells.
    fn place(&self, residuals: &Residuals) -> [f64; 3] {
        (self.axes.each_ref()).map(|axis| axis.dot(residuals) / (2.0 * self.reach))
    }

    fn covers(&self, orbit: Orbit) -> bool {
        let residuals = Residuals::new(orbit, self.seconds);
        let corner = self
            .place(&residuals)
            .map(|place| libm::floor(place - 0.5) as i64);
        let (own, most) = (
            residuals.0.map(|value| value as f32),
            (self.reach * self.reach) as f32,
        );
        let is_close = |other: &[f32; Residuals::LEN]| {
            let mut squares = own.iter().zip(other).map(|(a, b)| (a - b) * (a - b));
            (squares.try_fold(0.0, |sum, square| {
                Some(sum + square).filter(|&sum| sum <= most)
            }))
            .is_some()
        };
        let cell = |step: i64| {
            self.cells
                .get(&[0, 1, 2].map(|axis| corner[axis] + (step >> axis & 1)))
        };
        (0..8).filter_map(cell).flatten().any(is_close)
    }

    /// Adds `orbit` in few digits, which keeps work units short.
    fn add(&mut self, orbit: Orbit) {
        let exact = Residuals::new(orbit, self.seconds);
        let rounded = |digits: usize| {
            let round = |value: f64| format!("{value:.digits$e}").parse().unwrap_or(value);
            let [period, radius, phase] = [orbit.period, orbit.radius, orbit.phase].map(round);
            let orbit = Orbit {
                period,
                radius,
                phase,
            };
            let residuals = Residuals::new(orbit, self.seconds);
            (residuals.distance(&exact) < ROUNDING * self.reach && orbit.check().is_ok())
                .then_some((orbit, residuals))
        };
        let (orbit, residuals) = (2..9).find_map(rounded).unwrap_or((orbit, exact));
        let place = self.place(&residuals);
        let cell = self
            .cells
            .entry(place.map(|place| libm::floor(place) as i64));
        (cell.or_insert_with(|| Vec::with_capacity(1))).push(residuals.0.map(|value| value as f32));
        self.orbits.push((place[0], orbit));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nine_in_ten_random_orbits_are_within_reach_of_a_template() {
        for (shortest, companion, width) in
            [(1200.0, 1.6, 3e-3), (100.0, 0.02, 2e-3), (36e3, 1.6, 1e-3)]
        {
            let bank = build((shortest, companion), 300.0, width).unwrap();
            assert!(bank.iter().any(|orbit| orbit.radius == 0.0));
            let templates = Vec::from_iter(bank.iter().map(|&orbit| Residuals::new(orbit, 300.0)));
            let mut random = fastrand::Rng::with_seed(19);
            let mut is_covered = || {
                let period = shortest / random.f64();
                let (radius, phase) = (
                    random.f64() * Orbit::radius_for(period, companion),
                    random.f64(),
                );
                let own = Residuals::new(
                    Orbit {
                        period,
                        radius,
                        phase,
                    },
                    300.0,
                );
                templates
                    .iter()
                    .any(|other| other.distance(&own) <= REACH * width)
            };
            let covered = (0..1000).filter(|_| is_covered()).count();
            assert!(covered >= 900, "{shortest}: {covered} with {}", bank.len());
        }
    }

    #[test]
    fn impossible_limits_are_refused() {
        let error = |limits| format!("{:#}", build(limits, 300.0, 1e-3).unwrap_err());
        assert!(error((70.0, 1.6)).contains("a quarter of the observation, which is 75 s"));
        assert!(error((200.0, 1.6)).contains("over 500000 templates"));
        assert!(error((80.0, 30.0)).contains("1% of the speed of light"));
    }
}
