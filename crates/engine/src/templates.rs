//! A trial of a packed series, as a run of templates that are searched a batch at a time.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use pulsefold_core::job::Job;
use pulsefold_core::plan::{Resampling, SeriesPlan};
use pulsefold_core::result::TrialResult;
use pulsefold_core::samples::SampleSource;

use crate::stages::{Audited, Condition, Fold, Normalise, Samples};
use crate::trial::{self, Pace, TrialState};

/// The templates of one trial.
pub struct Templates<'a> {
    pub job: &'a Job,
    pub samples: &'a dyn SampleSource,
    pub plan: &'a Arc<SeriesPlan>,
    pub trial: usize,
}

impl Templates<'_> {
    /// Adds the outcomes of `templates` to `result`. It calls `between_chunks` often, and shows `after_batch`
    /// the result so far, the next template and how that batch was audited. An error from either ends the work.
    pub fn search(
        &self,
        (engine, pace): (&mut impl Condition, &mut Pace),
        (templates, mut result): (Range<usize>, TrialResult),
        between_chunks: impl Fn() -> Result<()>,
        mut after_batch: impl FnMut(&TrialResult, usize, Audited) -> Result<()>,
    ) -> Result<TrialResult> {
        let Templates {
            job, plan, trial, ..
        } = *self;
        ensure!(
            !templates.is_empty(),
            "the saved state of a trial does not fit its plan"
        );
        let (pieces, shape) = (job.pieces_of(trial), plan.searched());
        // A template hands over more than the trial keeps, so that every octave has its peaks to offer.
        let each = job.max_peaks.max(job.science.default_max_peaks());
        let size = engine.batch_capacity(plan);
        let read = |_, out: &mut [i32]| self.samples.read_packed(job, job.series_of(trial), out);
        let mut series = engine.condition(plan, 1, Samples::Conditioned(&read))?;
        for first in templates.clone().step_by(size) {
            let batch = first..templates.end.min(first + size);
            let resampling = |template| Resampling::of_template(job, template, shape);
            let resamplings: Vec<_> = batch.clone().map(resampling).collect();
            let mut sums = series.normalise(&resamplings)?;
            let states = vec![TrialState::default(); batch.len()];
            let outcomes =
                trial::finish(states, &mut sums, plan, each, pace, |_, _| between_chunks())?;
            for (template, outcome) in batch.clone().zip(outcomes) {
                let piece = pieces.partition_point(|piece| piece.end <= template);
                result.add_template(
                    (piece, template),
                    outcome,
                    (plan.shape.duration(), job.max_peaks),
                );
            }
            after_batch(&result, batch.end, sums.audited())?;
        }
        Ok(result)
    }
}
