//! A stored time series.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::units::Hash;

/// The most samples that a searched series may have.
pub const MAX_SAMPLES: usize = 1 << 28;

/// The length and sampling of a time series.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub nsamples: usize,
    /// The time between samples, in seconds.
    pub tsamp: f64,
}

impl Shape {
    /// The shape in a form that can be hashed.
    pub(crate) fn key(self) -> (usize, u64) {
        (self.nsamples, self.tsamp.to_bits())
    }

    /// The length of the series in seconds.
    pub fn duration(self) -> f64 {
        self.nsamples as f64 * self.tsamp
    }
}

/// One stored time series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// The DM at which the series was dedispersed, if its header says.
    pub dm: Option<f64>,
    pub shape: Shape,
    pub encoding: Encoding,
    /// The hash of the stored samples.
    pub hash: Hash,
    /// The lowest and the highest value that is searched. They set the scale on which samples
    /// become integers. A sample outside them, or a NaN, is filled in from its neighbours.
    pub levels: (f32, f32),
    /// Stretches of samples that are not real data, in order. They too are filled in.
    pub padding: Vec<Range<usize>>,
    /// The parts between jumps in level or gain, in order. Science 1 has none, and neither has a
    /// series that does not jump.
    pub parts: Vec<Part>,
}

/// The most parts in a series.
pub const MAX_PARTS: usize = 256;

/// Samples of a series that are searched as `(sample - level) * gain`. They end where the next part
/// starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The number of the first sample. It is 0 for the first part.
    pub start: usize,
    pub level: f32,
    /// From 0 to 1.
    pub gain: f32,
}

impl Series {
    /// A series of which only the header is known. Its hash and its levels are placeholders.
    pub fn unread(dm: Option<f64>, shape: Shape, encoding: Encoding) -> Series {
        Series {
            dm,
            shape,
            encoding,
            hash: [0; 32],
            levels: (0.0, 1.0),
            padding: Vec::new(),
            parts: Vec::new(),
        }
    }

    /// The size of the stored samples.
    pub fn stored_bytes(&self) -> u64 {
        self.shape.nsamples as u64 * self.encoding.size() as u64
    }
}

/// The type of a series' stored samples, which are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    U8,
    I8,
    U16,
    I16,
    F32,
}

impl Encoding {
    /// The size of a sample in bytes.
    pub fn size(self) -> usize {
        match self {
            Encoding::U8 | Encoding::I8 => 1,
            Encoding::U16 | Encoding::I16 => 2,
            Encoding::F32 => 4,
        }
    }
}
