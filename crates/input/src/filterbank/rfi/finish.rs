//! Applying the mask and the corrections to a block, and turning it into stored bytes.

use std::ops::Range;

use super::block::weighted_sum;
use super::timeline::{Corrections, Judged, add};
use crate::cleaning::Burst;
use crate::filterbank::packer::Packer;
use crate::filterbank::plan::FilterbankPlan;
use crate::filterbank::spool::Tally;

/// The most spectra that are digitised before they are turned into channels.
const ROWS_AT_ONCE: usize = 128;

/// A burst's edge is a change by this factor, to or from at least this many standard deviations of
/// one channel.
const EDGE: f32 = 2.0;

/// Whether what is removed from two successive spectra may have the same shape over the band. Two
/// strong bursts that share a window do not, and one fit would leave the difference.
fn is_one_burst(one: &f32, next: &f32) -> bool {
    let (low, high) = (one.abs().min(next.abs()), one.abs().max(next.abs()));
    high < EDGE || high < EDGE * low
}

/// A block as it will be stored.
pub struct Finished {
    /// Its bytes, one stored channel after another.
    pub tile: Vec<u8>,
    pub tally: Tally,
    pub bursts: Vec<Burst>,
    /// The number of its spectra from which part of a burst was removed.
    pub limited: usize,
}

/// What finishing any block needs.
pub struct Finisher<'a> {
    pub plan: &'a FilterbankPlan,
    pub packer: &'a Packer<'a>,
    /// For each channel, 1 if it is live and otherwise 0.
    pub live: Vec<f32>,
    /// The number of samples in a window.
    pub window: usize,
}

