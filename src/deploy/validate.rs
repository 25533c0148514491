//! Judging a result that a stranger sent.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::exit::Exit;
use pulsefold_core::WorkUnit;
use pulsefold_core::job::Job;
use pulsefold_core::plan::RangePlan;
use pulsefold_core::result::{SCORE_ONE, SearchResult, TrialResult};
use pulsefold_engine as engine;
use pulsefold_input::Data;

/// An error that is the result's fault.
pub fn invalid(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    Exit::Invalid.error(format!("{} is not valid: {why:#}", path.display()))
}

/// Reads a result, whatever the file holds. A file that cannot be read is a plain failure.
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

/// Where two results part, if they do.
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

/// Checks all that can be checked without the data.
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
    /// Of the series that was checked last, as most of a job's are alike.
    plans: Vec<RangePlan>,
}

impl<'a> Checker<'a> {
    pub fn new(job: &'a Job) -> Self {
        Checker {
            job,
            plans: Vec::new(),
        }
    }

    /// `result` should hold `trials` of the job, which the whole job numbers from `first`.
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
        if self.plans.first().is_none_or(|plan| plan.shape != shape) {
            self.plans = job
                .ranges
                .iter()
                .map(|range| RangePlan::new(range, shape))
                .collect();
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
/// The sender cannot know which.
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
    let threads = std::sync::Arc::new(
        rayon::ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads())
            .build()?,
    );
    let search = engine::Search {
        backend: &engine::Backend::Cpu(engine::Isa::best()),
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
