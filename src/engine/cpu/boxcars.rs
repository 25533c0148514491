//! The best boxcar sums of as many rows as a vector has lanes.
//!
//! The rows are transposed, so that a vector holds one bin of each. Then a running sum is one
//! addition a bin, a boxcar of any width is an aligned load, and no lane ever needs another.

use std::ops::Range;

use fearless_simd::prelude::*;

pub struct Boxcars<'a, S: Simd> {
    simd: S,
    bins: usize,
    widths: &'a [u32],
    /// A vector for each bin: the sum through it. It carries on into the rows' next turn.
    sums: &'a mut [i32],
    running: S::i32s,
    /// A vector for each width: the best sum so far.
    best: &'a mut [i32],
}

fn widest(widths: &[u32]) -> usize {
    widths[widths.len() - 1] as usize
}

impl<'a, S: Simd> Boxcars<'a, S> {
    const LANES: usize = S::i32s::LEN;

    /// The values that `new` needs room for.
    pub fn room(bins: usize, widths: &[u32]) -> usize {
        (widths.len() + bins + widest(widths) + Self::LANES) * Self::LANES
    }

    #[inline(always)]
    pub fn new(simd: S, bins: usize, widths: &'a [u32], room: &'a mut [i32]) -> Self {
        let (best, sums) = room.split_at_mut(widths.len() * Self::LANES);
        best.fill(i32::MIN);
        Boxcars {
            simd,
            bins,
            widths,
            sums,
            running: S::i32s::splat(simd, 0),
            best,
        }
    }

    #[inline(always)]
    fn vector(&self, values: &[i32], index: usize) -> S::i32s {
        S::i32s::from_slice(self.simd, &values[index * Self::LANES..][..Self::LANES])
    }

    /// Takes the next `bins` of the rows, which lie `PITCH` apart in `strip`.
    #[inline(always)]
    pub fn feed<const PITCH: usize>(&mut self, strip: &[i32], bins: Range<usize>) {
        let (strip, half) = (&strip[..Self::LANES * PITCH], Self::LANES / 2);
        let mut running = self.running;
        for block in 0..bins.len().div_ceil(Self::LANES).min(PITCH / Self::LANES) {
            let mut square = [running; 16];
            for (row, vector) in square.iter_mut().enumerate().take(Self::LANES) {
                *vector = self.vector(strip, row * (PITCH / Self::LANES) + block);
            }
            // Each perfect shuffle rotates the bits of an element's place by one.
            macro_rules! shuffle {
                ($($lanes:literal),*) => {$(
                    if Self::LANES >= $lanes {
                        let before = square;
                        for row in 0..half {
                            (square[2 * row], square[2 * row + 1]) = before[row].interleave(before[row + half]);
                        }
                    }
                )*};
            }
            shuffle!(2, 4, 8, 16);
            let first = (bins.start + block * Self::LANES) * Self::LANES;
            let sums = &mut self.sums[first..first + Self::LANES * Self::LANES];
            for (bin, &values) in square.iter().enumerate().take(Self::LANES) {
                running += values;
                running.store_slice(&mut sums[bin * Self::LANES..][..Self::LANES]);
            }
        }
        self.running = running;
        self.search(bins.start.max(widest(self.widths))..bins.end);
    }

    /// Puts the best sums of the first `rows` rows at `place` in each width's column, gets ready
    /// for new rows, and returns the first row's total.
    #[inline(always)]
    pub fn finish(&mut self, columns: &mut [&mut [i32]], place: usize, rows: usize) -> i32 {
        let (total, widest) = (self.vector(self.sums, self.bins - 1), widest(self.widths));
        for bin in 0..widest {
            let sum = self.vector(self.sums, bin) + total;
            sum.store_slice(&mut self.sums[(self.bins + bin) * Self::LANES..][..Self::LANES]);
        }
        self.search(self.bins..self.bins + widest);
        for (column, best) in columns
            .iter_mut()
            .zip(self.best.chunks_exact_mut(Self::LANES))
        {
            if rows == Self::LANES {
                column[place..][..Self::LANES].copy_from_slice(best);
            } else {
                column[place..][..rows].copy_from_slice(&best[..rows]);
            }
            best.fill(i32::MIN);
        }
        self.running = S::i32s::splat(self.simd, 0);
        total.as_slice()[0]
    }

    /// Tries the boxcars that end at the bins `ends`, none of which is under the widest width.
    #[inline(always)]
    fn search(&mut self, ends: Range<usize>) {
        let mut done = 0;
        while done < self.widths.len() && !ends.is_empty() {
            done += match self.widths.len() - done {
                1 => self.search_some::<1>(done, &ends),
                2 => self.search_some::<2>(done, &ends),
                3 => self.search_some::<3>(done, &ends),
                4 | 8 => self.search_some::<4>(done, &ends),
                5 | 9 | 10 => self.search_some::<5>(done, &ends),
                6 | 11 | 12 => self.search_some::<6>(done, &ends),
                _ => self.search_some::<7>(done, &ends),
            };
        }
    }

    /// Does `WIDTHS` widths from number `first` on, which is as many as there are registers for.
    #[inline(always)]
    fn search_some<const WIDTHS: usize>(&mut self, first: usize, ends: &Range<usize>) -> usize {
        let len = ends.len() * Self::LANES;
        let last = &self.sums[ends.start * Self::LANES..][..len];
        let (mut before, mut best) = ([last; WIDTHS], [self.running; WIDTHS]);
        for width in 0..WIDTHS {
            before[width] = &self.sums
                [(ends.start - self.widths[first + width] as usize) * Self::LANES..][..len];
            best[width] = self.vector(self.best, first + width);
        }
        for (index, last) in last.chunks_exact(Self::LANES).enumerate() {
            let last = S::i32s::from_slice(self.simd, last);
            for width in 0..WIDTHS {
                // SAFETY: each of `before` is as long as `last`, which has these lanes.
                let before = unsafe {
                    before[width].get_unchecked(index * Self::LANES..(index + 1) * Self::LANES)
                };
                best[width] = best[width].max(last - S::i32s::from_slice(self.simd, before));
            }
        }
        for (width, best) in (first..).zip(best) {
            best.store_slice(&mut self.best[width * Self::LANES..][..Self::LANES]);
        }
        WIDTHS
    }
}
