//! How evenly a pulse is spread over sub-integrations or sub-bands.

use super::fold::Rows;
use super::profile::Pulse;

/// One row in this many is left out. Bursts and narrow-band RFI fill no more than that, while a
/// pulsar that is off for 80% of the time, or bright in a quarter of the band, fills more.
const ONE_IN: usize = 8;

/// What each row adds to `pulse`, above the row's own mean.
pub fn contributions(rows: &Rows, pulse: Pulse) -> Vec<f64> {
    let of = |row: &[f64]| {
        let on = (pulse.start..pulse.start + pulse.width).map(|bin| row[bin % rows.bins]);
        on.sum::<f64>() - row.iter().sum::<f64>() * pulse.width as f64 / rows.bins as f64
    };
    rows.iter().map(of).collect()
}

/// The mean contribution to `pulse` of all but the strongest eighth of the rows, over the mean of
/// all. It runs from 0 to 1, and is 1 for a single row.
pub fn persistence(rows: &Rows, pulse: Pulse) -> f64 {
    let mut each = contributions(rows, pulse);
    each.sort_by(f64::total_cmp);
    let kept = (each.len() - each.len().div_ceil(ONE_IN)).max(1);
    let mean = |some: &[f64]| some.iter().sum::<f64>() / some.len() as f64;
    match mean(&each) {
        all if all > 0.0 => (mean(&each[..kept]) / all).clamp(0.0, 1.0),
        _ => 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_falls_from_one_for_a_steady_pulse_to_zero_for_a_few_bursts() {
        let of = |rows_on: usize| {
            let cells = (0..32 * 10).map(|cell| f64::from(cell % 10 == 3 && cell / 10 < rows_on));
            let rows = Rows {
                bins: 10,
                cells: cells.collect(),
            };
            persistence(&rows, Pulse::find(&rows.sum()))
        };
        for (rows_on, expected) in [(32, 1.0), (8, 4.0 / 7.0), (4, 0.0), (0, 0.0)] {
            assert!((of(rows_on) - expected).abs() < 1e-9, "{rows_on}");
        }
    }
}
