//! Checking a result from a computer that cannot be trusted.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_core::Science;
use pulsefold_core::WorkUnit;
use pulsefold_core::job::{Job, Packing, Shape};
use pulsefold_core::plan::pulses::{Blocks, PulseTrial, PulseTrials};
use pulsefold_core::plan::{RangePlan, range_plans};
use pulsefold_core::result::{
    Heading, LINE_BYTES, MAX_RESULT_BYTES, Peak, SCORE_ONE, TrialResult, TrialResults, snr_of,
};
use pulsefold_engine::{Backend, Isa, Search};
use pulsefold_input::Data;

use super::result_file::{ResultFile, invalid};

/// The most bytes in the result of the `trials` of `job`.
pub fn largest_result(job: &Job, trials: &Range<usize>) -> u64 {
    let periodic = trials
        .end
        .min(job.periodic_trials())
        .saturating_sub(trials.start);
    let pulses = (trials.len() - periodic) as u64 * (PulseTrial::MAX_DETECTIONS as u64 + 1);
    let pieces = job.packing.as_ref().map_or(0, |_| Packing::MAX_PIECES);
    let lines = (periodic as u64)
        .saturating_mul((job.max_peaks + pieces) as u64 + 1)
        .saturating_add(pulses);
    lines.saturating_add(8).saturating_mul(LINE_BYTES)
}

/// The size above which a file is not even read as the result of the `trials` of `job`.
pub fn size_limit(job: &Job, trials: &Range<usize>) -> u64 {
    largest_result(job, trials).max(MAX_RESULT_BYTES)
}

/// Checks a result against its work unit, as far as that is possible without the samples.
pub fn check_against(result: &ResultFile, unit: &WorkUnit) -> Result<()> {
    if result.heading.work_unit != unit.hash() {
        return Err(invalid(&result.path, "it answers another work unit"));
    }
    let first = unit.whole_job_trial(unit.trials.start);
    Checker::new(&unit.job).check(result, unit.trials.clone(), first)
}

/// Tells whether a job could have given a result.
pub struct Checker<'a> {
    job: &'a Job,
    /// The plans for the shape of series that was checked last. Most series of a job share one.
    plans: Vec<RangePlan>,
    shape: Option<Shape>,
    pulses: Option<PulseTrials<'a>>,
}

impl<'a> Checker<'a> {
    /// A checker for results of `job`.
    pub fn new(job: &'a Job) -> Self {
        Checker {
            job,
            plans: Vec::new(),
            shape: None,
            pulses: job.pulses.as_ref().map(PulseTrials::new),
        }
    }

    /// Checks that `result` could be the outcome of the job's `trials`. `first` is the number that
    /// the first of them has in the whole job.
    pub fn check(&mut self, result: &ResultFile, trials: Range<usize>, first: usize) -> Result<()> {
        self.check_heading(result.heading, trials.len(), first)
            .map_err(|error| invalid(&result.path, error))?;
        let mut index = 0;
        result.for_each(&mut |outcome| {
            let blame = |error: anyhow::Error| error.context(format!("trial {}", first + index));
            self.check_peaks(trials.start + index, outcome)
                .map_err(|error| invalid(&result.path, blame(error)))?;
            index += 1;
            Ok(())
        })
    }

    fn check_heading(&self, heading: Heading, trials: usize, first: usize) -> Result<()> {
        ensure!(
            heading.science_version == self.job.science.number(),
            "it has science version {}, not {}",
            heading.science_version,
            self.job.science
        );
        ensure!(
            heading.first_trial == first && heading.trials == trials,
            "it holds {} trials from number {}, and the work unit has {trials} from number {first}",
            heading.trials,
            heading.first_trial
        );
        Ok(())
    }

