//! Each channel's level and noise through time, and the channels that are loud again and again.
//!
//! Time is cut into *windows*, each at least as long as the widest boxcar. Levels and noise are
//! medians twice over: of the parts of a window, and then of neighbouring windows. So neither a
//! bright burst nor a bright pulsar moves them.

use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::share::share;
use rayon::prelude::*;

use super::summed::Summed;
use crate::filterbank::plan::FilterbankPlan;
use crate::median::{median, median_in};

/// The parts of a window, and the windows on either side that a running median takes in.
const PARTS: usize = 9;
const REACH: usize = 8;
/// A channel is loud in a window whose mean lies this many standard deviations from the others'.
const LOUD: f32 = 5.0;
/// A window counts only if the channels scatter by less than this times their noise.
const CALM: f32 = 3.0;
/// A channel is masked if that happens on this many more occasions than its neighbours give reason for, and
/// on one for every `RARE` windows.
const OCCASIONS: f32 = 3.0;
const RARE: f32 = 200.0;
/// Such a channel is kept between those occasions, if they take under this share of the time. What
/// replaces them is noise without signal, so beyond a half it would cost more than it gives.
const MOSTLY_QUIET: f32 = 0.4;

/// What one channel holds in one window. All is NaN where it has no samples.
#[derive(Clone, Copy)]
struct Cell {
    mean: f32,
    level: f32,
    /// The variance of the white noise, from the differences between successive samples.
    variance: f32,
}

/// The levels and gains of one window, for each of the files' channels. A gain gives the noise a
/// standard deviation of 1. It is NaN where that is unknown or 0.
pub struct Row {
    pub levels: Vec<f32>,
    pub gains: Vec<f32>,
}

pub struct Levels {
    pub rows: Vec<Row>,
    nsamples: usize,
    /// For each channel, whether it is wanted and has noise.
    pub live: Vec<bool>,
    /// The [`loudness`] of each window.
    loudness: Vec<Option<Vec<bool>>>,
}

/// The numbers of channels that are masked throughout, and only while they are loud.
#[derive(Default)]
pub struct Masked {
    pub wholly: usize,
    pub partly: usize,
}

impl Levels {
    /// The most windows of all channels together.
    pub const MOST_CELLS: usize = 1 << 24;

    /// Reads the whole recording, in windows of at least `window` stored samples.
    pub fn measure(plan: &FilterbankPlan, window: usize, cancel: &CancelFlag) -> Result<Levels> {
        let (nsamples, channels) = (plan.nsamples(), plan.wanted.len());
        let count = (nsamples / window).max(1);
        let samples =
            |index: usize| share(nsamples, index, count)..share(nsamples, index + 1, count);
        let measure = |index| dispatch!(Level::new(), _simd => cells(plan, samples(index), cancel));
        let cells: Vec<Vec<Cell>> = (0..count)
            .into_par_iter()
            .map(measure)
            .collect::<Result<_>>()?;
        let row = |index: usize| {
            let near = &cells[index.saturating_sub(REACH)..count.min(index + REACH + 1)];
            let mut room = Vec::new();
            let mut of = |part: fn(&Cell) -> f32| {
                let each = |at: usize| median_in(&mut room, near.iter().map(|row| part(&row[at])));
                Vec::from_iter((0..channels).map(each).map(|one| one.unwrap_or(f32::NAN)))
            };
            let gain = |variance: f32| {
                if variance > 0.0 {
                    1.0 / variance.sqrt()
                } else {
                    f32::NAN
                }
            };
            Row {
                levels: of(|cell| cell.level),
                gains: of(|cell| cell.variance).into_iter().map(gain).collect(),
            }
        };
        let rows: Vec<Row> = (0..count).into_par_iter().map(row).collect();
        let has_noise = |channel: usize| rows.iter().any(|row| row.gains[channel].is_finite());
        let live = Vec::from_iter((0..channels).map(|at| plan.wanted[at] && has_noise(at)));
        let windows = cells.par_iter().zip(&rows);
        let loudness = windows.map(|(cells, row)| loudness(cells, row, &live, nsamples / count));
        Ok(Levels {
            loudness: loudness.collect(),
            rows,
            nsamples,
            live,
        })
    }

    /// Masks the channels that are often loud. One that is quiet most of the time only loses its gain
    /// around the windows in which it is loud, and any other is no longer live.
    pub fn mask(&mut self, descending: &[usize]) -> Masked {
        let (count, loudness) = (self.rows.len(), &self.loudness);
        let around = |at: usize| &loudness[at.saturating_sub(1)..count.min(at + 2)];
        // A bright pulse is uneven over the band, and its sweep may end in the next window.
        let calm = (0..count)
            .filter(|&at| around(at).iter().all(Option::is_some))
            .filter_map(|at| loudness[at].as_deref());
        let loud = often_loud(&Vec::from_iter(calm), descending);
        let mut masked = Masked::default();
        for channel in (0..loud.len()).filter(|&channel| loud[channel]) {
            let is_spoilt = |&at: &usize| {
                loudness[at].is_none() || around(at).iter().flatten().any(|own| own[channel])
            };
            let spoilt = Vec::from_iter((0..count).filter(is_spoilt));
            if (spoilt.len() as f32) < MOSTLY_QUIET * count as f32 {
                (spoilt.into_iter()).for_each(|at| self.rows[at].gains[channel] = f32::NAN);
                masked.partly += 1;
            } else {
                self.live[channel] = false;
                masked.wholly += 1;
            }
        }
        masked
    }

