//! From the cells that pass to the detections that a trial keeps.
//!
//! One pulse passes in several cells and at many DMs. Each DM keeps only its best boxcar of a pulse.
//! Each window of time then has its own room, so that a storm of RFI takes none from another time.

use std::cmp::Reverse;
use std::ops::Range;

use pulsefold_core::plan::pulses::{Blocks, PulseTrial};
use pulsefold_core::result::{Detection, TrialResult, snr_of};

use crate::stages::{Point, Summary};

/// What a trial has found so far.
#[derive(Default)]
pub struct Found {
    digest: u64,
    summaries: u64,
    /// For each DM.
    detections: Vec<Vec<Detection>>,
}

impl Found {
    /// Adds the `summary` of block number `block` at the trial's DM number `dm`. Only boxcars that
    /// reach into the stored samples `seen` count.
    pub fn add(
        &mut self,
        dm: usize,
        (blocks, block): (&Blocks, usize),
        summary: &Summary,
        seen: Range<i64>,
    ) {
        let weighed = summary.digest.wrapping_mul(2 * self.summaries + 1);
        (self.digest, self.summaries) = (self.digest.wrapping_add(weighed), self.summaries + 1);
        let detection = |&Point(cell, key): &Point| {
            let (start, width, score) = blocks.scan.boxcar(cell as usize, key)?;
            let start = (blocks.start(block) + start as i64) * blocks.factor as i64;
            let width = width * blocks.factor;
            (start < seen.end && start + width as i64 > seen.start).then_some(Detection {
                dm: dm as u32,
                start: start as i32,
                width: width as u32,
                score,
            })
        };
        if self.detections.len() <= dm {
            self.detections.resize(dm + 1, Vec::new());
        }
        self.detections[dm].extend(summary.points[0].iter().filter_map(detection));
    }

    /// The trial's result. Its windows divide the stored samples `time`. `delay` gives the samples by
    /// which a pulse at a DM of the trial reaches the middle of the band later than the top.
    pub fn finish(self, time: Range<i64>, delay: impl Fn(usize) -> i64) -> TrialResult {
        let mut windows = vec![Vec::new(); PulseTrial::WINDOWS];
        let (first, last) = (delay(0), PulseTrial::WINDOWS as i64 - 1);
        for (dm, all) in self.detections.into_iter().enumerate() {
            let later = delay(dm) - first;
            for one in best_of_each_pulse(all) {
                let start = i64::from(one.start) + later;
                let middle = start + i64::from(one.width / 2) - time.start;
                let window = middle * PulseTrial::WINDOWS as i64 / (time.end - time.start);
                windows[window.clamp(0, last) as usize].push((start, one));
            }
        }
        let mut result = TrialResult {
            digest: self.digest,
            ..TrialResult::default()
        };
        for mut window in windows {
            result.dropped += window.len().saturating_sub(PulseTrial::KEPT) as u64;
            keep_the_distinct(&mut window);
            (result.detections).extend(window.into_iter().map(|(_, one)| one));
        }
        result.detections.sort();
        result
    }
}

/// Whether `weaker` may be no more than a view of `stronger`. Each comes with its start in the middle
/// of the band.
fn explains((from, stronger): (i64, Detection), (start, weaker): (i64, Detection)) -> bool {
    let (own, other) = (f64::from(stronger.width), f64::from(weaker.width));
    // Another DM smears it by about twice the change in its delay to the middle of the band.
    let later = (from - i64::from(stronger.start)) - (start - i64::from(weaker.start));
    let overlap = (other / (own + 2.0 * later.abs() as f64)).min(1.0);
    let most = || Detection::most_from(snr_of(stronger.score), own, other, overlap);
    start < from + i64::from(stronger.width)
        && from < start + i64::from(weaker.width)
        && snr_of(weaker.score) <= most()
}

/// Those of the detections at one DM that no stronger one explains.
fn best_of_each_pulse(mut all: Vec<Detection>) -> impl Iterator<Item = Detection> {
    all.sort();
    let mut is_kept = vec![true; all.len()];
    let placed = |one: Detection| (i64::from(one.start), one);
    for (index, &one) in all.iter().enumerate() {
        let later = (index + 1..).zip(&all[index + 1..]);
        for (next, &other) in
            later.take_while(|(_, other)| other.start - one.start < one.width as i32)
        {
            match one.score >= other.score {
                true => is_kept[next] &= !explains(placed(one), placed(other)),
                false => is_kept[index] &= !explains(placed(other), placed(one)),
            }
        }
    }
    (all.into_iter().zip(is_kept)).filter_map(|(one, is_kept)| is_kept.then_some(one))
}

/// Cuts a window's detections down to its room. Those that no stronger one explains come first.
fn keep_the_distinct(window: &mut Vec<(i64, Detection)>) {
    if window.len() <= PulseTrial::KEPT {
        return;
    }
    window.sort_unstable_by_key(|&(_, one)| (Reverse(one.score), one));
    let (mut distinct, mut others) = (Vec::new(), Vec::new());
    for &one in window.iter() {
        match distinct.iter().any(|&stronger| explains(stronger, one)) {
            true if others.len() < PulseTrial::KEPT => others.push(one),
            true => {}
            false => distinct.push(one),
        }
        if distinct.len() == PulseTrial::KEPT {
            break;
        }
    }
    *window = distinct
        .into_iter()
        .chain(others)
        .take(PulseTrial::KEPT)
        .collect();
}

#[cfg(test)]
mod tests {
    use pulsefold_core::result::SCORE_ONE;

    use super::*;

    #[test]
    fn a_storm_takes_no_room_from_another_time_nor_a_bright_pulse_from_its_neighbour() {
        let one = |dm, start, snr| Detection {
            dm,
            start,
            width: 4,
            score: snr * SCORE_ONE,
        };
        let storm = |dm| (0..100).map(move |index| one(dm, 10 * index, 500));
        let all = (0..200).map(|dm| Vec::from_iter(storm(dm).chain([one(dm, 30_100, 900)])));
        let mut found = Found {
            detections: all.collect(),
            ..Found::default()
        };
        let faint = [one(7, 5000, 7), one(7, 30_200, 7)];
        found.detections[7].extend(faint);
        let result = found.finish(0..64_000, |_| 0);
        assert!(faint.iter().all(|one| result.detections.contains(one)));
        assert_eq!(result.detections.len(), 2 * PulseTrial::KEPT + 1);
        assert_eq!(
            result.dropped as usize + result.detections.len(),
            200 * 101 + 2
        );
    }
}
