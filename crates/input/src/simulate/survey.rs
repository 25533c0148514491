//! The interference of the dirty whole beam.
//!
//! Its heights are in standard deviations of one channel of the whole beam. A copy with fewer
//! channels or longer samples gets the same times, shares of the band and S/N.

use std::f64::consts::TAU;
use std::ops::Range;

use super::emitter::{Added, Emitter, Grid, Spectrum, Wave, steady};
use super::noise::Random;

/// The number of channels of the whole beam.
pub const WHOLE_BEAM_NCHANS: usize = 1024;
/// The sample time of the whole beam, in seconds.
pub const WHOLE_BEAM_TSAMP: f64 = 64e-6;
/// The length of the whole beam, in seconds.
pub const DURATION: f64 = (1 << 23) as f64 * WHOLE_BEAM_TSAMP;
/// The drift and the bursts change once in this many seconds.
const STEP: f64 = 1024.0 * WHOLE_BEAM_TSAMP;

/// How many times lower the noise is when the whole beam is averaged to `nchans` and `tsamp`.
pub fn coarseness(nchans: usize, tsamp: f64) -> f64 {
    (WHOLE_BEAM_NCHANS as f64 / nchans as f64 * (tsamp / WHOLE_BEAM_TSAMP)).sqrt()
}

/// A wave that takes a new height from `next` at each step. `next` is given the last height and the
/// number of steps that have passed, which is more than one only if a sample is longer than a step.
fn stepped(
    grid: Grid,
    mut next: impl FnMut(f64, f64) -> f64 + Clone + Send + 'static,
) -> impl Wave {
    let (mut step, mut height) = (-1.0, 0.0);
    move |sample| {
        let now = libm::floor((sample as f64 + 0.5) * grid.shape.tsamp / STEP);
        if now != step {
            (step, height) = (now, next(height, now - step));
        }
        height
    }
}

/// A transmitter in `channels` of the whole beam, which is on for `on` seconds of each `period`.
fn transmitter(
    kind: &'static str,
    grid: Grid,
    channels: Range<usize>,
    height: f64,
    (on, period): (f64, f64),
) -> (Added, Emitter) {
    let first = channels.start * grid.nchans / WHOLE_BEAM_NCHANS;
    let ours = first..(channels.end * grid.nchans).div_ceil(WHOLE_BEAM_NCHANS);
    let filled = (channels.len() * grid.nchans) as f64 / (ours.len() * WHOLE_BEAM_NCHANS) as f64;
    let height = height * filled * coarseness(grid.nchans, grid.shape.tsamp);
    let added = Added::new(
        kind,
        &[
            ("period_s", period),
            ("width_s", on),
            ("channel_sigmas", height),
        ],
    );
    let added = added.in_channels(&ours, grid);
    let wave = move |sample| f64::from(grid.time(sample) % period < on);
    (added, steady(Spectrum::flat(ours, height), wave))
}

pub fn emitters(mut random: Random, grid: Grid) -> Vec<(Added, Emitter)> {
    let scale = coarseness(grid.nchans, grid.shape.tsamp);
    let band = Spectrum::flat(0..grid.nchans, scale);
    let mut steps = random.fork();
    let drift = stepped(grid, move |last, count| {
        last + 0.002 * count.sqrt() * steps.normals()[0]
    });
    let hum = move |sample| 0.01 * libm::sin(TAU * (50.0 * grid.time(sample) % 1.0));
    let bursts = stepped(grid, move |_, _| {
        f64::from(random.uniform() < 0.004) * random.between(0.0, 2.0)
    });
    vec![
        (
            Added::new(
                "drift",
                &[("step_s", STEP), ("channel_sigmas", 0.002 * scale)],
            ),
            steady(band.clone(), drift),
        ),
        (
            Added::new(
                "hum",
                &[("freq_hz", 50.0), ("channel_sigmas", 0.01 * scale)],
            ),
            steady(band.clone(), hum),
        ),
        (
            Added::new(
                "bursts",
                &[
                    ("width_s", STEP),
                    ("share", 0.004),
                    ("channel_sigmas", 2.0 * scale),
                ],
            ),
            steady(band, bursts),
        ),
        transmitter("radar", grid, 600..612, 8.0, (0.03, 11.93)),
        transmitter("switch", grid, 100..130, 1.5, (20.0, 97.0)),
    ]
}
