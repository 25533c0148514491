use std::cell::Cell;
use std::ops::Range;

use fearless_simd::Level;
use pulsefold_kernels::{Task, fold, room};

pub fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let all = [
        best.as_sse2().map(Level::Sse2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_avx2().map(Level::Avx2),
        best.as_avx512().map(Level::Avx512),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let all = [Some(best)];
    all.into_iter().flatten().collect()
}

pub fn mix(seed: usize) -> usize {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 33) as usize
}

/// The transform as Morello et al. define it.
fn transform(samples: &[i32], bins: usize) -> Vec<i32> {
    let rows = samples.len() / bins;
    if rows == 1 {
        return samples.to_vec();
    }
    let (head, tail) = samples.split_at(rows / 2 * bins);
    let (head, tail) = (transform(head, bins), transform(tail, bins));
    let round = |row: usize, part: &[i32]| {
        let [row, part, rows] = [row, part.len() / bins, rows].map(|count| count as u64);
        ((2 * row * (part - 1) + rows - 1) / (2 * (rows - 1))) as usize
    };
    let mut out = Vec::with_capacity(samples.len());
    for row in 0..rows {
        let (h, t) = (round(row, &head), round(row, &tail));
        let (early, late) = tail[t * bins..][..bins].split_at((row - t) % bins);
        let sums = head[h * bins..].iter().zip(late.iter().chain(early));
        out.extend(sums.map(|(a, b)| a.wrapping_add(*b)));
    }
    out
}

fn best_sum(row: &[i32], width: usize) -> i32 {
    let first = row[..width]
        .iter()
        .fold(0_i32, |sum, x| sum.wrapping_add(*x));
    let entering = row[width..].iter().chain(row);
    let sums = row.iter().zip(entering).scan(first, |sum, (old, new)| {
        *sum = sum.wrapping_sub(*old).wrapping_add(*new);
        Some(*sum)
    });
    sums.max().unwrap()
}

/// Samples fill all 32 bits, so sums wrap. The scratch memory is dirty, of just the stated size,
/// and starts anywhere in a cache line.
fn check(bins: usize, rows: usize, wanted: Range<usize>) {
    let seed = mix(bins * 1_000_003 + rows);
    let samples: Vec<i32> = (0..bins * rows)
        .map(|i| (mix(seed + i) << 1) as i32)
        .collect();
    let widest = 1 + seed % (bins - 1);
    let mut widths: Vec<u32> = std::iter::successors(Some(1), |w| Some(w + 1 + w / 2))
        .take_while(|&width| width < widest as u32)
        .collect();
    widths.push(widest as u32);
    let folded = transform(&samples, bins);
    let profiles = || folded.chunks(bins).take(wanted.end).skip(wanted.start);
    let total = samples.iter().fold(0_i32, |sum, x| sum.wrapping_add(*x));
    let weigh = |width: usize, sum: i32, total: i32| sum.wrapping_add(total ^ width as i32);
    let expected: Vec<i32> = widths
        .iter()
        .enumerate()
        .flat_map(|(index, &width)| {
            profiles().map(move |row| weigh(index, best_sum(row, width as usize), total))
        })
        .collect();

    for level in levels() {
        let mut scratch = vec![seed as i32; room(bins, rows, &widths) + seed % 16];
        let (mut best, mut next) = (vec![0; expected.len()], vec![wanted.start; widths.len()]);
        let mut task = Task {
            samples: &samples,
            bins,
            widths: &widths,
            wanted: wanted.clone(),
            best: best.chunks_mut(wanted.len()).collect(),
            weigh: &mut |width, first, sums, total| {
                assert_eq!(first, next[width]);
                next[width] += sums.len();
                for sum in sums {
                    *sum = weigh(width, *sum, total);
                }
            },
        };
        fold(level, &mut task, &mut scratch[seed % 16..], &|| ());
        assert!(
            best == expected,
            "{level:?}: {wanted:?} of {rows} rows of {bins} bins, widths {widths:?}"
        );
    }
}

#[test]
fn every_small_transform_is_right() {
    for bins in 2..=50 {
        for rows in 2..=70 {
            check(bins, rows, 0..rows);
        }
    }
}

#[test]
fn long_rows_are_right() {
    for bins in [111, 112, 113, 127, 128, 129, 250, 257, 1000, 1009, 4099] {
        for rows in [2, 3, 15, 37, 64, 65, 131, 259] {
            check(bins, rows, 0..rows);
        }
    }
}

/// Sums are weighed some thousands at a time, and the middle row of an odd block is made twice.
#[test]
fn each_sum_is_weighed_once_in_a_tall_transform() {
    for rows in (1601..1700).chain(3251..3320).step_by(2) {
        check(8 + rows % 8, rows, 0..rows);
    }
}

/// From 1025 rows of 16 to 127 bins, the upper levels are stored as columns.
#[test]
fn many_short_rows_are_right() {
    for (index, bins) in (15..=53).chain([64, 100, 127, 128]).enumerate() {
        for rows in [1020 + index, 2500 + index] {
            check(bins, rows, 0..rows);
        }
    }
    for rows in (4095..=4112).chain([16_385, 70_003]) {
        check(32 + rows % 5, rows, 0..rows);
    }
}

#[test]
fn any_range_of_rows_can_be_asked_for() {
    for (bins, rows) in [(20, 3), (20, 21), (20, 23), (20, 22)] {
        for start in 0..rows {
            for end in start + 1..=rows {
                check(bins, rows, start..end);
            }
        }
    }
    // The top steps are made a window at a time.
    for start in (0..6000).step_by(397).chain(60..70) {
        check(100, 7001, start..7001 - start / 7);
    }
    for seed in 0..300 {
        let (bins, rows) = (16 + mix(seed) % 20, 900 + mix(seed + 1000) % 800);
        // The pattern of the rows changes in the middle.
        let near = rows / 2 - 6 + mix(seed + 2000) % 12;
        let reach = 1 + mix(seed + 3000) % [5, 150][seed % 2];
        check(
            bins,
            rows,
            [near..near + reach, near - reach..near][seed / 2 % 2].clone(),
        );
    }
}

#[test]
fn a_large_transform_pauses_all_along() {
    for bins in [8, 34, 500] {
        let rows = (1 << 21) / bins;
        let (samples, mut best) = (vec![0; rows * bins], [0]);
        let mut task = Task {
            samples: &samples,
            bins,
            widths: &[1],
            wanted: 0..1,
            best: vec![&mut best],
            weigh: &mut |_, _, _, _| (),
        };
        let (pauses, mut scratch) = (Cell::new(0), vec![0; room(bins, rows, &[1])]);
        fold(Level::new(), &mut task, &mut scratch, &|| {
            pauses.set(pauses.get() + 1)
        });
        assert!(pauses.get() >= 16, "{} pauses at {bins} bins", pauses.get());
    }
}
