//! Subtracts a periodic signal from a time series.

use rayon::prelude::*;

use super::fold::{Rows, Series, Spin, first_turn, running_sum};

/// The signal's strength and phase are fitted separately in at most this many stretches of time.
const STRETCHES: usize = 64;

/// Returns `series` without the signal that has `spin` and the duty cycle `ducy`.
///
/// The model in each stretch of time is the best-fitting sum of the signal's mean profile, in `bins`
/// bins, and that profile's derivative. The first follows changes of strength, and the second small
/// changes of phase. `restrict` may take out of the mean profile what is to stay in the series.
pub fn subtract(
    series: &Series,
    spin: Spin,
    (ducy, bins): (f64, usize),
    restrict: impl FnOnce(&mut [f64]),
) -> Series {
    // A wide pulse needs several turns in each stretch. Fitted turn by turn, it would absorb other
    // signals too.
    let stretches = (spin.turns() / (16.0 * ducy).ceil() as usize).min(STRETCHES);
    let rows = series.fold(spin, stretches, bins);
    let mut shape = rows.sum();
    let mean = shape.iter().sum::<f64>() / bins as f64;
    shape.iter_mut().for_each(|x| *x -= mean);
    let mut removed = shape.clone();
    restrict(&mut removed);
    let (slope, removed_slope) = (derivative(&shape), derivative(&removed));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (count, turns) = (rows.len(), spin.turns());
    let model = rows.map(|index, row| {
        let folded = first_turn(index + 1, count, turns) - first_turn(index, count, turns);
        let share = |basis: &[f64]| dot(row, basis) / dot(basis, basis).max(1e-300) / folded as f64;
        let (of_shape, of_slope) = (share(&shape), share(&slope));
        let fitted = removed.iter().zip(&removed_slope);
        fitted
            .map(|(shape, slope)| of_shape * shape + of_slope * slope)
            .collect()
    });
    less(series, spin, &model)
}

/// Returns `series` with zeros wherever the phase of `spin` is within `reach` turns of `middle`.
pub fn blank(series: &Series, spin: Spin, middle: f64, reach: f64) -> Series {
    let sample = |(index, pair): (usize, &[f64])| {
        let turns = spin.phase((index as f64 + 0.5) * series.tsamp) - middle;
        f64::from((turns - turns.round()).abs() > reach) * (pair[1] - pair[0])
    };
    Series {
        running: running_sum(series.running.windows(2).enumerate().map(sample)),
        ..*series
    }
}

fn derivative(shape: &[f64]) -> Vec<f64> {
    let bins = shape.len();
    (0..bins)
        .map(|bin| shape[(bin + 1) % bins] - shape[(bin + bins - 1) % bins])
        .collect()
}

/// `series` less `model`, which has the profile of one turn for each stretch.
fn less(series: &Series, spin: Spin, model: &Rows) -> Series {
    const PIECE: usize = 1 << 16;
    let (count, bins, turns) = (model.len(), model.bins, spin.turns());
    // A series is held as its running sum, so the model's running sum is what is subtracted. The
    // model sums to 0 over a turn, so within a stretch its running sum depends only on the phase.
    let integrals: Vec<Vec<f64>> = model
        .iter()
        .map(|row| running_sum(row.iter().copied()))
        .collect();
    let mut running = vec![0.0; series.running.len()];
    pulsefold_support::pages::prefer_huge(&mut running);
    let pieces = running
        .par_chunks_mut(PIECE)
        .zip(series.running.par_chunks(PIECE));
    pieces.enumerate().for_each(|(piece, (out, sums))| {
        let (mut turn, mut integral) = (f64::NEG_INFINITY, &integrals[0]);
        for (index, (out, sum)) in ((piece * PIECE) as u32..).zip(out.iter_mut().zip(sums)) {
            let phase = spin.phase(f64::from(index) * series.tsamp).max(0.0);
            if phase >= turn + 1.0 {
                turn = phase.floor();
                let row = turn as u64 * count as u64 / turns as u64;
                integral = &integrals[row.min(count as u64 - 1) as usize];
            }
            let place = (phase - turn) * bins as f64;
            let bin = (place as i32).min(bins as i32 - 1);
            let (low, high) = (integral[bin as usize], integral[bin as usize + 1]);
            *out = sum - (low + (place - f64::from(bin)) * (high - low));
        }
    });
    Series { running, ..*series }
}
