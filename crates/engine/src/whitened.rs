//! Science 2's whitening for callers that measure a candidate or show a spectrum.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use pulsefold_core::job::{Input, Job, Shape};
use pulsefold_core::plan::{Continuum, Level, Lines, Spectrum, Whitening};
use pulsefold_core::samples::SampleSource;

use crate::cpu::{Cpu, Isa};
use crate::lock::lock;
use crate::stages::Dedisperse;

/// A series that is whitened, notched and zapped as in the search.
#[derive(Clone, Debug)]
pub struct Whitened {
    /// The samples, with zero mean and unit variance.
    pub samples: Vec<f32>,
    /// Their number and sampling, which may be coarser than the stored series'.
    pub shape: Shape,
    pub spectrum: PowerSpectrum,
}

/// A series' spectrum before it was whitened. Powers are in units of its white noise.
#[derive(Clone, Debug)]
pub struct PowerSpectrum {
    /// The bands that were removed as birdies, in Hz and in order.
    pub notched: Vec<Range<f64>>,
    bin_hz: f64,
    continuum: Continuum,
    levels: Vec<Level>,
}

impl PowerSpectrum {
    /// The power of the noise at `hz`, which whitening divided out.
    pub fn continuum(&self, hz: f64) -> f64 {
        self.continuum.at(hz / self.bin_hz) / self.continuum.white
    }

    /// Whether `hz` was removed as a birdie.
    pub fn is_notched(&self, hz: f64) -> bool {
        let next = self.notched.partition_point(|band| band.end < hz);
        self.notched.get(next).is_some_and(|band| band.start <= hz)
    }

    /// Frequencies in Hz from the lowest up, each with the highest power near it.
    pub fn powers(&self) -> impl Iterator<Item = (f64, f64)> {
        let spectrum = Spectrum(&self.levels);
        let fine = (0..).map(f64::from).zip(spectrum.fine()).skip(1);
        let centres = (0..).map(|group| (f64::from(group) + 0.5) * Spectrum::GROUP as f64 - 0.5);
        let groups = centres.zip(spectrum.groups());
        let all = fine.chain(groups.skip(Spectrum::FINE / Spectrum::GROUP));
        all.map(|(bin, level)| {
            let power = f64::from(level.highest()) / self.continuum.white;
            (bin * self.bin_hz, power)
        })
    }
}

/// Whitens `stored`, a series of `shape` within `SAMPLE_LIMIT`, for the ranges and the zap list of
/// `job`, whatever its science version. Its lines are not capped. This uses the current rayon pool.
pub fn whiten(job: &Job, shape: Shape, stored: &[i32]) -> Whitened {
    Whiteners::new(job).whiten(shape, stored, Lines::Kept)
}

/// Whitens many series of one job, and keeps the plan and the buffers from one to the next.
pub struct Whiteners<'a> {
    job: &'a Job,
    plan: Mutex<Option<(Shape, Arc<Whitening>)>>,
    idle: Mutex<Vec<Cpu<'static>>>,
}

impl<'a> Whiteners<'a> {
    pub fn new(job: &'a Job) -> Whiteners<'a> {
        Whiteners {
            job,
            plan: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    /// As [`whiten`], with a choice of whether lines are capped as in the search.
    pub fn whiten(&self, shape: Shape, stored: &[i32], lines: Lines) -> Whitened {
        assert_eq!(stored.len(), shape.nsamples);
        let plan = {
            let mut kept = lock(&self.plan);
            kept.take_if(|(own, _)| *own != shape);
            let new = || (shape, Arc::new(Whitening::new(self.job, shape)));
            kept.get_or_insert_with(new).1.clone()
        };
        let idle = lock(&self.idle).pop();
        let mut cpu = idle.unwrap_or_else(|| Cpu::new(Isa::best(), None, &|| ()));
        let (samples, levels, filter) = cpu.whitened(&plan, lines, stored);
        lock(&self.idle).push(cpu);
        let bin_hz = plan.bin_hz();
        let hz = |bin: usize| (bin as f64 - 0.5) * bin_hz;
        let notched = filter.notched.iter();
        Whitened {
            samples,
            shape: plan.reduction.shape,
            spectrum: PowerSpectrum {
                notched: notched.map(|bins| hz(bins.start)..hz(bins.end)).collect(),
                bin_hz,
                continuum: filter.continuum,
                levels,
            },
        }
    }
}

/// Series number `series` of `job` as it is stored or dedispersed, before any conditioning. This
/// uses the current rayon pool.
pub fn raw_series(job: &Job, samples: &dyn SampleSource, series: usize) -> Result<Vec<i32>> {
    Ok(raw_series_group(job, samples, &[series])?.remove(0))
}

/// As [`raw_series`] for each of the numbers `series`, which increase. A filterbank is read once
/// for each stretch of DMs.
pub fn raw_series_group(
    job: &Job,
    samples: &dyn SampleSource,
    series: &[usize],
) -> Result<Vec<Vec<i32>>> {
    match &job.input {
        _ if series.is_empty() => Ok(Vec::new()),
        Input::Series(all) => {
            let read = |&series: &usize| {
                let mut stored = vec![0; all[series].shape.nsamples];
                samples.read_series(job, series, &mut stored)?;
                Ok(stored)
            };
            series.iter().map(read).collect()
        }
        Input::Filterbank(filterbank) => {
            let dms: Vec<f64> = series.iter().map(|&one| filterbank.dms[one]).collect();
            let channels = samples.open_channels(job)?;
            let (mut cpu, mut all) = (Cpu::new(Isa::best(), None, &|| ()), Vec::new());
            for dms in dms.chunk_by(|&a, &b| filterbank.len_at(a) == filterbank.len_at(b)) {
                all.extend(cpu.dedisperse(filterbank, &*channels, dms)?);
            }
            Ok(all)
        }
    }
}
