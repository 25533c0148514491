//! Noise that stands in for samples, and is the same whoever asks for it and in whatever order.

/// Evenly spread bits for the sample with this `time` in this `channel`.
#[inline(always)]
pub fn hashed(time: usize, channel: usize) -> i32 {
    let mut bits = (time as u32).wrapping_mul(0x9e37_79b9);
    bits = (bits ^ bits >> 15).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (channel as u32).wrapping_mul(0xc2b2_ae35)).wrapping_mul(0x27d4_eb2f);
    (bits ^ bits >> 15).wrapping_mul(0x7feb_352d) as i32
}

/// The same as even noise between -0.5 and 0.5.
#[inline(always)]
pub fn even(time: usize, channel: usize) -> f32 {
    hashed(time, channel) as f32 / 4_294_967_296.0
}

/// The same as even noise whose standard deviation is about `deviation`.
pub fn even_noise(time: usize, channel: usize, deviation: i32) -> i32 {
    // The square root of 12 is 887 / 256.
    ((i64::from(hashed(time, channel) >> 8) * 887 * i64::from(deviation)) >> 32) as i32
}
