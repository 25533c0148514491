//! The OpenCL engine. A trial stays on the device from its samples to its peaks.

mod audit;
mod condition;
mod dedisperse;
mod device;
mod layout;
mod link;
mod passes;
mod scores;
mod setup;
mod table;
mod tune;
mod variant;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::Timings;
use super::interface::{Audit, Engine, Quartiles, Samples, Stopwatch, Summary};
use audit::Auditor;
use condition::Conditioner;
use device::Device;
use link::Link;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{Resampling, SeriesPlan};
use pulsefold_core::samples::ChannelSource;
use pulsefold_opencl::{Buffer, Fault};
use scores::Scorer;

pub use setup::{Overrides, Session, run};
pub use variant::Variant;

/// Samples in a gang of short series.
const GANG_SAMPLES: usize = 1 << 22;

/// One lane on a device: a queue, and buffers for one gang of trials.
pub struct OpenCl<'a> {
    device: &'a Device,
    link: Link<'a>,
    conditioner: Conditioner,
    scorer: Scorer,
    auditor: Option<Auditor<'a>>,
    plan: Option<Arc<SeriesPlan>>,
    members: usize,
    /// The host's own time.
    stopwatch: Stopwatch,
}

/// Dedispersed series, one after the other.
pub struct Batch {
    series: Buffer,
    len: usize,
}

impl Batch {
    fn fetch(&self, link: &mut Link, index: usize) -> Result<Vec<i32>, Fault> {
        link.fetch(&self.series, index * self.len..(index + 1) * self.len)
    }
}

impl OpenCl<'_> {
    fn plan(&self) -> Arc<SeriesPlan> {
        self.plan.clone().expect("a series is loaded first")
    }
}

impl Engine for OpenCl<'_> {
    type Batch = Batch;

    fn batch_capacity(&self, bank: &Filterbank) -> usize {
        (self.device.batch_words / bank.series_len).max(1)
    }

    fn dedisperse(
        &mut self,
        bank: &Filterbank,
        channels: &dyn ChannelSource,
        dms: &[f64],
    ) -> Result<Batch> {
        let _turn = self.device.turn();
        let batch = dedisperse::batch(&mut self.link, &mut self.stopwatch, bank, channels, dms)?;
        dedisperse::spot_check(&mut self.link, &batch, bank, channels, dms)?;
        Ok(batch)
    }

    fn series(&mut self, batch: &Batch, index: usize) -> Result<Vec<i32>> {
        Ok(batch.fetch(&mut self.link, index)?)
    }

    /// Short series would leave the device waiting for the host between small launches.
    fn gang_capacity(&self, plan: &SeriesPlan) -> usize {
        let longest = plan
            .ranges
            .iter()
            .map(|range| passes::largest(range))
            .fold(plan.shape.nsamples, usize::max);
        let fits = (self.device.work_words / 8).min(GANG_SAMPLES) / longest;
        if plan.notch.is_some() {
            1
        } else {
            fits.clamp(1, 64)
        }
    }

    fn load(
        &mut self,
        plan: &Arc<SeriesPlan>,
        members: usize,
        samples: Samples<Batch>,
    ) -> Result<()> {
        if !self
            .plan
            .as_ref()
            .is_some_and(|held| Arc::ptr_eq(held, plan))
        {
            self.conditioner.adopt(&mut self.link, plan)?;
            self.scorer.adopt(&mut self.link, plan)?;
            self.plan = Some(plan.clone());
        }
        self.members = members;
        self.conditioner.make_room(self.device, plan, members)?;
        if let Samples::Stored(read) = samples {
            let mut outcome = Ok(());
            let (series, len) = (self.conditioner.series(), plan.shape.nsamples);
            self.link.write(series, members * len, |words| {
                let all = bytemuck::cast_slice_mut(words)
                    .par_chunks_mut(len)
                    .enumerate();
                outcome = self.stopwatch.time("read (host)", || {
                    self.device
                        .threads
                        .install(|| all.try_for_each(|(member, out)| read(member, out)))
                });
            })?;
            outcome?;
        }
        let _turn = self.device.turn();
        if let Some(auditor) = &mut self.auditor {
            self.stopwatch.time("audit (host)", || {
                auditor.load(&mut self.link, plan, members, &samples)
            })?;
        }
        let source = match samples {
            Samples::Stored(_) => None,
            Samples::Dedispersed(batch, index) => Some((&batch.series, index * batch.len)),
        };
        self.conditioner
            .clean(&mut self.link, plan, members, source)?;
        Ok(self.link.end_turn()?)
    }

    fn accumulate(&mut self, resampling: Resampling) -> Result<()> {
        if let Some(auditor) = &mut self.auditor {
            self.stopwatch
                .time("audit (host)", || auditor.accumulate(resampling))?;
        }
        let _turn = self.device.turn();
        let len = self.plan().shape.nsamples;
        self.conditioner
            .accumulate(&mut self.link, len, self.members, resampling)?;
        Ok(self.link.end_turn()?)
    }

    fn score_capacity(&self) -> usize {
        self.device.score_words
    }

    fn score(&mut self, range: usize, rows: Range<usize>) -> Result<Vec<Summary>> {
        let _turn = self.device.turn();
        let (plan, sum) = (self.plan(), self.conditioner.sum());
        let summaries = self.scorer.score(
            &mut self.link,
            &plan,
            (range, rows.clone(), self.members),
            sum,
        )?;
        if let Some(auditor) = &mut self.auditor {
            let unit = audit::Unit {
                range,
                plan: &plan.ranges[range],
                rows,
                summaries: &summaries,
                scorer: &self.scorer,
                sum,
            };
            self.stopwatch
                .time("audit (host)", || auditor.check(&mut self.link, unit))?;
        }
        Ok(summaries)
    }

    fn quartiles(&mut self, columns: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>> {
        let _turn = self.device.turn();
        Ok(self.scorer.quartiles(&mut self.link, columns, len, count)?)
    }

    fn scores(&mut self) -> Result<Vec<i32>> {
        let _turn = self.device.turn();
        Ok(self.scorer.all(&mut self.link)?)
    }

    fn audit(&self) -> Audit {
        self.auditor.as_ref().map_or(Audit::Skipped, Auditor::audit)
    }

    fn timings(&mut self) -> Result<Timings> {
        self.link.queue.finish()?;
        let device = self.link.queue.timings().stages.iter();
        let device = device.map(|(stage, seconds)| ((*stage).to_owned(), *seconds));
        Ok(device.chain(self.stopwatch.0.iter().cloned()).collect())
    }
}
