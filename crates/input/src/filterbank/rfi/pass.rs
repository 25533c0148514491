//! One pass over the observation, in rounds of blocks.
//!
//! While one round is being read and judged, the one before it is finished and the one before that
//! is written. Threads share out the blocks, and nothing depends on how many there are.

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use fearless_simd::{Level, dispatch};
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::block::Block;
use super::cells::Verdict;
use super::finish::{Finished, Finisher};
use super::recorder::Recorder;
use super::scale::Scale;
use super::sizes::Sizes;
use super::timeline::{Judged, Timeline};
use super::whole_channels::ChannelTotals;
use crate::filterbank::packer::Packer;
use crate::filterbank::plan::FilterbankPlan;
use crate::filterbank::spool::{SpoolFile, Tally};

/// What a pass works from.
pub struct Pass<'a> {
    pub plan: &'a FilterbankPlan,
    pub scale: &'a Scale,
    pub packer: &'a Packer<'a>,
    pub sizes: Sizes,
    /// Whether to look for RFI.
    pub automatic: bool,
    pub cancel: &'a CancelFlag,
}

/// What a pass has found.
pub struct Findings {
    pub tally: Tally,
    pub totals: ChannelTotals,
    pub recorder: Recorder,
    /// The number of steps that were removed.
    pub steps: usize,
}

impl Pass<'_> {
    /// Cleans the whole observation into `spool`, on the current rayon pool.
    pub fn run(&self, spool: &mut SpoolFile) -> Result<Findings> {
        let (sizes, live, nchans) = (self.sizes, &self.scale.live, self.scale.weights.len());
        let free_drift = self.packer.free_drift();
        let mut timeline = Timeline::new(sizes, nchans, live, self.automatic, free_drift);
        let mut findings = Findings {
            tally: Tally::default(),
            totals: ChannelTotals::new(nchans),
            recorder: Recorder::new(sizes, nchans),
            steps: 0,
        };
        let mut held: VecDeque<Judged> = VecDeque::new();
        let (mut spare_values, mut spare_tiles) = (Vec::new(), Vec::new());
        let mut unwritten: (usize, Vec<Vec<u8>>) = (0, Vec::new());
        let (mut read, mut done) = (0, 0);
        while done < sizes.blocks() {
            let look_ahead = if read < sizes.blocks() {
                sizes.look_ahead()
            } else {
                0
            };
            let ready: Vec<Judged> = held
                .drain(..held.len().saturating_sub(look_ahead))
                .collect();
            let next = read..sizes.blocks().min(read + sizes.round);
            let (written, (finished, judged)) = rayon::join(
                || spool.write(unwritten.0, &unwritten.1, self.cancel),
                || {
                    rayon::join(
                        || self.finish(done, &ready, &mut timeline, spare_tiles, &mut findings),
                        || self.read(next.clone(), &mut spare_values),
                    )
                },
            );
            written?;
            for mut judged in judged? {
                timeline.push(&mut judged);
                held.push_back(judged);
            }
            spare_tiles = unwritten.1;
            unwritten = (done * sizes.block, finished);
            (read, done) = (next.end, done + ready.len());
            spare_values.extend(ready.into_iter().map(|judged| judged.block.values));
        }
        drop(spare_values);
        spool.write(unwritten.0, &unwritten.1, self.cancel)?;
        Ok(findings)
    }

    /// Reads and judges `blocks`, in memory from `spare` as far as that goes.
    fn read(&self, blocks: Range<usize>, spare: &mut Vec<Vec<f32>>) -> Result<Vec<Judged>> {
        let simd = Level::new();
        let work: Vec<_> = blocks
            .map(|index| (index, spare.pop().unwrap_or_default()))
            .collect();
        let work = work.into_par_iter().with_max_len(1);
        work.map(|(index, values)| dispatch!(simd, _simd => self.judge(index, values)))
            .collect()
    }

    /// Reads and judges the block number `index`.
    #[inline(always)]
    fn judge(&self, index: usize, values: Vec<f32>) -> Result<Judged> {
        let samples = self.sizes.samples(index);
        let block = Block::read(self.plan, self.scale, samples, values, self.cancel)?;
        let moments = block.moments(self.sizes.window);
        let verdict = Verdict::new(&block, &moments, self.scale, self.automatic);
        Ok(Judged {
            common: block.common(&verdict.kept),
            windows: moments.windows,
            block,
            verdict,
        })
    }

    /// Finishes the blocks `ready`, of which the first has the number `first`, and adds them to
    /// `findings`. Returns their tiles, which use the memory of `spare`.
    fn finish(
        &self,
        first: usize,
        ready: &[Judged],
        timeline: &mut Timeline,
        mut spare: Vec<Vec<u8>>,
        findings: &mut Findings,
    ) -> Vec<Vec<u8>> {
        if ready.is_empty() {
            return Vec::new();
        }
        let finisher = Finisher {
            plan: self.plan,
            packer: self.packer,
            live: self
                .scale
                .weights
                .iter()
                .map(|&weight| f32::from(weight > 0.0))
                .collect(),
            window: self.sizes.window,
        };
        let (corrections, simd) = (
            timeline.corrections(first..first + ready.len()),
            Level::new(),
        );
        spare.resize(ready.len(), Vec::new());
        let work = ready
            .par_iter()
            .zip(&corrections)
            .zip(spare)
            .with_max_len(1);
        let mut finished: Vec<Finished> = work
            .map(|((judged, todo), tile)| dispatch!(simd, _simd => finisher.finish(judged, todo, tile)))
            .collect();
        for ((judged, todo), finished) in ready.iter().zip(&corrections).zip(&mut finished) {
            findings.tally += finished.tally;
            findings.totals.add(&judged.verdict);
            findings.recorder.add(judged, finished);
            findings.steps += todo.steps.len();
        }
        finished.into_iter().map(|finished| finished.tile).collect()
    }
}
