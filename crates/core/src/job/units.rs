//! Constants of nature, and the type of a hash.

/// Seconds of delay for DM 1 at 1 MHz, in the convention of pulsar timing.
pub const DISPERSION_CONSTANT: f64 = 1.0 / 2.41e-4;

/// The speed of light in m/s.
pub const SPEED_OF_LIGHT: f64 = 299_792_458.0;

/// A BLAKE3 hash.
pub type Hash = [u8; 32];
