//! The boxcars that are run over one block of one series.
//!
//! Level 0 is the series itself, and each further *level* averages the pairs of the one before. A
//! *cell* is [`CELL`] values of a level. Each cell has its own baseline, and keeps only the best of
//! the boxcars that start in it. The noise is measured in *segments* of about [`SEGMENT`] cells.
//! A *run* of about [`RUN`] cells keeps its own if that is much lower, as beside a storm.

use std::ops::{Range, RangeInclusive};

use crate::result::SCORE_ONE;

/// The most levels in a scan.
pub const LEVELS: usize = 5;
/// The values in a cell.
pub const CELL: usize = 64;
/// A cell's baseline is the median over this many cells on either side of it, and itself.
pub const REACH: usize = 4;
/// The cells in a segment. A level's last segment also takes those that are left over.
pub const SEGMENT: usize = 256;
/// The cells in a run, likewise.
pub const RUN: usize = 32;
/// The widths of level 0, in its values. The other levels have the last five, and so no flat pulse
/// loses over 5% of its S/N, wherever it starts.
pub const WIDTHS: [usize; 13] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 17];
const UPPER_WIDTHS: usize = 5;

/// The layout of a block.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    /// The samples in which boxcars start. They are a whole number of cells at every level.
    pub len: usize,
    pub levels: usize,
    /// The bounds on the widths that are searched, in samples.
    pub widths: RangeInclusive<usize>,
}

/// The best boxcar of a cell as one integer, which is larger for a higher S/N. From the top it has
/// 20 bits of S/N, 4 of the width's index in [`WIDTHS`], and 6 of the start within the cell.
pub struct Key;

impl Key {
    /// An S/N of 1, and the highest S/N.
    pub const ONE: i32 = 64;
    pub const LIMIT: i32 = (1 << 20) - 1;
    /// The bits below the S/N.
    pub const SHIFT: u32 = 10;

    /// The highest key whose S/N is below `snr`.
    pub fn below(snr: f64) -> i32 {
        ((libm::ceil(snr * f64::from(Key::ONE)) as i32) << Key::SHIFT) - 1
    }
}

impl Scan {
    /// Every sample of a scan is from 0 to this.
    pub const HIGHEST: i32 = (1 << 20) - 1;
    /// A *spread* is the sum of a cell's boxcars of one width, without their signs. This over the
    /// typical spread is the *factor* that turns a boxcar into the S/N of a key, times 2^24. It is
    /// 2^24 times 64 boxcars, times `Key::ONE`, times the mean size of a normal deviate.
    pub const NORMAL: u64 = 3268 << 24;
    /// A typical spread counts as at least this, which keeps a factor within 32 bits.
    pub const LEAST_SPREAD: u64 = 16;
    /// How often the typical spread is found again without the cells that are over 9/4 of it.
    pub const TRIMS: usize = 6;
    /// A run's typical spread is at most this many fifths of its mean.
    pub const RUN_FIFTHS: u64 = 6;

    /// The scan of at least `len` samples with boxcars of `widths`.
    pub fn new(len: usize, widths: RangeInclusive<usize>) -> Scan {
        let reaches = |level: &usize| WIDTHS[Scan::indices(*level).start] << level <= *widths.end();
        let levels = (0..LEVELS).take_while(reaches).count();
        Scan {
            len: len.next_multiple_of(CELL << (levels - 1)),
            levels,
            widths,
        }
    }

    /// The samples on either side of the block that its baselines need.
    pub fn margin(&self) -> usize {
        (REACH * CELL) << (self.levels - 1)
    }

    /// The samples of the block with its margins.
    pub fn span(&self) -> usize {
        self.len + 2 * self.margin()
    }

    /// The numbers of the cells of `level`. They run on from one level to the next.
    pub fn cells(&self, level: usize) -> Range<usize> {
        let before = |level: usize| (0..level).map(|lower| (self.len / CELL) >> lower).sum();
        before(level)..before(level + 1)
    }

    /// The number of cells at all levels.
    pub fn cell_count(&self) -> usize {
        self.cells(self.levels - 1).end
    }

    /// The number of segments at `level`.
    pub fn segments(&self, level: usize) -> usize {
        (self.cells(level).len() / SEGMENT).max(1)
    }

    /// The number of runs at `level`.
    pub fn runs(&self, level: usize) -> usize {
        (self.cells(level).len() / RUN).max(1)
    }

    /// The indices in [`WIDTHS`] of the widths that are measured at `level`.
    pub fn indices(level: usize) -> Range<usize> {
        match level {
            0 => 0..WIDTHS.len(),
            _ => WIDTHS.len() - UPPER_WIDTHS..WIDTHS.len(),
        }
    }

    /// The factor that white noise gives a width, over that of one sample, times 2^16. No width gets
    /// a higher one. It is 0 for a width that is not searched.
    pub fn white_ratio(&self, level: usize, index: usize) -> u32 {
        match self.widths.contains(&(WIDTHS[index] << level)) {
            true => ((1_u64 << (32 + level)) / WIDTHS[index] as u64).isqrt() as u32,
            false => 0,
        }
    }

    /// Each width that is searched, and the step between its boxcars, in samples.
    pub fn boxcars(&self) -> impl Iterator<Item = (usize, usize)> {
        let of_level =
            |level: usize| Scan::indices(level).map(move |i| (WIDTHS[i] << level, 1 << level));
        let all = (0..self.levels).flat_map(of_level);
        all.filter(|(width, _)| self.widths.contains(width))
    }

    /// The boxcar that `key` stands for in cell number `cell`: its first sample in the block, its
    /// width in samples, and its S/N times [`SCORE_ONE`].
    pub fn boxcar(&self, cell: usize, key: i32) -> Option<(usize, usize, i32)> {
        let level = (0..self.levels).find(|&level| cell < self.cells(level).end)?;
        let start = (cell - self.cells(level).start) * CELL + key as usize % CELL;
        let width = WIDTHS.get(key as usize / CELL % 16)?;
        let score = (key >> Key::SHIFT) * (SCORE_ONE / Key::ONE);
        Some((start << level, width << level, score))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flat_pulse_loses_over_five_percent_wherever_it_starts() {
        let boxcars = Vec::from_iter(Scan::new(1024, 1..=272).boxcars());
        for (width, start) in (1..=272).flat_map(|width| (400..416).map(move |at| (width, at))) {
            let share = |&(own, step): &(usize, usize)| {
                let overlap =
                    |at: usize| (at + own).min(start + width).saturating_sub(at.max(start));
                let best = (0..800).step_by(step).map(overlap).max().unwrap();
                best as f64 / ((own * width) as f64).sqrt()
            };
            let best = boxcars.iter().map(share).fold(0.0, f64::max);
            assert!(best >= 0.95, "{width} samples from {start} keep {best}");
        }
    }
}
