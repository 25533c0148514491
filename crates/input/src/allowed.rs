//! The values that each option of a request may take.
//!
//! Each function returns its argument, or says what is wrong with it. Every request is held to
//! them, and a command line can call them as it parses so that the error points at the word.

use anyhow::{Result, ensure};
use pulsefold_core::job::{
    FALSE_ALARMS, MAX_ACCELERATION, MAX_CHANNELS, MAX_DM, MAX_FOLDS, MAX_PEAKS, Packing,
};
use pulsefold_support::bounds::within;

use crate::span::Span;

/// The most spectra that may be summed into one stored sample.
pub(crate) const MAX_DOWNSAMPLE: usize = 1 << 16;

/// Checks the range of DMs to search (`--dm`).
pub fn dms(span: Span) -> Result<Span> {
    let span = span.checked()?;
    within("a DM", span.low, 0.0..=MAX_DM)?;
    within("a DM", span.high, 0.0..=MAX_DM)?;
    Ok(span)
}

/// Checks the range of accelerations to search (`--acc`).
pub fn accelerations(span: Span) -> Result<Span> {
    let span = span.checked()?;
    let size = span.high.max(-span.low);
    within("the size of an acceleration", size, 0.0..=MAX_ACCELERATION)?;
    Ok(span)
}

/// Checks the shortest orbital period (`--orbit-min`).
pub fn orbit_min(seconds: f64) -> Result<f64> {
    within("the period in seconds", seconds, 1.0..=1e6).map(|()| seconds)
}

/// Checks the mass of a companion (`--companion-max`).
pub fn companion(suns: f64) -> Result<f64> {
    within("the mass in solar masses", suns, 1e-6..=100.0).map(|()| suns)
}

/// Checks the number of bits in a packed sample (`--series-bits`).
pub fn series_bits(count: usize) -> Result<u32> {
    Packing::check_bits(count)
}

/// Checks a range of frequencies to mask (`--mask-freqs`).
pub fn frequencies(span: Span) -> Result<Span> {
    let span = span.checked()?;
    ensure!(span.step.is_none(), "expected one value or LO:HI");
    Ok(span)
}

/// Checks a period in seconds, or a range of them (`--period`, `--ignore-periods`).
pub fn periods(span: Span) -> Result<Span> {
    let span = frequencies(span)?;
    ensure!(
        span.low >= 0.0 && span.high > 0.0,
        "a period must be above 0"
    );
    Ok(span)
}

/// Checks a range of channel numbers to mask (`--mask-channels`).
pub fn channels(span: Span) -> Result<Span> {
    for end in [span.low, span.high] {
        ensure!(
            end >= 0.0 && end.fract() == 0.0,
            "{end} is not a whole number from 0 up"
        );
    }
    frequencies(span)
}

/// Checks the clipping threshold, in standard deviations (`--clip`).
pub fn clip(sigmas: f64) -> Result<f64> {
    within("the threshold", sigmas, 2.0..=1e6).map(|()| sigmas)
}

/// Checks the number of peaks that a trial keeps (`--max-peaks`).
pub fn max_peaks(count: usize) -> Result<usize> {
    from_one_to(MAX_PEAKS, count)
}

/// Checks the number of false alarms at which the list ends (`--false-alarms`).
pub fn false_alarms(count: f64) -> Result<f64> {
    within("the value", count, FALSE_ALARMS).map(|()| count)
}

/// Checks the number of candidates that get a plot (`--fold`).
pub fn fold(count: usize) -> Result<usize> {
    within("the value", count, 0..=MAX_FOLDS).map(|()| count)
}

/// Checks the number of spectra in a stored sample (`--downsample`).
pub fn downsample(count: usize) -> Result<usize> {
    from_one_to(MAX_DOWNSAMPLE, count)
}

/// Checks the number of channels to store (`--subbands`).
pub fn subbands(count: usize) -> Result<usize> {
    from_one_to(MAX_CHANNELS, count)
}

/// Checks the number of bits in a stored sample (`--data-bits`).
pub fn bits(count: usize) -> Result<u32> {
    ensure!([1, 2, 4, 8].contains(&count), "expected 1, 2, 4 or 8");
    Ok(count as u32)
}

fn from_one_to(most: usize, count: usize) -> Result<usize> {
    within("the value", count, 1..=most).map(|()| count)
}

/// The widest single pulse, in seconds.
pub fn max_width(seconds: f64) -> Result<f64> {
    within("the width in seconds", seconds, 1e-9..=1e9).map(|()| seconds)
}
