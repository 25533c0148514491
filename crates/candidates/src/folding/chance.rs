//! How likely it is that a series' own bursts add up to a pulse by chance.
//!
//! An S/N stands for a probability only in normal noise. Bursts, steps and sparse photons give the
//! noise a long tail, and then a few events that happen to fall at one phase score highly. So the
//! series is cut into cells as wide as the pulse, and the pulse is compared with the sum of one cell
//! for each turn, drawn at random.

use super::fold::{Series, Spin};
use super::profile::Pulse;

/// The most cells that are drawn from. A fold with more has so many turns that its noise is normal.
const MOST_CELLS: usize = 1 << 22;
/// The cells are counted in classes of this width, in standard deviations, up to `HIGHEST`.
const CLASS: f64 = 0.125;
const HIGHEST: f64 = 512.0;
/// A turn's noise is judged from this many samples. It has none if they are under this share of the
/// usual size.
const PROBES: usize = 15;
const QUIET: f64 = 0.15;

/// The share of its S/N that `pulse`, in a profile of `bins`, is worth in normal noise. It is 1
/// unless a few strong events make up the pulse. `series` must be white.
pub fn worth(series: &Series, spin: Spin, pulse: Pulse, bins: usize) -> f64 {
    let columns = bins / pulse.width;
    if columns < 2 || spin.turns() * columns > MOST_CELLS {
        return 1.0;
    }
    let live = live_turns(series, spin);
    let (turns, mut cells) = (live.len(), cells(series, spin, &live, pulse, bins));
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let level = mean(&cells);
    let height = mean(&cells[..turns]) - level;
    // What a phase has in most of its turns is not chance, so it is left out of the draw.
    let steady = remove_median(&mut cells[..turns]) - level;
    for column in cells.chunks_mut(turns).skip(1) {
        remove_median(column);
    }
    if height <= 0.0 || steady >= height {
        return 1.0;
    }
    let level = mean(&cells);
    cells.iter_mut().for_each(|cell| *cell -= level);
    let seconds = spin.period * pulse.width as f64 / bins as f64;
    let scatter = (cells.iter().map(|x| x * x).sum::<f64>() / cells.len() as f64).sqrt();
    let normal = (series.variance_rate * seconds * spin.turns() as f64 / turns as f64).sqrt();
    let sigma = scatter.max(normal);
    let by_chance = equivalent(&cells, sigma, height / sigma) * normal;
    (by_chance.max(steady) / height).min(1.0)
}

/// The turns that have noise. Padding and masked stretches have next to none. There is at least one.
fn live_turns(series: &Series, spin: Spin) -> Vec<usize> {
    let last = series.running.len() - 2;
    let size = |turn: usize| {
        let mut probes: [f64; PROBES] = std::array::from_fn(|probe| {
            let time = spin.time(turn as f64 + probe as f64 / PROBES as f64);
            let sample = ((time / series.tsamp) as usize).min(last);
            (series.running[sample + 1] - series.running[sample]).abs()
        });
        remove_median(&mut probes)
    };
    let sizes: Vec<f64> = (0..spin.turns()).map(size).collect();
    let (mut sorted, high) = (sizes.clone(), sizes.len() * 9 / 10);
    let least = QUIET * *sorted.select_nth_unstable_by(high, f64::total_cmp).1;
    (0..sizes.len())
        .filter(|&turn| sizes[turn].total_cmp(&least).is_ge())
        .collect()
}

/// The sums over stretches as long as the pulse: first the pulse itself in each of `turns`, then the
/// stretch after it in each, and so on round the turn.
fn cells(series: &Series, spin: Spin, turns: &[usize], pulse: Pulse, bins: usize) -> Vec<f64> {
    let last = series.running.len() - 1;
    let upto = |turn: usize, bin: usize| {
        let place = spin.time(turn as f64 + bin as f64 / bins as f64) / series.tsamp;
        let whole = (place as usize).min(last - 1);
        let (low, high) = (series.running[whole], series.running[whole + 1]);
        low + (place - whole as f64).min(1.0) * (high - low)
    };
    let column = |column: usize| {
        let start = (pulse.start + column * pulse.width) % bins;
        turns
            .iter()
            .map(move |&turn| upto(turn, start + pulse.width) - upto(turn, start))
    };
    (0..bins / pulse.width).flat_map(column).collect()
}

/// Subtracts the median from `values`, which lose their order, and returns it.
fn remove_median(values: &mut [f64]) -> f64 {
    let middle = (values.len() - 1) / 2;
    let median = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
    values.iter_mut().for_each(|value| *value -= median);
    median
}

