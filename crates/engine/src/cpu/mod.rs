//! The CPU engine: threads over transforms, and vector instructions chosen at run time.

mod condition;
mod dedisperse;
mod downsample;
mod fold;
mod isa;
mod notch;
mod quartiles;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::Timings;
use super::interface::{Engine, Quartiles, Samples, Stopwatch, Summary};
use crate::pages::room;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{Resampling, ScoredRange, SeriesPlan};
use pulsefold_core::samples::ChannelSource;

pub use isa::Isa;

/// What every loop of this engine needs.
#[derive(Clone, Copy)]
struct Context<'a> {
    isa: Isa,
    /// Blocks while the run is suspended.
    pause: &'a (dyn Fn() + Sync),
}

pub struct Cpu<'a> {
    context: Context<'a>,
    threads: Threads,
    plan: Option<Arc<SeriesPlan>>,
    series: Vec<i32>,
    sum: Vec<i32>,
    stages: Vec<i32>,
    /// Widths by `rows` trial periods, then what is left of larger units.
    scores: Vec<i32>,
    rows: usize,
    widths: usize,
}

/// Runs and times steps in a pool, or in the caller's.
struct Threads {
    pool: Option<Arc<ThreadPool>>,
    stopwatch: Stopwatch,
}

impl Threads {
    fn step<T: Send>(&mut self, stage: &str, work: impl FnOnce() -> T + Send) -> T {
        self.stopwatch.time(stage, || match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        })
    }
}

impl<'a> Cpu<'a> {
    pub fn new(isa: Isa, pool: Option<Arc<ThreadPool>>, pause: &'a (dyn Fn() + Sync)) -> Cpu<'a> {
        Cpu {
            context: Context { isa, pause },
            threads: Threads {
                pool,
                stopwatch: Stopwatch::default(),
            },
            plan: None,
            series: Vec::new(),
            sum: Vec::new(),
            stages: Vec::new(),
            scores: Vec::new(),
            rows: 0,
            widths: 0,
        }
    }

    /// What `accumulate` left.
    pub fn into_running_sum(self) -> Vec<i32> {
        self.sum
    }

    /// The loaded series, with zero mean and unit variance.
    pub fn into_normalised(self) -> Vec<f32> {
        condition::normalised(self.context, self.series)
    }

    /// Folds and scores the transforms `run`, whose stages fit in memory together.
    fn score_run(
        &mut self,
        plan: &ScoredRange,
        rows: &Range<usize>,
        run: Range<usize>,
        summary: &mut Summary,
    ) {
        let context = self.context;
        let numbers = plan.stages_of(&run);
        let stages = self.threads.step("downsample", || {
            downsample::stages(
                context,
                &self.sum,
                &plan.stages[numbers.clone()],
                &mut self.stages,
            )
        });
        let skipped = plan.transforms[run.start]
            .first_row
            .saturating_sub(rows.start);
        let columns = self.scores.chunks_mut(self.rows).take(self.widths);
        let mut columns: Vec<&mut [i32]> = columns.map(|column| &mut column[skipped..]).collect();
        let tasks: Vec<fold::Task> = run
            .map(|index| {
                let transform = &plan.transforms[index];
                let wanted = transform.rows_within(rows);
                let mut scores = Vec::with_capacity(columns.len());
                for column in &mut columns {
                    scores.extend(column.split_off_mut(..wanted.len()));
                }
                fold::Task {
                    samples: &stages[transform.stage - numbers.start]
                        [..transform.rows * transform.bins],
                    bins: transform.bins,
                    widths: &plan.widths,
                    factors: plan.factors_of(index),
                    first_row: transform.first_row,
                    floor: plan.floor(),
                    scores,
                    wanted,
                }
            })
            .collect();
        let found: Vec<_> = self.threads.step("fold and boxcars", || {
            tasks
                .into_par_iter()
                .with_max_len(1)
                .map(|task| fold::run(context, task))
                .collect()
        });
        for (digest, points) in found {
            summary.digest = summary.digest.wrapping_add(digest);
            for (width, point) in points {
                summary.points[width].push(point);
            }
        }
    }
}

impl Engine for Cpu<'_> {
    type Batch = Vec<Vec<i32>>;

    fn batch_capacity(&self, bank: &Filterbank) -> usize {
        crate::memory::host_dm_batch(bank)
    }

    fn dedisperse(
        &mut self,
        bank: &Filterbank,
        channels: &dyn ChannelSource,
        dms: &[f64],
    ) -> Result<Self::Batch> {
        self.threads.step("dedisperse", || {
            dedisperse::batch(self.context, bank, channels, dms)
        })
    }

    fn series(&mut self, batch: &Self::Batch, index: usize) -> Result<Vec<i32>> {
        Ok(batch[index].clone())
    }

    fn load(
        &mut self,
        plan: &Arc<SeriesPlan>,
        _: usize,
        samples: Samples<Self::Batch>,
    ) -> Result<()> {
        let len = plan.shape.nsamples;
        room(&mut self.series, len);
        self.series.truncate(len);
        let series = &mut self.series[..];
        match samples {
            Samples::Stored(read) => self.threads.step("read", || read(0, series))?,
            Samples::Dedispersed(batch, index) => series.copy_from_slice(&batch[index]),
        }
        self.threads.step("condition", || {
            condition::remove_baseline(self.context, series, plan.baseline)
        });
        if let Some(filter) = &plan.notch {
            self.threads
                .step("zap", || notch::remove_hum(self.context, series, filter));
        }
        self.plan = Some(plan.clone());
        Ok(())
    }

    fn accumulate(&mut self, resampling: Resampling) -> Result<()> {
        let edges = self.series.len() + 1;
        room(&mut self.sum, edges);
        self.sum.truncate(edges);
        self.threads.step("condition", || {
            condition::running_sum(self.context, &self.series, resampling, &mut self.sum);
        });
        Ok(())
    }

    fn score_capacity(&self) -> usize {
        crate::memory::HOST_SCORES
    }

    fn score(&mut self, range: usize, rows: Range<usize>) -> Result<Vec<Summary>> {
        let plan = self.plan.clone().expect("a series is loaded first");
        let plan = &plan.ranges[range];
        (self.rows, self.widths) = (rows.len(), plan.widths.len());
        room(&mut self.scores, self.rows * self.widths);
        let mut summary = Summary {
            digest: 0,
            points: vec![Vec::new(); self.widths],
        };
        for run in plan.stage_runs(plan.transforms_of(&rows), crate::memory::HOST_STAGE_SAMPLES) {
            self.score_run(plan, &rows, run, &mut summary);
        }
        Ok(vec![summary])
    }

    fn quartiles(&mut self, widths: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>> {
        let segment = |index: usize| {
            &self.scores[widths[index / count] * self.rows + index % count * len..][..len]
        };
        Ok(self.threads.step("peaks", || {
            let all = (0..widths.len() * count).into_par_iter();
            all.map(|index| quartiles::find(self.context, segment(index)))
                .collect()
        }))
    }

    fn scores(&mut self) -> Result<Vec<i32>> {
        Ok(self.scores[..self.rows * self.widths].to_vec())
    }

    fn timings(&mut self) -> Result<Timings> {
        Ok(self.threads.stopwatch.0.clone())
    }
}