impl Finisher<'_> {
    /// Cleans the values of `judged`, and stores them in `tile`, which may be the memory
    /// of an earlier one. This is inlined so that its loops use the vector instructions that the
    /// caller chose.
    #[inline(always)]
    pub fn finish(&self, judged: &Judged, todo: &Corrections, tile: Vec<u8>) -> Finished {
        let (nchans, length) = (self.live.len(), judged.block.samples.len());
        let first = judged.block.samples.start;
        let mut finished = Finished {
            tile: self.packer.tile(length, tile),
            tally: Tally {
                missing: judged.block.missing,
                ..Tally::default()
            },
            bursts: Vec::new(),
            limited: 0,
        };
        let mut filler = Filler::new(judged, todo, &self.live);
        let shaper = Shaper::new(self, judged, todo);
        let mut rows = self.packer.rows(ROWS_AT_ONCE);
        let mut couplings = vec![0.0; nchans];
        // A window is cleaned in a buffer that stays in the cache.
        let mut buffer = vec![0.0; self.window * nchans];
        let windows = judged.block.values.chunks(self.window * nchans);
        for (start, read) in (0..).step_by(self.window).zip(windows) {
            let (window, values) = (
                start..start + read.len() / nchans,
                &mut buffer[..read.len()],
            );
            let spectra = read
                .chunks_exact(nchans)
                .zip(values.chunks_exact_mut(nchans));
            for (sample, (read, row)) in window.clone().zip(spectra) {
                filler.apply(first + sample, judged.common[sample], read, row);
            }
            let excess = |sample: usize| match shaper.is_clipped(sample) {
                true => 0.0,
                false => todo.excess[sample],
            };
            let excess: Vec<f32> = window.clone().map(excess).collect();
            let mut done = 0;
            for excess in excess.chunk_by(is_one_burst) {
                let values = &mut values[done * nchans..][..excess.len() * nchans];
                let piece = start + done..start + done + excess.len();
                done += excess.len();
                let limited = excess.iter().filter(|&&excess| excess != 0.0).count();
                if limited == 0 {
                    continue;
                }
                self.fit(values, piece.clone(), excess, todo, &mut couplings);
                let gains = &judged.verdict.gains;
                let burst = self.record(first + piece.start, excess, &couplings, gains);
                finished.bursts.push(burst);
                finished.limited += limited;
                for (&excess, row) in excess.iter().zip(values.chunks_exact_mut(nchans)) {
                    if excess != 0.0 {
                        add(row, -excess, &couplings);
                    }
                }
            }
            for (sample, row) in window.zip(values.chunks_exact_mut(nchans)) {
                finished.tally.clipped += u64::from(shaper.is_clipped(sample));
                shaper.apply(sample, first + sample, row);
                let saturated = self.packer.push(&mut rows, first + sample, row);
                finished.tally.saturated += u64::from(saturated);
                if rows.is_full() || sample + 1 == length {
                    self.packer.flush(&mut rows, sample + 1, &mut finished.tile);
                }
            }
        }
        finished
    }

    /// Finds how strongly each channel has the burst `excess`, in the spectra `values` of `window`.
    ///
    /// RFI is never equally strong in all channels. What an equal subtraction left would cancel at
    /// DM 0, but would show at every other DM.
    #[inline(always)]
    fn fit(
        &self,
        values: &[f32],
        window: Range<usize>,
        excess: &[f32],
        todo: &Corrections,
        couplings: &mut [f32],
    ) {
        couplings.fill(0.0);
        let (mut overlap, mut energy) = (0.0, 0.0);
        let rows = values.chunks_exact(self.live.len());
        for ((sample, row), &excess) in window.zip(rows).zip(excess) {
            if excess != 0.0 {
                let band = todo.band[sample];
                for ((total, x), offset) in couplings.iter_mut().zip(row).zip(&todo.offsets) {
                    *total += (x - band - offset) * excess;
                }
                overlap += (band - todo.baseline[sample]) * excess;
                energy += excess * excess;
            }
        }
        let size = f32::max(overlap, energy).max(f32::MIN_POSITIVE);
        for (coupling, &live) in couplings.iter_mut().zip(&self.live) {
            *coupling = if live > 0.0 {
                1.0 + *coupling / size
            } else {
                0.0
            };
        }
    }

    /// Describes in stored counts what a window that starts at stored sample `first` has lost.
    fn record(&self, first: usize, excess: &[f32], couplings: &[f32], gains: &[f32]) -> Burst {
        let start = excess.iter().position(|&x| x != 0.0).unwrap_or(0);
        let last = excess.iter().rposition(|&x| x != 0.0).unwrap_or(0);
        let usual = (self.plan.group as f32).sqrt();
        // The zero-DM filter would have removed the part that all channels share in any case.
        let shared = f32::from(self.plan.zero_dm);
        let coupling = |group: &Vec<usize>| {
            let total: f32 = group
                .iter()
                .map(|&c| (couplings[c] - shared) * gains[c])
                .sum();
            total / (group.len() as f32).sqrt() / usual
        };
        let counts = self.packer.gain() * usual;
        Burst {
            first: first + start,
            heights: excess[start..=last].iter().map(|x| x * counts).collect(),
            band_channels: 1,
            couplings: self.packer.groups().iter().map(coupling).collect(),
        }
    }
}

/// Fills the masked cells of a block and takes out the steps, one spectrum after another.
struct Filler<'a> {
    todo: &'a Corrections,
    /// The number of the block's steps that have been passed.
    passed: usize,
    /// A value becomes `own * value + shared * common + constant`, for each channel.
    own: Vec<f32>,
    shared: Vec<f32>,
    constant: Vec<f32>,
}

impl<'a> Filler<'a> {
    fn new(judged: &Judged, todo: &'a Corrections, live: &[f32]) -> Filler<'a> {
        let own: Vec<f32> = judged
            .verdict
            .kept
            .iter()
            .map(|&kept| kept.into())
            .collect();
        let shared: Vec<f32> = live
            .iter()
            .zip(&own)
            .map(|(live, own)| live - own)
            .collect();
        let constant = |c: usize| shared[c] * judged.block.means[c] - todo.stepped[c];
        Filler {
            todo,
            passed: 0,
            constant: (0..live.len()).map(constant).collect(),
            own,
            shared,
        }
    }

    #[inline(always)]
    fn apply(&mut self, sample: usize, common: f32, read: &[f32], row: &mut [f32]) {
        while let Some(step) = self
            .todo
            .steps
            .get(self.passed)
            .filter(|s| s.sample <= sample)
        {
            add(&mut self.constant, -1.0, &step.heights);
            self.passed += 1;
        }
        let terms = self.own.iter().zip(&self.shared).zip(&self.constant);
        for ((out, x), ((own, shared), constant)) in row.iter_mut().zip(read).zip(terms) {
            *out = own * x + shared * common + constant;
        }
    }
}

/// Does what comes after the limiter: evens out the noise, applies the user's filters, takes out
/// the drift and dithers what was filled in.
struct Shaper<'a> {
    plan: &'a FilterbankPlan,
    todo: &'a Corrections,
    /// The factor on each channel's noise, unless all are 1.
    gains: Option<Vec<f32>>,
    /// The change of each channel's drift from one sample to the next, unless none has any drift.
    slopes: Option<Vec<f32>>,
    /// The width of the dither in each channel, unless none has any.
    dither: Option<Vec<f32>>,
    /// The width of the dither in each live channel, where it has no noise of its own.
    full_dither: Vec<f32>,
    /// The weight of each channel in the mean over the band, and 1 for each live one.
    weights: Vec<f32>,
    live: &'a [f32],
}

