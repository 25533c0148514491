//! The search for single pulses, written to be read.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_core::plan::pulses::{CELL, Key, REACH, RUN, SEGMENT, Scan, WIDTHS};

use crate::pulses::{Block, PulseEngine, pieces, summary_of};
use crate::stages::Summary;
use crate::timings::Timings;

/// Holds the rows of a block.
#[derive(Default)]
pub struct ReferencePulses(Vec<u8>);

impl PulseEngine for ReferencePulses {
    fn load(&mut self, block: &Block) -> Result<()> {
        self.0 = vec![0; block.delays.rows.len() * block.row_len()];
        let mut rows = self.0.chunks_mut(block.row_len()).enumerate();
        rows.try_for_each(|(channel, row)| block.read_row(channel, row, &mut Vec::new()))
    }

    fn search(&mut self, block: &Block, dms: Range<usize>, floor: i32) -> Result<Vec<Summary>> {
        let (delays, scan) = (block.delays, &block.blocks.scan);
        let series = |dm: usize| {
            let (starts, offsets) = (delays.starts_of(dm / delays.group), delays.offsets_of(dm));
            let sample = move |time: usize| {
                let delay = |channel: usize| starts[channel] + offsets[channel / delays.subband];
                (0..starts.len()).map(move |channel| (channel, time + delay(channel) as usize))
            };
            (0..scan.span()).map(sample)
        };
        let rows = Vec::from_iter(self.0.chunks(block.row_len()));
        let shift = dedispersed_shift(rows.len());
        let samples = dms.flat_map(series).map(|places| {
            let sum: i32 = places
                .map(|(channel, at)| i32::from(rows[channel][at]))
                .sum();
            sum << shift >> 4
        });
        let samples = Vec::from_iter(samples);
        self.scan(scan, &samples, floor)
    }

    fn scan(&mut self, scan: &Scan, samples: &[i32], floor: i32) -> Result<Vec<Summary>> {
        let spans = samples.chunks(scan.span());
        Ok(spans
            .map(|span| summary_of(&keys(scan, span), floor))
            .collect())
    }

    fn timings(&mut self) -> Result<Timings> {
        Ok(Timings::new())
    }
}

/// The key of each cell of one span.
fn keys(scan: &Scan, span: &[i32]) -> Vec<i32> {
    let mut values = Vec::from_iter(span.iter().map(|&sample| i64::from(sample)));
    let (mut keys, mut white) = (vec![0; scan.cell_count()], Vec::new());
    for level in 0..scan.levels {
        let cells = scan.cells(level);
        for index in Scan::indices(level) {
            let first = |cell: usize| (scan.margin() >> level) + cell * CELL;
            let all = (0..cells.len()).map(|cell| boxcars(&values, first(cell), WIDTHS[index]));
            let all = Vec::from_iter(all);
            let spreads = all
                .iter()
                .map(|cell| cell.iter().map(|x| x.unsigned_abs()).sum());
            let factors = factors(&Vec::from_iter(spreads));
            if (level, index) == (0, 0) {
                white = factors.clone();
            }
            for (cell, own) in all.iter().enumerate() {
                let most = (white[cell << level] * u64::from(scan.white_ratio(level, index))) >> 16;
                // Of equal boxcars, this takes the last.
                let start = (0..CELL).max_by_key(|&start| own[start]).unwrap_or(0);
                let snr = (own[start].max(0) as u64 * factors[cell].min(most)) >> 24;
                let snr = snr.min(Key::LIMIT as u64) as usize;
                let key = &mut keys[cells.start + cell];
                *key = (*key).max(((snr << Key::SHIFT) + index * CELL + start) as i32);
            }
        }
        values = values
            .chunks(2)
            .map(|pair| (pair[0] + pair[1]) / 2)
            .collect();
    }
    keys
}

/// The boxcars of `width` that start in the cell whose first value is `first`, less its baseline.
fn boxcars(values: &[i64], first: usize, width: usize) -> Vec<i64> {
    let near = values[first - REACH * CELL..]
        .chunks(CELL)
        .take(2 * REACH + 1);
    let mut sums: Vec<i64> = near.map(|cell| cell.iter().sum()).collect();
    sums.sort();
    let offset = sums[REACH] * width as i64 / CELL as i64;
    let boxcar = |start: usize| values[start..start + width].iter().sum::<i64>() - offset;
    (first..first + CELL).map(boxcar).collect()
}

/// For each cell, the factor of its run.
fn factors(spreads: &[u64]) -> Vec<u64> {
    let mut factors = Vec::new();
    for segment in pieces(spreads, SEGMENT) {
        let mut typical = u64::from(u32::MAX);
        for _ in 0..=Scan::TRIMS {
            let kept = || segment.iter().filter(|&&spread| spread <= typical * 9 / 4);
            typical = kept().sum::<u64>() / kept().count() as u64;
        }
        for run in pieces(segment, RUN) {
            let most = run.iter().sum::<u64>() * Scan::RUN_FIFTHS / (5 * run.len() as u64);
            let factor = Scan::NORMAL / typical.min(most).max(Scan::LEAST_SPREAD);
            factors.extend(vec![factor; run.len()]);
        }
    }
    factors
}
