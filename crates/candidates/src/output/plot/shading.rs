//! The colours of an image's cells.

use super::canvas::Rgb;

/// The value that this `share` of `values` lie below.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let rank = ((values.len() - 1) as f64 * share) as usize;
    *(values.to_vec().select_nth_unstable_by(rank, f64::total_cmp)).1
}

/// The colour of the value `x`, on a scale between the values that are `white` and `black`.
pub fn shade(x: f64, (white, black): (f64, f64)) -> Rgb {
    let depth = ((x - white) / (black - white)).clamp(0.0, 1.0);
    let (from, to, share) = match depth {
        ..0.6 => (
            [255.0, 255.0, 255.0],
            [96.0, 140.0, 196.0],
            depth * depth / 0.36,
        ),
        0.6.. => ([96.0, 140.0, 196.0], [6.0, 20.0, 56.0], (depth - 0.6) / 0.4),
        _ => return [255; 3],
    };
    [0, 1, 2].map(|i: usize| (from[i] + share * (to[i] - from[i])) as u8)
}

/// The colours of an image of `cells`, which are darker where the signal is stronger.
pub fn shades(cells: &[f64]) -> Vec<Rgb> {
    let ends = (quantile(cells, 0.08), quantile(cells, 0.997));
    cells.iter().map(|&x| shade(x, ends)).collect()
}
