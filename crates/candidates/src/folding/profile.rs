//! Measurements on folded rows: the position of the pulse, its S/N, and the shift that lines the
//! rows up.
//!
//! A fit of period, acceleration or DM shifts each row in proportion to the change in that
//! parameter. A row's *lever* is its shift in bins for a change of 1.

use super::estimate::Estimate;
use super::fold::{Rows, running_sum};

/// The boxcar that fits a profile best.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pulse {
    /// The first bin of the boxcar, which may wrap around the end of the profile.
    pub start: usize,
    /// The width in bins.
    pub width: usize,
    /// The S/N that the pulse would have if the noise of each bin were 1.
    pub strength: f64,
}

impl Pulse {
    /// Finds the best boxcar of any width up to half of the profile.
    pub fn find(profile: &[f64]) -> Pulse {
        let widths = std::iter::successors(Some(1), |width| Some(width + 1 + width / 8));
        Pulse::among(
            profile,
            widths.take_while(|&width| width <= profile.len() / 2),
        )
    }

    /// Finds the best boxcar with one of `widths`, which must all be less than the length of the
    /// profile.
    pub fn among(profile: &[f64], widths: impl Iterator<Item = usize>) -> Pulse {
        let bins = profile.len();
        let running = running_sum(profile.iter().chain(profile).copied());
        let mean = running[bins] / bins as f64;
        let mut best = Pulse {
            start: 0,
            width: 1,
            strength: 0.0,
        };
        for width in widths {
            let (ends, starts) = (&running[width..][..bins], &running[..bins]);
            let sum = highest_difference(ends, starts);
            let noise = (width as f64 * (bins - width) as f64 / bins as f64).sqrt();
            let strength = (sum - width as f64 * mean) / noise;
            if strength > best.strength {
                let mut sums = ends.iter().zip(starts).map(|(end, start)| end - start);
                best = Pulse {
                    start: sums.position(|own| own == sum).unwrap_or(0),
                    width,
                    strength,
                };
            }
        }
        best
    }

    /// The bins that are well clear of the pulse, as the first of them and their number.
    fn off(&self, bins: usize) -> (usize, usize) {
        let guard = self.width.min((bins - self.width) / 4);
        (
            self.start + self.width + guard,
            bins - self.width - 2 * guard,
        )
    }
}

/// The most by which one of `ends` exceeds its partner in `starts`, found in a way that vectorises.
fn highest_difference(ends: &[f64], starts: &[f64]) -> f64 {
    let mut lanes = [f64::NEG_INFINITY; 8];
    let mut take = |ends: &[f64], starts: &[f64]| {
        for ((lane, end), start) in lanes.iter_mut().zip(ends).zip(starts) {
            *lane = if end - start > *lane {
                end - start
            } else {
                *lane
            };
        }
    };
    let ((ends, last_ends), (starts, last_starts)) =
        (ends.as_chunks::<8>(), starts.as_chunks::<8>());
    (ends.iter().zip(starts)).for_each(|(ends, starts)| take(ends, starts));
    take(last_ends, last_starts);
    lanes.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

/// Tests whether the profile holds several equal pulses.
///
/// Returns the number from 2 to 64 by which to divide the period for the best S/N, and the factor
/// by which that changes the S/N. If there really are that many pulses, the factor is about the
/// square root of the number. It is `None` if the profile is flat or too short.
pub fn repeats(profile: &[f64]) -> Option<(usize, f64)> {
    let (bins, whole) = (profile.len(), Pulse::find(profile).strength);
    let gain = |count: usize| {
        let parts = Rows {
            bins: bins / count,
            cells: rebinned(profile, bins / count * count),
        };
        let noise = (bins as f64 / parts.bins as f64).sqrt();
        Pulse::find(&parts.sum()).strength / noise / whole
    };
    let (index, gain) = highest((2..=(bins / 4).min(64)).map(gain));
    gain.is_finite().then_some((index + 2, gain))
}

/// Divides `row` into `bins` equal parts, and returns the sum of each.
pub fn rebinned(row: &[f64], bins: usize) -> Vec<f64> {
    let running = running_sum(row.iter().copied());
    let upto = |edge: usize| {
        let place = edge as f64 * row.len() as f64 / bins as f64;
        let bin = (place as usize).min(row.len() - 1);
        running[bin] + (place - bin as f64) * row[bin]
    };
    (0..bins).map(|bin| upto(bin + 1) - upto(bin)).collect()
}

/// The index and the value of the maximum. Of equal values, the first is chosen.
pub fn highest(values: impl Iterator<Item = f64>) -> (usize, f64) {
    let higher = |best: (usize, f64), next: (usize, f64)| if next.1 > best.1 { next } else { best };
    values.enumerate().fold((0, f64::NEG_INFINITY), higher)
}

/// A pulse, measured against the baseline and the noise of the bins away from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OffPulse {
    pub pulse: Pulse,
    /// The mean of the summed profile off the pulse.
    pub level: f64,
    /// The standard deviation of one bin of the summed profile.
    pub noise: f64,
    /// The S/N of the pulse, allowing for the uncertainty of `level`.
    pub snr: f64,
}

