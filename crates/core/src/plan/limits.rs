//! Refusing a job that cannot be searched.

use anyhow::{Context, Result, ensure};

use super::resampling::Wave;
use super::science1::{downsamplings, widths};
use super::series::{range_plan, searched_shape};
use crate::job::{Job, SPEED_OF_LIGHT, SearchRange, Shape};
use crate::science::Science;

/// The limits for one range. They keep every index within the 32 bits that the kernels use.
const MAX_WIDTHS: usize = 256;
const MAX_TRANSFORMS: usize = 1 << 20;
const MAX_SCORES: u64 = 1 << 31;

/// Refuses a job whose values make sense one by one, but which cannot be searched or is past a
/// limit. It is quick and allocates little, whatever the numbers.
pub fn check(job: &Job) -> Result<()> {
    let in_range = |range: &SearchRange| match job.ranges.len() {
        1 => "cannot search these periods".to_owned(),
        _ => format!("cannot search the range {:?}", range.name),
    };
    if job.science == Science::One {
        for range in &job.ranges {
            check_widths(range).with_context(|| in_range(range))?;
        }
    }
    let orbits = job.orbits.iter().flat_map(|bank| &bank.held);
    let widest = orbits.map(|orbit| orbit.radius).fold(0.0, f64::max);
    for shape in job.shapes() {
        check_shape(job, shape)?;
        let most = Wave::MAX_RADIUS * searched_shape(job, shape).tsamp;
        ensure!(
            widest <= most,
            "an orbit's radius of {widest} light seconds is past the limit of {most:.0} at this sampling; \
             so wide an orbit needs only an acceleration (--acc)"
        );
        let mut has_rows = false;
        for range in &job.ranges {
            check_sampling(range, shape).with_context(|| in_range(range))?;
            has_rows |= check_size(job, range, shape).with_context(|| in_range(range))? > 0;
        }
        let shortest = job
            .ranges
            .iter()
            .map(|r| r.ffa.period_min)
            .fold(f64::INFINITY, f64::min);
        ensure!(
            has_rows,
            "the series is too short: it lasts {:.6} s, and the shortest period, {shortest} s \
             (Pmin), must fit into it twice",
            shape.duration()
        );
    }
    Ok(())
}

fn check_widths(range: &SearchRange) -> Result<()> {
    let ffa = &range.ffa;
    ensure!(
        widths(ffa).nth(MAX_WIDTHS).is_none(),
        "wtsp {} gives more than {MAX_WIDTHS} pulse widths; raise it",
        ffa.wtsp
    );
    Ok(())
}

fn check_shape(job: &Job, shape: Shape) -> Result<()> {
    ensure!(
        job.science != Science::One || job.dereddening.rmed_width >= 1.5 * shape.tsamp,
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

/// Checks that series that are stored with `shape` can fill the bins of `range`.
fn check_sampling(range: &SearchRange, shape: Shape) -> Result<()> {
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
    Ok(())
}

/// Checks the size of one range for one shape, and returns its number of trial periods.
fn check_size(job: &Job, range: &SearchRange, shape: Shape) -> Result<usize> {
    let ffa = &range.ffa;
    let each = ffa.bins_max - ffa.bins_min + 1;
    ensure!(
        downsamplings(ffa, searched_shape(job, shape))
            .nth(MAX_TRANSFORMS / each)
            .is_none(),
        "the plan is too large for memory: it has more than {MAX_TRANSFORMS} transforms; use \
         fewer bins or a narrower range of periods"
    );
    let plan = range_plan(job, range, shape);
    let scores = plan.rows as u64 * plan.widths.len() as u64;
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
