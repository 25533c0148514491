//! The running median of science 1 in floating point, for a caller who wants the samples back in
//! their own units. A search subtracts it in integers, inside the engine.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pulsefold_core::job::{Dereddening, SearchRange, Shape, Sifting, check_settings};
use pulsefold_core::plan::Baseline;
use pyo3::prelude::*;

use crate::errors::{count, of_inner};

/// `samples` less their running median over `rmed_width` seconds.
#[pyfunction]
pub fn deredden<'py>(
    samples: PyReadonlyArray1<'py, f32>,
    tsamp: f64,
    rmed_width: f64,
    rmed_minpts: i64,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let (py, mut samples) = (samples.py(), samples.as_slice()?.to_vec());
    let settings = Dereddening {
        rmed_width,
        rmed_minpts: count("rmed_minpts", rmed_minpts)?,
    };
    let nsamples = samples.len();
    let baseline = checked(settings, Shape { nsamples, tsamp }).map_err(of_inner)?;
    py.detach(|| subtract(&mut samples, baseline));
    Ok(samples.into_pyarray(py))
}

fn checked(settings: Dereddening, shape: Shape) -> anyhow::Result<Baseline> {
    shape.check()?;
    let any_range = SearchRange::new(1.0, 2.0, 2, 2);
    check_settings(&settings, &[any_range], &Sifting::default())?;
    anyhow::ensure!(
        settings.rmed_width >= 1.5 * shape.tsamp,
        "the running median's width (rmed_width) is {} s, under two samples of {} s",
        settings.rmed_width,
        shape.tsamp
    );
    Ok(Baseline::new(settings, shape))
}

/// Subtracts straight lines that join the medians at the centres of their blocks.
fn subtract(samples: &mut [f32], baseline: Baseline) {
    let size = baseline.block as f64;
    let mean = |block: &[f32]| block.iter().map(|&x| f64::from(x)).sum::<f64>() / size;
    let means: Vec<f64> = samples.chunks_exact(baseline.block).map(mean).collect();
    let medians = running_median(&means, baseline.window);
    let less = |sample: f32, level: f64| (f64::from(sample) - level) as f32;

    let (before, rest) = samples.split_at_mut(baseline.block / 2);
    let (between, after) = rest.split_at_mut((medians.len() - 1) * baseline.block);
    for (end, level) in [(before, medians[0]), (after, medians[medians.len() - 1])] {
        end.iter_mut().for_each(|x| *x = less(*x, level));
    }
    // The centre of an even block lies between two samples.
    let start = if baseline.block % 2 == 1 { 0.0 } else { 0.5 };
    for (piece, ends) in between.chunks_mut(baseline.block).zip(medians.windows(2)) {
        let slope = (ends[1] - ends[0]) / size;
        for (step, x) in (0_i32..).zip(piece) {
            *x = less(*x, ends[0] + slope * (start + f64::from(step)));
        }
    }
}

/// The median of the `window` values around each of `values`, whose ends are repeated.
fn running_median(values: &[f64], window: usize) -> Vec<f64> {
    let padded = |place: usize| values[place.saturating_sub(window / 2).min(values.len() - 1)];
    let rank = |sorted: &[f64], value| sorted.partition_point(|x| x.total_cmp(&value).is_lt());
    let mut sorted: Vec<f64> = (0..window).map(padded).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let slide = |place| {
        let (median, new) = (sorted[window / 2], padded(place + window));
        sorted.remove(rank(&sorted, padded(place)));
        sorted.insert(rank(&sorted, new), new);
        median
    };
    (0..values.len()).map(slide).collect()
}
