//! Series that are conditioned once and stored in a few bits, so that a task is a small download.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::units::Hash;

/// A level of this many counts is one standard deviation of its series.
const SIGMA: f64 = 24.0;
/// The levels of 2 and of 4 bits. They are close within the noise, and go on far above it in ever larger steps,
/// since a slow or nulling pulsar has all its S/N in a few high samples. One of them is 0, or the faint ripple
/// in a stretch without data would be rounded to a square wave.
const LEVELS_OF_2: [i32; 4] = [-29, 0, 29, 96];
const LEVELS_OF_4: [i32; 16] = [
    -60, -43, -30, -19, -9, 0, 9, 19, 30, 43, 60, 84, 120, 180, 264, 384,
];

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
        ensure!([2, 4, 8].contains(&bits), "expected 2, 4 or 8");
        Ok(bits as u32)
    }

    /// The size of a packed series of `len` samples.
    pub fn bytes(&self, len: usize) -> u64 {
        (len as u64 * u64::from(self.bits)).div_ceil(8)
    }

    /// The level that each code stands for. Those of 8 bits are evenly spaced.
    fn levels(&self) -> Vec<i32> {
        match self.bits {
            2 => LEVELS_OF_2.into(),
            4 => LEVELS_OF_4.into(),
            _ => (-63..=192).map(|step| 3 * step).collect(),
        }
    }

    /// Rounds a conditioned `series`, and puts the first sample of each byte in its lowest bits.
    pub fn pack(&self, series: &[i32]) -> Vec<u8> {
        let squares: u128 = series.iter().map(|&x| i64::from(x).pow(2) as u128).sum();
        let gain = SIGMA / libm::sqrt(squares as f64 / series.len() as f64).max(1e-9);
        let (levels, bits) = (self.levels(), self.bits);
        // Two levels meet at a whole number of half counts, so the code of each half count can be looked up.
        let (lowest, highest) = (2 * levels[0], 2 * levels[levels.len() - 1]);
        let passed = |half: i32| {
            levels
                .windows(2)
                .filter(|pair| pair[0] + pair[1] <= half)
                .count() as u8
        };
        let codes: Vec<u8> = (lowest..=highest).map(passed).collect();
        let code = |x: i32| {
            codes[((2.0 * gain * f64::from(x) - f64::from(lowest)) as usize).min(codes.len() - 1)]
        };
        let byte = |run: &[i32]| {
            let codes = run.iter().zip((0..8).step_by(bits as usize));
            codes.fold(0, |byte, (&x, shift)| byte | code(x) << shift)
        };
        series.chunks(8 / bits as usize).map(byte).collect()
    }

    /// Fills `out` with the levels that `bytes` hold.
    pub fn unpack(&self, bytes: &[u8], out: &mut [i32]) {
        let (bits, levels) = (self.bits as usize, self.levels());
        for (run, &byte) in out.chunks_mut(8 / bits).zip(bytes) {
            for (level, place) in run.iter_mut().zip(0..) {
                *level = levels[usize::from(byte) >> (place * bits) & (levels.len() - 1)];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_keeps_the_stated_share_of_the_signal_and_spares_silence_and_pulses() {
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
        // The last of these is a pulse of 11 standard deviations.
        series[..5].copy_from_slice(&[90, -90, 0, 7, 11 << 16]);
        for (bits, share) in [(2, 0.905), (4, 0.991), (8, 0.999)] {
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
            assert_eq!(levels[4], if bits == 2 { 96 } else { 264 });
        }
    }
}
