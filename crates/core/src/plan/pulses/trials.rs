//! How a search for single pulses is cut into trials.
//!
//! A trial of a filterbank is one block of one tier, at up to [`TRIAL_DMS`] of its DMs. Those of one
//! block follow one another, so that an engine reads the block once. A trial of time series is one
//! whole series.

use std::ops::{Range, RangeInclusive};

use super::scan::{LEVELS, Scan, WIDTHS};
use crate::job::{PulseFilterbank, PulseInput, PulseSearch, Shape, Tier};

/// The most DMs in a trial. It is a multiple of any tier's group.
const TRIAL_DMS: usize = 256;
/// The bounds on the samples in a block, and the bytes that all its channels should stay within.
const BLOCK: RangeInclusive<usize> = 1 << 14..=1 << 17;
const BLOCK_BYTES: usize = 1 << 27;

/// The *rungs* on which boxcars up to `widest` stored samples are searched, if `factor` of those may
/// be summed first. Each is the factor and the bounds on the widths of one tier, and takes over
/// where the levels of the one before end.
pub fn rungs(factor: usize, widest: usize) -> Vec<(usize, RangeInclusive<usize>)> {
    let (next, last) = (WIDTHS[Scan::indices(1).start], WIDTHS[WIDTHS.len() - 1]);
    let rung = |least: usize| {
        let own = factor.max(least);
        let narrowest = if factor >= least { 1 } else { next };
        let top = least << (LEVELS - 1);
        let widths = narrowest..=widest.min(last * top) / own;
        (own <= top && !widths.is_empty()).then_some((own, widths))
    };
    (0..3)
        .filter_map(|step| rung(1 << (step * LEVELS)))
        .collect()
}

/// Equal blocks that cover the time of a tier, or of a rung of a series.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocks {
    /// The stored samples in one of theirs.
    pub factor: usize,
    pub scan: Scan,
    pub count: usize,
    /// The samples before the first stored one. A pulse that begins there at the top of the band is
    /// still seen lower down.
    lead: usize,
}

impl Blocks {
    fn new(len: usize, lead: usize, most: usize, rung: (usize, RangeInclusive<usize>)) -> Blocks {
        let (factor, widths) = rung;
        let total = lead + len.div_ceil(factor);
        let scan = Scan::new(total.div_ceil(total.div_ceil(most)), widths);
        Blocks {
            factor,
            count: total.div_ceil(scan.len),
            scan,
            lead,
        }
    }

    /// The most samples that a block of `channels` channels should have.
    pub fn longest(channels: usize) -> usize {
        (BLOCK_BYTES / channels).clamp(*BLOCK.start(), *BLOCK.end())
    }

    /// The blocks of `tier`.
    pub fn of_tier(filterbank: &PulseFilterbank, tier: &Tier) -> Blocks {
        let lead = tier.dms[tier.dms.len() - 1] * filterbank.sweep() / tier.factor as f64;
        Blocks::new(
            filterbank.shape.nsamples,
            libm::ceil(lead) as usize,
            Blocks::longest(filterbank.freqs.len()),
            (tier.factor, tier.widths.clone()),
        )
    }

    /// The blocks of each rung of a time series.
    pub fn of_series(search: &PulseSearch, shape: Shape) -> Vec<Blocks> {
        let blocks = |rung| Blocks::new(shape.nsamples, 0, *BLOCK.end(), rung);
        let rungs = rungs(1, search.widest(shape));
        rungs.into_iter().map(blocks).collect()
    }

    /// The first sample of block number `block`, without its margin.
    pub fn start(&self, block: usize) -> i64 {
        (block * self.scan.len) as i64 - self.lead as i64
    }

    /// The operations of one block's scan, as additions of folding that take a CPU as long.
    fn scan_cost(&self) -> f64 {
        30.0 * self.scan.span() as f64
    }
}

/// One trial of a search for single pulses.
#[derive(Clone, Debug, PartialEq)]
pub enum PulseTrial {
    Series(usize),
    Block {
        tier: usize,
        block: usize,
        /// The indices of its DMs in the tier.
        dms: Range<usize>,
    },
}

impl PulseTrial {
    /// The most detections that a trial keeps: `KEPT` in each of `WINDOWS` equal parts of its time.
    pub const WINDOWS: usize = 64;
    pub const KEPT: usize = 32;
    pub const MAX_DETECTIONS: usize = PulseTrial::WINDOWS * PulseTrial::KEPT;
}