impl OffPulse {
    /// Finds the pulse in the sum of `rows`, and measures it.
    ///
    /// The noise is measured with boxcars about as wide as the pulse, so that correlated noise
    /// counts in full. With four rows or more, the mean profile is first subtracted from each row,
    /// so that an interpulse does not count as noise.
    pub fn measure(rows: &Rows) -> OffPulse {
        let (profile, bins, count) = (rows.sum(), rows.bins, rows.len() as f64);
        let pulse = Pulse::find(&profile);
        let (first, off) = pulse.off(bins);
        let off_bins = || (first..first + off).map(|bin| bin % bins);
        let level = off_bins().map(|bin| profile[bin]).sum::<f64>() / off as f64;
        let span = pulse.width.min(off / 8).max(1);
        let (common, freedom) = if rows.len() >= 4 {
            (1.0 / count, count - 1.0)
        } else {
            (0.0, count)
        };
        let mut squares = 0.0;
        for row in rows.iter() {
            let running = running_sum(off_bins().map(|bin| row[bin] - common * profile[bin]));
            let expected = running[off] * span as f64 / off as f64;
            let sums = running[span..]
                .iter()
                .zip(&running)
                .map(|(end, start)| end - start - expected);
            squares += sums.map(|sum| sum * sum).sum::<f64>() / (off - span + 1) as f64;
        }
        let weight = span as f64 * (1.0 - span as f64 / off as f64).max(0.5);
        // The lower limits keep the S/N finite for data with no noise at all.
        let noise = (squares * count / freedom / weight)
            .sqrt()
            .max(1e-6 * pulse.strength)
            .max(1e-30);
        let on = (pulse.start..pulse.start + pulse.width).map(|bin| profile[bin % bins] - level);
        let width = pulse.width as f64;
        let snr = on.sum::<f64>() / (noise * (width * (1.0 + width / off as f64)).sqrt());
        OffPulse {
            pulse,
            level,
            noise,
            snr,
        }
    }
}

/// Adds `row`, moved `shift` bins earlier by cubic interpolation, to `total`.
fn add_shifted(total: &mut [f64], row: &[f64], shift: f64) {
    let bins = row.len();
    let whole = shift.floor();
    let x = shift - whole;
    let weights = [
        x * (x * (2.0 - x) - 1.0) / 2.0,
        (x * x * (3.0 * x - 5.0) + 2.0) / 2.0,
        x * (x * (4.0 - 3.0 * x) + 1.0) / 2.0,
        x * x * (x - 1.0) / 2.0,
    ];
    let first = (whole as i64).rem_euclid(bins as i64) as usize + bins - 1;
    let mut done = 0;
    while done < bins {
        // The four taps run on together until one of them reaches the end of the row.
        let [a, b, c, d] = [0, 1, 2, 3].map(|tap| &row[(first + tap + done) % bins..]);
        let taps = a.iter().zip(b).zip(c.iter().zip(d));
        let len = taps.len().min(bins - done);
        for (sum, ((a, b), (c, d))) in total[done..].iter_mut().zip(taps) {
            *sum = *sum + weights[0] * a + weights[1] * b + weights[2] * c + weights[3] * d;
        }
        done += len;
    }
}

