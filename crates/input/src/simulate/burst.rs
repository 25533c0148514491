//! Single bursts, and the rotating radio transients that give a few of them.

use std::collections::BTreeSet;

use anyhow::Result;
use pulsefold_core::job::{DISPERSION_CONSTANT, MAX_DM, Shape};
use pulsefold_support::bounds::within;

use super::noise::Stream;

/// The most bursts in a simulation.
pub const MAX_BURSTS: usize = 100_000;

/// One Gaussian pulse, which sampling and the smear within each channel widen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Burst {
    /// The time of its peak at the top of the band, in seconds from the first sample.
    pub time: f64,
    pub dm: f64,
    /// Its full width at half maximum, in seconds.
    pub width: f64,
    /// The S/N that a perfectly matched filter would give.
    pub snr: f64,
}

impl Burst {
    pub(super) fn check(&self, shape: Shape) -> Result<()> {
        within("the time of a burst", self.time, 0.0..=shape.duration())?;
        within("the DM of a burst", self.dm, 0.0..=MAX_DM)?;
        within("the width of a burst", self.width, 0.0..=shape.duration())?;
        within("the S/N of a burst", self.snr, 0.0..=1e9)
    }

    /// This burst in `count` of the turns of `period` within `seconds`, which `seed` chooses.
    pub fn repeated(
        self,
        period: f64,
        count: usize,
        seconds: f64,
        seed: u64,
    ) -> Result<Vec<Burst>> {
        within("the period of a RRAT", period, 1e-6..=seconds)?;
        let turns = (seconds / period) as usize;
        within("the pulses of a RRAT", count, 1..=turns.min(MAX_BURSTS))?;
        let mut random = Stream::Rrat.of(seed);
        let (phase, mut chosen) = (random.uniform(), BTreeSet::new());
        while chosen.len() < count {
            chosen.insert(random.bits() % turns as u64);
        }
        let at = |turn: u64| Burst {
            time: (turn as f64 + phase) * period,
            ..self
        };
        Ok(chosen.into_iter().map(at).collect())
    }
}

/// A burst, ready to be added to noise. Times are in samples.
pub struct Track {
    /// Each channel's peak and standard deviation.
    channels: Vec<(f64, f64)>,
    /// The sum over one channel's samples.
    fluence: f64,
    /// The first and the last time at which any channel has some of it.
    ends: (f64, f64),
}

/// A pulse ends this many standard deviations from its peak.
const REACH: f64 = 6.0;

impl Track {
    /// `freqs` are those of a filterbank's channels. A time series has none.
    pub fn new(burst: &Burst, tsamp: f64, freqs: Option<&[f64]>) -> Track {
        let own = burst.width / 2.354_820_045 / tsamp;
        let channel = |delay: f64, smear: f64| {
            (
                burst.time / tsamp + delay,
                (own * own + smear * smear / 12.0).sqrt().max(1e-3),
            )
        };
        let channels = freqs.map_or(vec![channel(0.0, 0.0)], |freqs| {
            let (top, step) = (freqs[0].max(freqs[freqs.len() - 1]), freqs[1] - freqs[0]);
            let scale = DISPERSION_CONSTANT * burst.dm / tsamp;
            let at = |&mhz: &f64| {
                let delay = scale * (1.0 / (mhz * mhz) - 1.0 / (top * top));
                channel(delay, 2.0 * scale * step / (mhz * mhz * mhz))
            };
            freqs.iter().map(at).collect()
        });
        let ends = channels
            .iter()
            .fold((f64::MAX, f64::MIN), |(first, last), (peak, width)| {
                (
                    first.min(peak - REACH * width - 1.0),
                    last.max(peak + REACH * width + 1.0),
                )
            });
        let power = |&one: &(f64, f64)| {
            shares(one, (f64::MIN, f64::MAX))
                .map(|(_, x)| x * x)
                .sum::<f64>()
        };
        Track {
            fluence: burst.snr / channels.iter().map(power).sum::<f64>().sqrt(),
            channels,
            ends,
        }
    }

    /// Adds it to `values`, which hold the spectra from number `first` on.
    pub fn add_to(&self, values: &mut [f32], first: usize) {
        let count = self.channels.len();
        let within = (first as f64, (first + values.len() / count - 1) as f64);
        if self.ends.0 > within.1 || self.ends.1 < within.0 {
            return;
        }
        for (index, &channel) in self.channels.iter().enumerate() {
            for (sample, share) in shares(channel, within) {
                values[(sample as usize - first) * count + index] += (self.fluence * share) as f32;
            }
        }
    }
}

/// The share of a pulse that falls in each sample from `first` to `last`.
fn shares(
    (peak, width): (f64, f64),
    (first, last): (f64, f64),
) -> impl Iterator<Item = (i64, f64)> {
    let from = libm::floor(peak - REACH * width).max(first) as i64;
    let to = libm::ceil(peak + REACH * width).min(last) as i64;
    let before = move |time: f64| libm::erf((time - peak) / width / std::f64::consts::SQRT_2) / 2.0;
    (from..=to).map(move |at| (at, before(at as f64 + 0.5) - before(at as f64 - 0.5)))
}