    /// The window whose middle is the last before stored sample `sample`, and how far that sample
    /// is on the way to the next middle.
    pub fn place(&self, sample: usize) -> (usize, f32) {
        let windows = (sample as f64 + 0.5) * self.rows.len() as f64 / self.nsamples as f64;
        let at = (windows - 0.5).clamp(0.0, (self.rows.len() - 1) as f64);
        (at as usize, (at - at.floor()) as f32)
    }
}

/// The cell of each channel in the window `samples`.
#[inline(always)]
fn cells(plan: &FilterbankPlan, samples: Range<usize>, cancel: &CancelFlag) -> Result<Vec<Cell>> {
    let (channels, len) = (plan.wanted.len(), samples.len());
    let mut reader = Summed::new(plan, samples, cancel);
    // Sums are taken from the first spectrum, so that a high level costs no precision.
    let mut last = reader.spectrum()?.to_vec();
    let origins = Vec::from_iter(last.iter().map(|&x| if x.is_finite() { x } else { 0.0 }));
    let mut parts = Vec::with_capacity(PARTS);
    for part in 0..PARTS {
        let [mut sums, mut squares, mut counts] = [(); 3].map(|()| vec![0.0_f32; channels]);
        for _ in share(len - 1, part, PARTS)..share(len - 1, part + 1, PARTS) {
            let values = reader.spectrum()?.iter().zip(&origins).zip(&mut last);
            let totals = sums.iter_mut().zip(&mut squares).zip(&mut counts);
            for (((&x, origin), last), ((sum, square), count)) in values.zip(totals) {
                let change = x - std::mem::replace(last, x);
                let is_known = change.abs() < f32::INFINITY;
                *sum += if is_known { x - origin } else { 0.0 };
                *square += if is_known { change * change } else { 0.0 };
                *count += if is_known { 1.0 } else { 0.0 };
            }
        }
        parts.push([sums, squares, counts]);
    }
    let mut room = Vec::new();
    let cell = |channel: usize| {
        let total = |which: usize| parts.iter().map(|part| part[which][channel]).sum::<f32>();
        let mut typical = |which: usize| {
            let each = parts
                .iter()
                .map(|part| part[which][channel] / part[2][channel]);
            median_in(&mut room, each).unwrap_or(f32::NAN)
        };
        // Samples that seldom change have no typical part.
        let squares = Some(typical(1)).filter(|&squares| squares > 0.0);
        Cell {
            mean: origins[channel] + total(0) / total(2),
            level: origins[channel] + typical(0),
            variance: squares.unwrap_or(total(1) / total(2)) / 2.0,
        }
    };
    Ok((0..channels).map(cell).collect())
}

/// Whether each channel is loud in one window of `len` samples. What all channels share, as a drift
/// does, does not count. It is `None` if most channels are loud.
fn loudness(cells: &[Cell], row: &Row, live: &[bool], len: usize) -> Option<Vec<bool>> {
    let excess = |at: usize| match live[at] {
        true => (cells[at].mean - row.levels[at]) * row.gains[at] * (len as f32).sqrt(),
        false => f32::NAN,
    };
    let excesses = Vec::from_iter((0..cells.len()).map(excess));
    let common = median(excesses.iter().copied()).unwrap_or(0.0);
    let distances = || excesses.iter().map(|excess| (excess - common).abs());
    let scatter = (1.4826 * median(distances()).unwrap_or(0.0)).max(1.0);
    (scatter < CALM).then(|| {
        distances()
            .map(|distance| distance > LOUD * scatter)
            .collect()
    })
}

/// Whether each channel is loud much more often than its neighbours. One burst is one occasion in
/// every channel, so it masks none. A source that repeats can mask only what is narrower than an
/// eighth of the band.
fn often_loud(windows: &[&[bool]], descending: &[usize]) -> Vec<bool> {
    let channels = descending.len();
    let mut occasions = vec![0.0_f32; channels];
    for (index, window) in windows.iter().enumerate() {
        for (rank, &at) in descending.iter().enumerate() {
            occasions[rank] += f32::from(window[at] && (index == 0 || !windows[index - 1][at]));
        }
    }
    let (mut loud, span) = (vec![false; channels], (channels / 4).max(5).min(channels));
    let least = OCCASIONS.max(windows.len() as f32 / RARE);
    for (rank, &at) in descending
        .iter()
        .enumerate()
        .filter(|(rank, _)| occasions[*rank] >= least)
    {
        let first = rank.saturating_sub(span / 2).min(channels - span);
        let usual = median(occasions[first..first + span].iter().copied()).unwrap_or(0.0);
        loud[at] = occasions[rank] >= least + 3.0 * usual;
    }
    loud
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channel_is_masked_only_while_it_is_loud_unless_that_is_much_of_the_time() {
        let row = |_| Row {
            levels: vec![0.0; 32],
            gains: vec![1.0; 32],
        };
        let is_loud = |window: usize, channel| {
            [(3, 20), (9, 4)]
                .iter()
                .any(|&(own, every)| channel == own && window % every == 1)
        };
        let mut levels = Levels {
            rows: (0..200).map(row).collect(),
            loudness: (0..200)
                .map(|window| Some((0..32).map(|channel| is_loud(window, channel)).collect()))
                .collect(),
            nsamples: 200,
            live: vec![true; 32],
        };
        let masked = levels.mask(&Vec::from_iter(0..32));
        assert_eq!(
            (masked.partly, masked.wholly, levels.live[3], levels.live[9]),
            (1, 1, true, false)
        );
        for (window, row) in levels.rows.iter().enumerate() {
            assert_eq!(row.gains[3].is_nan(), window % 20 < 3, "{window}");
        }
    }
}
