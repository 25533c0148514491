//! Streaming a filterbank through `kernels/dedisperse.cl`.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_core::samples::ChannelSource;
use pulsefold_opencl::{Buffer, Fault};
use rayon::prelude::*;

use super::device::Device;
use super::kernels;
use super::queue::{CheckedQueue, Launch, Room, cost};
use super::records::{ITEM_DMS, ITEM_WORDS};
use crate::lock::lock;
use crate::timings::Stopwatch;

/// Bytes sent to the device at a time, if it has room.
const BLOCK_BYTES: usize = 64 << 20;
/// One byte from each of this many channels adds up within 16 bits.
const MOST_CHANNELS: usize = 256;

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

/// How a filterbank is cut up for the device: into *blocks* of time, and each block into *bands* of
/// channels. The pieces serve every DM from `lowest` to `highest`.
struct Cut<'a> {
    filterbank: &'a Filterbank,
    lowest: f64,
    highest: f64,
    /// The samples in a block, the bytes that a channel takes with its delays, and the channels in
    /// a band.
    block: usize,
    row: usize,
    band: usize,
}

/// What the kernels need to know of one band, for one DM group.
struct Band {
    channels: Range<usize>,
    skipped: Room,
    offsets: Room,
    /// Words from one interleaved channel to the next.
    pitch: usize,
}

