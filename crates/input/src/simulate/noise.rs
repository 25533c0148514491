//! Seeded noise that is the same on every platform.

/// What a random stream is for. The white noise takes the streams from 0 upwards, one for each
/// block, so these count down from the last.
#[derive(Clone, Copy)]
pub enum Stream {
    Phases,
    Bandpass,
    RedNoise,
    Rrat,
    /// The kind of interference with this number.
    Interference(u64),
    /// The changes in brightness of the pulsar with this index.
    Pulsar(u64),
}

impl Stream {
    pub fn of(self, seed: u64) -> Random {
        let number = match self {
            Stream::Phases => 0,
            Stream::Bandpass => 1,
            Stream::RedNoise => 2,
            Stream::Rrat => 3,
            Stream::Interference(kind) => 16 + kind,
            Stream::Pulsar(index) => 256 + index,
        };
        Random::new(seed, u64::MAX - number)
    }
}

/// The SplitMix64 generator.
#[derive(Clone)]
pub struct Random(u64);

impl Random {
    /// The generator for stream number `stream` of `seed`. Different streams are independent.
    pub fn new(seed: u64, stream: u64) -> Random {
        Random(Random(Random(seed).bits() ^ stream).bits())
    }

    /// The next 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// A uniform value that is at least 0 and less than 1.
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// A uniform value from `low` to `high`.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.uniform()
    }

    /// A value from `low` to `high` whose logarithm is uniform.
    pub fn log_between(&mut self, low: f64, high: f64) -> f64 {
        low * libm::pow(high / low, self.uniform())
    }

    /// A whole number that is less than `count`.
    pub fn below(&mut self, count: usize) -> usize {
        (self.bits() % count as u64) as usize
    }

    /// An exponential value, such as the wait for a random event.
    pub fn exponential(&mut self, mean: f64) -> f64 {
        -mean * libm::log(1.0 - self.uniform())
    }

    /// A generator of its own, for a part whose number of draws must not affect the rest.
    pub fn fork(&mut self) -> Random {
        Random::new(self.bits(), 0)
    }

    /// Two standard normal values, by Marsaglia's polar method.
    pub fn normals(&mut self) -> [f64; 2] {
        loop {
            let (x, y) = (2.0 * self.uniform() - 1.0, 2.0 * self.uniform() - 1.0);
            let square = x * x + y * y;
            if square < 1.0 && square > 0.0 {
                let scale = (-2.0 * libm::log(square) / square).sqrt();
                return [x * scale, y * scale];
            }
        }
    }
}

/// A table from which normal noise is drawn quickly, for filterbanks. Its tails end at 3.7 standard
/// deviations, which no longer shows once the channels are summed.
pub struct Quantiles(Box<[f32; 4096]>);

impl Quantiles {
    pub fn new() -> Quantiles {
        let quantile = |index: usize| {
            let share = (index as f64 + 0.5) / 4096.0;
            // Newton's method inverts the normal distribution. From 0 it never overshoots the root.
            (0..16).fold(0.0, |x: f64, _| {
                let density = libm::exp(-x * x / 2.0) / std::f64::consts::TAU.sqrt();
                x - (libm::erfc(-x / std::f64::consts::SQRT_2) / 2.0 - share) / density
            }) as f32
        };
        Quantiles(Box::new(std::array::from_fn(quantile)))
    }

    /// Fills `out` with standard normal values, four from each draw of `random`.
    pub fn fill(&self, random: &mut Random, out: &mut [f32]) {
        let mut draw = || {
            let bits = random.bits();
            [0, 16, 32, 48].map(|shift| self.0[(bits >> shift) as usize & 4095])
        };
        let (fours, rest) = out.as_chunks_mut();
        fours.iter_mut().for_each(|four| *four = draw());
        rest.copy_from_slice(&draw()[..rest.len()]);
    }
}
