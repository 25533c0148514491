//! From values in standard deviations of the noise to the samples that SIGPROC stores.

/// The stored value of a sample is `mean + sigma x`, where the noise of `x` has unit variance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    /// The stored value of an average sample.
    pub mean: f32,
    /// The standard deviation of the stored noise.
    pub sigma: f32,
}

/// Stores values in a given number of bits.
pub struct Digitiser {
    nbits: u32,
    levels: Levels,
    /// The gain of each channel, or nothing for a flat band.
    pub bandpass: Vec<f64>,
}

impl Digitiser {
    pub fn new(nbits: u32, byte_levels: Levels) -> Digitiser {
        let (mean, sigma) = match nbits {
            1 => (0.5, 1.0),
            2 => (1.5, 1.0),
            4 => (7.5, 3.0),
            8 => (byte_levels.mean, byte_levels.sigma),
            16 => (4096.0, 256.0),
            _ => (0.0, 1.0),
        };
        Digitiser {
            nbits,
            levels: Levels { mean, sigma },
            bandpass: Vec::new(),
        }
    }

    /// The bytes of whole spectra.
    pub fn encode(&self, mut values: Vec<f32>) -> Vec<u8> {
        let (nbits, Levels { mean, sigma }) = (self.nbits, self.levels);
        if !self.bandpass.is_empty() {
            let level = mean / sigma;
            for spectrum in values.chunks_exact_mut(self.bandpass.len()) {
                for (value, &gain) in spectrum.iter_mut().zip(&self.bandpass) {
                    *value = (*value + level) * gain as f32 - level;
                }
            }
        }
        // Adding 2^23 leaves the rounded integer in the float's low bits, in a way that vectorises.
        let digitise =
            |x: f32, top: f32| ((mean + sigma * x).clamp(0.0, top) + 8_388_608.0).to_bits();
        match nbits {
            1 | 2 | 4 => {
                let top = ((1 << nbits) - 1) as f32;
                let pack = |group: &[f32]| {
                    group
                        .iter()
                        .rfold(0, |byte, &x| (byte << nbits) | digitise(x, top) as u8)
                };
                values.chunks(8 / nbits as usize).map(pack).collect()
            }
            8 => values.iter().map(|&x| digitise(x, 255.0) as u8).collect(),
            16 => values
                .iter()
                .flat_map(|&x| (digitise(x, 65535.0) as u16).to_le_bytes())
                .collect(),
            _ => values.iter().flat_map(|x| x.to_le_bytes()).collect(),
        }
    }
}