/// The trials of a checked search, numbered from 0.
pub struct PulseTrials<'a> {
    pub search: &'a PulseSearch,
    /// For each tier, its blocks and the number of the trial after its last.
    tiers: Vec<(Blocks, usize)>,
}

impl<'a> PulseTrials<'a> {
    pub fn new(search: &'a PulseSearch) -> PulseTrials<'a> {
        let mut tiers: Vec<(Blocks, usize)> = Vec::new();
        if let PulseInput::Filterbank(filterbank) = &search.input {
            let mut end = 0;
            for tier in &filterbank.tiers {
                let blocks = Blocks::of_tier(filterbank, tier);
                end += blocks.count * tier.dms.len().div_ceil(TRIAL_DMS);
                tiers.push((blocks, end));
            }
        }
        PulseTrials { search, tiers }
    }

    /// The number of trials.
    pub fn count(&self) -> usize {
        (self.tiers.last()).map_or(self.search.stored_count(), |(_, end)| *end)
    }

    /// The blocks of tier number `tier`.
    pub fn blocks(&self, tier: usize) -> &Blocks {
        &self.tiers[tier].0
    }

    /// Trial number `number`.
    pub fn get(&self, number: usize) -> PulseTrial {
        let PulseInput::Filterbank(filterbank) = &self.search.input else {
            return PulseTrial::Series(number);
        };
        let tier = self.tiers.partition_point(|(_, end)| *end <= number);
        let own = number - tier.checked_sub(1).map_or(0, |last| self.tiers[last].1);
        let count = filterbank.tiers[tier].dms.len();
        let each = count.div_ceil(TRIAL_DMS);
        let first = own % each * TRIAL_DMS;
        PulseTrial::Block {
            tier,
            block: own / each,
            dms: first..count.min(first + TRIAL_DMS),
        }
    }

    /// The DM of `trial` that has the index `index` in it. A time series may have none.
    pub fn dm(&self, trial: &PulseTrial, index: usize) -> Option<f64> {
        match (trial, &self.search.input) {
            (PulseTrial::Series(series), PulseInput::Series(all)) => all[*series].dm,
            (PulseTrial::Block { tier, dms, .. }, PulseInput::Filterbank(filterbank)) => {
                Some(filterbank.tiers[*tier].dms[dms.start + index])
            }
            _ => None,
        }
    }

    /// The operations of trial number `number`.
    pub fn operations(&self, number: usize) -> f64 {
        let (PulseTrial::Block { tier, dms, .. }, PulseInput::Filterbank(filterbank)) =
            (self.get(number), &self.search.input)
        else {
            let rungs = Blocks::of_series(self.search, self.search.shape(number));
            let each = rungs.iter().map(|one| one.count as f64 * one.scan_cost());
            return 20.0 * self.search.shape(number).nsamples as f64 + each.sum::<f64>();
        };
        let (blocks, own) = (self.blocks(tier), &filterbank.tiers[tier]);
        let channels = filterbank.freqs.len() as f64;
        let read = 2.0 * channels * own.factor as f64 / own.dms.len() as f64;
        let added = 0.5 * (channels / own.group as f64 + channels.sqrt());
        dms.len() as f64 * ((read + added) * blocks.scan.span() as f64 + blocks.scan_cost())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rungs_leave_no_gap_in_width() {
        for (factor, widest) in [
            (1, 3),
            (1, 4000),
            (4, 300),
            (16, 9000),
            (32, 200_000),
            (512, 1 << 18),
        ] {
            let mut widths = Vec::new();
            for (own, bounds) in rungs(factor, widest) {
                widths.extend(Scan::new(1, bounds).boxcars().map(|(width, _)| width * own));
            }
            assert_eq!(widths[0], factor);
            let last = widths[widths.len() - 1];
            assert!(
                last <= widest && 5 * last > 4 * widest,
                "{last} of {widest}"
            );
            let is_close =
                |pair: &[usize]| pair[1] == pair[0] + factor || 9 * pair[1] <= 11 * pair[0];
            assert!(widths.is_sorted_by(|a, b| a < b) && widths.windows(2).all(is_close));
        }
    }
}
