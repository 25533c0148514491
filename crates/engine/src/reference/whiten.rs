//! The conditioning of science 2, straight from its definition.

use pulsefold_core::plan::fourier::{self, Complex};
use pulsefold_core::plan::{Extent, Filter, Level, Lines, Reduction, Spectrum, Whitening};

/// Reduces `stored`, and filters it in the Fourier domain.
pub fn whiten(stored: &[i32], reduction: Reduction, plan: &Whitening) -> Vec<i32> {
    let reduced: Vec<i32> = stored
        .chunks_exact(reduction.factor)
        .map(|run| reduction.sample(run.iter().map(|&x| i64::from(x)).sum()))
        .collect();
    let extents: Vec<Extent> = reduced.chunks(reduction.block).map(Extent::of).collect();
    let ramp = reduction.ramp(&extents);
    let padded = |index: usize| reduced.get(index).map_or(0, |&x| ramp.remove(x, index));
    let points: Vec<Complex> = (0..plan.points)
        .map(|point| [padded(2 * point), padded(2 * point + 1)])
        .collect();

    let bins = untangle(&transform(&points, plan), plan);
    let slots = bins[..Spectrum::FINE]
        .chunks(1)
        .chain(bins.chunks(Spectrum::GROUP));
    let levels: Vec<Level> = slots.map(Level::of).collect();
    let gains = Filter::new(plan, Spectrum(&levels), Lines::Capped).gains;
    let weighed: Vec<Complex> = (0..plan.points)
        .map(|bin| gains[Spectrum::slot_of(bin)].apply(bins[bin], bin))
        .collect();

    let points = transform(&untangle(&weighed, plan), plan);
    let samples = points.into_iter().flat_map(fourier::samples);
    samples.take(reduced.len()).collect()
}

fn transform(points: &[Complex], plan: &Whitening) -> Vec<Complex> {
    let half = points.len() / 2;
    if half == 0 {
        return points.to_vec();
    }
    let [even, odd] = [0, 1].map(|first| {
        let alternate: Vec<Complex> = points[first..].iter().copied().step_by(2).collect();
        transform(&alternate, plan)
    });
    let mut out = points.to_vec();
    for k in 0..half {
        [out[k], out[half + k]] = fourier::butterfly(even[k], odd[k], plan.twiddles[half + k]);
    }
    out
}

fn untangle(points: &[Complex], plan: &Whitening) -> Vec<Complex> {
    let n = points.len();
    (0..n)
        .map(|k| fourier::untangle(points[k], points[(n - k) % n], plan.twiddles[n + k]))
        .collect()
}
