//! The stages of the search on a device.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{Conditioning, Resampling, SeriesPlan};
use pulsefold_core::samples::ChannelSource;
use pulsefold_opencl::{Buffer, Fault};
use rayon::prelude::*;

use super::condition::Conditioner;
use super::dedisperse::{self, DmGroup};
use super::demands::largest_transform;
use super::device::Device;
use super::padded::{self, Screener};
use super::queue::CheckedQueue;
use super::scores::{ChunkKey, Columns, Scorer};
use crate::audit::{self, Auditor, Evidence, ScoreEvidence};
use crate::lock::lock;
use crate::screened::Screened;
use crate::stages::{
    Audited, Condition, Dedisperse, Engine, Fold, Normalise, Quartiles, Samples, Scores, Summary,
};
use crate::timings::{Stopwatch, Timings};

/// The most samples in a batch of short series.
const BATCH_SAMPLES: usize = 1 << 22;

/// One engine on a device: a queue, and buffers for one batch.
pub struct OpenCl<'a> {
    device: &'a Device,
    queue: CheckedQueue<'a>,
    conditioner: Conditioner,
    /// What folds in science 1, and in science 2.
    scorer: Scorer,
    screener: Screener,
    auditor: Option<Auditor<'a>>,
    /// The plan whose tables are on the device.
    uploaded: Option<Arc<SeriesPlan>>,
    /// The host's own time. The queue keeps the device's.
    stopwatch: Stopwatch,
}

impl<'a> OpenCl<'a> {
    /// An engine that calls `pause` between launches. Only tests and timings are not `audited`.
    pub fn new(
        device: &'a Device,
        audited: bool,
        pause: &'a (dyn Fn() + Sync),
    ) -> Result<OpenCl<'a>> {
        Ok(OpenCl {
            device,
            queue: CheckedQueue::new(device, pause)?,
            conditioner: Conditioner::default(),
            scorer: Scorer::default(),
            screener: Screener::default(),
            auditor: audited
                .then(|| Auditor::new(&device.audits, pause))
                .transpose()?,
            uploaded: None,
            stopwatch: Stopwatch::default(),
        })
    }
}

impl Engine for OpenCl<'_> {
    fn timings(&mut self) -> Result<Timings> {
        self.queue.timings(&self.stopwatch)
    }
}

impl Dedisperse for OpenCl<'_> {
    type DmGroup = DmGroup;

    fn dm_group_capacity(&self, len: usize) -> usize {
        // An even number leaves no trial of science 2 without a partner.
        (self.device.dm_group_words / len / 2 * 2).max(1)
    }

    fn dedisperse(
        &mut self,
        filterbank: &Filterbank,
        channels: &dyn ChannelSource,
        dms: &[f64],
    ) -> Result<DmGroup> {
        let _turn = self.device.turn();
        let queue = &mut self.queue;
        let group = dedisperse::dm_group(queue, &mut self.stopwatch, filterbank, channels, dms)?;
        // This read-back also waits until the group is complete, as other queues need.
        audit::check_dm_group(filterbank, channels, dms, |index, part| {
            group.fetch(queue, index, part)
        })?;
        Ok(group)
    }

    fn read_back(&mut self, group: &DmGroup, index: usize) -> Result<Vec<i32>> {
        Ok(group.fetch(&mut self.queue, index, 0..group.len)?)
    }
}

impl<'a> Condition for OpenCl<'a> {
    type Series<'e>
        = Conditioned<'e, 'a>
    where
        Self: 'e;

    /// One short series at a time would leave the device waiting for the host between small
    /// launches. The zapping kernels take only one, however.
    fn batch_capacity(&self, plan: &SeriesPlan) -> usize {
        let transforms = plan.ranges.iter().map(|range| largest_transform(range));
        let longest = transforms.fold(plan.searched().nsamples, usize::max);
        let fits = |samples: usize| (self.device.work_words / 8).min(samples) / longest;
        match plan.conditioning {
            Conditioning::Median(_, Some(_)) => 1,
            Conditioning::Median(..) => fits(BATCH_SAMPLES).clamp(1, 64),
            Conditioning::Whitening(_) if self.device.work_words < plan.shape.nsamples => 1,
            Conditioning::Whitening(_) => fits(2 * BATCH_SAMPLES).clamp(2, 64) / 2 * 2,
        }
    }

