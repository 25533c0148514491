//! The stages of the search on the CPU, and the buffers that they reuse.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{
    Conditioning, Filter, Level, Lines, Resampling, ScoredRange, SeriesPlan, Whitening,
};
use pulsefold_core::samples::ChannelSource;
use pulsefold_support::pages::room;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::context::Context;
use super::isa::Isa;
use super::whiten::Whitener;
use super::{condition, dedisperse, downsample, fold, notch, padded, quartiles};
use crate::memory;
use crate::screened::Screened;
use crate::stages::{
    Condition, Dedisperse, Engine, Fold, Normalise, Quartiles, Samples, Scores, Summary,
};
use crate::timings::{Stopwatch, Timings};

/// The CPU engine. Its batches have one member.
pub struct Cpu<'a> {
    context: Context<'a>,
    threads: Threads,
    /// A stored series before it is whitened.
    stored: Vec<i32>,
    whitener: Whitener,
    series: Vec<i32>,
    sum: Vec<i32>,
    /// The downsampled series of science 1, and those of science 2.
    downsampled: Vec<i32>,
    quantised: Vec<i16>,
    /// Starts with the columns of the latest chunk. It keeps the length of the largest chunk.
    scores: Vec<i32>,
}

/// Runs the parallel part of each stage, and times it.
struct Threads {
    /// `None` stands for the current rayon pool.
    pool: Option<Arc<ThreadPool>>,
    stopwatch: Stopwatch,
}

impl Threads {
    fn run<T: Send>(&mut self, stage: &str, work: impl FnOnce() -> T + Send) -> T {
        self.stopwatch.time(stage, || match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        })
    }
}

impl<'a> Cpu<'a> {
    /// An engine that computes on `pool`, or without one on the current rayon pool. It calls
    /// `pause` every few milliseconds.
    pub fn new(isa: Isa, pool: Option<Arc<ThreadPool>>, pause: &'a (dyn Fn() + Sync)) -> Cpu<'a> {
        Cpu {
            context: Context { isa, pause },
            threads: Threads {
                pool,
                stopwatch: Stopwatch::default(),
            },
            stored: Vec::new(),
            whitener: Whitener::default(),
            series: Vec::new(),
            sum: Vec::new(),
            downsampled: Vec::new(),
            quantised: Vec::new(),
            scores: Vec::new(),
        }
    }

    /// The running sum that `normalise` would make of the conditioned `series`, as a value.
    pub fn running_sum(&mut self, series: &[i32], resampling: Resampling) -> Vec<i32> {
        let mut sum = Vec::new();
        let edges = room(&mut sum, series.len() + 1);
        self.threads.run("condition", || {
            condition::running_sum(self.context, series, resampling, edges)
        });
        sum
    }

    /// Makes `sum` the running sum of `series`.
    fn take_sum(&mut self, resampling: Resampling) {
        let edges = self.series.len() + 1;
        room(&mut self.sum, edges);
        self.sum.truncate(edges);
        self.threads.run("condition", || {
            condition::running_sum(self.context, &self.series, resampling, &mut self.sum)
        });
    }

    /// What `work` makes of each of the `transforms` of science 2 and its series, in order.
    fn each_transform<T: Send>(
        &mut self,
        plan: &ScoredRange,
        transforms: Range<usize>,
        work: impl Fn(usize, padded::Quantised) -> T + Sync,
    ) -> Vec<T> {
        let mut all = Vec::new();
        for run in plan.runs_within(transforms, 2 * memory::HOST_STAGE_SAMPLES) {
            let numbers = plan.downsamplings_of(&run);
            let series = self.threads.run("downsample", || {
                padded::quantise(
                    self.context,
                    &self.sum,
                    plan,
                    numbers.clone(),
                    &mut self.quantised,
                )
            });
            let one = |index: usize| {
                work(
                    index,
                    series[plan.transforms[index].downsampling - numbers.start],
                )
            };
            let each = run.into_par_iter().with_max_len(1).map(one);
            self.threads
                .run("fold and boxcars", || all.par_extend(each));
        }
        all
    }

    /// `stored` whitened, at zero mean and unit variance. With it come the levels of its spectrum,
    /// and the filter that they called for.
    pub fn whitened(
        &mut self,
        plan: &Whitening,
        lines: Lines,
        stored: &[i32],
    ) -> (Vec<f32>, Vec<Level>, Filter) {
        let (context, mut series) = (self.context, Vec::new());
        room(&mut series, plan.reduction.shape.nsamples);
        self.threads.run("whiten", || {
            let filter =
                (self.whitener).whiten(context, plan, lines, (stored, plan.reduction), &mut series);
            let levels = std::mem::take(&mut self.whitener.levels);
            (condition::normalised(context, series), levels, filter)
        })
    }
}

impl Engine for Cpu<'_> {
    fn timings(&mut self) -> Result<Timings> {
        Ok(self.threads.stopwatch.0.clone())
    }
}

