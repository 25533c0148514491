//! Reading one block at its tier's resolution.
//!
//! Before the first sample and after the last, the data are mirrored. A boxcar near an end thus has
//! a baseline and noise like any other.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::PulseFilterbank;
use pulsefold_core::plan::pulses::{Blocks, Delays};
use pulsefold_core::samples::ChannelSource;
use pulsefold_kernels::pulses::coarsen;
use rayon::prelude::*;

/// Stored samples that are coarsened at a time, so that they stay in the cache.
const PIECE: usize = 1 << 16;

/// One block of one tier of a filterbank.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub channels: &'a dyn ChannelSource,
    /// The samples in a stored channel.
    pub nsamples: usize,
    pub blocks: &'a Blocks,
    pub delays: &'a Delays,
    pub number: usize,
}

impl Block<'_> {
    /// The values in a sub-band's sum.
    pub fn sum_len(&self) -> usize {
        (self.blocks.scan.span() + self.delays.latest_offset).next_multiple_of(128)
    }

    /// The bytes in a row. A device reads whole words, and one more than it needs.
    pub fn row_len(&self) -> usize {
        (self.sum_len() + self.delays.latest_start).next_multiple_of(4) + 4
    }

    /// Fills `rows` with the rows of the channels from `first` on. Uses the current rayon pool.
    pub fn read(&self, first: usize, rows: &mut [u8]) -> Result<()> {
        let rows = rows.par_chunks_mut(self.row_len()).enumerate();
        rows.try_for_each_init(Vec::new, |piece, (index, row)| {
            self.read_row(first + index, row, piece)
        })
    }

    /// Fills the row of one channel. `piece` is room to work in.
    pub(crate) fn read_row(
        &self,
        channel: usize,
        row: &mut [u8],
        piece: &mut Vec<u8>,
    ) -> Result<()> {
        let Blocks { factor, scan, .. } = self.blocks;
        let start = self.blocks.start(self.number) - scan.margin() as i64;
        let start = (start + self.delays.rows[channel]) * *factor as i64;
        let read = |first, out: &mut [u8]| self.channels.read(channel, first, out);
        if *factor == 1 {
            return mirrored(self.nsamples, start, row, read);
        }
        // A coarse sample gets the level and the noise of a stored one.
        let level = PulseFilterbank::LEVEL as i32;
        let gain = ((1_u64 << 32) / *factor as u64).isqrt() as i32;
        let offset = (level << 16) + (1 << 15) - level * *factor as i32 * gain;
        for (index, out) in row.chunks_mut(PIECE / factor).enumerate() {
            piece.resize(out.len() * factor, 0);
            mirrored(self.nsamples, start + (index * PIECE) as i64, piece, read)?;
            coarsen(
                fearless_simd::Level::new(),
                piece,
                *factor,
                (gain, offset),
                out,
            );
        }
        Ok(())
    }
}

/// The spans of the blocks `numbers` of `series`, one after another.
pub fn series_blocks(series: &[i32], blocks: &Blocks, numbers: Range<usize>) -> Result<Vec<i32>> {
    let Blocks { factor, scan, .. } = blocks;
    let copy = |first: usize, out: &mut [i32]| {
        out.copy_from_slice(&series[first..][..out.len()]);
        Ok(())
    };
    let (mut spans, mut piece) = (vec![0; numbers.len() * scan.span()], Vec::new());
    for (number, span) in numbers.zip(spans.chunks_mut(scan.span())) {
        let start = (blocks.start(number) - scan.margin() as i64) * *factor as i64;
        for (index, out) in span.chunks_mut(PIECE / factor).enumerate() {
            piece.resize(out.len() * factor, 0);
            mirrored(
                series.len(),
                start + (index * PIECE) as i64,
                &mut piece,
                copy,
            )?;
            for (out, run) in out.iter_mut().zip(piece.chunks(*factor)) {
                *out = run.iter().sum::<i32>() >> factor.ilog2();
            }
        }
    }
    Ok(spans)
}

/// Fills `out` from sample `first` on. `read` gives the `len` samples that exist.
fn mirrored<T>(
    len: usize,
    mut first: i64,
    mut out: &mut [T],
    read: impl Fn(usize, &mut [T]) -> Result<()>,
) -> Result<()> {
    while !out.is_empty() {
        let (turn, at) = (
            first.div_euclid(len as i64),
            first.rem_euclid(len as i64) as usize,
        );
        let piece;
        (piece, out) = out.split_at_mut(out.len().min(len - at));
        if turn % 2 == 0 {
            read(at, piece)?;
        } else {
            read(len - at - piece.len(), piece)?;
            piece.reverse();
        }
        first += piece.len() as i64;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_data_are_mirrored_at_both_ends() {
        let mut out = [0; 12];
        let read = |first, out: &mut [usize]| {
            out.iter_mut().zip(first..).for_each(|(out, at)| *out = at);
            Ok(())
        };
        super::mirrored(3, -4, &mut out, read).unwrap();
        assert_eq!(out, [2, 2, 1, 0, 0, 1, 2, 2, 1, 0, 0, 1]);
    }
}
