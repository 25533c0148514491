//! Checking a result from a computer that cannot be trusted.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_core::WorkUnit;
use pulsefold_core::job::Job;
use pulsefold_core::plan::{RangePlan, range_plans, searched_shape};
use pulsefold_core::result::{SCORE_ONE, SearchResult, TrialResult};
use pulsefold_engine::{Backend, Isa, Search};
use pulsefold_input::Data;

use crate::exit::Exit;

/// An error that blames the result at `path`, with the exit code for an invalid result.
pub fn invalid(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    Exit::Invalid.error(format!("{} is not valid: {why:#}", path.display()))
}

/// Reads a result. Bad contents make the result invalid. A failure to read the file is an ordinary
/// error, because that is not the sender's fault.
pub fn read(path: &Path) -> Result<SearchResult> {
    let unreadable = || format!("cannot read {}", path.display());
    let metadata = path.metadata().with_context(unreadable)?;
    if !metadata.is_file() {
        return Err(invalid(path, "it is not a plain file"));
    }
    let file = std::fs::File::open(path).with_context(unreadable)?;
    SearchResult::read(file, metadata.len()).map_err(|error| match error.is::<std::io::Error>() {
        true => error.context(unreadable()),
        false => invalid(path, error),
    })
}

/// Says where two results first differ, or returns `None` if they are equal.
pub fn difference(one: &SearchResult, other: &SearchResult) -> Option<String> {
    if one.work_unit != other.work_unit {
        return Some("they answer different work units".into());
    }
    let mut pairs = one.trials.iter().zip(&other.trials);
    match pairs.position(|(a, b)| a != b) {
        Some(index) => Some(format!(
            "trial {} differs",
            one.first_trial.saturating_add(index)
        )),
        None => (one != other).then(|| "their trials or science versions differ".into()),
    }
}

/// Checks a result against its work unit, as far as that is possible without the samples.
pub fn check_against(result: &SearchResult, unit: &WorkUnit) -> Result<()> {
    ensure!(
        result.work_unit == unit.hash(),
        "it answers another work unit"
    );
    let first = unit.whole_job_trial(unit.trials.start);
    Checker::new(&unit.job).check(result, unit.trials.clone(), first)
}

/// Tells whether a job could have given a result.
pub struct Checker<'a> {
    job: &'a Job,
    /// The plans for the shape of series that was checked last. Most series of a job share one.
    plans: Vec<RangePlan>,
}

impl<'a> Checker<'a> {
    /// A checker for results of `job`.
    pub fn new(job: &'a Job) -> Self {
        Checker {
            job,
            plans: Vec::new(),
        }
    }

    /// Checks that `result` could be the outcome of the job's `trials`. `first` is the number that
    /// the first of them has in the whole job.
    pub fn check(
        &mut self,
        result: &SearchResult,
        trials: Range<usize>,
        first: usize,
    ) -> Result<()> {
        ensure!(
            result.science_version == self.job.science.number(),
            "it has science version {}, not {}",
            result.science_version,
            self.job.science
        );
        ensure!(
            result.first_trial == first && result.trials.len() == trials.len(),
            "it holds {} trials from number {}, and the work unit has {} from number {first}",
            result.trials.len(),
            result.first_trial,
            trials.len()
        );
        for ((number, trial), outcome) in (first..).zip(trials).zip(&result.trials) {
            self.check_peaks(trial, outcome)
                .with_context(|| format!("trial {number}"))?;
        }
        Ok(())
    }

    /// Checks that a trial's peaks are within their limit, lie at periods and widths that were
    /// searched, and reach `smin`.
    fn check_peaks(&mut self, trial: usize, outcome: &TrialResult) -> Result<()> {
        let job = self.job;
        let (count, allowed) = (outcome.peaks.len(), job.max_peaks);
        ensure!(
            count <= allowed,
            "it has {count} peaks, and {allowed} are allowed"
        );
        ensure!(
            outcome.dropped == 0 || count == allowed,
            "it drops peaks although it has room for more"
        );
        if count == 0 {
            return Ok(());
        }
        let shape = job.shape(job.series_of(trial));
        let searched = searched_shape(job, shape);
        if self.plans.first().is_none_or(|plan| plan.shape != searched) {
            self.plans = range_plans(job, shape);
        }
        let scores: usize = self
            .plans
            .iter()
            .map(|plan| plan.rows * plan.widths.len())
            .sum();
        ensure!(
            outcome.dropped <= scores as u64,
            "it drops more peaks than it has scores"
        );
        for peak in &outcome.peaks {
            let row = peak.row as usize;
            let searched = self.plans.get(peak.range as usize).filter(|plan| {
                row < plan.rows
                    && plan.period(row) == peak.period
                    && plan.transforms[plan.transform_of(row)].bins == peak.bins as usize
                    && plan.widths.contains(&peak.width)
            });
            let Some(plan) = searched else {
                bail!(
                    "a peak at {:?} s and width {} is not one that was searched",
                    peak.period,
                    peak.width
                );
            };
            ensure!(
                peak.snr() > plan.peaks.smin - 1.0 / f64::from(SCORE_ONE),
                "a peak has S/N {:.2}, below the threshold",
                peak.snr()
            );
        }
        Ok(())
    }
}

/// Recomputes `count` trials of a result that passed [`check_against`], and returns their numbers.
/// They are chosen at random, so that a sender cannot compute only those.
pub fn recompute(
    path: &Path,
    result: &SearchResult,
    unit: &WorkUnit,
    data: &Data,
    count: usize,
) -> Result<Vec<usize>> {
    // The standard library keys this hash with randomness from the operating system.
    let secret = RandomState::new();
    let mut trials: Vec<usize> = unit.trials.clone().collect();
    trials.sort_by_cached_key(|trial| secret.hash_one(trial));
    trials.truncate(count);
    trials.sort_unstable();
    let threads = Arc::new(
        rayon::ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads())
            .build()?,
    );
    let search = Search {
        backend: &Backend::Cpu(Isa::best()),
        job: &unit.job,
        samples: data,
        threads: &threads,
    };
    let check = |trial: usize| {
        let number = unit.whole_job_trial(trial);
        let claimed = &result.trials[trial - unit.trials.start];
        let computed = search.trial(trial)?;
        if computed == *claimed {
            return Ok(number);
        }
        let part = if computed.digest == claimed.digest {
            "other peaks"
        } else {
            "another digest"
        };
        Err(invalid(
            path,
            format!("trial {number} was recomputed and gives {part}"),
        ))
    };
    trials.into_iter().map(check).collect()
}
