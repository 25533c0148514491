//! The search for single pulses. Threads share the groups of DMs of one block.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_core::plan::pulses::{CELL, Key, REACH, RUN, SEGMENT, Scan, WIDTHS};
use pulsefold_kernels::pulses as loops;
use pulsefold_support::pages::room;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::context::Context;
use crate::lock::lock;
use crate::pulses::{Block, PulseEngine, pieces, summary_of};
use crate::stages::Summary;
use crate::timings::{Stopwatch, Timings};

const _: () = assert!(loops::CELL == CELL);
/// Samples that all DMs of a group add up at a time, while their sub-bands are in the cache.
const TILE: usize = 2048;

pub struct CpuPulses<'a> {
    context: Context<'a>,
    threads: &'a ThreadPool,
    rows: Vec<u8>,
    /// The memory that no thread is using.
    spare: Mutex<Vec<Scratch>>,
    stopwatch: Stopwatch,
}

/// What one thread works in.
#[derive(Default)]
struct Scratch {
    subbands: Vec<u16>,
    series: Vec<i32>,
    scanner: Scanner,
}

#[derive(Default)]
struct Scanner {
    sums: Vec<i32>,
    values: Vec<i32>,
    halves: Vec<i32>,
    best: Vec<i32>,
    spreads: Vec<i32>,
}

impl<'a> CpuPulses<'a> {
    pub fn new(context: Context<'a>, threads: &'a ThreadPool) -> CpuPulses<'a> {
        CpuPulses {
            context,
            threads,
            rows: Vec::new(),
            spare: Mutex::default(),
            stopwatch: Stopwatch::default(),
        }
    }

    /// Joins what `work` finds in each of `parts`, which the threads share.
    fn share(
        &mut self,
        parts: Range<usize>,
        work: impl Fn(usize, &[u8], &mut Scratch) -> Vec<Summary> + Sync,
    ) -> Vec<Summary> {
        let (rows, spare) = (&self.rows, &self.spare);
        let one = |part: usize| {
            let mut scratch = lock(spare).pop().unwrap_or_default();
            let found = work(part, rows, &mut scratch);
            lock(spare).push(scratch);
            found
        };
        let all = || {
            parts
                .into_par_iter()
                .with_max_len(1)
                .flat_map_iter(one)
                .collect()
        };
        (self.stopwatch).time("single pulses", || self.threads.install(all))
    }
}

impl PulseEngine for CpuPulses<'_> {
    fn load(&mut self, block: &Block) -> Result<()> {
        let len = block.delays.rows.len() * block.row_len();
        let read = || block.read(0, room(&mut self.rows, len));
        (self.stopwatch).time("single pulses, reading", || self.threads.install(read))
    }

    fn search(&mut self, block: &Block, dms: Range<usize>, floor: i32) -> Result<Vec<Summary>> {
        let (context, delays, scan) = (self.context, block.delays, &block.blocks.scan);
        Ok(self.share(delays.groups_of(&dms), |group, rows, scratch| {
            let own = dms.start.max(group * delays.group)..dms.end.min((group + 1) * delays.group);
            let series = room(&mut scratch.series, own.len() * scan.span());
            dedisperse(context, (block, rows), own, &mut scratch.subbands, series);
            let keys = |span| scratch.scanner.keys(context, scan, span);
            let keys = series.chunks(scan.span()).map(keys);
            keys.map(|keys| summary_of(&keys, floor)).collect()
        }))
    }

    fn scan(&mut self, scan: &Scan, samples: &[i32], floor: i32) -> Result<Vec<Summary>> {
        let (context, span) = (self.context, scan.span());
        Ok(self.share(0..samples.len() / span, |member, _, scratch| {
            let keys = (scratch.scanner).keys(context, scan, &samples[member * span..][..span]);
            vec![summary_of(&keys, floor)]
        }))
    }

    fn timings(&mut self) -> Result<Timings> {
        Ok(self.stopwatch.0.clone())
    }
}

