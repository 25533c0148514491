//! The best boxcar sums of as many rows as a vector has lanes.
//!
//! A vector holds one bin of each row. The running sum along the rows then costs one addition for
//! each bin. A boxcar of any width is the difference of two running sums, which needs only an
//! aligned load, and no lane ever needs a value from another.

use fearless_simd::prelude::*;

use crate::hint::unindexed;
use crate::rows::{LINE, Shape};

/// The search of one vector's worth of rows. It is fed `BLOCK` bins at a time, whose running sums
/// stay in registers while every width is tried.
pub struct Boxcars<'a, S: Simd, const BLOCK: usize> {
    simd: S,
    shape: Shape,
    /// The widths after the first. The first is 1, and its best sum is `highest`.
    widths: &'a [u32],
    /// A boxcar that ends before this bin may wrap round the start of the row. Those are tried in
    /// `finish`, which goes on into a second turn of the rows.
    start: usize,
    /// The running sums of the bins before `start` and of one block more, kept for that second
    /// turn.
    earliest: &'a mut [i32],
    /// A ring of the latest running sums, each at the index `bin & mask`. Its first block is
    /// repeated at its end, so that a block can be read from any index without wrapping.
    ring: &'a mut [i32],
    mask: usize,
    /// The sum of all the bins that have been fed.
    running: S::i32s,
    /// The highest single bin so far.
    highest: S::i32s,
    /// The best sums so far, for each of `widths`.
    best: &'a mut [i32],
}

/// How many values of scratch memory `Boxcars::new` needs.
pub fn room(widths: &[u32]) -> usize {
    let start = widest(widths).next_multiple_of(LINE);
    (widths.len() + start + ring_len(start, LINE) + 2 * LINE) * LINE
}

fn widest(widths: &[u32]) -> usize {
    widths.iter().max().map_or(1, |&width| width as usize)
}

/// The ring's length in bins. It must reach back over the widest boxcar, and from the last bin that
/// is fed to the last bin of a row.
fn ring_len(start: usize, block: usize) -> usize {
    (start + block).next_power_of_two().max(2 * LINE)
}

impl<'a, S: Simd, const BLOCK: usize> Boxcars<'a, S, BLOCK> {
    const LANES: usize = S::i32s::LEN;

    #[inline(always)]
    pub fn new(simd: S, shape: Shape, widths: &'a [u32], room: &'a mut [i32]) -> Self {
        let [1, widths @ ..] = widths else {
            panic!("the first width is 1");
        };
        let start = widest(widths).next_multiple_of(BLOCK);
        let ring_len = ring_len(start, BLOCK);
        let (best, room) = room.split_at_mut(widths.len() * Self::LANES);
        let (earliest, room) = room.split_at_mut((start + BLOCK) * Self::LANES);
        best.fill(i32::MIN);
        Boxcars {
            simd,
            shape,
            widths,
            start,
            earliest,
            ring: &mut room[..(ring_len + BLOCK) * Self::LANES],
            mask: ring_len - 1,
            running: S::i32s::splat(simd, 0),
            highest: S::i32s::splat(simd, i32::MIN),
            best,
        }
    }

    /// How many bins must be fed: a period, rounded up to whole blocks.
    #[inline(always)]
    pub fn bins(&self) -> usize {
        self.shape.period.next_multiple_of(BLOCK)
    }

    /// Takes the block of bins that starts at `bin`.
    ///
    /// The search leaves the processor's memory ports half idle, so it calls `meanwhile` once for
    /// each width, in which the caller can load the next block.
    #[inline(always)]
    pub fn feed(&mut self, mut block: [S::i32s; BLOCK], bin: usize, meanwhile: impl FnMut()) {
        for values in &mut block {
            self.highest = self.highest.max(*values);
            self.running += *values;
            *values = self.running;
        }
        self.search(&block, bin, meanwhile);
    }

    /// Tries the boxcars that wrap round the end of the rows, and calls `put` with each width's
    /// index and best sums. Returns the rows' totals, and is then ready for new rows.
    #[inline(always)]
    pub fn finish(&mut self, mut put: impl FnMut(usize, S::i32s)) -> S::i32s {
        let Shape { bins, period, .. } = self.shape;
        let totals = self.vector(self.ring, (bins - 1) & self.mask);
        let turn = self.vector(self.ring, (period - 1) & self.mask);
        let mut bin = self.bins();
        while bin < self.bins() + self.start {
            let earlier = &self.earliest[(bin - period) * Self::LANES..][..BLOCK * Self::LANES];
            let mut block = [turn; BLOCK];
            for (index, sum) in block.iter_mut().enumerate() {
                *sum += self.vector(earlier, index);
            }
            self.search(&block, bin, || ());
            bin += BLOCK;
        }

        let lowest = S::i32s::splat(self.simd, i32::MIN);
        put(0, self.highest);
        for (width, best) in (1..).zip(self.best.chunks_exact_mut(Self::LANES)) {
            put(width, S::i32s::from_slice(self.simd, best));
            lowest.store_slice(best);
        }
        (self.running, self.highest) = (S::i32s::splat(self.simd, 0), lowest);
        totals
    }

    /// The vector at `index` in `values`.
    #[inline(always)]
    fn vector(&self, values: &[i32], index: usize) -> S::i32s {
        S::i32s::from_slice(self.simd, &values[index * Self::LANES..][..Self::LANES])
    }

    /// Stores `block` in `sums`, from the vector at `first` on.
    #[inline(always)]
    fn keep(block: &[S::i32s; BLOCK], sums: &mut [i32], first: usize) {
        let sums = &mut sums[first * Self::LANES..][..BLOCK * Self::LANES];
        for (index, sum) in block.iter().enumerate() {
            sum.store_slice(&mut sums[index * Self::LANES..][..Self::LANES]);
        }
    }

    /// Stores the running sums of the block at `bin`, and tries the boxcars that end in that block.
    #[inline(always)]
    fn search(&mut self, block: &[S::i32s; BLOCK], bin: usize, mut meanwhile: impl FnMut()) {
        let lanes = Self::LANES;
        Self::keep(block, self.ring, bin & self.mask);
        if bin & self.mask == 0 {
            Self::keep(block, self.ring, self.mask + 1);
        }
        if bin <= self.start {
            Self::keep(block, self.earliest, bin);
        }
        if bin < self.start {
            return;
        }
        for (&width, place) in self.widths.iter().zip(self.best.chunks_exact_mut(lanes)) {
            meanwhile();
            let first = (bin.wrapping_sub(width as usize) & self.mask) * lanes;
            // SAFETY: `first` is at most the ring's vector number `mask`, and the ring goes on for
            // a block after that.
            let before =
                unindexed(unsafe { self.ring.get_unchecked(first..first + BLOCK * lanes) });
            let mut best = S::i32s::from_slice(self.simd, place);
            for (index, &sum) in block.iter().enumerate() {
                let before = S::i32s::from_slice(self.simd, &before[index * lanes..][..lanes]);
                best = best.max(sum - before);
            }
            best.store_slice(place);
        }
    }
}