impl Dedisperse for Cpu<'_> {
    type DmGroup = Vec<Vec<i32>>;

    fn dm_group_capacity(&self, len: usize) -> usize {
        memory::host_dm_batch(len)
    }

    fn dedisperse(
        &mut self,
        filterbank: &Filterbank,
        channels: &dyn ChannelSource,
        dms: &[f64],
    ) -> Result<Self::DmGroup> {
        self.threads.run("dedisperse", || {
            dedisperse::dm_group(self.context, filterbank, channels, dms)
        })
    }

    fn read_back(&mut self, group: &Self::DmGroup, index: usize) -> Result<Vec<i32>> {
        Ok(group[index].clone())
    }
}

impl<'a> Condition for Cpu<'a> {
    type Series<'e>
        = Conditioned<'e, 'a>
    where
        Self: 'e;

    fn condition<'e>(
        &'e mut self,
        plan: &'e Arc<SeriesPlan>,
        _: usize,
        samples: Samples<Self::DmGroup>,
    ) -> Result<Conditioned<'e, 'a>> {
        let (context, len) = (self.context, plan.searched().nsamples);
        room(&mut self.series, len);
        self.series.truncate(len);
        let (series, threads) = (&mut self.series[..], &mut self.threads);
        if let Samples::Conditioned(read) = samples {
            threads.run("read", || read(0, series))?;
            return Ok(Conditioned { cpu: self, plan });
        }
        match &plan.conditioning {
            Conditioning::Median(baseline, notch) => {
                match samples {
                    Samples::Stored(read) | Samples::Reduced(read) | Samples::Conditioned(read) => {
                        threads.run("read", || read(0, series))?
                    }
                    Samples::Dedispersed(group, index) => series.copy_from_slice(&group[index]),
                }
                threads.run("condition", || {
                    condition::remove_baseline(context, series, *baseline)
                });
                if let Some(filter) = notch {
                    threads.run("zap", || notch::zap(context, series, filter));
                }
            }
            Conditioning::Whitening(whitening) => {
                let stored = match samples {
                    Samples::Stored(read) | Samples::Reduced(read) | Samples::Conditioned(read) => {
                        let stored = room(&mut self.stored, samples.len(plan));
                        threads.run("read", || read(0, stored))?;
                        &*stored
                    }
                    Samples::Dedispersed(group, index) => &group[index],
                };
                let stored = (stored, samples.reduction(whitening));
                threads.run("whiten", || {
                    (self.whitener).whiten(context, whitening, Lines::Capped, stored, series)
                });
            }
        }
        Ok(Conditioned { cpu: self, plan })
    }
}

/// A conditioned series, which lies in the engine's `series`.
pub struct Conditioned<'e, 'a> {
    cpu: &'e mut Cpu<'a>,
    plan: &'e SeriesPlan,
}

impl Conditioned<'_, '_> {
    /// Every score of range number `range` in science 2, a row at a time.
    pub fn every_score(self, resampling: Resampling, range: usize) -> Vec<i32> {
        let (context, plan) = (self.cpu.context, &self.plan.ranges[range]);
        self.cpu.take_sum(resampling);
        let score =
            |index, series: padded::Quantised| padded::score_all(context, plan, index, series);
        let each = self
            .cpu
            .each_transform(plan, 0..plan.transforms.len(), score);
        each.into_iter().flatten().collect()
    }

    /// Takes the samples out of the engine.
    pub fn into_integers(self) -> Vec<i32> {
        std::mem::take(&mut self.cpu.series)
    }

    /// Takes the samples out of the engine, scaled to zero mean and unit variance.
    pub fn into_floats(self) -> Vec<f32> {
        let cpu = self.cpu;
        let series = std::mem::take(&mut cpu.series);
        cpu.threads
            .run("condition", || condition::normalised(cpu.context, series))
    }
}

