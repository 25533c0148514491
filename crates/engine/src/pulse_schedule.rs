//! Handing the trials for single pulses to engine threads.
//!
//! An engine thread takes a *part* at a time: the trials of one block, or one series. A trial is
//! short, so it has no chunks, and a checkpoint holds only those that are finished.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use pulsefold_core::job::{PulseFilterbank, PulseInput};
use pulsefold_core::plan::pulses::{Blocks, Delays, Key, PulseTrial, PulseTrials};
use pulsefold_core::result::TrialResult;
use pulsefold_core::samples::ChannelSource;

use crate::audit::{HeldReports, Pacing, PulseAuditor};
use crate::lock::lock;
use crate::memory::SERIES_BLOCKS;
use crate::pulses::{Block, Found, PulseEngine, series_blocks};
use crate::schedule::Work;
use crate::stages::Summary;
use crate::timings::Timings;
use crate::trial::TrialState;

/// A trial with its number in the job.
type Numbered = (usize, PulseTrial);

pub struct PulseRun<'a> {
    work: Work<'a>,
    trials: PulseTrials<'a>,
    filterbank: Option<(&'a PulseFilterbank, Box<dyn ChannelSource + 'a>)>,
    backlog: Mutex<VecDeque<Vec<Numbered>>>,
    /// The delays that were worked out last, and the number of their tier.
    delays: Mutex<Option<(usize, Arc<Delays>)>>,
    /// Keys up to this are of no interest.
    floor: i32,
}

/// The tier and the block of `trial`, unless it is a series.
fn place(trial: &PulseTrial) -> Option<(usize, usize)> {
    match trial {
        PulseTrial::Block { tier, block, .. } => Some((*tier, *block)),
        PulseTrial::Series(_) => None,
    }
}

