//! The gain that each frequency of one series gets.

use std::ops::Range;

use super::birdies;
use super::continuum::Continuum;
use super::fourier::Complex;
use super::spectrum::Spectrum;
use super::whitening::Whitening;

const FINE: usize = Spectrum::FINE;
const GROUP: usize = Spectrum::GROUP;
/// The amplitude that the noise has in a filtered spectrum. A capped line then stays below 2^29.
const NOISE: f32 = (1 << 25) as f32;
/// No line keeps more than this many times the continuum's power. That leaves a pure sine an S/N of
/// over 10, and keeps a bright signal's harmonics from hiding a faint pulsar.
const CAP: f32 = 128.0;

/// What becomes of lines that are far above the continuum and are not birdies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lines {
    /// They are capped, as in the search.
    Capped,
    /// They keep their height, so that a bright pulsar can be measured.
    Kept,
}

/// The gain of one slot. Its high 24 bits are those of an `f32`, and each of its low 8 bits stands
/// for one bin of a group, which is removed if the bit is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Gain(u32);

impl Gain {
    const ALL_REMOVED: u32 = 0xFF;

    fn new(gain: f32) -> Gain {
        const LIMIT: f32 = (1 << 30) as f32;
        Gain(gain.clamp(1.0 / LIMIT, LIMIT).to_bits() & !Self::ALL_REMOVED)
    }

    /// The conjugate of `value`, which is bin number `bin`, times this gain.
    #[inline(always)]
    pub fn apply(self, value: Complex, bin: usize) -> Complex {
        let (mantissa, shift) = (
            i64::from(self.0 << 8 | 1 << 31) & !0xFFFF,
            158 - (self.0 >> 23),
        );
        let kept = i64::from(!self.0 >> (bin % GROUP) & 1);
        let scale = |part: i32| {
            let product = i64::from(part).wrapping_mul(mantissa * kept);
            (product.wrapping_add(1 << (shift - 1)) >> shift) as i32
        };
        [scale(value[0]), scale(value[1]).wrapping_neg()]
    }
}

/// The filter that one series' spectrum calls for.
#[derive(Clone, Debug)]
pub struct Filter {
    /// One for each slot of the spectrum.
    pub gains: Vec<Gain>,
    pub continuum: Continuum,
    /// The bins that are removed as birdies, in order.
    pub notched: Vec<Range<usize>>,
}

impl Filter {
    /// The filter that makes the noise of `spectrum` white, and removes its birdies and the zapped
    /// frequencies.
    pub fn new(plan: &Whitening, spectrum: Spectrum, lines: Lines) -> Filter {
        let continuum = Continuum::new(spectrum, plan.filled());
        let noise = continuum.by_slot(plan.points);
        let heights = heights(spectrum, &noise);
        let is_notched = birdies::find(spectrum, &noise[FINE..], &heights, plan.fastest);
        let excess = excess(heights, &is_notched, lines);

        let group_of = |slot: usize| slot.checked_sub(FINE).unwrap_or(slot / GROUP);
        let gain = |(slot, noise): (usize, &f32)| {
            Gain::new(NOISE / (noise * excess[group_of(slot)]).sqrt())
        };
        let mut filter = Filter {
            gains: noise.iter().enumerate().map(gain).collect(),
            continuum,
            notched: runs(&is_notched),
        };
        let removed = filter.notched.iter().chain(&plan.zapped).cloned();
        for bin in removed.flatten().chain([0]) {
            filter.gains[Spectrum::slot_of(bin)].0 |= 1 << (bin % GROUP);
        }
        filter
    }
}

/// For each group, the most by which a bin's power exceeds the `noise` of its slot, as a ratio.
fn heights(spectrum: Spectrum, noise: &[f32]) -> Vec<f32> {
    let slots = spectrum.0.iter().zip(noise);
    let mut ratios: Vec<f32> = slots
        .map(|(level, noise)| level.highest() / noise)
        .collect();
    // Bin 0 is removed anyway.
    ratios[0] = 0.0;
    let (fine, groups) = ratios.split_at_mut(FINE);
    for (group, bins) in groups.iter_mut().zip(fine.chunks(GROUP)) {
        *group = bins.iter().copied().fold(0.0, f32::max);
    }
    ratios.split_off(FINE)
}

/// The factor by which each group's power is lowered beyond whitening.
fn excess(mut heights: Vec<f32>, is_notched: &[bool], lines: Lines) -> Vec<f32> {
    for (height, &is_notched) in heights.iter_mut().zip(is_notched) {
        *height = if is_notched {
            1.0
        } else {
            (*height / CAP).max(1.0)
        };
    }
    if lines == Lines::Kept {
        // Everything is lowered alike, to make room for the highest line.
        return vec![heights.iter().copied().fold(1.0, f32::max); heights.len()];
    }
    // A line's neighbours are lowered with it. Otherwise its skirts would outweigh it.
    let mut excess = heights.clone();
    for shift in [0, 1] {
        let neighbours = &heights[1 - shift..];
        for (own, other) in excess[shift..].iter_mut().zip(neighbours) {
            *own = own.max(*other);
        }
    }
    excess
}

/// The bins of each run of notched groups.
fn runs(is_notched: &[bool]) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for group in (0..is_notched.len()).filter(|&group| is_notched[group]) {
        match runs.last_mut() {
            Some(run) if run.end == group * GROUP => run.end += GROUP,
            _ => runs.push(group * GROUP..(group + 1) * GROUP),
        }
    }
    runs
}