impl<'a> Cut<'a> {
    fn new(device: &Device, filterbank: &'a Filterbank, dms: &[f64]) -> Cut<'a> {
        let (count, lowest, highest) = (filterbank.freqs.len(), dms[0], dms[dms.len() - 1]);
        let spread =
            |channel| filterbank.delay(highest, channel) - filterbank.delay(lowest, channel);
        let spread = (0..count).map(spread).max().unwrap_or(0);
        // An interleaved channel has a word for each sample of the spread.
        let room = BLOCK_BYTES.min(4 * device.work_words);
        let block = (room / count.min(MOST_CHANNELS))
            .saturating_sub(4 * spread)
            .max(1 << 14)
            .min(filterbank.len_at(lowest))
            .next_multiple_of(4 * ITEM_WORDS * device.group);
        Cut {
            filterbank,
            lowest,
            highest,
            block,
            row: (block + spread).next_multiple_of(4),
            band: ((room + (room >> 3)) / (block + 4 * spread)).clamp(1, MOST_CHANNELS),
        }
    }

    /// Words in all the pieces.
    fn words(&self) -> u64 {
        let blocks = self.filterbank.len_at(self.lowest).div_ceil(self.block);
        blocks as u64 * self.filterbank.freqs.len() as u64 * self.row as u64 / 4
    }

    /// Uploads the tables of the band `channels` for `dms`.
    fn band(
        &self,
        queue: &mut CheckedQueue,
        channels: Range<usize>,
        dms: &[f64],
    ) -> Result<Band, Fault> {
        let delay = |dm: f64, channel: usize| self.filterbank.delay(dm, channel);
        let later = |dm: f64, channel: usize| delay(dm, channel) - delay(dms[0], channel);
        let spread = channels
            .clone()
            .map(|channel| later(dms[dms.len() - 1], channel));
        let pitch =
            (self.block / 4 + spread.max().unwrap_or(0)).next_multiple_of(queue.device.group);
        let (mut skipped, mut offsets) = (Vec::new(), Vec::new());
        for (index, channel) in channels.clone().enumerate() {
            skipped.push((delay(dms[0], channel) - delay(self.lowest, channel)) as u32);
            let padded =
                (0..dms.len().next_multiple_of(ITEM_DMS)).map(|i| dms[i.min(dms.len() - 1)]);
            offsets.extend(padded.map(|dm| (index * pitch + later(dm, channel)) as u32));
        }
        let mut band = Band {
            channels,
            skipped: Room::default(),
            offsets: Room::default(),
            pitch,
        };
        queue.upload(&mut band.skipped, &skipped)?;
        queue.upload(&mut band.offsets, &offsets)?;
        Ok(band)
    }

    /// Fills `words` with the rows of `band` in the block that starts at sample `first`.
    fn read(
        &self,
        channels: &dyn ChannelSource,
        band: &Band,
        first: usize,
        words: &mut [u32],
    ) -> Result<()> {
        let rows = bytemuck::cast_slice_mut(words).par_chunks_mut(self.row);
        rows.zip(band.channels.clone())
            .try_for_each(|(row, channel)| {
                let start = first + self.filterbank.delay(self.lowest, channel);
                let end = first + self.block + self.filterbank.delay(self.highest, channel);
                channels.read(
                    channel,
                    start,
                    &mut row[..end.min(self.filterbank.nsamples) - start],
                )
            })
    }
}

/// Makes the series at each of `dms`, which increase and lie in one stretch. If other groups will
/// need the filterbank too and the device has room, its pieces stay there.
pub fn dm_group(
    queue: &mut CheckedQueue,
    stopwatch: &mut Stopwatch,
    filterbank: &Filterbank,
    channels: &dyn ChannelSource,
    dms: &[f64],
) -> Result<DmGroup> {
    let (device, count, len) = (
        queue.device,
        filterbank.freqs.len(),
        filterbank.len_at(dms[0]),
    );
    let series = device.programs.gpu.buffer(dms.len() * len)?;
    let for_all = Cut::new(device, filterbank, &filterbank.dms);
    let stays = dms.len() < filterbank.dms.len() && for_all.words() <= device.spare_words as u64;
    let cut = if stays {
        for_all
    } else {
        Cut::new(device, filterbank, dms)
    };
    let bands = (0..count).step_by(cut.band);
    let bands = bands.map(|first| cut.band(queue, first..count.min(first + cut.band), dms));
    let bands = bands.collect::<Result<Vec<_>, _>>()?;
    let mut words = Room::default();
    let sizes = bands.iter().map(|band| band.channels.len() * band.pitch);
    words.reserve(device, sizes.max().unwrap_or(0))?;

    // The pieces are put back only at the end, so that a failure leaves none half written.
    let (mut kept, mut passing) = (
        std::mem::take(&mut *lock(&device.filterbank)),
        Room::default(),
    );
    let pieces = (0..len)
        .step_by(cut.block)
        .flat_map(|first| bands.iter().map(move |band| (first, band)));
    for (index, (first, band)) in pieces.enumerate() {
        if !stays || index == kept.len() {
            let (size, mut outcome) = (band.channels.len() * cut.row / 4, Ok(()));
            let buffer = match stays {
                true => &*kept.push_mut(device.programs.gpu.buffer(size)?),
                false => passing.reserve(device, size).map(|_| passing.buffer())?,
            };
            queue.write(buffer, size, |words| {
                let read = || {
                    device
                        .threads
                        .install(|| cut.read(channels, band, first, words))
                };
                outcome = stopwatch.time("dedisperse, reading (host)", read);
            })?;
            outcome?;
        }
        let launch = |groups: usize, each: usize| Launch {
            stage: "dedisperse",
            groups,
            cost: cost(&[groups, device.group, each]),
        };
        let (quarter, words) = (cut.block / 4, words.buffer());
        let interleave = kernels::Interleave {
            bytes: if stays {
                &kept[index]
            } else {
                passing.buffer()
            },
            row: cut.row,
            skipped: band.skipped.buffer(),
            quarter,
            words,
            pitch: band.pitch,
        };
        queue.launch(
            interleave,
            launch(band.channels.len() * band.pitch / device.group, 40),
        )?;
        let call = kernels::Dedisperse {
            words,
            offsets: band.offsets.buffer(),
            quarter,
            channels: band.channels.len(),
            dms: dms.len(),
            series: &series,
            start: first,
            pitch: len,
            len: cut.block.min(len - first),
            is_first: band.channels.start == 0,
            is_last: band.channels.end == count,
            shift: dedispersed_shift(count),
        };
        let groups = quarter / (ITEM_WORDS * device.group) * dms.len().div_ceil(ITEM_DMS);
        queue.launch(
            call,
            launch(
                groups,
                ITEM_DMS * ITEM_WORDS * (5 * band.channels.len() + 40),
            ),
        )?;
    }
    *lock(&device.filterbank) = kept;
    Ok(DmGroup { series, len })
}