/// The mean that draws of normal noise reach as rarely as draws of `cells` reach `height`. Both are
/// in units of `sigma`. This is Chernoff's bound, which is exact in the exponent.
fn equivalent(cells: &[f64], sigma: f64, height: f64) -> f64 {
    // Each class has its count and the sum of its values.
    let mut classes = vec![(0.0, 0.0); (2.0 * HIGHEST / CLASS) as usize + 1];
    for value in cells
        .iter()
        .map(|cell| (cell / sigma).clamp(-HIGHEST, HIGHEST))
    {
        let (count, sum) = &mut classes[((value + HIGHEST) / CLASS) as usize];
        (*count, *sum) = (*count + 1.0, *sum + value);
    }
    classes.retain(|(count, _)| *count > 0.0);
    let top = classes.last().map_or(0.0, |(count, sum)| sum / count);
    let exponent = |tilt: f64| {
        let term = |(count, sum): &(f64, f64)| count * libm::exp(tilt * (sum / count - top));
        let mean = classes.iter().map(term).sum::<f64>() / cells.len() as f64;
        // A few cells cannot show how far the tail reaches, so it is never taken as short.
        tilt * height - (tilt * top + libm::log(mean)).max(tilt * tilt / 2.0)
    };
    let tilts = std::iter::successors(Some(height), |tilt| Some(0.9 * tilt));
    (2.0 * tilts.take(80).map(exponent).fold(0.0, f64::max)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    /// The S/N of a pulse in the first of 50 phase bins, and what it is worth. `sample` gives the
    /// series from the turn and the bin.
    fn judge(turns: usize, mut sample: impl FnMut(usize, usize) -> f64) -> (f64, f64) {
        let samples: Vec<f32> = (0..50 * turns)
            .map(|index| sample(index / 50, index % 50) as f32)
            .collect();
        let series = Series::new(&samples, 0.02, 1);
        let spin = Spin {
            delay: None,
            period: 1.0,
            acc: 0.0,
            tobs: turns as f64,
            span: turns as f64,
        };
        let pulse = Pulse::among(&series.fold(spin, 1, 50).cells, [1].into_iter());
        assert_eq!(pulse.start, 0);
        let snr = pulse.strength / series.noise(spin, 50);
        (snr, snr * worth(&series, spin, pulse, 50))
    }

    #[test]
    fn a_steady_pulse_in_normal_noise_keeps_its_snr_however_few_its_turns() {
        for (seed, turns) in (0..40).zip([5, 12, 60, 500].into_iter().cycle()) {
            let mut random = Random(seed);
            let height = 8.0 / (turns as f64).sqrt();
            let (snr, left) = judge(turns, |_, bin| {
                random.normal() + height * f64::from(bin == 0)
            });
            assert!(left > 0.9 * snr, "{turns} turns: {left} of {snr}");
        }
    }

    #[test]
    fn turns_that_are_padding_do_not_make_a_steady_pulse_chance() {
        let mut random = Random(8);
        let (snr, left) = judge(60, |turn, bin| {
            f64::from(turn < 20) * 3_f64.sqrt() * (random.normal() + 3.0 * f64::from(bin == 0))
        });
        assert!(snr > 11.0 && left > 0.9 * snr, "{left} of {snr}");
    }

    #[test]
    fn three_bursts_at_one_phase_are_chance_but_twenty_pulses_among_nulls_are_not() {
        let with = |events: usize, turns: usize| {
            let mut random = Random(3);
            let is_event = |turn: usize, bin: usize| bin == 0 && turn % 2 == 1 && turn < 2 * events;
            judge(turns, |turn, bin| {
                random.normal() + 30.0 * f64::from(is_event(turn, bin))
            })
        };
        let ((snr, few), (_, many)) = (with(3, 9), with(20, 100));
        assert!(snr > 25.0 && few < 5.5 && many > 9.0, "{snr} {few} {many}");
    }

    #[test]
    fn sparse_photons_are_worth_what_poisson_statistics_say() {
        // A bin holds 2 photons on average, and the first holds 14.
        let photon = |turn: usize, bin: usize| turn < if bin == 0 { 14 } else { 2 };
        let rate: f64 = 112.0 / (50.0 * 200.0);
        let (snr, left) = judge(200, |t, bin| {
            (f64::from(photon(t, bin)) - rate) / rate.sqrt()
        });
        let exact = (2.0 * (14.0 * (14.0_f64 / 2.24).ln() - 11.76)).sqrt();
        assert!(
            snr > 7.5 && (left - exact).abs() < 0.3,
            "{snr} {left} {exact}"
        );
    }
}
