use std::cell::Cell;
use std::collections::BTreeMap;

use pulsefold_kernels::padded::{MARGIN, Requantiser, Size, Task, fold, room};
use pulsefold_kernels::tree::{padded_shift, shift};

use crate::fold::{levels, mix};

fn size(bins: usize, filled: usize) -> Size {
    let bundles = filled.div_ceil(7).next_power_of_two();
    Size {
        bins,
        filled,
        bundles,
        bundle_rows: filled.div_ceil(bundles),
    }
}

/// The transform in steps of two, and then the last.
fn transform(samples: &[i16], size: Size, requantisers: &[Requantiser]) -> Vec<i32> {
    let bins = size.bins;
    let mut rows = Vec::from_iter(samples[..size.filled * bins].iter().map(|&x| i32::from(x)));
    rows.resize(size.rows() * bins, 0);
    let (mut held, mut requantisers) = (1, requantisers.iter());
    while held < size.rows() {
        let radix = if held < size.bundles {
            2
        } else {
            size.bundle_rows
        };
        let mut next = vec![0; rows.len()];
        for (index, out) in next.chunks_mut(bins).enumerate() {
            let (block, s, q) = (index / radix / held, index / radix % held, index % radix);
            for j in 0..radix {
                let row = &rows[((block * radix + j) * held + s) * bins..][..bins];
                let (early, late) = row.split_at((j * s + shift(radix, q, j)) % bins);
                (out.iter_mut().zip(late.iter().chain(early))).for_each(|(sum, x)| *sum += x);
            }
        }
        (rows, held) = (next, held * radix);
        if [64, 4096].contains(&held)
            && let Some(how) = requantisers.next()
        {
            let limit = f64::from(how.limit);
            let round = |x: i32| (f64::from(x) / f64::from(1 << how.shift)).round_ties_even();
            (rows.iter_mut()).for_each(|x| *x = round(*x).clamp(-limit, limit) as i32);
        }
    }
    rows
}

/// Returns how many bundles passed, and how many were handed over.
fn check(size: Size, requantisers: &[Requantiser], limit: usize, level: f64) -> (usize, usize) {
    let (bins, len) = (size.bins, size.filled * size.bins);
    let sample = |i| ((mix(i + len) % (2 * limit + 1)) as i32 - limit as i32) as i16;
    let samples = Vec::from_iter((0..len + MARGIN).map(sample));
    let rows = transform(&samples, size, requantisers);
    let power: f64 = rows.iter().map(|&x| f64::from(x).powi(2)).sum();
    let threshold = |k| (level * (power / rows.len() as f64 * f64::from(1 << k)).sqrt()) as i32;
    let thresholds = Vec::from_iter((0..1 + mix(len) as u32 % bins.ilog2()).map(threshold));
    let bundles = Vec::from_iter(rows.chunks(size.bundle_rows * bins));
    let middle = |bundle: usize| &bundles[bundle][size.bundle_rows / 2 * bins..][..bins];
    let passes = |&bundle: &usize| {
        let twice = middle(bundle).repeat(2);
        let reaches = |(k, &threshold): (usize, &i32)| {
            (twice.windows(1 << k).take(bins)).any(|run| run.iter().sum::<i32>() >= threshold)
        };
        bundles[bundle].iter().any(|&x| x >= thresholds[0])
            || thresholds.iter().enumerate().any(reaches)
    };
    let expected = Vec::from_iter((0..size.bundles).filter(passes));
    let share = |bundle: usize| {
        let squares: u64 = middle(bundle).iter().map(|&x| (x * x) as u64).sum();
        (squares as u32).wrapping_mul(2 * bundle as u32 + 1)
    };
    let digest = (0..size.bundles).map(share).fold(0, u32::wrapping_add);
    let mut handed = 0;
    for level in levels() {
        let mut found = BTreeMap::new();
        let mut task = Task {
            size,
            samples: &samples,
            requantisers,
            thresholds: &thresholds,
            passed: &mut |bundle, rows| {
                let rows = Vec::from_iter(rows.iter().map(|&x| i32::from(x)));
                assert!(found.insert(bundle, rows).is_none());
            },
        };
        let scratch = &mut vec![30_001; room(size) + 1][len % 2..];
        assert_eq!(
            fold(level, &mut task, scratch, &|| ()),
            digest,
            "{size:?} {level:?}"
        );
        assert!(
            found.iter().all(|(&bundle, rows)| rows == bundles[bundle]),
            "{size:?}"
        );
        assert!(
            expected.iter().all(|bundle| found.contains_key(bundle)),
            "{size:?}"
        );
        handed = handed.max(found.len());
    }
    (expected.len(), handed)
}

#[test]
fn small_transforms_of_every_size_are_right_and_only_what_passes_is_handed_over() {
    let mut all = 0;
    for bins in (2..20).chain([
        31, 32, 33, 64, 95, 96, 97, 112, 127, 128, 129, 250, 488, 1040,
    ]) {
        for filled in (2..18).chain((0..8).map(|seed| 18 + mix(seed + bins) % (60_000 / bins))) {
            let (passed, handed) = check(size(bins, filled), &[], 8, 2.9);
            assert_eq!(passed, handed, "{bins} bins, {filled} rows");
            all += passed;
        }
    }
    assert!(all > 1000);
}

#[test]
fn deep_transforms_are_requantised() {
    let first = Requantiser {
        shift: 3,
        limit: 20,
    };
    let second = Requantiser { shift: 5, limit: 9 };
    for (bins, filled) in [(5, 1000), (34, 3001), (100, 1500), (97, 3000), (96, 7000)] {
        check(size(bins, filled), &[first], 20, 3.5);
    }
    for (bins, filled) in [(3, 200_000), (17, 15_000), (96, 15_000), (96, 29_000)] {
        check(size(bins, filled), &[first, second], 20, 3.5);
    }
}

#[test]
fn sums_that_overflow_hide_no_bundle() {
    for bins in [16, 64, 128, 700] {
        for filled in 2..30 {
            for level in [1.5, 2.5, 3.0] {
                check(size(bins, filled), &[], 31_000 / filled, level);
            }
        }
    }
}

#[test]
fn each_input_row_has_the_shift_that_the_tree_gives() {
    for filled in [2, 7, 9, 28, 45, 100] {
        let size = size(131, filled);
        for input in 0..filled {
            let mut samples = vec![0; filled * 131];
            samples[input * 131 + 130] = 1;
            for (row, bins) in transform(&samples, size, &[]).chunks(131).enumerate() {
                assert_eq!(
                    bins[130 - padded_shift(size.bundles, size.bundle_rows, row, input)],
                    1
                );
            }
        }
    }
}

#[test]
fn a_long_transform_can_be_paused_often() {
    for size in [size(34, 60_000), size(250, 10_000)] {
        let pauses = Cell::new(0);
        let mut task = Task {
            size,
            samples: &vec![0; size.filled * size.bins + MARGIN],
            requantisers: &[],
            thresholds: &[1],
            passed: &mut |_, _| panic!("zeros passed"),
        };
        let pause = || pauses.set(pauses.get() + 1);
        fold(levels()[0], &mut task, &mut vec![0; room(size)], &pause);
        assert!(pauses.get() > (size.rows() * size.bins) >> 17);
    }
}
