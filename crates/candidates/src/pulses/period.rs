//! The period that divides the spacings of some pulses.
//!
//! Each short spacing, over each whole number, is a trial period. The other pulses are numbered by it,
//! nearest first, and it is fitted anew with each. If k of n pulses then lie within the share d of a
//! turn, chance would do as well in one trial with the probability C(n, k) k d^(k-1), and a span T holds
//! T / (P d) such trials at periods of P and above.

use crate::folding::Estimate;

/// The most pulses that are searched, and the most spacings that are divided.
const MOST_PULSES: usize = 48;
const SPACINGS: usize = 6;
/// The most turns in one of those spacings.
const MOST_TURNS: usize = 5000;
/// A period is at least this many widths of its pulses.
const LEAST_WIDTHS: f64 = 4.0;
/// A pulse further than this from its phase, in turns, has no say in the fit.
const IN_PHASE: f64 = 0.2;
/// The allowance for trying every scatter, every period and every number of pulses.
const CHOICES: f64 = 10.0;

/// The period of a source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// In seconds.
    pub seconds: Estimate,
    /// The probability that as many pulses at random times would fit some period as well.
    pub chance: f64,
}

/// A least-squares line of time against turn.
#[derive(Clone, Copy, Default)]
struct Line {
    count: f64,
    /// The sums of turns, times, their squares and their products.
    turns: f64,
    times: f64,
    squares: f64,
    products: f64,
}

impl Line {
    fn add(&mut self, turn: f64, time: f64) {
        self.count += 1.0;
        (self.turns, self.times) = (self.turns + turn, self.times + time);
        (self.squares, self.products) = (self.squares + turn * turn, self.products + turn * time);
    }

    /// The sum of the squared distances of the turns from their mean.
    fn lever(&self) -> f64 {
        self.squares - self.turns * self.turns / self.count
    }

    fn period(&self) -> f64 {
        (self.products - self.turns * self.times / self.count) / self.lever()
    }

    /// The turn that is nearest to `time`, and how many turns later than it that time is.
    fn place(&self, time: f64) -> (f64, f64) {
        let turns = (time - self.times / self.count) / self.period() + self.turns / self.count;
        (turns.round(), turns - turns.round())
    }

    /// The line through 0, the time `spacing` after `turns` turns, and those of `others` that fit.
    /// Pulses may be `scatter` seconds from their phase.
    fn through((spacing, turns): (f64, usize), scatter: f64, others: &[f64]) -> Line {
        let mut line = Line::default();
        line.add(0.0, 0.0);
        line.add(turns as f64, spacing);
        for &time in others {
            let (turn, late) = line.place(time);
            let far = turn - line.turns / line.count;
            let doubt = scatter / line.period() * (1.5 + far * far / line.lever()).sqrt();
            if late.abs() < IN_PHASE.min(doubt) {
                line.add(turn, time);
            }
        }
        line
    }
}

/// The likeliest period of pulses at `times`, which are given strongest first and are `width` seconds
/// wide. It takes three of them.
pub fn find(times: &[f64], width: f64) -> Option<Period> {
    let mut some = times[..times.len().min(MOST_PULSES)].to_vec();
    some.sort_by(f64::total_cmp);
    let span = some.last()? - some[0];
    let mut pairs = Vec::from_iter(some.windows(2).map(|pair| (pair[1] - pair[0], pair[0])));
    pairs.retain(|&(spacing, _)| times.len() >= 3 && spacing >= LEAST_WIDTHS * width);
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut best: Option<(f64, (f64, usize), f64, f64)> = None;
    // The times from `origin` on of all but the pair that starts there, nearest first.
    let others = |all: &[f64], spacing: f64, origin: f64| {
        let mut all = Vec::from_iter(all.iter().map(|time| time - origin));
        all.retain(|&time| time != 0.0 && time != spacing);
        all.sort_by(|a, b| {
            (a - spacing / 2.0)
                .abs()
                .total_cmp(&(b - spacing / 2.0).abs())
        });
        all
    };
    for &(spacing, origin) in pairs.iter().take(SPACINGS) {
        let others = others(&some, spacing, origin);
        let most = ((spacing / (LEAST_WIDTHS * width)) as usize).min(MOST_TURNS);
        // The tight fit is not pulled by a stray pulse, and the loose one allows for a wide profile.
        for (turns, scatter) in (1..=most).flat_map(|n| [(n, width), (n, f64::INFINITY)]) {
            let line = Line::through((spacing, turns), scatter, &others);
            let places = some.iter().map(|time| line.place(time - origin));
            let log_chance = log_chance(
                places.collect(),
                width / line.period(),
                span / line.period(),
            );
            if best.is_none_or(|(lowest, ..)| log_chance < lowest) {
                best = Some((log_chance, (spacing, turns), scatter, origin));
            }
        }
    }
    let (log_chance, pair, scatter, origin) = best?;
    let line = Line::through(pair, scatter, &others(times, pair.0, origin));
    let lates = times
        .iter()
        .map(|time| line.place(time - origin).1)
        .filter(|late| late.abs() < IN_PHASE.min(2.0 * scatter / line.period()));
    let variance = lates.map(|late| late * late).sum::<f64>() / (line.count - 2.0).max(1.0);
    let scatter = (variance.sqrt() * line.period()).max(width / 8.0);
    Some(Period {
        seconds: Estimate {
            value: line.period(),
            error: scatter / line.lever().sqrt(),
        },
        chance: -libm::expm1(-libm::exp(log_chance)),
    })
}

