//! Small parts of a search, computed on the CPU for comparison with a device's.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::ScoredRange;
use pulsefold_core::samples::ChannelSource;
use pulsefold_kernels::tree::Term;
use pulsefold_opencl::Fault;

use crate::arithmetic::sum_at;
use crate::cpu::{Context, padded};
use crate::reference::{self, score_profile};
use crate::screened::Screened;

/// A number below `bound` that differs from run to run, so that no fault always escapes.
pub fn random_below(bound: usize) -> usize {
    RandomState::new().hash_one(()) as usize % bound
}

/// Recomputes a random stretch of a random series of the group at `dms`. `read_back` is given the
/// series' index and the stretch, and fetches the device's samples.
pub fn check_dm_group(
    filterbank: &Filterbank,
    channels: &dyn ChannelSource,
    dms: &[f64],
    read_back: impl FnOnce(usize, Range<usize>) -> Result<Vec<i32>, Fault>,
) -> Result<()> {
    let len = filterbank.len_at(dms[0]);
    let (index, first) = (random_below(dms.len()), random_below(len));
    let part = first..len.min(first + 256);
    if read_back(index, part.clone())?
        != reference::dedisperse(filterbank, channels, dms[index], part)?
    {
        return Err(Fault::wrong_answer("a dedispersed series differs from the CPU's").into());
    }
    Ok(())
}

/// The scores of trial period `row` at each width, from the running sum `sum`. It adds each row of
/// the downsampled series at its own shift, which for one period is cheaper than the transform.
pub fn score_row(plan: &ScoredRange, sum: &[i32], row: usize) -> Vec<i32> {
    let index = plan.transform_of(row);
    let transform = &plan.transforms[index];
    let (bins, step) = (
        transform.bins,
        plan.downsamplings[transform.downsampling].step,
    );
    let mut profile = vec![0_i32; bins];
    let mut terms = vec![Term::root(transform.rows, row - transform.first_row)];
    while let Some(term) = terms.pop() {
        if term.rows > 1 {
            terms.extend(term.split().into_iter().rev());
            continue;
        }
        let mut position = (term.first * bins) as u64 * step;
        let mut left = sum_at(sum, position);
        let (end, start) = profile.split_at_mut(bins - term.shift % bins);
        for bin in start.iter_mut().chain(end) {
            position += step;
            let right = sum_at(sum, position);
            *bin = bin.wrapping_add(right.wrapping_sub(left));
            left = right;
        }
    }
    score_profile(&profile, &plan.widths, plan.factors_of(index))
}

/// What transform number `index` of science 2 finds in the running sum `sum`. This uses the current
/// rayon pool, and keeps no memory.
pub fn screen_transform(
    context: Context,
    plan: &ScoredRange,
    sum: &[i32],
    index: usize,
) -> Screened {
    let (number, mut samples) = (plan.transforms[index].downsampling, Vec::new());
    let series = padded::quantise(context, sum, plan, number..number + 1, &mut samples);
    padded::screen(context, plan, index, series[0], &mut Vec::new())
}
