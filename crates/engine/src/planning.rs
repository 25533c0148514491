//! Making plans on several threads. The core crate, which defines them, starts none.

use std::sync::Arc;

use pulsefold_core::job::{Job, Shape};
use pulsefold_core::plan::{Downsampling, SeriesPlan};
use rayon::ThreadPool;
use rayon::prelude::*;

/// The plan of `job` for series of `shape`, worked out on `threads`.
pub fn plan_on(threads: &ThreadPool, job: &Job, shape: Shape) -> Arc<SeriesPlan> {
    Arc::new(threads.install(|| SeriesPlan::new(job, shape, &in_parallel)))
}

/// Applies `work` to each downsampling, on the current rayon pool.
pub fn in_parallel(all: &[Downsampling], work: fn(&Downsampling) -> f64) -> Vec<f64> {
    all.par_iter().map(work).collect()
}
