//! Refusing a job that cannot be searched.

use anyhow::{Context, Result, ensure};

use super::{RangePlan, cost, range};
use crate::job::{Input, Job, MAX_SAMPLES, SPEED_OF_LIGHT, SearchRange, Shape};

const MAX_BINS: usize = 1 << 16;
const MAX_WIDTHS: usize = 256;
const MAX_TRANSFORMS: usize = 1 << 20;
const MAX_SCORES: usize = 1 << 31;
const MAX_MEDIAN_POINTS: usize = 10_001;
const MAX_POLYDEG: usize = 8;
/// A sum of one byte from each still fits a sample.
const MAX_CHANNELS: usize = 1 << 16;

/// Refuses a job that cannot be searched or is past a limit, naming the setting at fault.
/// Quick, and allocates little, whatever the numbers.
pub fn check(job: &Job) -> Result<()> {
    ensure!(
        !job.ranges.is_empty(),
        "there is no range of periods to search"
    );
    let (width, points) = (job.dereddening.rmed_width, job.dereddening.rmed_minpts);
    positive("rmed_width", width)?;
    ensure!(
        (1..=MAX_MEDIAN_POINTS).contains(&points),
        "rmed_minpts is {points}; it must be from 1 to {MAX_MEDIAN_POINTS}"
    );
    if let Input::Filterbank(bank) = &job.input {
        let channels = bank.freqs.len();
        ensure!(
            (1..=MAX_CHANNELS).contains(&channels),
            "the filterbank has {channels} live channels; it must have from 1 to {MAX_CHANNELS}"
        );
    }
    let in_range = |range: &SearchRange| match job.ranges.len() {
        1 => "cannot search these periods".to_owned(),
        _ => format!("cannot search the range {:?}", range.name),
    };
    for range in &job.ranges {
        check_settings(range).with_context(|| in_range(range))?;
    }
    for shape in cost::shapes(job) {
        check_shape(job, shape)?;
        let mut rows = 0;
        for range in &job.ranges {
            rows += check_size(range, shape).with_context(|| in_range(range))?;
        }
        let shortest = job
            .ranges
            .iter()
            .map(|r| r.ffa.period_min)
            .fold(f64::INFINITY, f64::min);
        ensure!(
            rows > 0,
            "the series is too short: it lasts {:.6} s, and the shortest period, {shortest} s \
             (Pmin), must fit into it twice",
            shape.duration()
        );
    }
    Ok(())
}

fn positive(name: &str, value: f64) -> Result<()> {
    ensure!(
        value > 0.0 && value.is_finite(),
        "{name} is {value}; it must be above 0"
    );
    Ok(())
}

fn check_settings(range: &SearchRange) -> Result<()> {
    let (ffa, peaks) = (&range.ffa, &range.peaks);
    positive("period_min (Pmin)", ffa.period_min)?;
    positive("period_max (Pmax)", ffa.period_max)?;
    ensure!(
        ffa.period_max > ffa.period_min,
        "period_max (Pmax) is {} s; it must be above period_min (Pmin), {} s",
        ffa.period_max,
        ffa.period_min
    );
    ensure!(
        (2..=MAX_BINS).contains(&ffa.bins_min),
        "bins_min (bmin) is {}; it must be from 2 to {MAX_BINS}",
        ffa.bins_min
    );
    ensure!(
        (ffa.bins_min..=MAX_BINS).contains(&ffa.bins_max),
        "bins_max (bmax) is {}; it must be from bins_min (bmin), {}, to {MAX_BINS}",
        ffa.bins_max,
        ffa.bins_min
    );
    ensure!(
        ffa.wtsp > 1.0 && ffa.wtsp.is_finite(),
        "wtsp is {}; it must be above 1",
        ffa.wtsp
    );
    ensure!(
        ffa.ducy_max > 0.0 && ffa.ducy_max < 1.0,
        "ducy_max is {}; it must be between 0 and 1",
        ffa.ducy_max
    );
    ensure!(
        range::widths(ffa).nth(MAX_WIDTHS).is_none(),
        "wtsp {} gives more than {MAX_WIDTHS} pulse widths; raise it",
        ffa.wtsp
    );
    positive("smin", peaks.smin)?;
    positive("segwidth", peaks.segwidth)?;
    positive("nstd", peaks.nstd)?;
    positive("clrad", peaks.clrad)?;
    ensure!(
        peaks.polydeg <= MAX_POLYDEG,
        "polydeg is {}; it must be at most {MAX_POLYDEG}",
        peaks.polydeg
    );
    Ok(())
}

fn check_shape(job: &Job, shape: Shape) -> Result<()> {
    positive("tsamp", shape.tsamp)?;
    ensure!(
        (1..=MAX_SAMPLES).contains(&shape.nsamples),
        "the series has {} samples; it must have from 1 to {MAX_SAMPLES}",
        shape.nsamples
    );
    ensure!(
        job.dereddening.rmed_width >= 1.5 * shape.tsamp,
        "rmed_width is {} s, under two samples of {} s, so the running median would remove \
         everything",
        job.dereddening.rmed_width,
        shape.tsamp
    );
    let grid = job.accelerations;
    for acceleration in [grid.first, grid.value(grid.count.saturating_sub(1))] {
        ensure!(
            acceleration.abs() * shape.duration() <= 0.1 * SPEED_OF_LIGHT,
            "an acceleration of {acceleration} m/s^2 passes a tenth of the speed of light within \
             the observation"
        );
    }
    Ok(())
}

/// Returns the number of trial periods.
fn check_size(range: &SearchRange, shape: Shape) -> Result<usize> {
    let ffa = &range.ffa;
    // The slack lets a Pmin typed as exactly bmin x tsamp pass whichever way the product rounds.
    ensure!(
        ffa.period_min >= shape.tsamp * ffa.bins_min as f64 * (1.0 - 1e-12),
        "period_min (Pmin), {} s, is shorter than bins_min (bmin), {}, samples of {} s (tsamp); \
         lower bins_min or raise period_min",
        ffa.period_min,
        ffa.bins_min,
        shape.tsamp
    );
    let each = ffa.bins_max - ffa.bins_min + 1;
    ensure!(
        range::stages(ffa, shape)
            .nth(MAX_TRANSFORMS / each)
            .is_none(),
        "the plan is too large for memory: it has more than {MAX_TRANSFORMS} transforms; use \
         fewer bins or a narrower range of periods"
    );
    let plan = RangePlan::new(range, shape);
    let scores = plan.rows * plan.widths.len();
    ensure!(
        scores <= MAX_SCORES,
        "the plan is too large for memory: {} trial periods at {} widths make {:.1} GiB of \
         scores, and the limit is {} GiB; raise period_min (Pmin) or use fewer bins",
        plan.rows,
        plan.widths.len(),
        scores as f64 / f64::from(1 << 28),
        MAX_SCORES >> 28
    );
    Ok(plan.rows)
}
