//! Time series as they were before science 2 conditioned them, and their whitening.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use pulsefold_core::job::{Input, Job, Shape};
use pulsefold_core::plan::{Lines, Reduction};
use pulsefold_core::samples::{SAMPLE_LIMIT, SampleSource};
use pulsefold_engine::{Whitened, Whiteners};
use pulsefold_input::Data;
use rayon::prelude::*;

use super::fold::Series;
use super::samples::Samples;

/// The cache holds at most this many bytes.
const CACHE_BYTES: usize = 128 << 20;
/// The series of one pass over the data are at most this many, with at most this many samples
/// together unless a single one has more.
const SERIES_IN_A_PASS: usize = 16;
const SAMPLES_IN_A_PASS: usize = 1 << 26;

/// A series at the resolution of the search, neither whitened nor normalised.
#[derive(Clone)]
pub struct Raw {
    /// The series' index in the job.
    pub index: usize,
    /// Each stands for `factor` stored samples, and the mean is taken out. Those of a filterbank are
    /// plain sums.
    pub samples: Vec<f32>,
    pub factor: usize,
    pub shape: Shape,
}

impl Raw {
    /// From `samples`, of which each `run` make one of its own.
    fn new(index: usize, reduction: Reduction, samples: &[i32], run: usize) -> Raw {
        let sum = |run: &[i32]| run.iter().map(|&x| i64::from(x)).sum::<i64>() as f64;
        let mean = sum(samples) * run as f64 / samples.len() as f64;
        let runs = samples.chunks_exact(run);
        Raw {
            index,
            samples: runs.map(|run| (sum(run) - mean) as f32).collect(),
            factor: reduction.factor,
            shape: reduction.shape,
        }
    }

    /// The series `indices` of `job`, which increase.
    pub fn read(job: &Job, data: &Data, indices: &[usize]) -> Result<Vec<Raw>> {
        let each = (indices.par_iter())
            .map(|&index| (index, Reduction::new(&job.ranges, job.shape(index))));
        if let Input::Filterbank(_) = job.input {
            let all = each.zip(pulsefold_engine::raw_series_group(job, data, indices)?);
            return Ok(all
                .map(|((index, how), one)| Raw::new(index, how, &one, how.factor))
                .collect());
        }
        let read = |(index, reduction): (usize, Reduction)| {
            let mut reduced = vec![0; reduction.shape.nsamples];
            data.read_reduced(job, index, reduction, &mut reduced)?;
            Ok(Raw::new(index, reduction, &reduced, 1))
        };
        each.map(read).collect()
    }
}

/// Reads a job's series, several in each pass over a filterbank, and keeps as many as fit.
pub struct RawReader<'a> {
    pub samples: &'a Samples<'a>,
    cache: Mutex<BTreeMap<usize, Arc<Raw>>>,
    whiteners: Whiteners<'a>,
    /// The index of the series that was last whitened with its lines kept, and the outcome.
    uncapped: Mutex<Option<(usize, Arc<Whitened>)>>,
}

impl<'a> RawReader<'a> {
    pub fn new(samples: &'a Samples<'a>) -> RawReader<'a> {
        RawReader {
            samples,
            cache: Mutex::default(),
            whiteners: Whiteners::new(samples.job),
            uncapped: Mutex::default(),
        }
    }

    /// The number of series that one pass reads. It depends only on the job.
    pub fn series_in_a_pass(&self) -> usize {
        (SAMPLES_IN_A_PASS / self.longest()).clamp(1, SERIES_IN_A_PASS)
    }

    /// The number of stored samples in the longest series.
    pub fn longest(&self) -> usize {
        let shapes = self.samples.job.shapes();
        shapes.map(|shape| shape.nsamples).fold(1, usize::max)
    }

    /// The job's series `index`.
    pub fn one(&self, index: usize) -> Result<Arc<Raw>> {
        Ok(self.pass(&[index])?.remove(0))
    }

    /// Runs `work` on each of the series `indices`, which increase, and returns the results in
    /// order.
    pub fn map<T: Send>(
        &self,
        indices: &[usize],
        work: impl Fn(&Raw) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        for group in indices.chunks(self.series_in_a_pass()) {
            results.extend(self.samples.map(&self.pass(group)?, |raw| work(raw))?);
        }
        Ok(results)
    }

    fn pass(&self, indices: &[usize]) -> Result<Vec<Arc<Raw>>> {
        let (job, data) = (self.samples.job, self.samples.data);
        self.samples.cancel.check()?;
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let mut all = cache().clone();
        let is_missing = |index: &usize| !all.contains_key(index);
        let missing: Vec<usize> = indices.iter().copied().filter(is_missing).collect();
        let read = Raw::read(job, data, &missing)?;
        let mut cache = cache();
        for raw in read.into_iter().map(Arc::new) {
            let held: usize = cache.values().map(|raw| raw.samples.len()).sum();
            if (held + raw.samples.len()) * size_of::<f32>() <= CACHE_BYTES {
                cache.insert(raw.index, Arc::clone(&raw));
            }
            all.insert(raw.index, raw);
        }
        Ok(indices.iter().map(|i| Arc::clone(&all[i])).collect())
    }

    /// Whitens one of the job's series and keeps its lines. A signal's study and its subtraction ask
    /// for the same series one after the other, so the last answer is remembered.
    pub fn uncapped(&self, raw: &Raw) -> Arc<Whitened> {
        let last = || self.uncapped.lock().unwrap_or_else(PoisonError::into_inner);
        let known = last().take().filter(|(index, _)| *index == raw.index);
        let whitened = known.map_or_else(
            || Arc::new(self.whiten(raw.shape, &raw.samples, Lines::Kept)),
            |(_, whitened)| whitened,
        );
        *last() = Some((raw.index, Arc::clone(&whitened)));
        whitened
    }

    /// Whitens `samples`, which have any scale and the resolution of the search.
    pub fn whiten(&self, shape: Shape, samples: &[f32], lines: Lines) -> Whitened {
        // The bits of positive floats sort as the floats do, and their maximum vectorises.
        let largest = samples.iter().map(|x| x.abs().to_bits()).max();
        let scale = (SAMPLE_LIMIT / 2) as f32 / f32::from_bits(largest.unwrap_or(0)).max(1e-20);
        // Adding 1.5 x 2^23 leaves the rounded value in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let round = |x: &f32| {
            (x * scale + ROUNDER)
                .to_bits()
                .wrapping_sub(ROUNDER.to_bits()) as i32
        };
        self.whiteners
            .whiten(shape, &Vec::from_iter(samples.iter().map(round)), lines)
    }
}

/// `samples`, ready to fold, with their white noise measured from the steps between neighbours. A
/// bright pulsar adds to the variance, but hardly to the steps in most short stretches.
pub fn against_white_noise(samples: &[f32], tsamp: f64) -> Series {
    let variance = |block: &[f32]| {
        let steps = block.windows(2).map(|pair| f64::from(pair[1] - pair[0]));
        steps.map(|step| step * step).sum::<f64>() / (2 * block.len().max(2) - 2) as f64
    };
    let mut variances: Vec<f64> = samples.chunks(64).map(variance).collect();
    let mean = variances.iter().sum::<f64>() / variances.len() as f64;
    let middle = variances.len() / 2;
    let median = *variances.select_nth_unstable_by(middle, f64::total_cmp).1;
    // Sparse photons leave most stretches empty.
    let variance = if median > 0.0 { median } else { mean };
    Series {
        variance_rate: variance.max(1e-30) / tsamp,
        ..Series::new(samples, tsamp, 1)
    }
}
