//! The kinds of interference. The seed decides the frequency, the strength and the channels of each.
//!
//! An S/N is that of a matched filter in the sum over the band, so it means the same for any number
//! of channels.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use super::emitter::{Added, Emitter, Grid, Patch, Spectrum, mean_and_sigma, steady};
use super::noise::{Random, Stream};
use super::red_noise::RedNoise;
use super::survey;

/// The most bursts that one observation has, which bounds the memory that they take.
const MAX_BURSTS: usize = 1 << 16;

/// A kind of interference. Its number chooses its random stream, and so never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Interference {
    /// Gain drift: red noise that is common to all channels.
    Drift = 0,
    /// Mains at 50 or 60 Hz with three overtones. Its frequency wanders.
    Hum = 1,
    /// Strong periodic pulses in 1 to 3% of the band.
    Radar = 2,
    /// Two noisy transmitters, each in 2 to 6% of the band, that go on and off.
    Switch = 3,
    /// Undispersed bursts at random times. A quarter of them fill only a part of the band.
    Bursts = 4,
    /// A carrier in about 1% of the band, with a steady modulation far below the noise.
    Tone = 5,
    /// An undispersed train of pulses over the whole band: a pulsar in all but its DM.
    Ticks = 6,
    /// A carrier that crosses a part of the band again and again. A time series has none.
    Sweep = 7,
    /// The fixed interference of the dirty whole beam.
    Survey = 8,
    /// Sudden changes of gain, in the whole band or a part of it. They scale all of the above.
    Jumps = 9,
}

impl Interference {
    /// The seven kinds with which the search's sensitivity is measured.
    pub const USUAL: [Self; 7] = [
        Self::Drift,
        Self::Hum,
        Self::Radar,
        Self::Switch,
        Self::Bursts,
        Self::Tone,
        Self::Ticks,
    ];

    /// Every kind whose properties are drawn at random.
    pub const ALL: [Self; 9] = [
        Self::Drift,
        Self::Hum,
        Self::Radar,
        Self::Switch,
        Self::Bursts,
        Self::Tone,
        Self::Ticks,
        Self::Sweep,
        Self::Jumps,
    ];

    /// The name of this kind on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Drift => "drift",
            Self::Hum => "hum",
            Self::Radar => "radar",
            Self::Switch => "switch",
            Self::Bursts => "bursts",
            Self::Tone => "tone",
            Self::Ticks => "ticks",
            Self::Sweep => "sweep",
            Self::Survey => "survey",
            Self::Jumps => "jumps",
        }
    }

    /// The sources of this kind that `seed` gives.
    pub(super) fn emitters(self, seed: u64, grid: Grid) -> Vec<(Added, Emitter)> {
        let mut random = Stream::Interference(self as u64).of(seed);
        match self {
            Self::Drift => vec![drift(random, grid)],
            Self::Hum => vec![hum(random, grid)],
            Self::Radar => vec![radar(random, grid)],
            Self::Switch => vec![switch(random.fork(), grid), switch(random.fork(), grid)],
            Self::Bursts => vec![bursts(random, grid)],
            Self::Tone => vec![tone(random, grid)],
            Self::Ticks => vec![ticks(random, grid)],
            Self::Sweep if grid.nchans == 1 => Vec::new(),
            Self::Sweep => vec![sweep(random, grid)],
            Self::Survey => survey::emitters(random, grid),
            Self::Jumps => vec![jumps(random, grid)],
        }
    }
}

fn drift(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let (knee, index) = (random.log_between(0.5, 6.0), random.between(1.5, 2.2));
    let spectrum = Spectrum::wide(&mut random, grid, 0.2);
    let added = Added::new("drift", &[("knee_hz", knee), ("index", index)]);
    (
        added,
        steady(spectrum, RedNoise { knee, index }.wave(random, grid.shape)),
    )
}

