//! Folds a filterbank in sub-bands for many candidates at once, as science 2 does.

use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_core::job::{DISPERSION_CONSTANT, Filterbank};
use pulsefold_input::Channels;
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::fold::{Folder, Rows, Spin, running_sum};
use super::folded::Folded;
use super::profile;
use super::pulses::Pulses;
use super::samples::{Samples, Subbands, channel_groups};

/// The candidates that share one pass over the data. Slow ones count for less.
const IN_A_PASS: usize = 16;
/// This many samples of a channel are folded at a time.
const PIECE: usize = 1 << 15;
/// One byte from each of this many channels adds up within 16 bits.
const CHANNELS_IN_16_BITS: usize = 256;
/// A slow candidate is folded from the sums of runs of this many samples, if a phase bin then still
/// holds the second number of runs.
const RUN: usize = 16;
const RUNS_IN_A_BIN: f64 = 3.0;

/// The sub-bands of each of `folds`, at its DM, rotation and number of bins, with `pulses` put back.
/// Less is read if neighbours in `folds` have similar DMs.
pub fn fold_all(
    samples: &Samples,
    filterbank: &Filterbank,
    folds: &[&Folded],
    pulses: &Pulses,
) -> Result<Vec<Subbands>> {
    let reader = Reader {
        filterbank,
        channels: samples.data.channels(samples.job)?,
        pulses,
        cancel: samples.cancel,
    };
    let groups = channel_groups(filterbank);
    let mut all = Vec::new();
    let mut rest = folds;
    while !rest.is_empty() {
        let len = |folded: &Folded| samples.job.shape(folded.series).nsamples;
        let (mut held, first_len) = (0, len(rest[0]));
        let fits = |folded: &&&Folded| {
            held += PIECE / reader.run(folded);
            held <= IN_A_PASS * PIECE && len(folded) == first_len
        };
        let folds;
        (folds, rest) = rest.split_at(rest.iter().take_while(fits).count());
        let fold = |group: &Range<usize>| dispatch!(Level::new(), _simd => reader.fold(group.clone(), folds));
        let profiles: Vec<Result<_>> = groups.par_iter().map(fold).collect();
        let profiles = profiles.into_iter().collect::<Result<Vec<_>>>()?;
        all.extend(folds.iter().enumerate().map(|(index, folded)| {
            let rows = Rows {
                bins: folded.subints.bins,
                cells: profiles.iter().flat_map(|p| &p[index]).copied().collect(),
            };
            Subbands::new(filterbank, filterbank.dms[folded.series], rows)
        }));
    }
    Ok(all)
}

struct Reader<'a> {
    filterbank: &'a Filterbank,
    channels: Channels,
    pulses: &'a Pulses,
    cancel: &'a CancelFlag,
}

impl Reader<'_> {
    /// The number of stored samples that are summed before `folded` is folded.
    fn run(&self, folded: &Folded) -> usize {
        let bin = folded.spin.period / folded.subints.bins as f64;
        let is_slow = bin >= RUNS_IN_A_BIN * RUN as f64 * self.filterbank.tsamp;
        if is_slow && self.pulses.is_empty() {
            RUN
        } else {
            1
        }
    }

    /// The profile of the channels `group` for each of `folds`, which lie in one stretch of DMs.
    #[inline(always)]
    fn fold(&self, group: Range<usize>, folds: &[&Folded]) -> Result<Vec<Vec<f64>>> {
        let filterbank = self.filterbank;
        let start =
            |folded: &&Folded| Subband::new(filterbank, group.clone(), folded, self.run(folded));
        let mut subbands: Vec<Subband> = folds.iter().map(start).collect();
        let has_runs = subbands.iter().any(|subband| subband.run == RUN);
        let (mut bytes, mut runs) = (Vec::new(), Vec::new());
        let total = filterbank.len_at(filterbank.dms[folds[0].series]);
        for first in (0..total).step_by(PIECE) {
            let len = PIECE.min(total - first);
            for (offset, channel) in group.clone().enumerate() {
                self.cancel.check()?;
                let delays = || subbands.iter().map(|subband| subband.delays[offset]);
                let least = delays().min().unwrap_or(0) / RUN * RUN;
                bytes.resize(len + delays().max().unwrap_or(0) - least, 0);
                self.channels.read(channel, first + least, &mut bytes)?;
                if has_runs {
                    let sum = |run: &[u8; RUN]| run.iter().map(|&x| u16::from(x)).sum::<u16>();
                    runs.resize(bytes.len() / RUN, 0.0);
                    for (out, run) in runs.iter_mut().zip(bytes.as_chunks().0) {
                        *out = f32::from(sum(run));
                    }
                }
                for subband in &mut subbands {
                    let delay = subband.delays[offset];
                    if subband.run == RUN {
                        let runs = &runs[(delay - least) / RUN..][..len / RUN];
                        (subband.sums.iter_mut().zip(runs)).for_each(|(sum, &x)| *sum += x);
                        continue;
                    }
                    for (sum, &x) in subband.narrow[..len]
                        .iter_mut()
                        .zip(&bytes[delay - least..])
                    {
                        *sum = sum.wrapping_add(u16::from(x));
                    }
                    (self.pulses).add_to_channel(channel, first + delay, &mut subband.sums[..len]);
                    if (offset + 1) % CHANNELS_IN_16_BITS == 0 || channel + 1 == group.end {
                        subband.widen();
                    }
                }
            }
            for subband in &mut subbands {
                subband.take(first / subband.run, len / subband.run);
            }
        }
        Ok(subbands.into_iter().map(Subband::finish).collect())
    }
}

