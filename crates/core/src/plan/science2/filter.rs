//! The gain that each frequency of one series gets.

use std::ops::Range;

use super::birdies::{self, Line};
use super::continuum::{Continuum, Noise};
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
        match self.0 >> (bin % GROUP) & 1 {
            0 => self.scale(value),
            _ => [0, 0],
        }
    }

    /// Applies this gain to every bin of whole `groups`.
    #[inline(always)]
    pub fn apply_to_groups(self, groups: &mut [[Complex; GROUP]]) {
        let bins = groups.as_flattened_mut().iter_mut();
        match self.0 & Self::ALL_REMOVED {
            0 => bins.for_each(|value| *value = self.scale(*value)),
            _ => (bins.enumerate()).for_each(|(bin, value)| *value = self.apply(*value, bin)),
        }
    }

    #[inline(always)]
    fn scale(self, value: Complex) -> Complex {
        let mantissa = i64::from((self.0 >> 8 | 1 << 15) as u16);
        let shift = 158 - (self.0 >> 23);
        let scale = |part: i32| {
            let product = i64::from(part).wrapping_mul(mantissa) << 16;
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
        let mut high = birdies::lines(spectrum, &noise);
        let is_notched = birdies::find(spectrum, &noise, &high, plan.fastest);
        high.retain(|line| line.height > CAP && !is_notched[line.group]);
        let mut filter = Filter {
            gains: gains(&noise, &high, lines),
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

/// The gain of each slot that makes `noise` white, given the lines that are above the cap.
fn gains(noise: &Noise, high: &[Line], lines: Lines) -> Vec<Gain> {
    // `excess` is the factor by which the power is lowered beyond whitening.
    let gain = |power: f32, excess: f32| Gain::new(NOISE / (power * excess).sqrt());
    let (capped, everywhere) = match lines {
        Lines::Capped => (high, 1.0),
        // Everything is lowered alike, to make room for the highest line.
        Lines::Kept => {
            let excesses = high.iter().map(|line| line.height / CAP);
            (&[][..], excesses.fold(1.0, f32::max))
        }
    };
    let slots = noise.runs.last().map_or(0, |(slots, _)| slots.end);
    let mut gains = Vec::with_capacity(slots);
    for (slots, power) in &noise.runs {
        gains.resize(slots.end, gain(*power, everywhere));
    }
    for line in capped {
        // A line's neighbours are lowered with it. Otherwise its skirts would outweigh it.
        for group in line.group.saturating_sub(1)..(line.group + 2).min(slots - FINE) {
            for slot in (group * GROUP..FINE).take(GROUP).chain([FINE + group]) {
                let lowered = gain(noise.at(slot), line.height / CAP);
                gains[slot].0 = gains[slot].0.min(lowered.0);
            }
        }
    }
    gains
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
