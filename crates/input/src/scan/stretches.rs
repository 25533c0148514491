//! Measurements of each short stretch of a series, from which its faults are found.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use pulsefold_core::job::Series;

use super::flat;

/// A series is cut into about this many stretches.
const STRETCHES: usize = 4096;
const LANES: usize = 8;

/// The number of samples in a stretch of a series of `nsamples`. It divides a piece.
pub fn length(nsamples: usize) -> usize {
    (nsamples / STRETCHES)
        .next_power_of_two()
        .clamp(32, 1 << 15)
}

/// One stretch. Its level and its deviation are not finite if any of its samples is not.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub level: f32,
    /// The standard deviation of normal noise whose neighbouring samples differ as much.
    pub deviation: f32,
    pub lowest: f32,
    /// The most by which a sample stands above both its neighbours.
    pub spike: f32,
}

/// Measures each whole stretch of `length` of the `values`, in a fixed order that vectorises.
#[inline(always)]
pub fn measure<S: Simd>(simd: S, values: &[f32], length: usize) -> Vec<Stretch> {
    let mut stretches = Vec::with_capacity(values.len() / length);
    let mut padded = vec![0.0; length + 2];
    for (index, own) in values.chunks_exact(length).enumerate() {
        let (first, start) = (own[0], index * length);
        padded[0] = values[start.saturating_sub(1)];
        padded[1..=length].copy_from_slice(own);
        padded[length + 1] = values[(start + length).min(values.len() - 1)];
        let [before, own, after] = [0, 1, 2].map(|at| padded[at..].as_chunks::<LANES>().0);
        let zeros = f32x8::splat(simd, 0.0);
        let [mut sums, mut changes, mut spikes] = [zeros; 3];
        let mut lowest = f32x8::splat(simd, f32::INFINITY);
        for ((before, own), after) in before.iter().zip(own).zip(after) {
            let x = f32x8::from_slice(simd, own);
            let rise = x - f32x8::from_slice(simd, before);
            let fall = x - f32x8::from_slice(simd, after);
            // Unlike a minimum, a choice treats a NaN alike on every processor.
            let spike = rise.simd_lt(fall).select(rise, fall);
            sums += x - first;
            changes += rise.abs();
            spikes = spike.simd_gt(spikes).select(spike, spikes);
            lowest = x.simd_lt(lowest).select(x, lowest);
        }
        let [sums, changes, spikes, lowest]: [[f32; LANES]; 4] =
            [*sums, *changes, *spikes, *lowest];
        let mean = |lanes: [f32; LANES]| lanes.iter().sum::<f32>() / length as f32;
        stretches.push(Stretch {
            level: first + mean(sums),
            deviation: mean(changes) / std::f32::consts::FRAC_2_SQRT_PI,
            lowest: lowest.into_iter().fold(f32::INFINITY, f32::min),
            spike: spikes.into_iter().fold(0.0, f32::max),
        });
    }
    stretches
}

/// Makes the measurements NaN in those of the `stretches` of `series` that are constant or have
/// holes.
pub fn blank_holes(series: &Series, stretches: &mut [Stretch]) {
    let length = length(series.shape.nsamples);
    for (index, stretch) in stretches.iter_mut().enumerate() {
        let is_padded = flat::touches_padding(series, &(index * length..(index + 1) * length));
        if is_padded || stretch.lowest < series.levels.0 || stretch.deviation == 0.0 {
            (stretch.level, stretch.deviation, stretch.spike) = (f32::NAN, f32::NAN, f32::NAN);
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn a_spike_stands_above_both_neighbours_even_at_the_edge_of_a_stretch() {
        let mut values = [5.0; 100];
        (values[10], values[11], values[32], values[70]) = (9.0, 8.0, 7.0, 1.0);
        let stretches = dispatch!(Level::new(), simd => measure(simd, &values, 32));
        let of = |value: fn(&Stretch) -> f32| stretches.iter().map(value).collect::<Vec<_>>();
        assert_eq!(of(|stretch| stretch.spike), [1.0, 2.0, 0.0]);
        assert_eq!(of(|stretch| stretch.lowest), [5.0, 5.0, 1.0]);
        assert_eq!(of(|stretch| 32.0 * (stretch.level - 5.0)), [7.0, 2.0, -4.0]);
    }
}
