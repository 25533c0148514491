//! The Fourier harmonics of a folded profile, one at a time.

use std::f64::consts::TAU;

use rayon::prelude::*;

use super::fold::Rows;

/// The rows that are worked on side by side.
const LANES: usize = 8;

/// One turn of a cosine and a sine, at each bin of a profile.
pub struct Waves(Vec<(f64, f64)>);

/// A profile's sums with the cosine and the sine of one harmonic.
#[derive(Clone, Copy)]
pub struct Harmonic {
    number: usize,
    cos: f64,
    sin: f64,
}

impl Waves {
    pub fn new(bins: usize) -> Waves {
        let angles = (0..bins).map(|bin| TAU * bin as f64 / bins as f64);
        Waves(angles.map(|x| (libm::cos(x), libm::sin(x))).collect())
    }

    /// The numbers of the harmonics that have both a cosine and a sine.
    pub fn numbers(&self) -> std::ops::Range<usize> {
        1..self.0.len().div_ceil(2)
    }

    fn wave(&self, number: usize) -> impl Iterator<Item = (f64, f64)> {
        let (bins, mut place) = (self.0.len(), 0);
        std::iter::repeat_with(move || {
            let value = self.0[place];
            place += number;
            place -= if place >= bins { bins } else { 0 };
            value
        })
    }

    /// Harmonic `number` of `profile`.
    pub fn harmonic(&self, profile: &[f64], number: usize) -> Harmonic {
        let (mut cos, mut sin) = (0.0, 0.0);
        for (x, wave) in profile.iter().zip(self.wave(number)) {
            (cos, sin) = (cos + x * wave.0, sin + x * wave.1);
        }
        Harmonic { number, cos, sin }
    }

    /// The S/N that `harmonic` would have alone, if the noise of each bin were 1.
    pub fn strength(&self, harmonic: Harmonic) -> f64 {
        let power = harmonic.cos * harmonic.cos + harmonic.sin * harmonic.sin;
        (2.0 * power / self.0.len() as f64).sqrt()
    }

    /// Multiplies `harmonic`, which is one of `profile`, by `factor`.
    pub fn scale(&self, profile: &mut [f64], harmonic: Harmonic, factor: f64) {
        let change = (factor - 1.0) * 2.0 / self.0.len() as f64;
        let (cos, sin) = (change * harmonic.cos, change * harmonic.sin);
        for (x, wave) in profile.iter_mut().zip(self.wave(harmonic.number)) {
            *x += cos * wave.0 + sin * wave.1;
        }
    }

    /// Scales harmonics of all `rows` as [`Waves::scale`] would. `weights` has the number and the
    /// factor of each.
    pub fn weigh(&self, rows: &mut Rows, weights: impl Iterator<Item = (usize, f64)>) {
        let bins = rows.bins;
        let weights: Vec<(usize, f64)> = weights.collect();
        rows.cells.par_chunks_mut(LANES * bins).for_each(|cells| {
            let column = |bin: usize| {
                std::array::from_fn(|row| *cells.get(row * bins + bin).unwrap_or(&0.0))
            };
            let mut columns: Vec<[f64; LANES]> = (0..bins).map(column).collect();
            for &(number, factor) in &weights {
                let [mut cos, mut sin] = [[0.0; LANES]; 2];
                for (column, wave) in columns.iter().zip(self.wave(number)) {
                    for lane in 0..LANES {
                        cos[lane] += column[lane] * wave.0;
                        sin[lane] += column[lane] * wave.1;
                    }
                }
                let change = (factor - 1.0) * 2.0 / bins as f64;
                let [cos, sin] = [cos, sin].map(|sums| sums.map(|sum| change * sum));
                for (column, wave) in columns.iter_mut().zip(self.wave(number)) {
                    for lane in 0..LANES {
                        column[lane] += cos[lane] * wave.0 + sin[lane] * wave.1;
                    }
                }
            }
            for (lane, row) in cells.chunks_mut(bins).enumerate() {
                (row.iter_mut().zip(&columns)).for_each(|(cell, column)| *cell = column[lane]);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_harmonic_is_measured_and_scaled_alone() {
        let wave = |number: f64, bin: u32| libm::cos(TAU * number * f64::from(bin) / 50.0 + 1.0);
        let both = (0..50).map(|bin| wave(3.0, bin) + 2.0 * wave(7.0, bin));
        let (mut profile, waves): (Vec<f64>, _) = (both.collect(), Waves::new(50));
        let seventh = waves.harmonic(&profile, 7);
        assert!((waves.strength(seventh) - 10.0).abs() < 1e-9);
        let mut rows = Rows {
            bins: 50,
            cells: profile.repeat(11),
        };
        waves.scale(&mut profile, seventh, 0.0);
        waves.weigh(&mut rows, [(7, 0.0)].into_iter());
        assert_eq!(rows.cells, profile.repeat(11));
        assert!((0..50).all(|bin| (profile[bin as usize] - wave(3.0, bin)).abs() < 1e-9));
    }
}
