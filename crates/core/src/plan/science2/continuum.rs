//! The smooth level of a power spectrum, which is that of the noise.

use std::ops::Range;

use super::spectrum::{Level, Spectrum};

const GROUP: usize = Spectrum::GROUP;
/// The fewest independent values in a block. Beyond that, a block is a quarter of its first bin.
const SHORTEST: f64 = 16.0;
/// A block of this many independent values gives its level precisely enough to be trusted.
const TRUSTED: f64 = 256.0;
/// A shorter block counts as red if it is this many standard errors above the white level.
const RED: f64 = 3.0;
/// The steepest slope, as a power of the frequency, that is carried on below the first block.
const STEEPEST: f64 = 4.0;
/// A dip is filled in only down to this share of the level at high frequencies.
const DEEPEST: f64 = 1.0 / 16.0;

/// The mean power of the noise against frequency: straight lines between knots, on logarithmic
/// axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Continuum {
    /// The logarithms of each knot's bin and power. There are at least two.
    knots: Vec<(f64, f64)>,
    /// The power at high frequencies, which is that of the white noise.
    pub white: f64,
}

/// A stretch of bins, the number of independent values in it, and their level.
struct Block {
    centre: f64,
    values: f64,
    power: f64,
}

impl Continuum {
    /// Measures `spectrum`, each of whose bins is `filled` of an independent value.
    pub(super) fn new(spectrum: Spectrum, filled: f64) -> Continuum {
        let measure = |bins: Range<usize>| Block {
            centre: (bins.start + bins.end - 1) as f64 / 2.0,
            values: bins.len() as f64 * filled,
            power: match spectrum.fine().get(bins.clone()) {
                // The power in one bin of noise is exponential. Limiting it to three medians takes
                // an eighth off its mean.
                Some(fine) => limited_mean(fine, 3.0) / 0.875,
                None => limited_mean(
                    &spectrum.groups()[bins.start / GROUP..bins.end / GROUP],
                    2.5,
                ),
            },
        };
        let bins = spectrum.groups().len() * GROUP;
        let mut blocks: Vec<Block> = cut(bins, filled).into_iter().map(measure).collect();
        let mut top: Vec<f64> = blocks.iter().rev().take(5).map(|b| b.power).collect();
        top.sort_by(f64::total_cmp);
        let white = top[top.len() / 2];
        flatten_chance(&mut blocks);

        let knot = |b: &Block| (libm::log(b.centre), libm::log(b.power.max(DEEPEST * white)));
        let mut knots: Vec<(f64, f64)> = blocks.iter().map(knot).collect();
        let (first, third) = (knots[0], knots[2]);
        let slope = ((first.1 - third.1) / (third.0 - first.0)).clamp(0.0, STEEPEST);
        knots.insert(0, (0.0, first.1 + slope * first.0));
        Continuum { knots, white }
    }

    /// The power at `bin`, which need not be whole.
    pub fn at(&self, bin: f64) -> f64 {
        let x = libm::log(bin.max(1.0));
        let next = self.knots.partition_point(|knot| knot.0 <= x);
        let (left, right) = (self.knots[next - 1], self.knots.get(next));
        let rise = right.map_or(0.0, |r| (r.1 - left.1) * (x - left.0) / (r.0 - left.0));
        libm::exp(left.1 + rise)
    }

    /// The power at each slot of a spectrum of `bins`. It is worked out once for each run of groups
    /// that spans under 1% in frequency.
    pub(super) fn by_slot(&self, bins: usize) -> Noise {
        let fine = (0..Spectrum::FINE).map(|bin| (bin..bin + 1, self.at(bin as f64) as f32));
        let mut runs: Vec<(Range<usize>, f32)> = fine.collect();
        let (mut group, groups) = (0, bins / GROUP);
        while group < groups {
            let run = (group / 128).clamp(1, groups - group);
            let centre = ((2 * group + run) * GROUP - 1) as f64 / 2.0;
            let slot = Spectrum::FINE + group;
            runs.push((slot..slot + run, self.at(centre) as f32));
            group += run;
        }
        Noise { runs }
    }
}

/// The continuum at the slots of a spectrum.
pub(super) struct Noise {
    /// Runs of slots from the first to the last, each with its power.
    pub runs: Vec<(Range<usize>, f32)>,
}

impl Noise {
    /// The power at `slot`.
    pub fn at(&self, slot: usize) -> f32 {
        self.runs[self.runs.partition_point(|(slots, _)| slots.end <= slot)].1
    }
}

/// Cuts the bins from 1 up to `bins` into at least three blocks that end on whole groups.
fn cut(bins: usize, filled: f64) -> Vec<Range<usize>> {
    let shortest = ((SHORTEST / filled) as usize).min(bins / 4);
    let (mut blocks, mut start) = (Vec::new(), 0);
    while start < bins {
        let len = shortest.max(start / 4) / GROUP * GROUP;
        // A remainder of under half a block joins this one.
        let end = if start + len + len / 2 > bins {
            bins
        } else {
            start + len
        };
        blocks.push(start.max(1)..end);
        start = end;
    }
    blocks
}

/// The mean of `levels` when each is limited to `limit` times their median, so that lines count
/// for little.
fn limited_mean(levels: &[Level], limit: f32) -> f64 {
    let probes = levels.iter().step_by(levels.len().div_ceil(256));
    let mut probes: Vec<f32> = probes.map(|level| level.mean()).collect();
    let middle = probes.len() / 2;
    let (lower, &mut upper, _) = probes.select_nth_unstable_by(middle, f32::total_cmp);
    let lower = lower.iter().copied().fold(1.0, f32::max);
    let highest = limit * (lower + upper) / 2.0;
    let limited = levels.iter().map(|level| level.mean().min(highest));
    limited.map(f64::from).sum::<f64>() / levels.len() as f64
}

/// Gives the short blocks the level of the first trusted ones, unless they are plainly above it.
/// Following their chance ups and downs would cost a long-period pulsar S/N in white noise.
fn flatten_chance(blocks: &mut [Block]) {
    let short = blocks.partition_point(|block| block.values < TRUSTED);
    let (short, trusted) = blocks.split_at_mut(short.min(blocks.len() - 3));
    let level = trusted[..3].iter().map(|block| block.power).sum::<f64>() / 3.0;
    let errors_above = |block: &Block| (block.power / level - 1.0) * block.values.sqrt();
    // Red noise only grows towards low frequencies. Once two neighbours show it, all lower blocks
    // keep what was measured.
    let is_red = |pair: &[Block]| errors_above(&pair[0]) > 1.0 && errors_above(&pair[1]) > RED;
    let red = short.windows(2).rposition(is_red).map_or(0, |at| at + 2);
    for (index, block) in short.iter_mut().enumerate() {
        block.power = match index < red || errors_above(block) > RED {
            true => block.power.max(level),
            false => level,
        };
    }
}
