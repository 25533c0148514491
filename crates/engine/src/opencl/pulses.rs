//! The search for single pulses, through `kernels/pulses.cl`.
//!
//! A block stays on the device, in *bands* of whole sub-bands. Its DMs go through the kernels in
//! batches that fit the working buffers.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_core::plan::pulses::{CELL, LEVELS, SEGMENT, Scan, WIDTHS};
use pulsefold_opencl::Fault;

use super::device::Device;
use super::kernels;
use super::queue::{CheckedQueue, Launch, Room, cost};
use super::records::ITEM_DMS;
use super::scores::Columns;
use crate::pulses::{Block, PulseEngine};
use crate::stages::Summary;
use crate::timings::{Stopwatch, Timings};

/// The bytes in a band, unless one sub-band has more.
const BAND_BYTES: usize = 32 << 20;

pub struct OpenClPulses<'a> {
    queue: CheckedQueue<'a>,
    bands: Vec<Room>,
    starts: Room,
    offsets: Room,
    sums: Room,
    /// The values of the even levels, and of the odd ones.
    values: [Room; 2],
    totals: Room,
    best: Room,
    spreads: Room,
    /// The factors of level 0, and of the level in hand above it.
    factors: [Room; 2],
    /// The white ratios, and the scan that they are for.
    ratios: (Room, Option<Scan>),
    keys: Room,
    stopwatch: Stopwatch,
}

/// The channels in a band of `block`.
fn band_of(block: &Block) -> usize {
    let subband = block.delays.subband;
    (BAND_BYTES / block.row_len() / subband).max(1) * subband
}

impl<'a> OpenClPulses<'a> {
    pub fn new(device: &'a Device, pause: &'a (dyn Fn() + Sync)) -> Result<Self, Fault> {
        Ok(OpenClPulses {
            queue: CheckedQueue::new(device, pause)?,
            bands: Vec::new(),
            starts: Room::default(),
            offsets: Room::default(),
            sums: Room::default(),
            values: Default::default(),
            totals: Room::default(),
            best: Room::default(),
            spreads: Room::default(),
            factors: Default::default(),
            ratios: Default::default(),
            keys: Room::default(),
            stopwatch: Stopwatch::default(),
        })
    }

    /// The words in the buffers that `block` needs at the least: its bands, and one group of DMs.
    pub fn least_buffers(block: &Block) -> Vec<usize> {
        let (delays, band) = (block.delays, band_of(block));
        let bands = (delays.rows.chunks(band)).map(|band| band.len() * block.row_len() / 4);
        let series = delays.group * block.blocks.scan.span();
        (bands.chain([delays.subbands() * block.sum_len(), series, series])).collect()
    }

    /// Puts the series at `dms` into the first buffer of values.
    fn dedisperse(&mut self, block: &Block, dms: Range<usize>) -> Result<(), Fault> {
        let (queue, delays) = (&mut self.queue, block.delays);
        let (device, groups) = (queue.device, delays.groups_of(&dms));
        let (total, subbands, pitch) = (delays.rows.len(), delays.subbands(), block.sum_len());
        let starts = &delays.starts[groups.start * total..groups.end * total];
        queue.upload(&mut self.starts, starts)?;
        let mut offsets = Vec::new();
        for band in 0..subbands {
            let padded = (dms.start..).take(dms.len().next_multiple_of(ITEM_DMS));
            offsets.extend(padded.map(|dm| dm.min(dms.end - 1)).map(|dm| {
                let sum = (dm / delays.group - groups.start) * subbands + band;
                (sum * pitch) as u32 + delays.offsets_of(dm)[band]
            }));
        }
        queue.upload(&mut self.offsets, &offsets)?;
        let span = block.blocks.scan.span();
        self.sums.reserve(device, groups.len() * subbands * pitch)?;
        self.values[0].reserve(device, dms.len() * span)?;

        let launch = |stage, groups: usize, each: usize| Launch {
            stage,
            groups,
            cost: cost(&[groups, device.group, each]),
        };
        for (first, band) in (0..total).step_by(band_of(block)).zip(&self.bands) {
            let channels = band_of(block).min(total - first);
            let call = kernels::AddChannels {
                rows: band.buffer(),
                row: block.row_len() / 4,
                first,
                channels,
                total,
                subband: delays.subband,
                starts: self.starts.buffer(),
                groups: groups.len(),
                sums: self.sums.buffer(),
                pitch,
            };
            let tiles = channels.div_ceil(delays.subband) * (pitch / 4).div_ceil(device.group);
            let each = 12 * delays.subband + 40;
            queue.launch(call, launch("add channels", groups.len() * tiles, each))?;
        }
        let call = kernels::AddSubbands {
            sums: self.sums.buffer(),
            offsets: self.offsets.buffer(),
            subbands,
            members: dms.len(),
            span,
            shift: dedispersed_shift(total),
            values: self.values[0].buffer(),
        };
        let groups = dms.len().div_ceil(ITEM_DMS) * span.div_ceil(device.group);
        let each = ITEM_DMS * (4 * subbands + 10);
        queue.launch(call, launch("add sub-bands", groups, each))
    }