/// Adds `weight` times `row`, rotated `by` whole bins earlier, to `total`.
fn add_rotated(total: &mut [f64], row: &[f64], by: usize, weight: f64) {
    let (head, tail) = total.split_at_mut(row.len() - by);
    head.iter_mut()
        .zip(&row[by..])
        .for_each(|(sum, x)| *sum += weight * x);
    tail.iter_mut()
        .zip(row)
        .for_each(|(sum, x)| *sum += weight * x);
}

/// Returns `row` moved `shift` bins earlier, wrapping around in phase.
pub fn shifted(row: &[f64], shift: f64) -> Vec<f64> {
    let mut moved = vec![0.0; row.len()];
    add_shifted(&mut moved, row, shift);
    moved
}

/// The sum of the rows, after each is moved earlier by `amount` times its lever.
pub fn sheared_sum(rows: &Rows, levers: &[f64], amount: f64) -> Vec<f64> {
    let mut total = vec![0.0; rows.bins];
    for (row, lever) in rows.iter().zip(levers) {
        add_shifted(&mut total, row, amount * lever);
    }
    total
}

/// Convolves `row` with a Gaussian that has a height of 1 and a standard deviation of `sigma` bins.
pub fn smoothed(row: &[f64], sigma: f64) -> Vec<f64> {
    let bins = row.len() as i64;
    let reach = (4.0 * sigma).ceil() as i64;
    let mut out = vec![0.0; row.len()];
    for offset in -reach..=reach {
        let x = offset as f64 / sigma;
        add_rotated(
            &mut out,
            row,
            offset.rem_euclid(bins) as usize,
            libm::exp(-x * x / 2.0),
        );
    }
    out
}

/// The standard deviation, in bins, of the Gaussian pulse whose best boxcar is `width` bins wide.
pub fn sigma_for(width: usize) -> f64 {
    (width as f64 / 2.8).max(0.8)
}

/// The position in bins and the height of the maximum of a smooth profile, from a parabola through
/// the highest bin and its neighbours.
fn top(profile: &[f64]) -> (f64, f64) {
    let bins = profile.len();
    let (bin, height) = highest(profile.iter().copied());
    let (left, right) = (profile[(bin + bins - 1) % bins], profile[(bin + 1) % bins]);
    let bend = 2.0 * height - left - right;
    let offset = if bend > 0.0 {
        (right - left) / (2.0 * bend)
    } else {
        0.0
    };
    (bin as f64 + offset, height + offset * (right - left) / 4.0)
}

