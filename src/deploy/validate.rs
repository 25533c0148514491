//! Judging a result that a stranger sent.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::engine;
use crate::exit::Exit;
use crate::input::Data;
use crate::job::{Job, SCIENCE_VERSION, WorkUnit};
use crate::result::{Peak, SearchResult, TrialResult};

/// An error that is the result's fault.
pub fn invalid(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    Exit::Invalid.error(format!("{} is not valid: {why:#}", path.display()))
}

/// Reads a result, whatever the file holds. A file that cannot be read is a plain failure.
pub fn read(path: &Path) -> Result<SearchResult> {
    let unreadable = || format!("cannot read {}", path.display());
    if !path.metadata().with_context(unreadable)?.is_file() {
        return Err(invalid(path, "it is not a plain file"));
    }
    SearchResult::read(path).map_err(|error| match error.is::<std::io::Error>() {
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
    check_trials(result, &unit.job, first, unit.trials.len())
}

/// Checks that `result` holds `count` trials from number `first` on, which `job` could have given.
pub fn check_trials(result: &SearchResult, job: &Job, first: usize, count: usize) -> Result<()> {
    ensure!(
        result.science_version == SCIENCE_VERSION,
        "it has science version {}, not {SCIENCE_VERSION}",
        result.science_version
    );
    ensure!(
        result.first_trial == first && result.trials.len() == count,
        "it holds {} trials from number {}, and the work unit has {count} from number {first}",
        result.trials.len(),
        result.first_trial
    );
    for (number, trial) in (first..).zip(&result.trials) {
        check_peaks(trial, job).with_context(|| format!("trial {number}"))?;
    }
    Ok(())
}

fn check_peaks(trial: &TrialResult, job: &Job) -> Result<()> {
    let count = trial.peaks.len();
    ensure!(
        count <= job.max_peaks,
        "it has {count} peaks, and {} are allowed",
        job.max_peaks
    );
    ensure!(
        trial.dropped == 0 || count == job.max_peaks,
        "it drops peaks although it has room for more"
    );
    let order = |peak: &Peak| (peak.range, peak.width, peak.row);
    ensure!(
        trial.peaks.is_sorted_by(|a, b| order(a) < order(b)),
        "its peaks are repeated or out of order"
    );
    for peak in &trial.peaks {
        let Some(range) = job.ranges.get(peak.range as usize) else {
            bail!(
                "a peak lies in range {}, which was not searched",
                peak.range
            );
        };
        let ffa = &range.ffa;
        // The last transform may reach a little past the end of the range.
        let slack = 1.0 + 2.0 / ffa.bins_min as f64;
        let widest = (ffa.ducy_max * ffa.bins_min as f64).max(1.0);
        ensure!(
            (ffa.period_min / slack..=ffa.period_max * slack).contains(&peak.period)
                && (ffa.bins_min..=ffa.bins_max).contains(&(peak.bins as usize))
                && (1.0..=widest).contains(&f64::from(peak.width)),
            "a peak has period {:?} s, {} bins and width {}, which were not searched",
            peak.period,
            peak.bins,
            peak.width
        );
        ensure!(
            peak.snr() >= range.peaks.smin - 0.001,
            "a peak has S/N {:.2}, below the threshold",
            peak.snr()
        );
    }
    Ok(())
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
    let check = |trial: usize| {
        let number = unit.whole_job_trial(trial);
        let claimed = &result.trials[trial - unit.trials.start];
        let computed = engine::run_trial(&unit.job, data, trial)?;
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