impl Normalise for Conditioned<'_, '_> {
    fn normalise(&mut self, resamplings: &[Resampling]) -> Result<impl Fold> {
        let cpu = &mut *self.cpu;
        cpu.take_sum(resamplings[0]);
        Ok(RunningSum {
            cpu,
            plan: self.plan,
        })
    }
}

/// A running sum, which lies in the engine's `sum`.
struct RunningSum<'e, 'a> {
    cpu: &'e mut Cpu<'a>,
    plan: &'e SeriesPlan,
}

impl RunningSum<'_, '_> {
    /// Folds and scores the transforms `run`, whose downsampled series fit in memory together, as
    /// part of the chunk `rows`.
    fn score_run(
        &mut self,
        plan: &ScoredRange,
        rows: &Range<usize>,
        run: Range<usize>,
        summary: &mut Summary,
    ) {
        let (context, cpu) = (self.cpu.context, &mut *self.cpu);
        let numbers = plan.downsamplings_of(&run);
        let downsampled = cpu.threads.run("downsample", || {
            downsample::all(
                context,
                &cpu.sum,
                &plan.downsamplings[numbers.clone()],
                0,
                |_| |sample| sample,
                &mut cpu.downsampled,
            )
        });
        let skipped = plan.transforms[run.start]
            .first_row
            .saturating_sub(rows.start);
        let columns = cpu.scores.chunks_mut(rows.len()).take(plan.widths.len());
        let mut columns: Vec<&mut [i32]> = columns.map(|column| &mut column[skipped..]).collect();
        let tasks: Vec<fold::Task> = run
            .map(|index| {
                let transform = &plan.transforms[index];
                let wanted = transform.rows_within(rows);
                let mut scores = Vec::with_capacity(columns.len());
                for column in &mut columns {
                    scores.extend(column.split_off_mut(..wanted.len()));
                }
                let samples = downsampled[transform.downsampling - numbers.start];
                fold::Task {
                    samples: &samples[..transform.rows * transform.bins],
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
        let found: Vec<_> = cpu.threads.run("fold and boxcars", || {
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

impl Fold for RunningSum<'_, '_> {
    fn score_capacity(&self) -> usize {
        memory::HOST_SCORES
    }

    fn score(&mut self, range: usize, rows: Range<usize>) -> Result<(Vec<Summary>, impl Scores)> {
        let plan = &self.plan.ranges[range];
        let len = rows.len() * plan.widths.len();
        room(&mut self.cpu.scores, len);
        let mut summary = Summary {
            digest: 0,
            points: vec![Vec::new(); plan.widths.len()],
        };
        for run in plan.runs_within(plan.transforms_of(&rows), memory::HOST_STAGE_SAMPLES) {
            self.score_run(plan, &rows, run, &mut summary);
        }
        let columns = Columns {
            context: self.cpu.context,
            threads: &mut self.cpu.threads,
            scores: &self.cpu.scores[..len],
            rows: rows.len(),
        };
        Ok((vec![summary], columns))
    }

    fn screen(&mut self, range: usize, transforms: Range<usize>) -> Result<Vec<Vec<Screened>>> {
        let (context, plan) = (self.cpu.context, &self.plan.ranges[range]);
        let screen = |index, series: padded::Quantised| {
            padded::with_scratch(|scratch| padded::screen(context, plan, index, series, scratch))
        };
        Ok(vec![self.cpu.each_transform(plan, transforms, screen)])
    }

    fn wide_profiles(&mut self, _: usize, range: usize, rows: Range<usize>) -> Result<Vec<i32>> {
        let (cpu, plan) = (&mut *self.cpu, &self.plan.ranges[range]);
        Ok(cpu.threads.run("peaks", || {
            padded::wide_profiles(cpu.context, plan, &cpu.sum, rows)
        }))
    }
}

/// The scores of a chunk, in columns of `rows`.
struct Columns<'e> {
    context: Context<'e>,
    threads: &'e mut Threads,
    scores: &'e [i32],
    rows: usize,
}

impl Scores for Columns<'_> {
    fn quartiles(&mut self, columns: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>> {
        let segment = |index: usize| {
            &self.scores[columns[index / count] * self.rows + index % count * len..][..len]
        };
        Ok(self.threads.run("peaks", || {
            let all = (0..columns.len() * count).into_par_iter();
            all.map(|index| quartiles::find(self.context, segment(index)))
                .collect()
        }))
    }

    fn read_back(&mut self) -> Result<Vec<i32>> {
        Ok(self.scores.to_vec())
    }
}
