//! Joining the outcomes of many templates into that of one trial, whose size is bounded.

use std::cmp::Reverse;

use super::{Peak, TrialResult};

/// Peaks compete within cells of frequency, of which a Fourier bin has this many.
const CELLS_IN_A_BIN: f64 = 4.0;

impl TrialResult {
    /// Adds the `outcome` of `template`, which belongs to piece number `piece`. The series lasts
    /// `seconds`, and `most` peaks are kept.
    pub fn add_template(
        &mut self,
        (piece, template): (usize, usize),
        outcome: TrialResult,
        (seconds, most): (f64, usize),
    ) {
        let digest = outcome.digest.wrapping_mul(2 * template as u64 + 1);
        self.pieces.resize(self.pieces.len().max(piece + 1), 0);
        self.pieces[piece] = self.pieces[piece].wrapping_add(digest);
        self.digest = self.digest.wrapping_add(digest);
        if !outcome.peaks.is_empty() {
            let template = Some(template as u32);
            let own = outcome
                .peaks
                .into_iter()
                .map(|peak| Peak { template, ..peak });
            self.peaks.extend(own);
            self.thin(seconds, most);
        }
    }

    /// Keeps the best peak of each cell, and of those the `most` that come first when the octaves of
    /// frequency take turns to name their best. Interference in some octaves so leaves room for the others.
    ///
    /// A peak that this drops could never be kept once more peaks have come. So the peaks that remain do not
    /// depend on the order in which they came.
    pub fn thin(&mut self, seconds: f64, most: usize) {
        let cell = |peak: &Peak| (CELLS_IN_A_BIN * seconds / peak.period) as u64;
        let place = |peak: &Peak| (peak.range, peak.width, peak.row);
        let merit = |peak: &Peak| (Reverse(peak.score), peak.template, place(peak));
        let peaks = &mut self.peaks;
        peaks.sort_by_key(|peak| (cell(peak), merit(peak)));
        peaks.dedup_by_key(|peak| cell(peak));
        if peaks.len() > most {
            self.dropped += (peaks.len() - most) as u64;
            peaks.sort_by_key(merit);
            let mut named = [0_usize; u64::BITS as usize];
            let turn = |peak: &Peak| {
                let count = &mut named[cell(peak).max(1).ilog2() as usize];
                *count += 1;
                (*count, *peak)
            };
            let mut turns: Vec<_> = peaks.iter().map(turn).collect();
            turns.sort_by_key(|(turn, _)| *turn);
            *peaks = turns[..most].iter().map(|(_, peak)| *peak).collect();
        }
        peaks.sort_by_key(place);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// One template's outcome, with a peak at each frequency in eighths of a bin.
    fn outcome(peaks: &[(u32, i32)]) -> TrialResult {
        let peak = |&(row, score): &(u32, i32)| Peak {
            range: 0,
            row,
            width: 1,
            bins: 10,
            period: 8.0 / f64::from(row),
            score,
            template: None,
        };
        TrialResult {
            digest: 3 + peaks.len() as u64,
            peaks: peaks.iter().map(peak).collect(),
            ..TrialResult::default()
        }
    }

    #[test]
    fn a_flood_in_one_octave_leaves_a_faint_peak_in_another() {
        let mut all = TrialResult::default();
        all.add_template((0, 0), outcome(&[(5000, 7)]), (1.0, 4));
        let flood = Vec::from_iter((0..30).map(|step| (130 + 4 * step, 99)));
        all.add_template((1, 1), outcome(&flood), (1.0, 4));
        assert_eq!(
            Vec::from_iter(all.peaks.iter().map(|peak| peak.row)),
            [130, 134, 138, 5000]
        );
        assert_eq!(
            (all.dropped, all.digest, &all.pieces[..]),
            (27, 103, &[4, 99][..])
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), ..Default::default() })]

        #[test]
        fn the_order_of_the_templates_does_not_matter(
            each in prop::collection::vec(prop::collection::vec((1..200_u32, 0..9), 0..12), 1..9),
            most in 1..12_usize,
        ) {
            let joined = |order: &mut dyn Iterator<Item = usize>| {
                let mut all = TrialResult::default();
                order.for_each(|own| all.add_template((own / 3, own), outcome(&each[own]), (1.0, most)));
                (all.peaks, all.pieces)
            };
            prop_assert_eq!(joined(&mut (0..each.len())), joined(&mut (0..each.len()).rev()));
        }
    }
}