    /// Checks that a trial's peaks are within their limit, lie at periods and widths that were
    /// searched, and reach `smin`.
    fn check_peaks(&mut self, trial: usize, outcome: &TrialResult) -> Result<()> {
        let job = self.job;
        if let Some((pulses, own)) = self
            .pulses
            .as_ref()
            .zip(trial.checked_sub(job.periodic_trials()))
        {
            return check_detections(pulses, own, outcome);
        }
        ensure!(
            outcome.detections.is_empty(),
            "it has single pulses, but searches for periods"
        );
        check_pieces(job, trial, outcome)?;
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
        if self.shape.replace(shape) != Some(shape) {
            self.plans = range_plans(job, shape);
        }
        let scores: usize = self
            .plans
            .iter()
            .map(|plan| plan.rows * plan.widths.len())
            .sum();
        ensure!(
            outcome.dropped <= scores as u64 * job.templates_of(trial).len() as u64,
            "it drops more peaks than it has scores"
        );
        for peak in &outcome.peaks {
            let row = peak.row as usize;
            let searched = self.plans.get(peak.range as usize).filter(|plan| {
                let widths = || match job.science {
                    Science::One => &plan.widths[..],
                    Science::Two => plan.widths_of(&plan.transforms[plan.transform_of(row)]),
                };
                row < plan.rows
                    && plan.period(row) == peak.period
                    && plan.transforms[plan.transform_of(row)].bins == peak.bins as usize
                    && widths().contains(&peak.width)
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

/// Checks that a periodic trial has the pieces that it should, and that its peaks are of its own templates.
fn check_pieces(job: &Job, trial: usize, outcome: &TrialResult) -> Result<()> {
    let (count, expected) = (outcome.pieces.len(), job.pieces_of(trial).len());
    ensure!(
        count == expected,
        "it has {count} pieces, and not {expected}"
    );
    if count == 0 {
        return Ok(());
    }
    let sum = outcome.pieces.iter().copied().fold(0, u64::wrapping_add);
    ensure!(
        sum == outcome.digest,
        "its pieces do not add up to its digest"
    );
    let templates = job.templates_of(trial);
    ensure!(
        (outcome.peaks.iter()).all(|peak| templates.contains(&peak.template_in(job, trial))),
        "a peak is of a template that it did not search"
    );
    ensure!(
        keeps_its_peaks(job, trial, outcome, &[]),
        "two peaks have one frequency"
    );
    Ok(())
}

/// Whether the `claimed` outcome of a trial of a packed series would have the same peaks had it met `others`.
fn keeps_its_peaks(job: &Job, trial: usize, claimed: &TrialResult, others: &[Peak]) -> bool {
    let mut joined = TrialResult {
        peaks: [&claimed.peaks, others].concat(),
        ..TrialResult::default()
    };
    joined.thin(job.shape(job.series_of(trial)).duration(), job.max_peaks);
    joined.peaks == claimed.peaks
}

/// Checks that the detections of the trial for single pulses `number` are within their limit, lie at
/// DMs, times and widths that it searched, and reach the lowest S/N.
fn check_detections(trials: &PulseTrials, number: usize, outcome: &TrialResult) -> Result<()> {
    ensure!(
        outcome.peaks.is_empty() && outcome.pieces.is_empty(),
        "it has peaks, but searches for single pulses"
    );
    let (count, allowed) = (outcome.detections.len(), PulseTrial::MAX_DETECTIONS);
    ensure!(
        count <= allowed,
        "it has {count} pulses, and {allowed} are allowed"
    );
    ensure!(
        outcome.dropped == 0 || count >= PulseTrial::KEPT,
        "it drops pulses although it has room for more"
    );
    let (dms, searched) = match trials.get(number) {
        PulseTrial::Block { tier, block, dms } => (
            dms.len(),
            vec![(trials.blocks(tier).clone(), block..block + 1)],
        ),
        PulseTrial::Series(series) => {
            let rungs = Blocks::of_series(trials.search, trials.search.shape(series));
            (
                1,
                rungs
                    .into_iter()
                    .map(|own| (own.clone(), 0..own.count))
                    .collect(),
            )
        }
    };
    for one in &outcome.detections {
        let has = |(blocks, numbers): &(Blocks, Range<usize>)| {
            let [first, end] =
                [numbers.start, numbers.end].map(|n| blocks.start(n) * blocks.factor as i64);
            let is_width = |(width, _): (usize, usize)| width * blocks.factor == one.width as usize;
            (first..end).contains(&i64::from(one.start)) && blocks.scan.boxcars().any(is_width)
        };
        ensure!(
            (one.dm as usize) < dms && searched.iter().any(has),
            "a pulse at sample {} and width {} is not one that was searched",
            one.start,
            one.width
        );
        let snr = snr_of(one.score);
        ensure!(
            snr >= trials.search.smin,
            "a pulse has S/N {snr:.2}, below the threshold"
        );
    }
    Ok(())
}

/// Reads how many trials to recompute: a whole number, or `all`, which gives `usize::MAX`.
pub fn recompute_count(text: &str) -> Result<usize> {
    match text {
        "all" => Ok(usize::MAX),
        number => (number.parse().ok()).context("expected a whole number or `all`"),
    }
}

/// Recomputes `count` trials of a result that passed [`check_against`], or all if it has fewer, and says
/// what it did. Where trials have pieces, it counts those instead. They are chosen at random, so that a
/// sender cannot compute only those.
pub fn recompute(
    result: &ResultFile,
    unit: &WorkUnit,
    data: &Data,
    count: usize,
) -> Result<String> {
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
    // The standard library keys this hash with randomness from the operating system.
    let secret = RandomState::new();
    let (job, mut trials) = (&unit.job, unit.trials.clone());
    let parts = |trial: usize| {
        job.packing
            .as_ref()
            .map_or(1, |_| job.pieces_of(trial).len())
    };
    let mut left: usize = trials.clone().map(parts).sum();
    let (count, mut last) = (count.min(left), 0);
    let mut wanted = count;
    result.for_each(&mut |claimed| {
        let trial = trials.next().context("it has too many trials")?;
        for part in 0..parts(trial) {
            // With a chance of `wanted` in `left` for each, every choice of them is equally likely.
            let is_chosen = secret.hash_one(left) % (left as u64) < wanted as u64;
            left -= 1;
            if !is_chosen {
                continue;
            }
            (wanted, last) = (wanted - 1, unit.whole_job_trial(trial));
            let other = match agreement(search, (trial, part), claimed)? {
                (true, true) => continue,
                (true, false) => "other peaks",
                (false, _) => "another digest",
            };
            let why = format!("trial {last} was recomputed and gives {other}");
            return Err(invalid(&result.path, why));
        }
        Ok(())
    })?;
    Ok(match (&job.packing, count) {
        (None, 1) => format!("trial {last} recomputed"),
        (None, _) => format!("{count} trials recomputed"),
        (Some(_), 1) => format!("a piece of trial {last} recomputed"),
        (Some(_), _) => format!("{count} pieces of trials recomputed"),
    })
}

/// Recomputes `trial`, or its `piece` if it has pieces. Returns whether its digest is as `claimed`, and
/// whether its peaks are.
fn agreement(
    search: Search,
    (trial, piece): (usize, usize),
    claimed: &TrialResult,
) -> Result<(bool, bool)> {
    let job = search.job;
    if job.packing.is_none() {
        let computed = search.trial(trial)?;
        return Ok((computed.digest == claimed.digest, computed == *claimed));
    }
    let templates = job.pieces_of(trial).swap_remove(piece);
    let computed = search.templates(trial, templates.clone())?;
    // No peak of the piece may be invented, and none may be missing that the trial had room for.
    let mut own =
        (claimed.peaks.iter()).filter(|peak| templates.contains(&peak.template_in(job, trial)));
    Ok((
        Some(&computed.digest) == claimed.pieces.get(piece),
        own.all(|peak| computed.peaks.contains(peak))
            && keeps_its_peaks(job, trial, claimed, &computed.peaks),
    ))
}
