//! The library, used from a program that is not pulsefold: this one.

#[path = "../common/mod.rs"]
mod common;
#[path = "../input/fixtures.rs"]
mod fixtures;
#[cfg(target_os = "linux")]
#[path = "../opencl_double/mod.rs"]
mod opencl_double;

mod control;
mod errors;
mod finished;
#[cfg(target_os = "linux")]
mod opencl;
mod values;
mod versions;

use std::ops::ControlFlow;

use fixtures::Dice;
use pulsefold::{Options, Plan, Source, Span, Status};

const TSAMP: f64 = 1e-3;
const PERIOD: f64 = 0.1371;
/// The flags that [`options`] stands for. They give science 1 on a series, and 2 on a filterbank.
const FLAGS: &str = "--Pmin 0.128 --Pmax 0.3 --bmin 32 --bmax 36";

fn options() -> Options {
    let mut options = Options::default();
    (options.period_min, options.period_max) = (Some(0.128), Some(0.3));
    (options.bins_min, options.bins_max) = (Some(32), Some(36));
    options
}

fn pulse(seconds: f64) -> f32 {
    f32::from(seconds.rem_euclid(PERIOD) < 0.008)
}

/// 16 s of noise with a bright pulsar.
fn series() -> Vec<f32> {
    let mut dice = Dice(7);
    let sample = |i| dice.noise() + pulse(f64::from(i) * TSAMP);
    (0..16_384).map(sample).collect()
}

/// 16 channels from 1500 MHz down in steps of 8, with the same pulsar at DM 100.
fn spectra() -> Vec<f32> {
    let mut dice = Dice(8);
    let sample = |i: u32| {
        let mhz = 1500.0 - 8.0 * f64::from(i % 16);
        let delay = 100.0 / 2.41e-4 * (mhz.powi(-2) - 1500_f64.powi(-2));
        dice.noise() + 0.3 * pulse(f64::from(i / 16) * TSAMP - delay)
    };
    (0..16 * 16_384).map(sample).collect()
}

/// The search of [`series`] at `count` accelerations.
fn plan(count: usize) -> Plan {
    let mut options = options();
    options.acceleration = Some(Span::stepped(0.0..=(count - 1) as f64, 1.0));
    Source::series(series(), TSAMP).plan(&options).unwrap()
}

fn go_on(_: Status) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// The lines of a result file that hold numbers, without those that name the work unit.
fn trials_in(result: &[u8]) -> Vec<&str> {
    let lines = str::from_utf8(result).unwrap().lines();
    let trials: Vec<_> = lines
        .filter(|line| line.starts_with("trial") || line.starts_with("peak"))
        .collect();
    assert!(trials.len() > 2);
    trials
}
