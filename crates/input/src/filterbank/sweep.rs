//! Putting back the delays between channels that another program has removed.
//!
//! The rest of pulsefold then sees the spectra as the telescope did: interference lies at DM 0,
//! and a pulsar at its own DM.

use std::ops::Range;

use pulsefold_core::job::DISPERSION_CONSTANT;

/// The most values that a reader holds in order to delay them.
const HELD_VALUES: usize = 1 << 20;

/// The delay of each channel at one DM.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// Each channel's delay in spectra, and its number in the file, by increasing delay.
    delays: Vec<(usize, usize)>,
}

impl Sweep {
    /// The delays at `dm` of channels at `freqs` behind the highest of them.
    pub fn new(freqs: &[f64], dm: f64, tsamp: f64) -> Sweep {
        let top = freqs.iter().copied().fold(0.0, f64::max);
        let delay = |mhz: &f64| {
            let seconds = DISPERSION_CONSTANT * dm * (1.0 / (mhz * mhz) - 1.0 / (top * top));
            libm::round(seconds / tsamp) as usize
        };
        let mut delays: Vec<(usize, usize)> = freqs.iter().map(delay).zip(0..).collect();
        delays.sort_unstable();
        Sweep { delays }
    }

    /// Each channel's delay in spectra, with its number in the file.
    pub fn delays(&self) -> &[(usize, usize)] {
        &self.delays
    }

    /// The delay of the lowest channel, in spectra.
    pub fn longest(&self) -> usize {
        self.delays[self.delays.len() - 1].0
    }
}

/// A stretch of spectra whose channels have been delayed.
#[derive(Default)]
pub struct Delayed {
    /// The numbers of the spectra.
    pub held: Range<usize>,
    values: Vec<f32>,
}

impl Delayed {
    /// Makes room for the start of `wanted`, in which every sample is missing until it is added.
    /// Returns the numbers of the stored spectra that hold those samples.
    pub fn begin(&mut self, sweep: &Sweep, wanted: Range<usize>) -> Range<usize> {
        let nchans = sweep.delays.len();
        let count = wanted.len().clamp(1, HELD_VALUES / nchans);
        self.held = wanted.start..wanted.start + count;
        self.values.clear();
        self.values.resize(count * nchans, f32::NAN);
        self.held.start.saturating_sub(sweep.longest())..self.held.end
    }

    /// Takes the channels of the stored spectrum `number` that arrive within the stretch.
    pub fn add(&mut self, sweep: &Sweep, number: usize, spectrum: &[f32]) {
        let before =
            |end: usize| (sweep.delays).partition_point(|&(delay, _)| number + delay < end);
        for &(delay, channel) in &sweep.delays[before(self.held.start)..before(self.held.end)] {
            let row = number + delay - self.held.start;
            self.values[row * spectrum.len() + channel] = spectrum[channel];
        }
    }

    /// The spectrum `number`, which must be held.
    pub fn spectrum(&self, number: usize) -> &[f32] {
        let nchans = self.values.len() / self.held.len();
        &self.values[(number - self.held.start) * nchans..][..nchans]
    }
}
