//! Streaming a filterbank through `kernels/dedisperse.cl`.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_core::samples::ChannelSource;
use pulsefold_opencl::{Buffer, Fault};
use rayon::prelude::*;

use super::kernels;
use super::queue::{CheckedQueue, Launch, Room};
use super::records::ITEM_DMS;
use crate::timings::Stopwatch;

/// Bytes sent to the device at a time, if it has room.
const BLOCK_BYTES: usize = 64 << 20;

/// Dedispersed series of `len` samples each, one after another on the device.
pub struct DmGroup {
    pub series: Buffer,
    pub len: usize,
}

impl DmGroup {
    /// Reads back the samples `part` of series number `index`.
    pub fn fetch(
        &self,
        queue: &mut CheckedQueue,
        index: usize,
        part: Range<usize>,
    ) -> Result<Vec<i32>, Fault> {
        let start = index * self.len;
        queue.fetch(&self.series, start + part.start..start + part.end)
    }
}

/// Channels whose samples for one block of time fit on the device together.
struct Band {
    channels: Range<usize>,
    /// The bytes that each channel's stretch takes.
    lengths: Vec<usize>,
    /// The kernel's `offsets` for these channels.
    offsets: Room,
}

/// Makes the series at each of `dms`, which increase. The filterbank is uploaded one block of time
/// at a time, and each block in as many bands of channels as the device's memory requires.
pub fn dm_group(
    queue: &mut CheckedQueue,
    stopwatch: &mut Stopwatch,
    filterbank: &Filterbank,
    channels: &dyn ChannelSource,
    dms: &[f64],
) -> Result<DmGroup> {
    let (device, count, len) = (queue.device, filterbank.freqs.len(), filterbank.series_len);
    let dm_group = DmGroup {
        series: device.programs.gpu.buffer(dms.len() * len)?,
        len,
    };
    let room = BLOCK_BYTES.min(4 * device.work_words);
    let delays = |channel: usize| {
        filterbank.delay(dms[0], channel)..filterbank.delay(dms[dms.len() - 1], channel)
    };
    let block = (room / count)
        .saturating_sub(delays(count - 1).len())
        .max(1 << 14)
        .min(len);

    let mut bands: Vec<Band> = Vec::new();
    let mut used = 0;
    for channel in 0..count {
        // The kernel reads whole words, and one past the last that it needs.
        let length = (block + delays(channel).len()).next_multiple_of(4) + 8;
        if bands.is_empty() || used + length > room {
            bands.push(Band {
                channels: channel..channel,
                lengths: Vec::new(),
                offsets: Room::default(),
            });
            used = 0;
        }
        let last = bands.len() - 1;
        bands[last].channels.end += 1;
        bands[last].lengths.push(length);
        used += length;
    }
    let mut bytes = Room::default();
    for band in &mut bands {
        let (mut offsets, mut start) = (Vec::new(), 0);
        for (channel, length) in band.channels.clone().zip(&band.lengths) {
            let padded = (0..dms.len().next_multiple_of(ITEM_DMS))
                .map(|index| dms[index.min(dms.len() - 1)]);
            let least = delays(channel).start;
            offsets.extend(padded.map(|dm| (start + filterbank.delay(dm, channel) - least) as u32));
            start += length;
        }
        queue.upload(&mut band.offsets, &offsets)?;
        bytes.reserve(device, start / 4)?;
    }

    for first in (0..len).step_by(block) {
        let samples = block.min(len - first);
        for band in &bands {
            let mut outcome = Ok(());
            queue.write(
                bytes.buffer(),
                band.lengths.iter().sum::<usize>() / 4,
                |words| {
                    let mut rest: &mut [u8] = bytemuck::cast_slice_mut(words);
                    let rows: Vec<&mut [u8]> = band
                        .lengths
                        .iter()
                        .filter_map(|&length| rest.split_off_mut(..length))
                        .collect();
                    let read = |(channel, row): (usize, &mut [u8])| {
                        let delays = delays(channel);
                        channels.read(
                            channel,
                            first + delays.start,
                            &mut row[..samples + delays.len()],
                        )
                    };
                    let all = || {
                        band.channels
                            .clone()
                            .into_par_iter()
                            .zip(rows)
                            .try_for_each(read)
                    };
                    outcome = stopwatch
                        .time("dedisperse, reading (host)", || device.threads.install(all));
                },
            )?;
            outcome?;
            let groups = samples.div_ceil(4 * device.group) * dms.len().div_ceil(ITEM_DMS);
            let cost = groups * device.group * ITEM_DMS * 10 * band.channels.len();
            let call = kernels::Dedisperse {
                bytes: bytes.buffer(),
                offsets: band.offsets.buffer(),
                channels: band.channels.len(),
                dms: dms.len(),
                series: &dm_group.series,
                start: first,
                pitch: len,
                len: samples,
                is_first: band.channels.start == 0,
                is_last: band.channels.end == count,
                shift: dedispersed_shift(count),
            };
            queue.launch(
                call,
                Launch {
                    stage: "dedisperse",
                    groups,
                    cost,
                },
            )?;
        }
    }
    Ok(dm_group)
}
