//! Streaming a filterbank through `kernels/dedisperse.cl`.

use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;

use super::Batch;
use super::audit::random_below;
use super::link::{Link, Room, Step, number};
use crate::interface::Stopwatch;
use crate::reference;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_core::samples::ChannelSource;
use pulsefold_opencl::{Arg, Fault};

/// `DMS` in the kernel.
const DMS: usize = 4;
/// Bytes sent to the device at a time, if it has room.
const BLOCK_BYTES: usize = 64 << 20;

/// Channels whose stretches of one block fit on the device together.
struct Band {
    channels: Range<usize>,
    /// The bytes that each channel's stretch takes.
    lengths: Vec<usize>,
    offsets: Room,
}

/// The series at each of `dms`, which increase.
pub fn batch(
    link: &mut Link,
    stopwatch: &mut Stopwatch,
    bank: &Filterbank,
    channels: &dyn ChannelSource,
    dms: &[f64],
) -> Result<Batch> {
    let (device, count, len) = (link.device, bank.freqs.len(), bank.series_len);
    let (program, gpu) = (device.program("dedisperse")?, &device.programs.gpu);
    let batch = Batch {
        series: gpu.buffer(dms.len() * len)?,
        len,
    };
    let room = BLOCK_BYTES.min(4 * device.work_words);
    let delays =
        |channel: usize| bank.delay(dms[0], channel)..bank.delay(dms[dms.len() - 1], channel);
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
            let padded =
                (0..dms.len().next_multiple_of(DMS)).map(|index| dms[index.min(dms.len() - 1)]);
            let least = delays(channel).start;
            offsets.extend(padded.map(|dm| (start + bank.delay(dm, channel) - least) as u32));
            start += length;
        }
        link.upload(&mut band.offsets, &offsets)?;
        bytes.reserve(device, start / 4)?;
    }

    for first in (0..len).step_by(block) {
        let samples = block.min(len - first);
        for band in &bands {
            let mut outcome = Ok(());
            link.write(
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
            let groups = samples.div_ceil(4 * device.group) * dms.len().div_ceil(DMS);
            let cost = groups * device.group * DMS * 10 * band.channels.len();
            let args = [
                bytes.arg(),
                band.offsets.arg(),
                number(band.channels.len()),
                number(dms.len()),
                Arg::Buffer(&batch.series),
                number(first),
                number(len),
                number(samples),
                number(usize::from(band.channels.start == 0)),
                number(usize::from(band.channels.end == count)),
                Arg::U32(dedispersed_shift(count)),
            ];
            link.launch_from(
                &program,
                Step {
                    stage: "dedisperse",
                    kernel: "dedisperse",
                    groups,
                    cost,
                },
                &args,
            )?;
        }
    }
    Ok(batch)
}

/// Recomputes a stretch of one series on the host. Reading it back also finishes the batch, as
/// other lanes need before they use it.
pub fn spot_check(
    link: &mut Link,
    batch: &Batch,
    bank: &Filterbank,
    channels: &dyn ChannelSource,
    dms: &[f64],
) -> Result<()> {
    let (index, first) = (random_below(dms.len()), random_below(batch.len));
    let part = first..batch.len.min(first + 256);
    let start = index * batch.len;
    let found = link.fetch(&batch.series, start + part.start..start + part.end)?;
    if found != reference::dedisperse(bank, channels, dms[index], part)? {
        return Err(Fault::wrong_answer("a dedispersed series differs from the CPU's").into());
    }
    Ok(())
}
