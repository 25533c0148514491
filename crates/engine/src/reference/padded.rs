//! The transform and the screen of science 2, straight from their definitions.

use pulsefold_core::plan::{Quantiser, ScoredRange, Screen, Transform};

use super::rows::{downsample, highest_sum};
use crate::screened::{Screened, score_bundle};

/// What transform number `index` of `plan` finds in the running sum `sum`.
pub fn screen(plan: &ScoredRange, index: usize, sum: &[i32]) -> Screened {
    let transform = &plan.transforms[index];
    let quantiser = &plan.screen().quantisers[transform.downsampling];
    let mut samples = downsample(plan, transform, sum);
    samples
        .iter_mut()
        .for_each(|x| *x = quantiser.sample(*x).into());
    let mean = Screen::mean(
        quantiser,
        transform.bins,
        samples.iter().map(|&x| i64::from(x)).sum(),
    );
    let rows = fold(&samples, transform, Some(quantiser));
    assert!(rows.iter().flatten().all(|&x| i16::try_from(x).is_ok()));

    let (mut digest, mut keys) = (0_u32, Vec::new());
    for (bundle, rows) in rows.chunks(transform.bundle_rows()).enumerate() {
        for &bin in &rows[rows.len() / 2] {
            digest = digest.wrapping_add(((bin * bin) as u32).wrapping_mul(2 * bundle as u32 + 1));
        }
        let measure = |row: usize, sums: &mut [i32]| {
            for (sum, &width) in sums.iter_mut().zip(&plan.widths) {
                *sum = highest_sum(&rows[row], width as usize);
            }
            rows[row].iter().sum()
        };
        keys.push((bundle, score_bundle(plan, (index, bundle), mean, measure)));
    }
    Screened::new(plan, transform, digest, keys)
}

/// The rows of `transform`: steps of radix 2 until a block has a row for each bundle, and then one
/// step that joins all the blocks.
pub fn fold(
    samples: &[i32],
    transform: &Transform,
    quantiser: Option<&Quantiser>,
) -> Vec<Vec<i32>> {
    let mut rows: Vec<Vec<i32>> = samples.chunks(transform.bins).map(Vec::from).collect();
    rows.resize(transform.rows, vec![0; transform.bins]);
    let mut held = 1;
    while held < transform.bundles() {
        rows = step(&rows, held, 2);
        held *= 2;
        if let Some(requantiser) = quantiser.and_then(|quantiser| quantiser.at(held)) {
            for bin in rows.iter_mut().flatten() {
                assert!(i16::try_from(*bin).is_ok());
                *bin = requantiser.apply(*bin);
            }
        }
    }
    step(&rows, held, transform.bundle_rows())
}

/// Joins each `radix` neighbouring blocks of `held` rows. Their rows `s`, with that of block `j`
/// rotated by `j s`, go through the transform of science 1.
fn step(rows: &[Vec<i32>], held: usize, radix: usize) -> Vec<Vec<i32>> {
    let (mut out, bins) = (Vec::new(), rows[0].len());
    for blocks in rows.chunks(radix * held) {
        for s in 0..held {
            let mut inputs = Vec::new();
            for j in 0..radix {
                inputs.extend(&blocks[j * held + s]);
                inputs[j * bins..].rotate_left(j * (s % bins) % bins);
            }
            out.extend(super::rows::fold(&inputs, bins));
        }
    }
    out
}
