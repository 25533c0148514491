//! Making a job's packed series, on the CPU.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use pulsefold_core::job::{Job, Packing};
use pulsefold_core::plan::SeriesPlan;
use pulsefold_core::samples::SampleSource;
use rayon::prelude::*;

use crate::cpu::{Cpu, Isa};
use crate::lock::lock;
use crate::memory;
use crate::stages::{Condition, Samples};
use crate::whitened::raw_series_group;

/// Dedisperses or reads each series of `job`, conditions it, and shows `take` its packed bytes, in order. An
/// error from that ends the work. This uses the current rayon pool.
pub fn pack_series(
    job: &Job,
    packing: &Packing,
    samples: &dyn SampleSource,
    take: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (all, idle) = (
        Vec::from_iter(0..job.series_count()),
        Mutex::new(Vec::new()),
    );
    for alike in all.chunk_by(|&a, &b| job.shape(a) == job.shape(b)) {
        let plan = Arc::new(SeriesPlan::conditioning_only(job, job.shape(alike[0])));
        let pack = |series: &Vec<i32>| {
            let cpu = lock(&idle).pop();
            let mut cpu = cpu.unwrap_or_else(|| Cpu::new(Isa::best(), None, &|| ()));
            let read = |_, out: &mut [i32]| {
                out.copy_from_slice(series);
                Ok(())
            };
            let conditioned = cpu
                .condition(&plan, 1, Samples::Stored(&read))?
                .into_integers();
            lock(&idle).push(cpu);
            Ok(packing.pack(&conditioned))
        };
        let at_once = memory::engine_threads(job, rayon::current_num_threads());
        for group in alike.chunks(memory::host_dm_batch(plan.shape.nsamples)) {
            for some in raw_series_group(job, samples, group)?.chunks(at_once) {
                let packed: Vec<Result<Vec<u8>>> = some.par_iter().map(pack).collect();
                packed.into_iter().try_for_each(|bytes| take(&bytes?))?;
            }
        }
    }
    Ok(())
}
