//! Finds the signals that many beams share. A pulsar is in one place, and interference is not.

use pulsefold_formats::sky;
use pulsefold_input::barycentre::{DAY, known_position};
use serde::{Deserialize, Serialize};

/// What an observation is taken to last, in seconds, if its record does not say.
const USUAL_SECONDS: f64 = 600.0;
/// Beams are simultaneous if their starts differ by under this share of their length.
const SAME_TIME: f64 = 0.1;
/// A signal is interference in this many simultaneous beams, if they are also this share of all.
const MANY: usize = 4;
const SHARE: f64 = 1.0 / 3.0;
/// A beam counts only with this share of the signal's highest S/N. Less may be a side lobe.
const SIDE_LOBE: f64 = 0.1;
/// Simultaneous beams may list one signal at these ratios of its frequency.
const RATIOS: [f64; 5] = [1.0, 2.0, 0.5, 3.0, 1.0 / 3.0];
/// Pointings this many degrees apart cannot show one pulsar.
const APART: f64 = 1.0;
/// The signals that chance puts at a frequency are counted in a band this many times as wide.
const AROUND: f64 = 50.0;
/// That band reaches at most this share of the frequency, since signals crowd at low ones.
const SLOPE: f64 = 0.1;

/// When and where an observation was made, as far as its header says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pointing {
    pub mjd: Option<f64>,
    /// J2000 right ascension and declination in degrees.
    pub position: Option<(f64, f64)>,
    /// The beam's number in a receiver of several.
    pub beam: Option<u32>,
    /// The observation's length.
    pub seconds: Option<f64>,
}

impl Pointing {
    fn length(&self) -> f64 {
        self.seconds.unwrap_or(USUAL_SECONDS)
    }

    fn place(&self) -> Option<(f64, f64)> {
        known_position(self.position)
    }
}

/// One row of a joint table.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    /// The index of its observation.
    pub observation: usize,
    pub snr: f64,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// Its frequency in Hz, and its duty cycle.
    Periodic { frequency: f64, ducy: f64 },
    /// The seconds from the start of its observation, and its width in seconds.
    Pulse { time: f64, width: f64 },
}

/// How widely a signal is seen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    /// The simultaneous beams that have it, its own included.
    pub beams: usize,
    /// The signals at its frequency, if each counts once for all its simultaneous beams.
    pub pointings: usize,
    /// Whether either makes it interference.
    pub in_many_beams: bool,
    pub in_many_pointings: bool,
}

/// A signal, placed among those of the same moment.
#[derive(Clone, Copy)]
struct Placed {
    number: usize,
    /// The first observation of its moment, and the first there that has its beam.
    moment: usize,
    beam: usize,
    /// Its frequency or its time, and how far from that another may be to be the same.
    value: f64,
    reach: f64,
}

/// For each of `all`, the first observation of its moment and the first there with its beam. Files that
/// have one place and number are one beam, as are the series of several DMs.
fn moments(all: &[Pointing]) -> Vec<(usize, usize)> {
    let mut dated =
        Vec::from_iter((0..all.len()).filter_map(|index| Some((all[index].mjd?, index))));
    dated.retain(|(mjd, _)| *mjd > 0.0);
    dated.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut moments = Vec::from_iter((0..all.len()).map(|index| (index, index)));
    let is_same =
        |a: &(f64, usize), b: &(f64, usize)| (b.0 - a.0) * DAY < SAME_TIME * all[a.1].length();
    for run in dated.chunk_by(is_same) {
        for &(_, index) in run {
            let key = |index: usize| (all[index].place(), all[index].beam);
            let twin = run
                .iter()
                .find(|other| key(other.1) == key(index) && key(index) != (None, None));
            moments[index] = (run[0].1, twin.map_or(index, |twin| twin.1));
        }
    }
    moments
}

/// Those of `sorted` whose value lies within `reach` of `value`.
fn near(sorted: &[Placed], value: f64, reach: f64) -> &[Placed] {
    let from = sorted.partition_point(|one| one.value < value - reach);
    &sorted[from..sorted
        .partition_point(|one| one.value <= value + reach)
        .max(from)]
}

