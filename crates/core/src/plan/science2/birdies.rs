//! Telling birdies from the harmonics of a pulsar, with no list and no DM.
//!
//! A pulsar in the searched range that has a strong harmonic at a frequency f, more than twice the
//! highest spin frequency searched, has another of like power between f / 2 and 0.9 f. A line with
//! no such support is a birdie. Lines are judged from low frequencies up, and a birdie supports
//! nothing, so the overtones of the mains fall one after another.

use std::collections::VecDeque;

use super::continuum::Noise;
use super::spectrum::Spectrum;

/// A line this far above the continuum is judged. Noise gives one in 10^10 bins.
const LINE: f32 = 24.0;
/// A support must be this far above the continuum, and have this share of the line's power.
const SUPPORT: f32 = 10.0;
const SHARE: f32 = 0.25;
/// A notch spreads over neighbouring groups whose mean is this far above the continuum, which
/// takes in a line that wanders. It spreads by at most a twentieth of its frequency.
const SKIRT: f32 = 2.0;

/// A group of bins that stands out from the noise.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub group: usize,
    /// The most by which a bin's power exceeds the noise, as a ratio.
    pub height: f32,
}

/// The groups of `spectrum` that are high enough to support a line, in order.
pub(super) fn lines(spectrum: Spectrum, noise: &Noise) -> Vec<Line> {
    // Bin 0 is removed anyway.
    let of_bin = |bin: usize| match bin {
        0 => 0.0,
        _ => spectrum.fine()[bin].highest() / noise.at(bin),
    };
    let of_fine_group = |group: usize| {
        let bins = group * Spectrum::GROUP..(group + 1) * Spectrum::GROUP;
        let height = bins.map(of_bin).fold(0.0, f32::max);
        Line { group, height }
    };
    let fine_groups = Spectrum::FINE / Spectrum::GROUP;
    let mut lines: Vec<Line> = (0..fine_groups).map(of_fine_group).collect();
    for (slots, power) in &noise.runs[Spectrum::FINE + fine_groups..] {
        // Few groups come near the limit, and only those are worth a division.
        let near = 0.99 * SUPPORT * power;
        for (slot, level) in slots.clone().zip(&spectrum.0[slots.clone()]) {
            if level.highest() >= near {
                let (group, height) = (slot - Spectrum::FINE, level.highest() / power);
                lines.push(Line { group, height });
            }
        }
    }
    lines.retain(|line| line.height >= SUPPORT);
    lines
}

/// For each group of `spectrum`, whether it is notched. `fastest` is the bin of the shortest period
/// searched.
pub(super) fn find(spectrum: Spectrum, noise: &Noise, lines: &[Line], fastest: f64) -> Vec<bool> {
    let levels = spectrum.groups();
    let mut notched = vec![false; levels.len()];
    // The possible supports of the line in hand, by rising frequency and falling power.
    let mut supports: VecDeque<usize> = VecDeque::new();
    let mut waiting = lines.iter().map(|line| line.group).peekable();
    // The lowest groups are too wide for the rule to tell a line from its support.
    let first = ((2.0 * fastest) as usize / Spectrum::GROUP + 1).max(10);
    for &Line { group, height } in lines {
        if group < first || height < LINE || notched[group] {
            continue;
        }
        while let Some(lower) = waiting.next_if(|&lower| 10 * lower <= 9 * group) {
            if !notched[lower] {
                let is_weaker =
                    |other: &mut usize| levels[*other].highest() <= levels[lower].highest();
                while supports.pop_back_if(is_weaker).is_some() {}
                supports.push_back(lower);
            }
        }
        while supports
            .pop_front_if(|lower| 2 * (*lower + 1) < group)
            .is_some()
        {}
        let needed = SHARE * levels[group].highest();
        if supports
            .front()
            .is_some_and(|&best| levels[best].highest() >= needed)
        {
            continue;
        }
        let is_skirt = |&other: &usize| {
            !notched[other] && levels[other].mean() > SKIRT * noise.at(Spectrum::FINE + other)
        };
        let reach = (group / 20).max(1);
        let below = (group - reach..group).rev().take_while(is_skirt).count();
        let above = (group + 1..levels.len())
            .take(reach)
            .take_while(is_skirt)
            .count();
        notched[group - below..=group + above].fill(true);
    }
    notched
}
