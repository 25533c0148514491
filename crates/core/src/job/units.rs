//! The constants and bounds that several parts of a job share.

use std::ops::RangeInclusive;

/// Seconds of delay for DM 1 at 1 MHz, in the convention of pulsar timing.
pub const DISPERSION_CONSTANT: f64 = 1.0 / 2.41e-4;

/// The speed of light in m/s.
pub const SPEED_OF_LIGHT: f64 = 299_792_458.0;

/// A BLAKE3 hash.
pub type Hash = [u8; 32];

/// The most time series or DMs in a job.
pub const MAX_SERIES: usize = 1 << 18;
/// The most channels in a filterbank.
pub const MAX_CHANNELS: usize = 1 << 16;
/// The highest DM, in pc/cm^3.
pub const MAX_DM: f64 = 1e6;
/// The frequencies that a channel may have, in MHz.
pub const FREQUENCIES: RangeInclusive<f64> = 1.0..=1e7;