/// One candidate's fold of one sub-band, while it is under way.
struct Subband {
    spin: Spin,
    folder: Folder,
    /// The stored samples that add up to one of this fold's: 1 or `RUN`.
    run: usize,
    /// Each channel's delay in stored samples, which is a multiple of `run`.
    delays: Vec<usize>,
    /// The bins by which the pulse lags because those delays are rounded.
    lag: f64,
    /// The sum of the channels over the piece in hand is in these two together.
    narrow: Vec<u16>,
    sums: Vec<f32>,
    /// The mean of the first piece, which is subtracted from every sample.
    level: Option<f64>,
    /// The samples of the first and the last turn, each with its sum so far.
    ends: [(Range<usize>, f64); 2],
}

impl Subband {
    fn new(filterbank: &Filterbank, group: Range<usize>, folded: &Folded, run: usize) -> Subband {
        let (dm, tsamp) = (filterbank.dms[folded.series], filterbank.tsamp);
        let (spin, bins) = (folded.spin, folded.subints.bins);
        let delay = |channel: usize| filterbank.delay(dm, channel) / run * run;
        let exact = |mhz: f64| DISPERSION_CONSTANT * dm / (mhz * mhz);
        let error = |channel: usize| {
            let sweep = exact(filterbank.freqs[channel]) - exact(filterbank.freqs[0]);
            sweep - delay(channel) as f64 * tsamp
        };
        let error = group.clone().map(error).sum::<f64>() / group.len() as f64;
        let (tsamp, len) = (tsamp * run as f64, filterbank.len_at(dm) / run);
        let turn = (spin.period / tsamp) as usize;
        let end = ((spin.time(spin.turns() as f64) / tsamp) as usize).min(len);
        Subband {
            spin,
            folder: Folder::new(spin, tsamp, 1, bins),
            run,
            delays: group.map(delay).collect(),
            lag: error / spin.period * bins as f64,
            narrow: vec![0; PIECE / run],
            sums: vec![0.0; PIECE / run],
            level: None,
            ends: [(0..turn, 0.0), (end.saturating_sub(turn)..end, 0.0)],
        }
    }

    #[inline(always)]
    fn widen(&mut self) {
        for (sum, narrow) in self.sums.iter_mut().zip(&mut self.narrow) {
            *sum += f32::from(std::mem::take(narrow));
        }
    }

    /// Folds the piece in hand, which has the `len` samples from number `first` on.
    fn take(&mut self, first: usize, len: usize) {
        let values = || self.sums[..len].iter().map(|&sum| f64::from(sum));
        let level = *(self.level).get_or_insert_with(|| values().sum::<f64>() / len as f64);
        let running = running_sum(values().map(|x| x - level));
        self.folder.take(&running);
        let upto = |sample: usize| running[sample.saturating_sub(first).min(len)];
        for (turn, sum) in &mut self.ends {
            *sum += upto(turn.end) - upto(turn.start);
        }
        self.sums.fill(0.0);
    }

    /// The profile, with a mean of 0.
    fn finish(self) -> Vec<f64> {
        let mut cells = self.folder.finish().cells;
        // A drift from the first turn to the last folds into a slope, with a sharp step at phase 0
        // that would pass for a pulse.
        let (bins, turns) = (cells.len() as f64, self.spin.turns() as f64);
        let drift = (self.ends[1].1 - self.ends[0].1) * turns / (turns - 1.0).max(1.0);
        for (bin, cell) in cells.iter_mut().enumerate() {
            *cell -= drift * bin as f64 / (bins * bins);
        }
        let mean = cells.iter().sum::<f64>() / bins;
        cells.iter_mut().for_each(|cell| *cell -= mean);
        profile::shifted(&cells, self.lag)
    }
}
