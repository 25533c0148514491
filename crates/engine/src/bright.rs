//! Scoring the brightest peaks of science 2 again in 32 bits, since their 16-bit samples may have
//! been clamped.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use pulsefold_core::plan::{RangePlan, SeriesPlan};
use pulsefold_core::result::Peak;

use crate::boxcars::Boxcars;
use crate::peaks;
use crate::stages::{Fold, Point};

/// A peak is bright from this S/N, which noise hardly reaches. The clamp leaves a steady pulsar alone
/// up to 30 or so, but not one that is on for only a few turns.
const BRIGHT: f64 = 8.0;
/// The most peaks of a trial that are scored again. A clamped signal scores about as well at several
/// multiples of its period, and its own must be among them.
const MOST: usize = 8;
/// A clamped peak is flat, so the rows this far to either side of it are tried too.
const REACH: usize = 3;

/// Gives the brightest of the `peaks` of `member` the best 32-bit score near them, if that is higher.
pub fn score_again(
    peaks: &mut [Peak],
    sums: &mut impl Fold,
    plan: &SeriesPlan,
    member: usize,
) -> Result<()> {
    let is_bright = |peak: &&mut Peak| peak.snr() > BRIGHT;
    let mut bright: Vec<&mut Peak> = peaks.iter_mut().filter(is_bright).collect();
    bright.sort_by_key(|peak| Reverse(peak.score));
    for peak in bright.into_iter().take(MOST) {
        let (number, range) = (peak.range as usize, &plan.ranges[peak.range as usize]);
        let (index, rows) = (
            range.transform_of(peak.row as usize),
            rows_near(range, peak.row as usize),
        );
        let transform = &range.transforms[index];
        let (widths, factors) = (
            range.widths_of(transform),
            range.screen().wide_factors(range, index),
        );
        let profiles = sums.wide_profiles(member, number, rows.clone())?;
        let (mut boxcars, mut highest) = (Boxcars::default(), vec![0; widths.len()]);
        for (row, profile) in rows.zip(profiles.chunks(transform.bins)) {
            let total = boxcars.measure(profile, widths, &mut highest);
            for ((&sum, factor), &width) in highest.iter().zip(&factors).zip(widths) {
                let score = factor.score(sum, total);
                if score > peak.score {
                    *peak = peaks::peak(range, number, width, Point(row as u32, score));
                }
            }
        }
    }
    peaks.sort_by_key(|peak| (peak.range, peak.width, peak.row));
    Ok(())
}

/// The trial periods near `row` that share its transform and its cell, and so no other peak's.
fn rows_near(plan: &RangePlan, row: usize) -> Range<usize> {
    let place = |row: usize| (plan.transform_of(row), plan.cell_of(row));
    let mut near = (row.saturating_sub(REACH)..plan.rows.min(row + REACH + 1))
        .filter(|&other| place(other) == place(row));
    let first = near.next().unwrap_or(row);
    first..near.next_back().unwrap_or(first) + 1
}