/// Fits the amount, within `bounds`, such that row i lags by that amount times `levers[i]` bins.
/// The best amount is the one at which the sum of the shifted rows best matches a Gaussian pulse.
/// It is `None` if all levers are equal or the bounds are empty.
///
/// The error is the larger of two estimates. One follows from the noise off the pulse. The other
/// follows from the scatter of the rows' arrival times, and so includes the pulse jitter of a
/// bright pulsar.
pub fn align(rows: &Rows, levers: &[f64], bounds: (f64, f64)) -> Option<Estimate> {
    let centre = levers.iter().sum::<f64>() / levers.len() as f64;
    let levers: Vec<f64> = levers.iter().map(|lever| lever - centre).collect();
    let spread = levers.iter().map(|lever| lever * lever).sum::<f64>() / levers.len() as f64;
    if !(spread.is_normal() && bounds.0 < bounds.1) {
        return None;
    }
    let grid = |low: f64, high: f64, steps: u32| {
        (0..=steps).map(move |i| low + (high - low) * f64::from(i) / f64::from(steps))
    };
    let best_of = |amounts: Vec<f64>, merit: &dyn Fn(f64) -> f64| {
        amounts[highest(amounts.iter().map(|&amount| merit(amount))).0]
    };
    let pulse_at = |amount| Pulse::find(&sheared_sum(rows, &levers, amount));
    // A coarse grid with boxcars finds the pulse, and ever finer grids with a Gaussian then place
    // it.
    let mut value = best_of(grid(bounds.0, bounds.1, 40).collect(), &|x| {
        pulse_at(x).strength
    });
    let sigma = sigma_for(pulse_at(value).width);
    let smooth = rows.map(|_, row| smoothed(row, sigma));
    let mut reach = (sigma / spread.sqrt()).max((bounds.1 - bounds.0) / 40.0);
    for _ in 0..5 {
        let amounts = grid(
            (value - reach).max(bounds.0),
            (value + reach).min(bounds.1),
            8,
        );
        value = best_of(amounts.collect(), &|x| {
            top(&sheared_sum(&smooth, &levers, x)).1
        });
        reach /= 4.0;
    }

    let aligned = rows.map(|index, row| shifted(row, value * levers[index]));
    let noise = OffPulse::measure(&aligned).noise;
    let phase = top(&sheared_sum(&smooth, &levers, value)).0;
    // For the error, `bend` is the curvature of the match at its maximum, and `scatter` is the
    // variance of its slope there.
    let (mut bend, mut scatter) = (0.0, 0.0);
    for (row, lever) in smooth.iter().zip(&levers) {
        let near = shifted(row, phase + value * lever - 1.0);
        let slope = (near[2 % near.len()] - near[0]) / 2.0;
        bend += lever * lever * (2.0 * near[1] - near[0] - near[2 % near.len()]);
        scatter += lever * lever * slope * slope;
    }
    // This is what `scatter` would be if the rows held only white noise besides a steady pulse.
    let formal = spread * noise * noise * std::f64::consts::PI.sqrt() / (2.0 * sigma);
    let widest = bounds.1 - bounds.0;
    let error = if bend > 0.0 {
        scatter.max(formal).sqrt() / bend
    } else {
        widest
    };
    Some(Estimate {
        value,
        error: error.max(reach).min(widest),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    /// 32 rows of unit noise and a Gaussian pulse of the given S/N that lags by `lag` bins a row.
    fn drifting_pulse(random: &mut Random, snr: f64, lag: f64) -> Rows {
        let sigma = 3.0;
        let height = snr / (32.0 * sigma * std::f64::consts::PI.sqrt()).sqrt();
        let cells = (0..32 * 128).map(|cell| {
            let x = (f64::from(cell % 128) - 50.0 - lag * f64::from(cell / 128)) / sigma;
            height * libm::exp(-x * x / 2.0) + random.normal()
        });
        Rows {
            bins: 128,
            cells: cells.collect(),
        }
    }

    #[test]
    fn fitted_shifts_scatter_as_their_errors_say() {
        let mut random = Random(3);
        let levers: Vec<f64> = (0..32).map(f64::from).collect();
        for snr in [15.0, 300.0] {
            let pulls = (0..40).map(|_| {
                let lag = 0.1 * random.normal();
                let rows = drifting_pulse(&mut random, snr, lag);
                let fit = align(&rows, &levers, (-0.5, 0.5)).unwrap();
                (fit.value - lag) / fit.error
            });
            let rms = (pulls.map(|pull| pull * pull).sum::<f64>() / 40.0).sqrt();
            assert!((0.6..1.3).contains(&rms), "S/N {snr}: {rms}");
        }
    }

    #[test]
    fn the_off_pulse_snr_does_not_saturate() {
        for snr in [30.0, 3000.0] {
            let measured = OffPulse::measure(&drifting_pulse(&mut Random(4), snr, 0.0)).snr;
            // A boxcar catches 94% of a Gaussian's S/N, and the baseline costs 3% more.
            assert!((measured / snr - 0.91).abs() < 0.1, "{measured} for {snr}");
        }
    }
}