    fn folded_together(&self, science: Science) -> usize {
        Conditioner::folded_together(science)
    }

    fn condition<'e>(
        &'e mut self,
        plan: &'e Arc<SeriesPlan>,
        members: usize,
        samples: Samples<DmGroup>,
    ) -> Result<Conditioned<'e, 'a>> {
        let (device, queue) = (self.device, &mut self.queue);
        if !self
            .uploaded
            .as_ref()
            .is_some_and(|held| Arc::ptr_eq(held, plan))
        {
            self.conditioner.adopt(queue, plan)?;
            match plan.science() {
                Science::One => self.scorer.adopt(queue, plan)?,
                Science::Two => self.screener.adopt(queue, plan)?,
            }
            self.uploaded = Some(plan.clone());
        }
        self.conditioner
            .make_room(device, plan, members, &samples)?;
        if let Samples::Stored(read) | Samples::Reduced(read) | Samples::Conditioned(read) = samples
        {
            // Engines that read side by side would all finish together, and then all wait together.
            let _alone = matches!(samples, Samples::Reduced(_)).then(|| lock(&device.reading));
            let mut outcome = Ok(());
            let (series, len) = (self.conditioner.series(), samples.len(plan));
            queue.write(series, members * len, |words| {
                let all = bytemuck::cast_slice_mut(words)
                    .par_chunks_mut(len)
                    .enumerate();
                let read_all = || all.try_for_each(|(member, out)| read(member, out));
                outcome = self
                    .stopwatch
                    .time("read (host)", || device.threads.install(read_all));
            })?;
            outcome?;
        }
        let _turn = device.turn();
        if let Some(auditor) = &mut self.auditor {
            let read_back = |group: &DmGroup, index| group.fetch(queue, index, 0..group.len);
            self.stopwatch.time("audit (host)", || {
                auditor.begin_batch(plan, members, &samples, read_back)
            })?;
        }
        if !matches!(samples, Samples::Conditioned(_)) {
            self.conditioner.condition(queue, plan, members, &samples)?;
        }
        queue.end_turn()?;
        Ok(Conditioned {
            engine: self,
            plan,
            members,
        })
    }
}

/// A batch of conditioned series, which lie in the conditioner's `series`.
pub struct Conditioned<'e, 'a> {
    engine: &'e mut OpenCl<'a>,
    plan: &'e SeriesPlan,
    members: usize,
}

impl Normalise for Conditioned<'_, '_> {
    fn normalise(&mut self, resamplings: &[Resampling]) -> Result<impl Fold> {
        self.running_sums(resamplings)
    }
}

impl<'a> Conditioned<'_, 'a> {
    /// `normalise`, with the type of its outcome named.
    pub fn running_sums(&mut self, resamplings: &[Resampling]) -> Result<RunningSums<'_, 'a>> {
        let (engine, plan, members) = (&mut *self.engine, self.plan, self.members);
        if let Some(auditor) = &mut engine.auditor {
            engine
                .stopwatch
                .time("audit (host)", || auditor.begin_trials(resamplings));
        }
        let _turn = engine.device.turn();
        let queue = &mut engine.queue;
        (engine.conditioner).normalise(queue, plan.searched().nsamples, members, resamplings)?;
        queue.end_turn()?;
        Ok(RunningSums {
            engine,
            plan,
            members: members * resamplings.len(),
        })
    }
}

/// The running sums of a batch, which lie in the conditioner's `sum`.
pub struct RunningSums<'e, 'a> {
    engine: &'e mut OpenCl<'a>,
    plan: &'e SeriesPlan,
    members: usize,
}

impl RunningSums<'_, '_> {
    /// The time of all the engine's stages together, once the device has finished its work.
    pub fn seconds_so_far(&mut self) -> Result<f64> {
        Ok(self
            .engine
            .timings()?
            .iter()
            .map(|(_, seconds)| seconds)
            .sum())
    }
}

impl Fold for RunningSums<'_, '_> {
    fn score_capacity(&self) -> usize {
        match self.plan.science() {
            Science::One => self.engine.device.work_words,
            // The plain kernels keep up to this many words for a bundle of one member.
            Science::Two => self.engine.device.work_words / 16,
        }
    }

