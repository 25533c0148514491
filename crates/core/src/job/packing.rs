//! Series that are conditioned once and stored in a few bits, so that a task is a small download.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::units::Hash;

/// The bits that a packed sample may have, each with the step between its levels in standard deviations.
/// The first two steps lose the least of normal noise.
const STEPS: [(u32, f64); 3] = [(2, 1.224), (4, 0.353), (8, 0.125)];

/// How the series of a job are packed. Its trials read nothing else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packing {
    /// The bits in a sample.
    pub bits: u32,
    /// The hash of each packed series. It is empty until they have been made.
    pub hashes: Vec<Hash>,
}

impl Packing {
    /// The most trials of one series, which bounds its part of a result. Each tries a run of templates.
    pub const MAX_TRIALS: usize = 32;
    /// A series has one trial for this many templates, until it has the most.
    pub const TEMPLATES: usize = 16;
    /// The most pieces of a trial. Each has a digest, so that it can be recomputed alone.
    pub const MAX_PIECES: usize = 16;

    /// Refuses a number of bits that a sample cannot have.
    pub fn check_bits(bits: usize) -> Result<u32> {
        let is_known = STEPS.iter().any(|step| step.0 as usize == bits);
        ensure!(is_known, "expected 2, 4 or 8");
        Ok(bits as u32)
    }

    /// The size of a packed series of `len` samples.
    pub fn bytes(&self, len: usize) -> u64 {
        (len as u64 * u64::from(self.bits)).div_ceil(8)
    }

    /// The highest level. The levels run from its negative, so that one of them is 0. Otherwise the faint
    /// ripple in a stretch without data would be rounded to a square wave.
    fn highest(&self) -> i32 {
        (1 << (self.bits - 1)) - 1
    }

    /// Rounds a conditioned `series`, and puts the first sample of each byte in its lowest bits.
    pub fn pack(&self, series: &[i32]) -> Vec<u8> {
        let squares: u128 = series.iter().map(|&x| i64::from(x).pow(2) as u128).sum();
        let sigma = libm::sqrt(squares as f64 / series.len() as f64);
        let step = STEPS.iter().find(|step| step.0 == self.bits);
        let gain = step.map_or(0.0, |step| 1.0 / (step.1 * sigma.max(1e-9)));
        let (highest, bits) = (f64::from(self.highest()), self.bits);
        let code = |x: i32| ((f64::from(x) * gain).clamp(-highest, highest) + highest + 0.5) as u8;
        let byte = |run: &[i32]| {
            let codes = run.iter().zip((0..8).step_by(bits as usize));
            codes.fold(0, |byte, (&x, shift)| byte | code(x) << shift)
        };
        series.chunks(8 / bits as usize).map(byte).collect()
    }

    /// Fills `out` with the levels that `bytes` hold.
    pub fn unpack(&self, bytes: &[u8], out: &mut [i32]) {
        let (bits, highest) = (self.bits, self.highest());
        for (run, &byte) in out.chunks_mut(8 / bits as usize).zip(bytes) {
            for (level, place) in run.iter_mut().zip(0..) {
                *level = (i32::from(byte) >> (place * bits) & ((1 << bits) - 1)) - highest;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_keeps_the_stated_share_of_the_signal_and_leaves_silence_silent() {
        // The sum of twelve even deviates is nearly normal.
        let mut state = 1_u64;
        let mut even = || {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (state >> 48) as i32 - (1 << 15)
        };
        let mut series: Vec<i32> = (0..100_001)
            .map(|_| (0..12).map(|_| even()).sum())
            .collect();
        series[..4].copy_from_slice(&[90, -90, 0, 7]);
        for (bits, share) in [(2, 0.900), (4, 0.994), (8, 0.999)] {
            let hashes = Vec::new();
            let packing = Packing { bits, hashes };
            let (bytes, mut levels) = (packing.pack(&series), vec![9; series.len()]);
            assert_eq!(bytes.len() as u64, packing.bytes(series.len()));
            packing.unpack(&bytes, &mut levels);
            let dot = |a: &[i32], b: &[i32]| -> f64 {
                a.iter()
                    .zip(b)
                    .map(|(&a, &b)| f64::from(a) * f64::from(b))
                    .sum()
            };
            let kept =
                dot(&series, &levels) / (dot(&series, &series) * dot(&levels, &levels)).sqrt();
            assert!((kept - share).abs() < 0.003, "{bits}: {kept}");
            assert_eq!(levels[..4], [0; 4]);
        }
    }
}
