//! Choosing among variants by timing them on the device.

use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::plan::{RangePlan, Resampling, SeriesPlan};
use pulsefold_opencl::{Fault, Gpu};

use super::demands::Demands;
use super::device::RangeLayout;
use super::session::{Session, Sharing};
use super::variant::Variant;
use crate::known_answer::noise;
use crate::planning::plan_on;
use crate::stages::{Condition, Fold, Samples};

/// Operations from which a job repays building and timing more kernels. They take the fastest card
/// some seconds, and an ordinary one minutes.
const WORTHWHILE: f64 = 1e13;
/// Operations that a variant is timed on.
const SAMPLE: f64 = 2e9;

/// The name under which a choice is remembered. The kernels' sizes follow from the bins and widths,
/// so it holds for every range that has the same.
fn key(range: &RangePlan) -> String {
    let search = &range.search;
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "variant {version} {}-{} {} {}{}",
        search.bins_min,
        search.bins_max,
        range.widths.len(),
        range.widest(),
        if range.cell.is_some() { " padded" } else { "" }
    )
}

/// For each range, the variant of `tier` that was fastest here, or else the first.
pub fn recalled(gpu: &Gpu, tier: &[Variant], plan: &SeriesPlan) -> Vec<Variant> {
    let recall = |range: &RangePlan| {
        let name = gpu.recall(&key(range));
        tier.iter()
            .find(|variant| Some(&variant.name) == name.as_ref())
            .unwrap_or(&tier[0])
            .clone()
    };
    plan.ranges.iter().map(|range| recall(range)).collect()
}

/// Whether the whole job is large enough to repay the tuning.
pub fn is_worthwhile(demands: &Demands) -> bool {
    let job = demands.job;
    demands.mean_operations * job.series_count() as f64 * job.template_count() as f64 >= WORTHWHILE
}

/// Times the variants on each range that has no remembered choice, with the shape that has the most
/// work there. `plan` is any plan of the job, and is used if it has that shape.
pub fn measure(
    session: &mut Session,
    tier: &[Variant],
    demands: &Demands,
    plan: &Arc<SeriesPlan>,
) -> Result<()> {
    let gpu = session.programs.gpu.clone();
    let mut plan = plan.clone();
    for (index, range) in demands.ranges.iter().enumerate() {
        let Some(range) = range
            .busiest
            .as_ref()
            .filter(|range| gpu.recall(&key(range)).is_none())
        else {
            continue;
        };
        if plan.searched() != range.shape {
            plan = plan_on(
                &session.threads,
                demands.job,
                demands.ranges[index].busiest_shape.unwrap_or(range.shape),
            );
        }
        let mut best = f64::INFINITY;
        for variant in tier {
            match session
                .test_range(demands, index, variant, false)
                .and_then(|()| time(session, &plan, index, variant))
            {
                Ok(seconds) => {
                    log::debug!("range {index}: \"{variant}\" takes {:.3} ms", seconds * 1e3);
                    // A later variant must win by more than the noise in the timing.
                    if seconds < 0.98 * best {
                        (best, session.variants[index]) = (seconds, variant.clone());
                    }
                }
                Err(error)
                    if error
                        .downcast_ref()
                        .is_some_and(|fault: &Fault| !fault.is_fatal()) =>
                {
                    log::info!("leaving out the kernels \"{variant}\": {error:#}");
                }
                Err(error) => return Err(error),
            }
        }
        gpu.remember(&key(range), &session.variants[index].name);
    }
    Ok(())
}

/// The device's own seconds for the start of a range: the least of a few runs.
fn time(session: &Session, plan: &Arc<SeriesPlan>, index: usize, variant: &Variant) -> Result<f64> {
    let range = &plan.ranges[index];
    let device = session.device(
        vec![RangeLayout::new(variant, range); index + 1],
        Sharing::alone(plan),
    );
    let mut engine = session.engine(&device, false)?;
    let samples = |_, out: &mut [i32]| {
        noise(out, 0);
        Ok(())
    };
    let last = range
        .transforms
        .partition_point(|t| t.operations_before < SAMPLE);
    let rows = range
        .transforms
        .get(last)
        .map_or(range.rows, |t| t.first_row);
    let rows = rows.min(device.work_words / range.widths.len());
    let mut series = engine.condition(plan, 1, Samples::Stored(&samples))?;
    let mut sums = series.running_sums(&[Resampling::default()])?;
    let mut least = f64::INFINITY;
    for _ in 0..4 {
        let before = sums.seconds_so_far()?;
        match plan.science() {
            Science::One => drop(sums.score(index, 0..rows)?),
            Science::Two => drop(sums.screen(index, range.transforms_of(&(0..rows)))?),
        }
        least = least.min(sums.seconds_so_far()? - before);
    }
    Ok(least)
}