    fn score(&mut self, range: usize, rows: Range<usize>) -> Result<(Vec<Summary>, impl Scores)> {
        let (engine, plan) = (&mut *self.engine, &self.plan.ranges[range]);
        let _turn = engine.device.turn();
        let (queue, sums) = (&mut engine.queue, engine.conditioner.sum());
        let key = ChunkKey {
            range,
            rows: rows.clone(),
            members: self.members,
        };
        let columns = engine.scorer.score(queue, self.plan, &key, sums)?;
        let summaries = columns.summarise(queue, rows.start, plan.floor())?;
        let len = plan.shape.nsamples;
        let mut scored = Scored {
            sums: SumsOnDevice { queue, sums, len },
            columns,
        };
        if let Some(auditor) = &mut engine.auditor {
            let chunk = audit::Chunk {
                range,
                plan,
                parts: rows,
            };
            (engine.stopwatch).time("audit (host)", || {
                auditor.check_scores(chunk, &summaries, &mut scored)
            })?;
        }
        Ok((summaries, scored))
    }

    fn screen(&mut self, range: usize, transforms: Range<usize>) -> Result<Vec<Vec<Screened>>> {
        let (engine, plan) = (&mut *self.engine, &self.plan.ranges[range]);
        let _turn = engine.device.turn();
        let (queue, sums, len) = (
            &mut engine.queue,
            engine.conditioner.sum(),
            plan.shape.nsamples,
        );
        let key = padded::ChunkKey {
            range,
            transforms: transforms.clone(),
            members: self.members,
        };
        let found = engine.screener.screen(queue, plan, &key, sums)?;
        if let Some(auditor) = &mut engine.auditor {
            let chunk = audit::Chunk {
                range,
                plan,
                parts: transforms,
            };
            let sums = &mut SumsOnDevice { queue, sums, len };
            (engine.stopwatch).time("audit (host)", || {
                auditor.check_screened(chunk, &found, sums)
            })?;
        }
        Ok(found)
    }

    fn wide_profiles(
        &mut self,
        member: usize,
        range: usize,
        rows: Range<usize>,
    ) -> Result<Vec<i32>> {
        let (engine, plan) = (&mut *self.engine, &self.plan.ranges[range]);
        let _turn = engine.device.turn();
        let sum = (engine.conditioner.sum(), member);
        let profiles = padded::wide_profiles(&mut engine.queue, plan, sum, rows.clone())?;
        if let Some(auditor) = &mut engine.auditor {
            (engine.stopwatch).time("audit (host)", || {
                auditor.check_profiles(plan, member, rows, &profiles)
            })?;
        }
        Ok(profiles)
    }

    fn audited(&self) -> Audited {
        self.engine
            .auditor
            .as_ref()
            .map_or(Audited::Nobody, Auditor::audited)
    }
}

/// The running sums of a batch, of `len` words each. An audit fetches them within a stage, which
/// already has the turn on the device.
struct SumsOnDevice<'e, 'a> {
    queue: &'e mut CheckedQueue<'a>,
    sums: &'e Buffer,
    len: usize,
}

impl Evidence for SumsOnDevice<'_, '_> {
    fn running_sum(&mut self, member: usize) -> Result<Vec<i32>, Fault> {
        self.queue
            .fetch(self.sums, member * self.len..(member + 1) * self.len)
    }
}

/// The scores of a chunk on the device, and the running sums that they came from.
struct Scored<'e, 'a> {
    sums: SumsOnDevice<'e, 'a>,
    columns: Columns<'e>,
}

impl Scores for Scored<'_, '_> {
    fn quartiles(&mut self, columns: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>> {
        let _turn = self.sums.queue.device.turn();
        Ok(self
            .columns
            .quartiles(self.sums.queue, columns, len, count)?)
    }

    fn read_back(&mut self) -> Result<Vec<i32>> {
        let _turn = self.sums.queue.device.turn();
        Ok(self.columns.all(self.sums.queue)?)
    }
}

impl Evidence for Scored<'_, '_> {
    fn running_sum(&mut self, member: usize) -> Result<Vec<i32>, Fault> {
        self.sums.running_sum(member)
    }
}

impl ScoreEvidence for Scored<'_, '_> {
    fn row(&mut self, member: usize, index: usize) -> Result<Vec<i32>, Fault> {
        self.columns.row(self.sums.queue, member, index)
    }
}