/// The spread of each of `signals`, which are of one kind. `observations` include those that have none.
pub fn spreads(observations: &[Pointing], signals: &[Signal]) -> Vec<Spread> {
    let moments = moments(observations);
    let mut beams_at = vec![0_usize; observations.len()];
    for (index, &(moment, beam)) in moments.iter().enumerate() {
        beams_at[moment] += usize::from(beam == index);
    }
    let place = |(number, signal): (usize, &Signal)| {
        let (own, (moment, beam)) = (
            observations[signal.observation],
            moments[signal.observation],
        );
        let later = (own.mjd.zip(observations[moment].mjd)).map_or(0.0, |(a, b)| (a - b) * DAY);
        let (value, reach) = match signal.kind {
            Kind::Periodic { frequency, ducy } => (frequency, (0.1 + 2.0 * ducy) / own.length()),
            Kind::Pulse { time, width } => (time + later, 0.01 + 2.0 * width),
        };
        Placed {
            number,
            moment,
            beam,
            value,
            reach,
        }
    };
    let mut placed = Vec::from_iter(signals.iter().enumerate().map(place));
    placed.sort_by(|a, b| a.moment.cmp(&b.moment).then(a.value.total_cmp(&b.value)));
    let snr = |one: &Placed| signals[one.number].snr;
    let is_periodic = |one: &Placed| matches!(signals[one.number].kind, Kind::Periodic { .. });

    let (mut spreads, mut strongest) = (vec![Spread::default(); signals.len()], Vec::new());
    for moment in placed.chunk_by(|a, b| a.moment == b.moment) {
        for one in moment {
            let ratios = RATIOS
                .iter()
                .take(if is_periodic(one) { RATIOS.len() } else { 1 });
            let same = ratios.flat_map(|ratio| near(moment, one.value * ratio, one.reach * ratio));
            let highest = same.clone().map(snr).fold(0.0, f64::max);
            let bright = same.filter(|other| snr(other) >= SIDE_LOBE * highest);
            let mut beams = Vec::from_iter(bright.map(|other| other.beam));
            beams.sort_unstable();
            beams.dedup();
            let spread = &mut spreads[one.number];
            spread.beams = beams.len();
            spread.in_many_beams =
                beams.len() >= MANY && beams.len() as f64 >= SHARE * beams_at[one.moment] as f64;
            let beats = |other: &Placed| (snr(other), other.number) > (snr(one), one.number);
            if is_periodic(one) && !near(moment, one.value, one.reach).iter().any(beats) {
                strongest.push(*one);
            }
        }
    }
    strongest.sort_by(|a, b| a.value.total_cmp(&b.value));
    for one in &placed {
        let same = near(&strongest, one.value, one.reach);
        let by_chance = by_chance(&strongest, one);
        let places = same
            .iter()
            .filter_map(|other| observations[signals[other.number].observation].place());
        let spread = &mut spreads[one.number];
        spread.pointings = same.len().max(1);
        spread.in_many_pointings =
            same.len() as f64 > 3.0 + by_chance + 5.0 * by_chance.sqrt() && are_far_apart(places);
    }
    spreads
}

/// How many of `sorted` chance puts within reach of `one`. Its denser side counts, since the other may
/// lie beyond the periods that were searched.
fn by_chance(sorted: &[Placed], one: &Placed) -> f64 {
    let half = (SLOPE * one.value).min(AROUND * one.reach).max(one.reach) / 2.0;
    let side = |sign: f64| near(sorted, one.value + sign * (one.reach + half), half).len();
    side(-1.0).max(side(1.0)) as f64 * one.reach / half
}

/// Whether [`MANY`] of `places` lie [`APART`] from each other.
fn are_far_apart(mut places: impl Iterator<Item = (f64, f64)>) -> bool {
    let mut apart = Vec::new();
    places.any(|place| {
        if apart
            .iter()
            .all(|&other| sky::separation(place, other) > APART)
        {
            apart.push(place);
        }
        apart.len() == MANY
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn beam(mjd: f64, ra: f64, beam: u32) -> Pointing {
        Pointing {
            mjd: Some(mjd),
            position: Some((ra, -30.0)),
            beam: Some(beam),
            seconds: Some(600.0),
        }
    }

    fn periodic(observation: usize, frequency: f64, snr: f64) -> Signal {
        let kind = Kind::Periodic {
            frequency,
            ducy: 0.03,
        };
        Signal {
            observation,
            snr,
            kind,
        }
    }

    fn marked(observations: &[Pointing], signals: impl Iterator<Item = Signal>) -> usize {
        let spreads = spreads(observations, &Vec::from_iter(signals));
        spreads
            .iter()
            .filter(|one| one.in_many_beams || one.in_many_pointings)
            .count()
    }

    #[test]
    fn simultaneous_beams_mark_what_many_share_and_spare_a_bright_pulsar() {
        let all = Vec::from_iter((0..13).map(|n| beam(6e4, 10.0 + 0.5 * f64::from(n), n)));
        assert_eq!(
            marked(&all, (0..13).map(|n| periodic(n, [1.5, 3.0][n % 2], 9.0))),
            13
        );
        assert_eq!(marked(&all, (0..4).map(|n| periodic(n, 1.5, 20.0))), 0);
        let side_lobes = |n| periodic(n, 1.5, if n == 0 { 2000.0 } else { 30.0 });
        assert_eq!(marked(&all, (0..13).map(side_lobes)), 0);
        // The series of one beam at 13 DMs.
        assert_eq!(
            marked(&[all[0]; 13], (0..13).map(|n| periodic(n, 1.5, 20.0))),
            0
        );
        let pulse = |observation, time| Signal {
            kind: Kind::Pulse { time, width: 0.005 },
            ..periodic(observation, 0.0, 10.0)
        };
        assert_eq!(
            marked(
                &all,
                (0..13).map(|n| pulse(n, 77.0)).chain([pulse(3, 154.0)])
            ),
            13
        );
    }

    #[test]
    fn pointings_mark_only_what_is_in_several_places_beyond_chance() {
        let night = |step: f64| {
            Vec::from_iter(
                (0..2000).map(|n| beam(6e4 + 0.01 * f64::from(n), step * f64::from(n % 100), 0)),
            )
        };
        let five = || (0..5).map(|n| periodic(n, 1.5, 12.0));
        assert_eq!(
            (marked(&night(3.0), five()), marked(&night(0.01), five())),
            (5, 0)
        );
        let mut random = fastrand::Rng::with_seed(18);
        let crowd = (0..20_000).map(|n| periodic(n % 2000, 0.02 * 500_f64.powf(random.f64()), 8.0));
        assert!(marked(&night(3.0), crowd) < 5);
    }
}
