//! The stages of the search on a device.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{Conditioning, Resampling, SeriesPlan};
use pulsefold_core::samples::ChannelSource;
use pulsefold_opencl::{Buffer, Fault};
use rayon::prelude::*;

use super::condition::Conditioner;
use super::dedisperse::{self, DmGroup};
use super::device::Device;
use super::passes;
use super::queue::CheckedQueue;
use super::scores::{ChunkKey, Columns, Scorer};
use crate::audit::{self, Auditor, Evidence};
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
    scorer: Scorer,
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
    ) -> Result<OpenCl<'a>, Fault> {
        Ok(OpenCl {
            device,
            queue: CheckedQueue::new(device, pause)?,
            conditioner: Conditioner::default(),
            scorer: Scorer::default(),
            auditor: audited.then(|| Auditor::new(&device.audits, pause)),
            uploaded: None,
            stopwatch: Stopwatch::default(),
        })
    }
}

impl Engine for OpenCl<'_> {
    fn timings(&mut self) -> Result<Timings> {
        self.queue.raw.finish()?;
        let device = self.queue.raw.timings().stages.iter();
        let device = device.map(|(stage, seconds)| ((*stage).to_owned(), *seconds));
        Ok(device.chain(self.stopwatch.0.iter().cloned()).collect())
    }
}

impl Dedisperse for OpenCl<'_> {
    type DmGroup = DmGroup;

    fn dm_group_capacity(&self, filterbank: &Filterbank) -> usize {
        (self.device.dm_group_words / filterbank.series_len).max(1)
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
        let transforms = plan.ranges.iter().map(|range| passes::largest(range));
        let longest = transforms.fold(plan.shape.nsamples, usize::max);
        let fits = (self.device.work_words / 8).min(BATCH_SAMPLES) / longest;
        if matches!(plan.conditioning, Conditioning::Median(_, Some(_))) {
            1
        } else {
            fits.clamp(1, 64)
        }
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
            self.scorer.adopt(queue, plan)?;
            self.uploaded = Some(plan.clone());
        }
        self.conditioner.make_room(device, plan, members)?;
        if let Samples::Stored(read) = samples {
            let mut outcome = Ok(());
            let (series, len) = (self.conditioner.series(), plan.shape.nsamples);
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
        let source = match samples {
            Samples::Stored(_) => None,
            Samples::Dedispersed(group, index) => Some((&group.series, index * group.len)),
        };
        self.conditioner.condition(queue, plan, members, source)?;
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
    fn normalise(&mut self, resampling: Resampling) -> Result<impl Fold> {
        self.running_sums(resampling)
    }
}

impl<'a> Conditioned<'_, 'a> {
    /// `normalise`, with the type of its outcome named.
    pub fn running_sums(&mut self, resampling: Resampling) -> Result<RunningSums<'_, 'a>> {
        let (engine, plan, members) = (&mut *self.engine, self.plan, self.members);
        if let Some(auditor) = &mut engine.auditor {
            engine
                .stopwatch
                .time("audit (host)", || auditor.begin_trials(resampling));
        }
        let _turn = engine.device.turn();
        let queue = &mut engine.queue;
        engine
            .conditioner
            .normalise(queue, plan.searched().nsamples, members, resampling)?;
        queue.end_turn()?;
        Ok(RunningSums {
            engine,
            plan,
            members,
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
        self.engine.device.work_words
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
        let summaries = columns.summarise(queue, rows.start, plan.floor(), plan.cell)?;
        let mut scored = Scored {
            queue,
            columns,
            sums,
            len: plan.shape.nsamples,
        };
        if let Some(auditor) = &mut engine.auditor {
            let chunk = audit::Chunk {
                range,
                plan,
                rows,
                summaries: &summaries,
            };
            engine
                .stopwatch
                .time("audit (host)", || auditor.check(chunk, &mut scored))?;
        }
        Ok((summaries, scored))
    }

    fn audited(&self) -> Audited {
        self.engine
            .auditor
            .as_ref()
            .map_or(Audited::Nobody, Auditor::audited)
    }
}

/// The scores of a chunk on the device, and the running sums of `len` words that they came from.
struct Scored<'e, 'a> {
    queue: &'e mut CheckedQueue<'a>,
    columns: Columns<'e>,
    sums: &'e Buffer,
    len: usize,
}

impl Scores for Scored<'_, '_> {
    fn quartiles(&mut self, columns: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>> {
        let _turn = self.queue.device.turn();
        Ok(self.columns.quartiles(self.queue, columns, len, count)?)
    }

    fn read_back(&mut self) -> Result<Vec<i32>> {
        let _turn = self.queue.device.turn();
        Ok(self.columns.all(self.queue)?)
    }
}

/// The audit happens within `score`, which already has the turn on the device.
impl Evidence for Scored<'_, '_> {
    fn running_sum(&mut self, member: usize) -> Result<Vec<i32>, Fault> {
        self.queue
            .fetch(self.sums, member * self.len..(member + 1) * self.len)
    }

    fn row(&mut self, member: usize, index: usize) -> Result<Vec<i32>, Fault> {
        self.columns.row(self.queue, member, index)
    }
}