/// The logarithm of how often chance would fit as well. `places` are the pulses' turns and distances
/// from their phase, in order. `width` is theirs, in turns, of which they span `turns`.
fn log_chance(places: Vec<(f64, f64)>, width: f64, turns: f64) -> f64 {
    // A clump of events in one turn counts as one.
    let nearest =
        |clump: &[(f64, f64)]| clump.iter().fold(0.5, |least, own| own.1.abs().min(least));
    let mut lates = Vec::from_iter(places.chunk_by(|a, b| a.0 == b.0).map(nearest));
    lates.resize(places.len(), 0.5);
    lates.sort_by(f64::total_cmp);
    let (count, mut ways, mut lowest) = (lates.len(), 0.0, f64::INFINITY);
    // A period must hold for most of the pulses.
    for fitting in (3.max(count / 2 + 1)..=count).rev() {
        let within = (2.0 * lates[fitting - 1]).max(width / 4.0);
        let each = libm::log(CHOICES * fitting as f64 * turns);
        lowest = lowest.min(ways + each + (fitting - 2) as f64 * libm::log(within));
        ways += libm::log(fitting as f64 / (count - fitting + 1) as f64);
    }
    lowest
}

#[cfg(test)]
mod tests {
    use pulsefold_input::simulate::Random;

    use super::*;

    #[test]
    fn six_pulses_in_500_turns_give_their_period_even_beside_a_stray_one() {
        let (mut random, mut misled) = (Random::new(1, 0), 0);
        for case in 0..40 {
            let period = random.log_between(0.3, 5.0);
            let mut turn = |index: u64| (83 * index + random.bits() % 83) as f64;
            let turns = Vec::from_iter((0..6).map(&mut turn));
            let jitter = |turn: &f64| (turn + random.between(-0.001, 0.001)) * period;
            let mut times = Vec::from_iter(turns.iter().map(jitter));
            times.extend((case % 2 == 1).then(|| random.between(0.0, 500.0) * period));
            let found = find(&times, 0.004 * period).unwrap();
            // The turns may have a common divisor.
            let ratio = found.seconds.value / period;
            let is_whole = |turn: &f64| (turn - turns[0]) % ratio.round() == 0.0;
            let is_right = (ratio - ratio.round()).abs() < 1e-4 && turns.iter().all(is_whole);
            assert!(is_right || case % 2 == 1, "{case}: {found:?}");
            // By luck a stray falls on a fraction of the period, or five turns share a divisor.
            let harmonic = ratio.max(1.0 / ratio);
            assert!(
                (harmonic - harmonic.round()).abs() < 1e-3,
                "{case}: {found:?}"
            );
            assert!(found.chance < [1e-4, 1e-2][case % 2], "{case}: {found:?}");
            misled += usize::from(!is_right);
        }
        assert!(misled <= 2, "{misled}");
    }

    #[test]
    fn random_times_fit_no_more_often_than_their_chance_says() {
        let mut random = Random::new(2, 0);
        let mut chance = |case: usize| {
            let times = Vec::from_iter((0..3 + case % 8).map(|_| random.between(0.0, 100.0)));
            find(&times, 0.01).unwrap().chance
        };
        let chances = Vec::from_iter((0..400).map(&mut chance));
        let below = |limit: f64| chances.iter().filter(|&&chance| chance < limit).count();
        assert!(
            below(0.1) <= 50 && below(0.01) <= 8,
            "{} and {}",
            below(0.1),
            below(0.01)
        );
    }

    #[test]
    fn three_clumps_of_events_give_no_significant_period() {
        let found = find(&[20.0, 20.4, 141.9, 142.3, 263.9], 0.1).unwrap();
        assert!(found.chance > 0.01, "{found:?}");
    }

    #[test]
    fn two_pulses_have_no_period() {
        assert_eq!(find(&[1.0, 2.0], 0.01), None);
    }
}