impl<'a> PulseRun<'a> {
    /// A run of `numbers`, which increase and are trials for single pulses.
    pub fn new(work: Work<'a>, numbers: &[(usize, TrialState)]) -> Result<PulseRun<'a>> {
        let search = (work.job.pulses.as_ref()).context("the job has no such trial")?;
        let (trials, first) = (PulseTrials::new(search), work.job.periodic_trials());
        let all = numbers
            .iter()
            .map(|&(number, _)| (number, trials.get(number - first)));
        let all = Vec::from_iter(all);
        let parts = all.chunk_by(|(_, a), (_, b)| place(a).is_some() && place(a) == place(b));
        let filterbank = match &search.input {
            PulseInput::Filterbank(own) => Some((own, work.samples.open_pulse_channels(work.job)?)),
            PulseInput::Series(_) => None,
        };
        Ok(PulseRun {
            backlog: Mutex::new(parts.map(<[_]>::to_vec).collect()),
            delays: Mutex::default(),
            floor: Key::below(search.smin),
            work,
            trials,
            filterbank,
        })
    }

    /// The number of parts that are left.
    pub fn parts(&self) -> usize {
        lock(&self.backlog).len()
    }

    /// What `look` makes of one block of each tier that has trials left.
    pub fn map_tiers<T>(&self, look: impl Fn(&Block) -> T) -> Vec<T> {
        let backlog = lock(&self.backlog);
        let mut places = Vec::from_iter(backlog.iter().filter_map(|part| place(&part[0].1)));
        places.dedup_by_key(|(tier, _)| *tier);
        let each = places
            .into_iter()
            .filter_map(|place| self.with_block(place, |_, block| look(block)));
        each.collect()
    }

    /// Runs the trials with one engine thread for each of `engines`. A device has `audits`.
    pub fn run(
        &self,
        engines: Vec<impl PulseEngine>,
        audits: Option<&Mutex<Pacing>>,
    ) -> Result<Timings> {
        let pause = || self.work.observer.pause_point();
        self.work.side_by_side(engines, |mut engine, reports| {
            let mut auditor = PulseAuditor::new(audits, self.work.threads, &pause);
            let next = || lock(&self.backlog).pop_front();
            while let Some(part) = next() {
                self.run_part(&mut engine, &part, &mut auditor, reports)?;
            }
            engine.timings()
        })
    }

    fn with_block<T>(
        &self,
        (tier, number): (usize, usize),
        work: impl FnOnce(&PulseFilterbank, &Block) -> T,
    ) -> Option<T> {
        let (filterbank, channels) = self.filterbank.as_ref()?;
        let mut last = lock(&self.delays);
        let kept = last.take().filter(|(own, _)| *own == tier);
        let anew = || {
            (
                tier,
                Arc::new(Delays::new(filterbank, &filterbank.tiers[tier])),
            )
        };
        let delays = last.insert(kept.unwrap_or_else(anew)).1.clone();
        drop(last);
        let block = Block {
            channels: &**channels,
            nsamples: filterbank.shape.nsamples,
            blocks: self.trials.blocks(tier),
            delays: &delays,
            number,
        };
        Some(work(filterbank, &block))
    }

    fn run_part(
        &self,
        engine: &mut impl PulseEngine,
        part: &[Numbered],
        auditor: &mut PulseAuditor,
        reports: &HeldReports,
    ) -> Result<()> {
        for (index, (number, trial)) in part.iter().enumerate() {
            self.work.observer.pause_point();
            self.work.may_go_on(reports)?;
            let audited = auditor.begin();
            let result = match trial {
                PulseTrial::Series(series) => self.search_series(engine, *series, auditor)?,
                PulseTrial::Block { tier, block, dms } => {
                    let search = |filterbank: &PulseFilterbank, block: &Block| {
                        if index == 0 {
                            engine.load(block)?;
                        }
                        let found = engine.search(block, dms.clone(), self.floor)?;
                        auditor.check_block(block, dms.start, &found, self.floor)?;
                        let dms = &filterbank.tiers[*tier].dms[dms.clone()];
                        anyhow::Ok(result_of_block(filterbank, block, dms, &found))
                    };
                    (self.with_block((*tier, *block), search)).context("a block has channels")??
                }
            };
            (reports.of_batch(&[*number], audited)).finished(vec![result], 1)?;
        }
        Ok(())
    }

    fn search_series(
        &self,
        engine: &mut impl PulseEngine,
        number: usize,
        auditor: &mut PulseAuditor,
    ) -> Result<TrialResult> {
        let (Work { job, samples, .. }, shape) = (self.work, self.trials.search.shape(number));
        let (mut series, time) = (vec![0; shape.nsamples], 0..shape.nsamples as i64);
        (self.work.threads).install(|| samples.read_pulse_series(job, number, &mut series))?;
        let mut found = Found::default();
        for blocks in &Blocks::of_series(self.trials.search, shape) {
            for first in (0..blocks.count).step_by(SERIES_BLOCKS) {
                let numbers = first..blocks.count.min(first + SERIES_BLOCKS);
                let spans = series_blocks(&series, blocks, numbers.clone())?;
                let summaries = engine.scan(&blocks.scan, &spans, self.floor)?;
                auditor.check_spans(&blocks.scan, &spans, &summaries, self.floor)?;
                for (block, summary) in numbers.zip(&summaries) {
                    found.add(0, (blocks, block), summary, time.clone());
                }
            }
        }
        Ok(found.finish(time, |_| 0))
    }
}

/// The result of the trial that found `summaries` in `block` at `dms`.
fn result_of_block(
    filterbank: &PulseFilterbank,
    block: &Block,
    dms: &[f64],
    summaries: &[Summary],
) -> TrialResult {
    let (blocks, sweep) = (block.blocks, filterbank.sweep());
    let mut found = Found::default();
    for (index, (summary, dm)) in summaries.iter().zip(dms).enumerate() {
        let seen = -(dm * sweep) as i64..block.nsamples as i64;
        found.add(index, (blocks, block.number), summary, seen);
    }
    let edge = |number: usize| blocks.start(number) * blocks.factor as i64;
    let pivot = filterbank.pivot();
    found.finish(edge(block.number)..edge(block.number + 1), |index| {
        (dms[index] * pivot) as i64
    })
}
