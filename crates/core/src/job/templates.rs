//! Which templates each trial tries. A *template* is one acceleration or one orbit.

use std::ops::Range;

use pulsefold_support::share::share;

use super::{Job, Orbit, Packing};

impl Job {
    /// The number of templates at which each series is searched.
    pub fn template_count(&self) -> usize {
        (self.orbits.as_ref()).map_or(self.accelerations.count, |bank| bank.count)
    }

    /// The number of trials that each series has.
    pub fn trials_per_series(&self) -> usize {
        match self.packing {
            None => self.template_count(),
            Some(_) => {
                (self.template_count().div_ceil(Packing::TEMPLATES)).min(Packing::MAX_TRIALS)
            }
        }
    }

    /// The templates of the periodic `trial`. It has only one unless the series are packed.
    pub fn templates_of(&self, trial: usize) -> Range<usize> {
        let count = self.trials_per_series();
        let edge = |own: usize| share(self.template_count(), own, count);
        edge(trial % count)..edge(trial % count + 1)
    }

    /// The templates of each piece of `trial`. Only the trials of packed series have pieces.
    pub fn pieces_of(&self, trial: usize) -> Vec<Range<usize>> {
        let all = self.templates_of(trial);
        let count = (self.packing.as_ref()).map_or(0, |_| all.len().min(Packing::MAX_PIECES));
        let edge = |piece: usize| all.start + share(all.len(), piece, count);
        (0..count)
            .map(|piece| edge(piece)..edge(piece + 1))
            .collect()
    }

    /// The templates that the periodic `trials` need, of which there is at least one.
    pub fn templates_for(&self, trials: &Range<usize>) -> Range<usize> {
        let (first, last) = (trials.start, trials.end - 1);
        match self.series_of(first) == self.series_of(last) {
            true => self.templates_of(first).start..self.templates_of(last).end,
            false => 0..self.template_count(),
        }
    }

    /// The orbit of `template`, unless it is at rest or the job tries accelerations. A task must hold it.
    pub fn orbit(&self, template: usize) -> Option<Orbit> {
        let bank = self.orbits.as_ref()?;
        Some(bank.held[template - bank.first]).filter(|orbit| orbit.radius > 0.0)
    }

    /// The acceleration of `template` in m/s^2. That of an orbit is its mean over `seconds`.
    pub fn acceleration(&self, template: usize, seconds: f64) -> f64 {
        match self.orbits {
            None => self.accelerations.value(template),
            Some(_) => {
                (self.orbit(template)).map_or(0.0, |own| own.over(seconds).mean_acceleration())
            }
        }
    }
}