    /// Makes room for scanning `members` spans.
    fn prepare(&mut self, scan: &Scan, members: usize) -> Result<(), Fault> {
        let (device, cells) = (self.queue.device, members * scan.cells(0).len());
        self.values[1].reserve(device, members * scan.span() / 2)?;
        self.totals.reserve(device, members * scan.span() / CELL)?;
        self.best.reserve(device, cells * WIDTHS.len())?;
        self.spreads.reserve(device, cells * WIDTHS.len())?;
        for factors in &mut self.factors {
            factors.reserve(device, members * WIDTHS.len() * scan.runs(0))?;
        }
        self.keys.reserve(device, members * scan.cell_count())?;
        if self.ratios.1.as_ref() != Some(scan) {
            let ratio = |at: usize| scan.white_ratio(at / WIDTHS.len(), at % WIDTHS.len());
            let ratios = Vec::from_iter((0..LEVELS * WIDTHS.len()).map(ratio));
            self.queue.upload(&mut self.ratios.0, &ratios)?;
            self.ratios.1 = Some(scan.clone());
        }
        Ok(())
    }

    /// Scans the `members` spans in the first buffer of values.
    fn summaries(
        &mut self,
        scan: &Scan,
        members: usize,
        floor: i32,
    ) -> Result<Vec<Summary>, Fault> {
        self.prepare(scan, members)?;
        let queue = &mut self.queue;
        let group = queue.device.group;
        let launch = |stage, items: usize, each: usize| Launch {
            stage,
            groups: items.div_ceil(group),
            cost: cost(&[items, each]),
        };
        let [totals, best, spreads, keys, ratios] = [
            &self.totals,
            &self.best,
            &self.spreads,
            &self.keys,
            &self.ratios.0,
        ]
        .map(Room::buffer);
        for level in 0..scan.levels {
            let [values, halves] = [level, level + 1].map(|level| self.values[level % 2].buffer());
            let [white, factors] = [0, level.min(1)].map(|index| self.factors[index].buffer());
            let (cells, segments, runs) = (
                scan.cells(level).len(),
                scan.segments(level),
                scan.runs(level),
            );
            let (first, widths) = (Scan::indices(level).start, Scan::indices(level).len());
            let count = members * (scan.span() >> level) / CELL;
            let call = kernels::HalveCells {
                values,
                count,
                totals,
                halves,
            };
            queue.launch(call, launch("halve", count, 4 * CELL))?;
            let call = kernels::RunBoxcars {
                values,
                totals,
                members,
                cells,
                margin: (scan.margin() >> level) / CELL,
                first,
                best,
                spreads,
            };
            queue.launch(
                call,
                launch("boxcars", members * cells, (5 * widths + 8) * CELL),
            )?;
            let rows = members * widths;
            let call = kernels::MeasureNoise {
                spreads,
                rows,
                cells,
                segments,
                runs,
                factors,
            };
            queue.launch(call, launch("noise", rows * segments, 40 * SEGMENT))?;
            let call = kernels::ChooseKeys {
                best,
                factors,
                members,
                cells,
                runs,
                level,
                first,
                white,
                white_runs: scan.runs(0),
                ratios,
                keys,
                target: scan.cells(level).start,
                pitch: scan.cell_count(),
            };
            queue.launch(call, launch("keys", members * cells, 30 * widths))?;
        }
        let unused = &mut Room::default();
        Columns::of_members(keys, scan.cell_count(), members, unused).summarise(queue, 0, floor)
    }
}

impl PulseEngine for OpenClPulses<'_> {
    fn load(&mut self, block: &Block) -> Result<()> {
        let (device, total) = (self.queue.device, block.delays.rows.len());
        (self.bands).resize_with(total.div_ceil(band_of(block)), Room::default);
        for (first, band) in (0..total).step_by(band_of(block)).zip(&mut self.bands) {
            let _turn = device.turn();
            let words = band_of(block).min(total - first) * block.row_len() / 4;
            band.reserve(device, words)?;
            let mut outcome = Ok(());
            self.queue.write(band.buffer(), words, |words| {
                let read = || block.read(first, bytemuck::cast_slice_mut(words));
                let stage = "single pulses, reading (host)";
                outcome = self.stopwatch.time(stage, || device.threads.install(read));
            })?;
            outcome?;
            self.queue.end_turn()?;
        }
        Ok(())
    }

    fn search(&mut self, block: &Block, dms: Range<usize>, floor: i32) -> Result<Vec<Summary>> {
        let (device, delays, scan) = (self.queue.device, block.delays, &block.blocks.scan);
        let words = delays.subbands().max(delays.group) * block.sum_len();
        let (groups, at_once) = (delays.groups_of(&dms), (device.work_words / words).max(1));
        let mut all = Vec::new();
        for first in groups.step_by(at_once) {
            let _turn = device.turn();
            let own =
                dms.start.max(first * delays.group)..dms.end.min((first + at_once) * delays.group);
            self.dedisperse(block, own.clone())?;
            all.extend(self.summaries(scan, own.len(), floor)?);
        }
        Ok(all)
    }

    fn scan(&mut self, scan: &Scan, samples: &[i32], floor: i32) -> Result<Vec<Summary>> {
        let device = self.queue.device;
        let mut all = Vec::new();
        for spans in samples.chunks((device.work_words / scan.span()).max(1) * scan.span()) {
            let _turn = device.turn();
            (self.queue).upload(&mut self.values[0], bytemuck::cast_slice(spans))?;
            all.extend(self.summaries(scan, spans.len() / scan.span(), floor)?);
        }
        Ok(all)
    }

    fn timings(&mut self) -> Result<Timings> {
        self.queue.timings(&self.stopwatch)
    }
}
