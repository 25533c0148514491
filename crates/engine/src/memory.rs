//! The memory that a job takes.

use pulsefold_core::job::{Filterbank, Input, Job, Shape};
use pulsefold_core::plan::{Notch, RangePlan};

use crate::pages;

/// The CPU engine holds this many scores at a time, or one segment's.
pub const HOST_SCORES: usize = 1 << 24;
/// The CPU engine holds this many downsampled samples at a time, or one stage's.
pub const HOST_STAGE_SAMPLES: usize = 1 << 23;

/// Trials that the CPU engine runs side by side. Its threads share each one, so several are
/// needed only to fill the gaps between the steps, and to make short series worth a thread.
pub fn host_lanes(job: &Job, threads: usize) -> usize {
    let longest = job.shapes().map(|shape| shape.nsamples).max().unwrap_or(1);
    ((1 << 25) / longest)
        .min(threads)
        .min(job.trial_count())
        .max(1)
}

/// DMs that the CPU engine dedisperses in one reading of a filterbank.
pub fn host_dm_batch(bank: &Filterbank) -> usize {
    ((1 << 26) / bank.series_len).clamp(1, 32)
}

/// Bytes of host memory that a checked job needs with `threads` threads.
pub fn host_memory(job: &Job, threads: usize) -> u64 {
    const PROGRAM: usize = 48 << 20;
    let lanes = host_lanes(job, threads);
    let words = |shape: Shape| {
        let notch = Notch::len_for(&job.zap, shape).unwrap_or(0);
        let (mut lane, mut thread, mut kept) = (0, 0, 0);
        for range in &job.ranges {
            let plan = RangePlan::new(range, shape);
            let Some(first) = plan.stages.first() else {
                continue;
            };
            let stages: usize = plan.stages.iter().map(|stage| stage.len).sum();
            let (widths, segments) = (plan.widths.len(), plan.segments);
            let at_once = HOST_SCORES.max(2 * widths * segments.map_or(0, |s| s.rows));
            let staged = stages.min(HOST_STAGE_SAMPLES.max(first.len));
            lane = lane.max(staged + at_once.min(plan.rows * widths));
            for transform in plan.transforms.iter().take_while(|t| t.stage == 0) {
                let rows = transform.rows;
                let scratch = pulsefold_kernels::room(transform.bins, rows, &plan.widths);
                // With two addresses for each row, a page to align it, and one that it outgrew.
                let page = pages::HUGE / 4;
                thread = thread.max(scratch.next_multiple_of(page) + 4 * rows + 2 * page);
            }
            kept += (2 * widths + 12) * plan.transforms.len();
            kept += lanes * 6 * widths * segments.map_or(0, |s| s.count);
        }
        lanes * (2 * shape.nsamples + 2 * notch + lane) + threads * thread + notch + kept
    };
    let batches = match &job.input {
        Input::Filterbank(bank) => {
            let batch = host_dm_batch(bank);
            (2 * batch).min(bank.dms.len()) * bank.series_len + batch * bank.freqs.len()
        }
        Input::Series(_) => 0,
    };
    4 * (job.shapes().map(words).max().unwrap_or(0) + batches) as u64 + PROGRAM as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use pulsefold_core::job::{Encoding, SearchRange, Series};

    #[test]
    fn a_thread_has_room_for_every_transform() {
        let shape = Shape {
            nsamples: 1 << 25,
            tsamp: 1e-3,
        };
        let series = Series {
            dm: None,
            shape,
            encoding: Encoding::F32,
            hash: [0; 32],
            levels: (0.0, 1.0),
            padding: Vec::new(),
        };
        // The most room is needed just past the fewest bins, where a row takes another line.
        for (fewest, most) in [(8, 16), (120, 260)] {
            let period = 1e-3 * fewest as f64;
            let range = SearchRange::new(period, 2.5 * period, fewest, most);
            let plan = RangePlan::new(&range, shape);
            let job = Job::new(Input::Series(vec![series.clone()]), vec![range]);
            let each = host_memory(&job, 2) - host_memory(&job, 1);
            for t in &plan.transforms {
                assert!(each >= 4 * pulsefold_kernels::room(t.bins, t.rows, &plan.widths) as u64);
            }
        }
    }
}
