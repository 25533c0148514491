//! Summing the channels of a filterbank at several DMs.

use anyhow::Result;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_core::samples::ChannelSource;
use pulsefold_support::pages::room;
use rayon::prelude::*;

use super::context::Context;
use super::isa::vectorised;
use crate::arithmetic::dedispersed_sample;

/// Channels read at a time. One byte from each adds up within 16 bits.
const GROUP: usize = 32;
/// Samples summed at a time, so that their sums stay in the nearest cache.
const TILE: usize = 4096;

/// The series at each of `dms`, which increase.
pub fn dm_group(
    context: Context,
    filterbank: &Filterbank,
    channels: &dyn ChannelSource,
    dms: &[f64],
) -> Result<Vec<Vec<i32>>> {
    let (count, total) = (filterbank.freqs.len(), filterbank.len_at(dms[0]));
    let delays: Vec<Vec<usize>> = (0..count)
        .map(|c| dms.iter().map(|&dm| filterbank.delay(dm, c)).collect())
        .collect();
    let spread = delays
        .iter()
        .map(|d| d[d.len() - 1] - d[0])
        .max()
        .unwrap_or(0);
    let block = spread.clamp(4 * TILE, 32 * TILE);

    let mut series: Vec<Vec<i32>> = vec![Vec::new(); dms.len()];
    let mut blocks: Vec<Vec<&mut [i32]>> = (0..total.div_ceil(block)).map(|_| Vec::new()).collect();
    for one in &mut series {
        blocks
            .iter_mut()
            .zip(room(one, total).chunks_mut(block))
            .for_each(|(parts, part)| parts.push(part));
    }
    blocks.into_par_iter().enumerate().try_for_each_init(
        Vec::new,
        |buffer, (index, mut parts)| {
            let len = parts[0].len();
            let rows = room(buffer, GROUP * (len + spread));
            for (group, delays) in delays.chunks(GROUP).enumerate() {
                (context.pause)();
                for ((channel, delays), row) in (group * GROUP..)
                    .zip(delays)
                    .zip(rows.chunks_mut(len + spread))
                {
                    let wanted = &mut row[..len + delays[dms.len() - 1] - delays[0]];
                    channels.read(channel, index * block + delays[0], wanted)?;
                }
                for first in (0..len).step_by(TILE) {
                    for (dm, part) in parts.iter_mut().enumerate() {
                        let shifted = rows
                            .chunks(len + spread)
                            .zip(delays)
                            .map(|(row, d)| &row[first + d[dm] - d[0]..]);
                        vectorised!(
                            context,
                            add_rows(&mut part[first..len.min(first + TILE)], shifted)
                        );
                    }
                }
            }
            for sum in parts.into_iter().flatten() {
                *sum = dedispersed_sample(*sum as u32, dedispersed_shift(count));
            }
            anyhow::Ok(())
        },
    )?;
    Ok(series)
}

/// Adds up to `GROUP` rows of bytes to `sums`. It works in 16 bits, which fit twice as many lanes
/// in a vector.
#[inline(always)]
fn add_rows<'a>(sums: &mut [i32], mut rows: impl Iterator<Item = &'a [u8]>) {
    static ZEROS: [u8; TILE] = [0; TILE];
    let len = sums.len();
    let mut narrow = [0_u16; TILE];
    let narrow = &mut narrow[..len];
    while let Some(first) = rows.next() {
        let mut next = || &rows.next().unwrap_or(&ZEROS)[..len];
        let (a, b, c, d) = (&first[..len], next(), next(), next());
        for i in 0..len {
            let four = u16::from(a[i]) + u16::from(b[i]) + u16::from(c[i]) + u16::from(d[i]);
            narrow[i] = narrow[i].wrapping_add(four);
        }
    }
    for (sum, &part) in sums.iter_mut().zip(narrow.iter()) {
        *sum = sum.wrapping_add(i32::from(part));
    }
}
