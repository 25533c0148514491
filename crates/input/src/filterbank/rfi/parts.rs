//! Undoing jumps: each part between two of them is brought to the same level and noise.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::share::share;
use rayon::prelude::*;

use crate::filterbank::jumps::{Jumps, measure};
use crate::filterbank::plan::FilterbankPlan;
use crate::jump::Noise;
use crate::median::median;

/// A part is measured in up to this many stretches, of this many stored samples each.
const STRETCHES: usize = 16;
const STRETCH: usize = 256;
/// The usual noise is the median over the parts at this many times.
const TIMES: usize = 15;
/// The most channels, over all parts, whose measurements are remembered.
const MOST_REMEMBERED: usize = 1 << 20;

type LevelsAndGains = Arc<[(f32, f32)]>;

/// The parts of a recording. Each is measured when it is first read.
pub struct Parts {
    jumps: Jumps,
    /// What each channel is brought to.
    usual: Vec<Noise>,
    /// Each channel's level and gain in the parts that were lately read, by their first spectra.
    remembered: Mutex<BTreeMap<usize, LevelsAndGains>>,
}

impl Parts {
    /// The parts between `jumps`. Uses the current rayon pool.
    pub fn new(plan: &FilterbankPlan, jumps: Jumps, cancel: &CancelFlag) -> Result<Parts> {
        let mut parts = Parts {
            jumps,
            usual: Vec::new(),
            remembered: Mutex::default(),
        };
        let nspectra = plan.recording().nspectra;
        let at = |time: usize| parts.around(plan, share(nspectra, 2 * time + 1, 2 * TIMES));
        let mut some: Vec<Range<usize>> = (0..TIMES).map(at).collect();
        some.dedup();
        let measured = some
            .into_par_iter()
            .map(|part| noise_in(plan, part, cancel));
        let measured: Vec<Vec<Noise>> = measured.collect::<Result<_>>()?;
        let usual = |channel: usize| {
            let of = |value: fn(Noise) -> f32| median(measured.iter().map(|x| value(x[channel])));
            Noise {
                level: of(|noise| noise.level).unwrap_or(0.0),
                deviation: of(|noise| noise.deviation).unwrap_or(f32::NAN),
            }
        };
        parts.usual = (0..plan.wanted.len()).map(usual).collect();
        Ok(parts)
    }

    /// The spectra of the part that holds spectrum `number`.
    fn around(&self, plan: &FilterbankPlan, number: usize) -> Range<usize> {
        let (starts, recording) = (&self.jumps.starts, plan.recording());
        if self.jumps.between_rows
            && let Some(row) = recording.row_of(number)
        {
            return row;
        }
        let passed = starts.partition_point(|&start| start <= number);
        let end = starts.get(passed).copied().unwrap_or(recording.nspectra);
        starts[..passed].last().copied().unwrap_or(0)..end
    }

    /// Each channel's level in `part`, and the gain that gives it the usual noise.
    fn levels_and_gains(
        &self,
        plan: &FilterbankPlan,
        part: Range<usize>,
        cancel: &CancelFlag,
    ) -> Result<Arc<[(f32, f32)]>> {
        let lock = || (self.remembered.lock()).unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lock().get(&part.start) {
            return Ok(known.clone());
        }
        let own = noise_in(plan, part.clone(), cancel)?;
        let pair = |(own, usual): (&Noise, &Noise)| {
            let level = Some(own.level).filter(|level| level.is_finite());
            let gain = Some(usual.deviation / own.deviation).filter(|gain| gain.is_finite());
            (level.unwrap_or(usual.level), gain.unwrap_or(1.0))
        };
        let all: Arc<[_]> = own.iter().zip(&self.usual).map(pair).collect();
        let mut remembered = lock();
        if remembered.len() * all.len() > MOST_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(part.start, all.clone());
        Ok(all)
    }
}

/// The noise of each channel in the spectra `part`.
fn noise_in(plan: &FilterbankPlan, part: Range<usize>, cancel: &CancelFlag) -> Result<Vec<Noise>> {
    let edge = |index: usize| part.start + share(part.len(), index, STRETCHES);
    let length = STRETCH * plan.factor;
    if part.len() <= STRETCHES * length {
        return measure(plan, [part], cancel);
    }
    let middle = |index: usize| (edge(index) + edge(index + 1) - length) / 2;
    let stretches = (0..STRETCHES).map(|index| middle(index)..middle(index) + length);
    measure(plan, stretches, cancel)
}

/// Takes the jumps out of one spectrum after another.
pub struct Evener<'a> {
    parts: &'a Parts,
    plan: &'a FilterbankPlan,
    cancel: &'a CancelFlag,
    /// The numbers of the next spectrum, and of the one with which `current` ends.
    next: usize,
    end: usize,
    current: Arc<[(f32, f32)]>,
    values: Vec<f32>,
}

impl<'a> Evener<'a> {
    /// An evener whose first spectrum has the number `first`.
    pub fn new(
        parts: &'a Parts,
        plan: &'a FilterbankPlan,
        first: usize,
        cancel: &'a CancelFlag,
    ) -> Evener<'a> {
        Evener {
            parts,
            plan,
            cancel,
            next: first,
            end: first,
            current: Arc::new([]),
            values: vec![0.0; plan.wanted.len()],
        }
    }

    /// The next `spectrum` at the usual level and noise.
    #[inline(always)]
    pub fn apply<'s>(&'s mut self, spectrum: &'s [f32]) -> Result<&'s [f32]> {
        let (number, parts) = (self.next, self.parts);
        self.next += 1;
        if number >= self.end {
            if parts.jumps.between_rows && self.plan.recording().row_of(number).is_none() {
                return Ok(spectrum);
            }
            let part = parts.around(self.plan, number);
            self.end = part.end;
            self.current = parts.levels_and_gains(self.plan, part, self.cancel)?;
        }
        let channels = self.current.iter().zip(&parts.usual).zip(spectrum);
        for (out, (((level, gain), usual), x)) in self.values.iter_mut().zip(channels) {
            *out = (x - level) * gain + usual.level;
        }
        Ok(&self.values)
    }
}
