//! What the tests of several modules share.

/// A small random number generator that gives the same numbers for a seed on every machine.
pub struct Random(pub u64);

impl Random {
    /// A number from 0 up to 1.
    pub fn uniform(&mut self) -> f64 {
        self.0 = self
            .0
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A nearly Gaussian number with mean 0 and variance 1.
    pub fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0
    }
}