fn hum(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let hz = [50.0, 60.0][random.below(2)];
    let (snr, wander) = (
        random.log_between(100.0, 1000.0),
        random.log_between(0.002, 0.03),
    );
    let tsamp = grid.shape.tsamp;
    let harmonics = [1.0, 2.0, 3.0, 4.0].map(|number: f64| {
        let height = if number == 1.0 {
            1.0
        } else {
            random.between(0.0, 0.6)
        };
        // A sample averages the wave over its own length.
        let angle = PI * number * hz * tsamp;
        (number, height * libm::sin(angle) / angle, random.uniform())
    });
    let spectrum = Spectrum::wide(&mut random, grid, 0.5);
    let mut walk = RedNoise {
        knee: 1.0,
        index: 3.0,
    }
    .wave(random, grid.shape);
    let (_, sigma) = mean_and_sigma(walk.clone(), grid.shape.nsamples);
    let mut turns = 0.0;
    let wave = move |sample| {
        turns = (turns + (hz + wander * walk(sample) / sigma) * tsamp) % 1.0;
        let harmonic = |&(number, height, phase): &(f64, f64, f64)| {
            height * libm::sin(TAU * (number * turns + phase))
        };
        harmonics.iter().map(harmonic).sum()
    };
    let added = Added::new(
        "hum",
        &[("freq_hz", hz), ("wander_hz", wander), ("snr", snr)],
    );
    (added, steady(spectrum, grid.with_snr(wave, snr)))
}

fn radar(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let channels = grid.some_channels(&mut random, 0.01, 0.03);
    let period = random.between(2.0, 13.0);
    let width = random.between(0.01, 0.05).max(grid.shape.tsamp);
    let (snr, start) = (random.log_between(50.0, 500.0), random.between(0.0, period));
    let wave = move |sample| f64::from((grid.time(sample) + start) % period < width);
    let added = Added::new(
        "radar",
        &[("period_s", period), ("width_s", width), ("snr", snr)],
    );
    let added = added.in_channels(&channels, grid);
    (
        added,
        steady(Spectrum::narrow(channels, grid), grid.with_snr(wave, snr)),
    )
}

fn switch(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let channels = grid.some_channels(&mut random, 0.02, 0.06);
    let (stay, height) = (random.log_between(2.0, 30.0), random.log_between(0.5, 8.0));
    let added = Added::new("switch", &[("mean_on_s", stay), ("channel_sigmas", height)]);
    let added = added.in_channels(&channels, grid);
    let mut noise = random.fork();
    // It is off three times as long as it is on.
    let mut spell =
        move |on: bool| grid.samples(random.exponential(if on { stay } else { 3.0 * stay }));
    // It comes on within the first half of the data.
    let (mut on, mut until) = (false, spell(false).min(grid.shape.nsamples / 2));
    let emitter = move |mut samples: Range<usize>| {
        let mut patches = Vec::new();
        while !samples.is_empty() {
            let run = samples.start..until.min(samples.end);
            samples.start = run.end;
            if on {
                patches.extend(channels.clone().map(|channel| {
                    let spectrum = Spectrum::flat(channel..channel + 1, height);
                    Patch::new(spectrum, run.clone(), |_| 1.0 + 0.2 * noise.normals()[0])
                }));
            }
            if run.end == until {
                on = !on;
                until = until.saturating_add(spell(on));
            }
        }
        patches
    };
    (added, Box::new(emitter))
}

fn bursts(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let nsamples = grid.shape.nsamples;
    let expected = grid.shape.duration() * random.log_between(0.03, 0.3);
    // A Poisson count is the number of exponential waits that fit.
    let (mut count, mut waited) = (0, random.exponential(1.0));
    while waited < expected && count < MAX_BURSTS.min(nsamples) {
        (count, waited) = (count + 1, waited + random.exponential(1.0));
    }
    let burst = |_| {
        let start = random.below(nsamples);
        let width = grid.samples(random.log_between(0.002, 0.2));
        let height = random.log_between(5.0, 1000.0) / (width as f64).sqrt();
        (start..start + width, height, random.fork())
    };
    let mut bursts: Vec<_> = (0..count.max(1)).map(burst).collect();
    bursts.sort_by_key(|(run, ..)| run.start);
    let added = Added::new("bursts", &[("count", bursts.len() as f64)]);
    let longest = grid.samples(0.2);
    let emitter = move |samples: Range<usize>| {
        let first = bursts.partition_point(|(run, ..)| run.start + longest < samples.start);
        let begun = bursts[first..]
            .iter()
            .take_while(|(run, ..)| run.start < samples.end);
        let patch = |(run, height, random): &(Range<usize>, f64, Random)| {
            let mut random = random.clone();
            let spectrum = match random.uniform() < 0.25 {
                true => Spectrum::narrow(grid.some_channels(&mut random, 0.2, 0.6), grid),
                false => Spectrum::wide(&mut random, grid, 0.7),
            };
            let run = run.start.max(samples.start)..run.end.min(samples.end);
            Patch::new(spectrum, run, |_| *height)
        };
        begun
            .filter(|(run, ..)| run.end > samples.start)
            .map(patch)
            .collect()
    };
    (added, Box::new(emitter))
}