/// Fills `series` with a span at each of `dms`, which lie in one group.
fn dedisperse(
    context: Context,
    (block, rows): (&Block, &[u8]),
    dms: Range<usize>,
    subbands: &mut Vec<u16>,
    series: &mut [i32],
) {
    let (level, delays, span) = (context.isa.level, block.delays, block.blocks.scan.span());
    let starts = delays.starts_of(dms.start / delays.group);
    let shifted = rows.chunks(block.row_len()).zip(starts);
    let shifted = Vec::from_iter(shifted.map(|(row, &start)| &row[start as usize..]));
    let subbands = room(subbands, delays.subbands() * block.sum_len());
    for (rows, sum) in (shifted.chunks(delays.subband)).zip(subbands.chunks_mut(block.sum_len())) {
        (context.pause)();
        loops::add_channels(level, rows, sum);
    }
    let (together, shift) = (256 / delays.subband, dedispersed_shift(starts.len()));
    let mut parts = Vec::new();
    for first in (0..span).step_by(TILE) {
        for (dm, series) in dms.clone().zip(series.chunks_mut(span)) {
            let sums = subbands.chunks(block.sum_len()).zip(delays.offsets_of(dm));
            parts.clear();
            parts.extend(sums.map(|(sum, &offset)| &sum[first + offset as usize..]));
            let out = &mut series[first..span.min(first + TILE)];
            loops::add_subbands(level, &parts, together, shift, out);
        }
    }
}

impl Scanner {
    /// The key of each cell of `span`.
    fn keys(&mut self, context: Context, scan: &Scan, span: &[i32]) -> Vec<i32> {
        (context.pause)();
        let (mut keys, mut white) = (vec![0; scan.cell_count()], Vec::new());
        for level in 0..scan.levels {
            let (keys, indices) = (&mut keys[scan.cells(level)], Scan::indices(level));
            let cells = keys.len();
            self.run_boxcars(context, scan, level, span);
            let rows = self.best.chunks(cells).zip(self.spreads.chunks(cells));
            for (index, (best, spreads)) in indices.zip(rows) {
                let factors = factors(context, spreads);
                if white.is_empty() {
                    white = factors.clone();
                }
                let ratio = u64::from(scan.white_ratio(level, index));
                let parts = (0..cells.div_ceil(RUN >> level)).map(|part| {
                    let most = (white[part.min(white.len() - 1)] * ratio) >> 16;
                    factors[(part >> level).min(factors.len() - 1)].min(most) as u32
                });
                let parts = (&Vec::from_iter(parts)[..], RUN >> level);
                loops::raise_keys(context.isa.level, best, parts, Key::LIMIT, index, keys);
            }
        }
        keys
    }

    /// Fills `best` and `spreads` for `level`. The levels of one span are taken in order.
    fn run_boxcars(&mut self, context: Context, scan: &Scan, level: usize, span: &[i32]) {
        std::mem::swap(&mut self.values, &mut self.halves);
        let (isa, len) = (context.isa.level, span.len() >> level);
        let values = if level == 0 {
            span
        } else {
            &self.values[..len]
        };
        let sums = room(&mut self.sums, len + 1);
        loops::sum_and_halve(isa, values, sums, room(&mut self.halves, len / 2));

        let (margin, cells) = (scan.margin() >> level, scan.cells(level).len());
        let total = |cell: usize| sums[(cell + 1) * CELL].wrapping_sub(sums[cell * CELL]);
        let totals = Vec::from_iter((margin / CELL - REACH..).take(cells + 2 * REACH).map(total));
        let mut baselines = vec![0; cells];
        loops::medians_of_nine(isa, &totals, &mut baselines);
        let widths = &WIDTHS[Scan::indices(level)];
        let best = room(&mut self.best, widths.len() * cells);
        let spreads = room(&mut self.spreads, widths.len() * cells);
        loops::boxcars(isa, &sums[margin..], &baselines, widths, best, spreads);
    }
}

const _: () = assert!(2 * REACH + 1 == 9);

/// The factor of each run of the cells that have `spreads`.
fn factors(context: Context, spreads: &[i32]) -> Vec<u64> {
    let mut factors = Vec::with_capacity(spreads.len() / RUN + 1);
    let factor = |typical: u64| Scan::NORMAL / typical.max(Scan::LEAST_SPREAD);
    for segment in pieces(spreads, SEGMENT) {
        let (mut typical, mut kept) = (i32::MAX as u64, 0);
        for _ in 0..=Scan::TRIMS {
            let limit = (typical * 9 / 4).min(i32::MAX as u64) as i32;
            let (sum, count) = loops::sum_up_to(context.isa.level, segment, limit);
            if count == kept {
                break;
            }
            (typical, kept) = (sum / u64::from(count), count);
        }
        let usual = factor(typical);
        factors.extend(pieces(segment, RUN).map(|run| {
            let sum = Scan::RUN_FIFTHS * run.iter().map(|&spread| spread as u64).sum::<u64>();
            let fifths = 5 * run.len() as u64;
            if sum < typical * fifths {
                factor(sum / fifths)
            } else {
                usual
            }
        }));
    }
    factors
}
