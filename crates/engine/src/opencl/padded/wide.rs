//! Folding a few rows in 32 bits on the device.

use std::ops::Range;

use pulsefold_core::plan::ScoredRange;
use pulsefold_opencl::{Buffer, Fault};

use crate::opencl::kernels;
use crate::opencl::queue::{CheckedQueue, Launch, cost};

/// The device hands over about this many partial sums, which the host adds up.
const PARTIAL_SUMS: usize = 1 << 17;

/// The trial periods `rows` of `member`, which share a transform, one after another. The running
/// sums are in `sum`.
pub fn wide_profiles(
    queue: &mut CheckedQueue,
    plan: &ScoredRange,
    (sum, member): (&Buffer, usize),
    rows: Range<usize>,
) -> Result<Vec<i32>, Fault> {
    let transform = &plan.transforms[plan.transform_of(rows.start)];
    let (len, filled, each) = (
        plan.shape.nsamples,
        transform.filled,
        rows.len() * transform.bins,
    );
    let slab = (filled * each).div_ceil(PARTIAL_SUMS).max(16);
    let items = filled.div_ceil(slab) * each;
    let launch = Launch {
        stage: "peaks",
        groups: items.div_ceil(queue.device.group),
        cost: cost(&[200, items, slab]),
    };
    let partial = queue.ask(items, |queue, out| {
        let call = kernels::WideProfiles {
            sum,
            start: member * len,
            len,
            step: plan.downsamplings[transform.downsampling].step as i64,
            bins: transform.bins,
            filled,
            steps: transform.bundles().ilog2(),
            bundle_rows: transform.bundle_rows(),
            first: rows.start - transform.first_row,
            count: rows.len(),
            slab,
            out,
        };
        queue.launch(call, launch)
    })?;
    let mut profiles = vec![0_i32; each];
    for slab in partial.chunks(each) {
        for (bin, &part) in profiles.iter_mut().zip(slab) {
            *bin = bin.wrapping_add(part as i32);
        }
    }
    let total = |row: &[i32]| row.iter().copied().fold(0, i32::wrapping_add);
    let expected = total(&profiles[..transform.bins]);
    match profiles
        .chunks(transform.bins)
        .all(|row| total(row) == expected)
    {
        true => Ok(profiles),
        false => Err(Fault::wrong_answer(
            "the rows of a transform do not all have its sum",
        )),
    }
}