fn tone(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let channels = grid.some_channels(&mut random, 0.005, 0.02);
    let (hz, snr) = (
        random.log_between(0.5, 40.0),
        random.log_between(10.0, 40.0),
    );
    let phase = random.uniform();
    let wave = move |sample| libm::sin(TAU * (hz * grid.time(sample) + phase));
    let added = Added::new("tone", &[("freq_hz", hz), ("snr", snr)]).in_channels(&channels, grid);
    (
        added,
        steady(Spectrum::narrow(channels, grid), grid.with_snr(wave, snr)),
    )
}

fn ticks(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let (period, ducy) = (random.log_between(0.3, 3.0), random.between(0.02, 0.1));
    let (snr, phase) = (random.log_between(30.0, 300.0), random.uniform());
    let spectrum = Spectrum::wide(&mut random, grid, 0.5);
    let wave = move |sample| f64::from((grid.time(sample) / period + phase) % 1.0 < ducy);
    let added = Added::new(
        "ticks",
        &[("period_s", period), ("ducy", ducy), ("snr", snr)],
    );
    (added, steady(spectrum, grid.with_snr(wave, snr)))
}

fn sweep(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let channels = grid.some_channels(&mut random, 0.1, 0.6);
    let width = ((grid.nchans as f64 * random.between(0.005, 0.02)) as usize).max(1);
    let (period, height) = (
        random.log_between(3.0, 100.0),
        random.log_between(1.0, 10.0),
    );
    let (phase, backwards) = (random.uniform(), random.below(2) == 1);
    let added = Added::new("sweep", &[("period_s", period), ("channel_sigmas", height)]);
    let added = added.in_channels(&channels, grid);
    let places = channels.len() - width + 1;
    let first_channel = move |sample: usize| {
        let place = ((grid.time(sample) / period + phase) % 1.0 * places as f64) as usize;
        channels.start + if backwards { places - 1 - place } else { place }
    };
    let emitter = move |mut samples: Range<usize>| {
        let mut patches = Vec::new();
        while !samples.is_empty() {
            let first = first_channel(samples.start);
            let moved = samples
                .clone()
                .find(|&sample| first_channel(sample) != first);
            let run = samples.start..moved.unwrap_or(samples.end);
            samples.start = run.end;
            patches.push(Patch::new(
                Spectrum::flat(first..first + width, height),
                run,
                |_| 1.0,
            ));
        }
        patches
    };
    (added, Box::new(emitter))
}

fn jumps(mut random: Random, grid: Grid) -> (Added, Emitter) {
    let channels = match random.below(2) {
        0 => 0..grid.nchans,
        _ => grid.some_channels(&mut random, 0.1, 0.5),
    };
    let (count, most) = (1 + random.below(8), random.log_between(0.2, 2.0));
    let jump = |_| {
        (
            random.below(grid.shape.nsamples),
            random.between(-most, most),
        )
    };
    let mut jumps: Vec<_> = (0..count).map(jump).collect();
    jumps.sort_by_key(|&(start, _)| start);
    let level = move |sample| {
        let last = jumps.iter().rfind(|&&(start, _)| start <= sample);
        last.map_or(0.0, |&(_, level)| level)
    };
    let added = Added::new(
        "jumps",
        &[("count", count as f64), ("channel_sigmas", most)],
    );
    let added = added.in_channels(&channels, grid);
    let spectrum = Spectrum::flat(channels, 1.0);
    let emitter = move |samples| vec![Patch::new(spectrum.clone(), samples, &level).by_gain()];
    (added, Box::new(emitter))
}