impl<'a> Shaper<'a> {
    fn new(finisher: &'a Finisher, judged: &Judged, todo: &'a Corrections) -> Shaper<'a> {
        let (live, verdict) = (&finisher.live[..], &judged.verdict);
        let count: f32 = live.iter().sum();
        let full_dither: Vec<f32> = live.iter().map(|x| x * finisher.packer.dither()).collect();
        let dither = (0..live.len()).map(|c| match verdict.kept[c] {
            true => f32::from(judged.block.present[c] < 1.0) / finisher.packer.gain(),
            false => full_dither[c],
        });
        let [from, to] = &todo.drift;
        let slope = |(from, to): (&f32, &f32)| (to - from) / todo.band.len() as f32;
        let drifts = from.iter().chain(to).any(|&drift| drift != 0.0);
        Shaper {
            plan: finisher.plan,
            todo,
            gains: Some(verdict.gains.clone()).filter(|gains| gains.iter().any(|&x| x != 1.0)),
            slopes: drifts.then(|| from.iter().zip(to).map(slope).collect()),
            dither: Some(dither.collect()).filter(|all: &Vec<f32>| all.iter().any(|&x| x > 0.0)),
            full_dither,
            weights: live.iter().map(|live| live / count).collect(),
            live,
        }
    }

    /// Whether `--clip` blanks the block's spectrum number `sample`.
    #[inline(always)]
    fn is_clipped(&self, sample: usize) -> bool {
        let todo = self.todo;
        let residual = todo.band[sample] - todo.baseline[sample];
        (self.plan.clip).is_some_and(|sigmas| residual.abs() > sigmas as f32 * todo.scatter)
    }

    /// Shapes the block's spectrum number `sample`, which is the stored sample `number`.
    #[inline(always)]
    fn apply(&self, sample: usize, number: usize, row: &mut [f32]) {
        let (baseline, offsets) = (self.todo.baseline[sample], &self.todo.offsets);
        let is_clipped = self.is_clipped(sample);
        if is_clipped {
            for (x, offset) in row.iter_mut().zip(offsets) {
                *x = baseline + offset;
            }
        } else if let Some(gains) = &self.gains {
            for ((x, offset), gain) in row.iter_mut().zip(offsets).zip(gains) {
                *x += (gain - 1.0) * (*x - baseline - offset);
            }
        }
        if let Some(slopes) = &self.slopes {
            for ((x, drift), slope) in row.iter_mut().zip(&self.todo.drift[0]).zip(slopes) {
                *x -= drift + slope * sample as f32;
            }
        }
        if self.plan.zero_dm {
            add(row, -weighted_sum(row, &self.weights), self.live);
        }
        // Filled values have no noise of their own. Without dither they would all round the same
        // way, and the errors would add up over the band.
        let dither = if is_clipped {
            Some(&self.full_dither)
        } else {
            self.dither.as_ref()
        };
        if let Some(widths) = dither {
            let seed = (number as u32).wrapping_mul(0x9e37_79b9);
            for (channel, (x, width)) in row.iter_mut().zip(widths).enumerate() {
                let mut hash = seed ^ (channel as u32).wrapping_mul(0xc2b2_ae35);
                hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
                hash = (hash ^ (hash >> 13)).wrapping_mul(0x27d4_eb2f);
                *x += width * (hash as i32 as f32 / 4_294_967_296.0);
            }
        }
        for (x, live) in row.iter_mut().zip(self.live) {
            *x *= live;
        }
    }
}
