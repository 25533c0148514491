//! Gives a bright pulsar back what cleaning took from its pulses, and leaves bursts of RFI limited.
//!
//! Cleaning cannot tell a bright pulse from a burst. Once the period is known they differ: pulses
//! come at one phase, turn after turn, with heights that are alike.

use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::dedispersed_shift;
use pulsefold_input::Burst;

use super::fold::Spin;
use super::raw::Raw;

/// A phase counts as the pulsar's if something was removed there in one of this many turns, and in
/// at least `FEWEST_TURNS`. The weakest of the strongest so many removals is the usual height.
const ONE_IN: usize = 10;
const FEWEST_TURNS: usize = 3;
/// No more than this many times the usual height is put back.
const HEADROOM: f32 = 4.0;
/// The most phase bins in which heights are compared.
const BINS: usize = 256;

/// The part of a filterbank's limited bursts that belongs to one pulsar.
#[derive(Default)]
pub struct Pulses(Vec<Burst>);

impl Pulses {
    /// Picks the pulses that come with `spin` out of `bursts`, whose samples are `tsamp` apart.
    pub fn among(bursts: &[Burst], tsamp: f64, spin: Spin) -> Pulses {
        let bins = ((spin.period / tsamp / 2.0) as usize).clamp(1, BINS);
        let place = |sample: usize| {
            let phase = spin.phase((sample as f64 + 0.5) * tsamp).max(0.0);
            let bin = (phase.fract() * bins as f64) as usize;
            (phase as u64, bin.min(bins - 1))
        };
        // For each bin, the turns in which something was removed there, with the greatest height.
        let mut removals: Vec<Vec<(u64, f32)>> = vec![Vec::new(); bins];
        for (sample, height) in bursts.iter().flat_map(|b| b.samples().zip(&b.heights)) {
            let (turn, bin) = place(sample);
            match removals[bin].last_mut() {
                Some(last) if last.0 == turn => last.1 = last.1.max(height.abs()),
                _ => removals[bin].push((turn, height.abs())),
            }
        }
        let needed = (spin.turns() / ONE_IN).max(FEWEST_TURNS.min(spin.turns().max(2)));
        let usual = |mut turns: Vec<(u64, f32)>| {
            turns.sort_by(|a, b| b.1.total_cmp(&a.1));
            turns.get(needed - 1).map_or(0.0, |turn| turn.1)
        };
        let usual: Vec<f32> = removals.into_iter().map(usual).collect();
        // Single pulses wander in phase, so each bin is allowed what its neighbours are.
        let near = |bin: usize| (0..5).map(move |step| (bin + 2 * bins + step - 2) % bins);
        let most = |bin| HEADROOM * near(bin).map(|bin| usual[bin]).fold(0.0, f32::max);
        let most: Vec<f32> = (0..bins).map(most).collect();
        let pulse = |burst: &Burst| {
            let mut pulse = burst.clone();
            for (sample, height) in burst.samples().zip(&mut pulse.heights) {
                let most = most[place(sample).1];
                *height = height.min(most).max(-most);
            }
            (pulse.heights.iter().any(|&height| height != 0.0)).then_some(pulse)
        };
        Pulses(bursts.iter().filter_map(pulse).collect())
    }

    /// Whether cleaning took nothing from the pulsar.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds to `out` the stored counts that `channel` lost, from its sample `first` on.
    pub fn add_to_channel(&self, channel: usize, first: usize, out: &mut [f32]) {
        let end = first + out.len();
        let passed = self.0.partition_point(|pulse| pulse.samples().end <= first);
        for pulse in self.0[passed..].iter().take_while(|p| p.first < end) {
            let (coupling, start) = (pulse.coupling(channel), pulse.first.max(first));
            let heights = &pulse.heights[start - pulse.first..];
            for (out, height) in out[start - first..].iter_mut().zip(heights) {
                *out += coupling * height;
            }
        }
    }

    /// `raw`, a series of `filterbank`, with the pulses put back.
    pub fn restore(&self, filterbank: &Filterbank, raw: &Raw) -> Raw {
        let (dm, channels) = (filterbank.dms[raw.index], filterbank.freqs.len());
        let mut lost = vec![0.0; filterbank.len_at(dm)];
        for channel in 0..channels {
            self.add_to_channel(channel, filterbank.delay(dm, channel), &mut lost);
        }
        let scale = (1_u32 << dedispersed_shift(channels)) as f32;
        let mut restored = raw.clone();
        for (sample, run) in restored.samples.iter_mut().zip(lost.chunks(raw.factor)) {
            *sample += scale * run.iter().sum::<f32>();
        }
        restored
    }
}
