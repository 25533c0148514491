//! Turning levelled spectra into stored bytes: summing sub-bands, requantising and packing.

use pulsefold_core::job::PulseFilterbank;

use super::plan::FilterbankPlan;

/// How far below a drifting level there must still be room for the noise, in standard deviations.
const NOISE_ROOM: f32 = 8.0;

/// Turns a levelled value `x` into the stored sample `zero + gain * x`, limited to 0 to `top`.
#[derive(Clone, Copy)]
struct Digitiser {
    zero: f32,
    gain: f32,
    top: f32,
}

impl Digitiser {
    /// A digitiser for `nbits` bits. With 8, it stores a channel's level as `level`, and tries to
    /// leave room for a pulse of `brightest` standard deviations.
    fn new(nbits: u32, level: f32, brightest: f64) -> Digitiser {
        let top = ((1 << nbits) - 1) as f32;
        let (zero, gain) = match nbits {
            // Rounding costs 0.3% of the S/N at 4 counts to a standard deviation, and 1% at 2.
            8 => (level, ((top - level) / brightest as f32).clamp(2.0, 4.0)),
            // With fewer bits, these gains lose the least S/N in normal noise.
            4 => (top / 2.0, 3.0),
            _ => (top / 2.0, 1.0),
        };
        Digitiser { zero, gain, top }
    }

    /// Digitises the spectrum of stored sample number `sample`, one value to a byte. Returns the
    /// number of values that had to be limited.
    #[inline(always)]
    fn apply(self, sample: usize, values: &[f32], out: &mut [u8]) -> u32 {
        // With fewer than 8 bits the mean lies halfway between two counts. A blank must then round
        // up or down at random, or a mask would leave the same step in every channel. The choice is
        // a hash of the sample and the channel, so it is the same in every run.
        let mut coin = (sample as u32).wrapping_mul(0x9e37_79b9);
        coin = (coin ^ (coin >> 15)).wrapping_mul(0x85eb_ca6b);
        let mut saturated = 0;
        for (index, (out, &x)) in out.iter_mut().zip(values).enumerate() {
            let toss = (coin ^ (index as u32).wrapping_mul(0xc2b2_ae35)).wrapping_mul(0x27d4_eb2f);
            let blank = if (toss as i32) < 0 { -0.01 } else { 0.01 };
            let counts = self.zero + self.gain * if x == 0.0 { blank } else { x };
            saturated += u32::from((counts < 0.0) | (counts > self.top));
            // Adding 2^23 leaves the rounded integer in the float's low bits, in a way that
            // vectorises.
            *out = (counts.clamp(0.0, self.top) + 8_388_608.0).to_bits() as u8;
        }
        saturated
    }
}

/// Makes tiles. A tile has the stored bytes of some stretch of time, one channel after another.
pub struct Packer<'a> {
    plan: &'a FilterbankPlan,
    digitiser: Digitiser,
    /// The files' channels that make each stored channel.
    groups: &'a [Vec<usize>],
}

/// Digitised spectra that have yet to go into a tile.
pub struct Rows {
    bytes: Vec<u8>,
    /// The number of bytes from one spectrum to the next.
    stride: usize,
    count: usize,
    /// Room for the sub-bands of one spectrum.
    merged: Vec<f32>,
}

impl Rows {
    /// Whether there is no room for another spectrum.
    pub fn is_full(&self) -> bool {
        self.count * self.stride == self.bytes.len()
    }
}

impl<'a> Packer<'a> {
    /// Science 1's packer. `brightest` is the height of the brightest pulse in one of the files'
    /// channels, in standard deviations.
    pub fn new(plan: &'a FilterbankPlan, groups: &'a [Vec<usize>], brightest: f64) -> Packer<'a> {
        Packer::with_level(plan, groups, 56.0, brightest)
    }

    /// Science 2's packer, which leaves more room below the level, for drift.
    pub fn centred(
        plan: &'a FilterbankPlan,
        groups: &'a [Vec<usize>],
        brightest: f64,
    ) -> Packer<'a> {
        Packer::with_level(plan, groups, 88.0, brightest)
    }

    /// The packer for single pulses, whose level and noise are always the same.
    pub fn for_pulses(plan: &'a FilterbankPlan, groups: &'a [Vec<usize>]) -> Packer<'a> {
        let digitiser = Digitiser {
            zero: PulseFilterbank::LEVEL as f32,
            gain: PulseFilterbank::NOISE as f32,
            top: f32::from(u8::MAX),
        };
        Packer {
            plan,
            digitiser,
            groups,
        }
    }

    fn with_level(
        plan: &'a FilterbankPlan,
        groups: &'a [Vec<usize>],
        level: f32,
        brightest: f64,
    ) -> Packer<'a> {
        let brightest = brightest * (plan.group as f64).sqrt();
        Packer {
            plan,
            digitiser: Digitiser::new(plan.nbits, level, brightest),
            groups,
        }
    }

    /// The files' channels that make each stored channel.
    pub fn groups(&self) -> &[Vec<usize>] {
        self.groups
    }

    /// The number of stored counts in one standard deviation.
    pub fn gain(&self) -> f32 {
        self.digitiser.gain
    }

    /// The width, in standard deviations, of even noise with which a value is stored as faithfully
    /// on average as with a channel's own noise. It is one count, except that a single bit with so
    /// little would exaggerate the value.
    pub fn dither(&self) -> f32 {
        match self.plan.nbits {
            1 => std::f32::consts::TAU.sqrt(),
            _ => 1.0 / self.digitiser.gain,
        }
    }

    /// How far all the files' channels may drift before their stored samples suffer, in standard
    /// deviations.
    pub fn free_drift(&self) -> f32 {
        let Digitiser { zero, gain, .. } = self.digitiser;
        (zero / gain - NOISE_ROOM).max(0.3) / (self.plan.group as f32).sqrt()
    }

    /// A byte of a stored channel that stays at its level.
    pub fn blank_byte(&self) -> u8 {
        let Digitiser { zero, top, .. } = self.digitiser;
        zero as u8 * (u8::MAX / top as u8)
    }

    /// An empty tile for `samples` samples, in the memory of `spare`.
    pub fn tile(&self, samples: usize, mut spare: Vec<u8>) -> Vec<u8> {
        spare.clear();
        spare.resize(self.plan.packed_len(samples) * self.groups.len(), 0);
        spare
    }

    /// Room for at least `count` spectra.
    pub fn rows(&self, count: usize) -> Rows {
        let width = match self.plan.group {
            1 => self.plan.wanted.len(),
            _ => self.groups.len(),
        };
        // Rows are an odd number of cache lines apart, so that the bytes of a column do not all
        // compete for one set of the cache.
        let stride = (width.div_ceil(64) | 1) * 64;
        Rows {
            bytes: vec![0; stride * count.next_multiple_of(8)],
            stride,
            count: 0,
            merged: vec![0.0; self.groups.len()],
        }
    }

    /// Adds the `spectrum` of stored sample number `sample` to `rows`. Returns the number of values
    /// that had to be limited.
    #[inline(always)]
    pub fn push(&self, rows: &mut Rows, sample: usize, spectrum: &[f32]) -> u32 {
        let row = &mut rows.bytes[rows.count * rows.stride..][..rows.stride];
        rows.count += 1;
        if self.plan.group == 1 {
            return self.digitiser.apply(sample, spectrum, row);
        }
        for (merged, group) in rows.merged.iter_mut().zip(self.groups) {
            *merged = group.iter().map(|&channel| spectrum[channel]).sum::<f32>()
                / (group.len() as f32).sqrt();
        }
        self.digitiser.apply(sample, &rows.merged, row)
    }

    /// Moves `rows` into `tile`, where they end just before its sample `end` and must start on a
    /// whole byte. The first sample of a byte goes into its lowest bits.
    pub fn flush(&self, rows: &mut Rows, end: usize, tile: &mut [u8]) {
        let (nbits, count) = (self.plan.nbits as usize, std::mem::take(&mut rows.count));
        let start = self.plan.packed_len(end - count);
        let channels = tile.chunks_exact_mut(tile.len() / self.groups.len());
        let (mut columns, mut turned) = (vec![[0_u64; 8]; count.div_ceil(8)], None);
        for (index, (channel, group)) in channels.zip(self.groups).enumerate() {
            let column = if self.plan.group == 1 {
                group[0]
            } else {
                index
            };
            if turned.replace(column / 8) != Some(column / 8) {
                let squares = rows.bytes.chunks_exact(8 * rows.stride);
                for (out, square) in columns.iter_mut().zip(squares) {
                    let row = |row: usize| square[row * rows.stride..].as_chunks().0[column / 8];
                    *out = transposed(std::array::from_fn(|i| u64::from_le_bytes(row(i))));
                }
            }
            let mut eights = columns
                .iter()
                .map(|square| square[column % 8].to_le_bytes());
            let channel = &mut channel[start..];
            if nbits == 8 {
                let (whole, rest) = channel[..count].as_chunks_mut();
                (whole.iter_mut().zip(eights.clone())).for_each(|(out, eight)| *out = eight);
                rest.copy_from_slice(&eights.next_back().unwrap_or_default()[..rest.len()]);
            } else {
                eights
                    .flatten()
                    .take(count)
                    .enumerate()
                    .for_each(|(index, sample)| {
                        channel[index * nbits / 8] |= sample << (index * nbits % 8)
                    });
            }
        }
    }
}

/// The transpose of 8 rows of 8 bytes. Each round swaps the corners of squares of half the size.
#[inline(always)]
fn transposed(mut rows: [u64; 8]) -> [u64; 8] {
    for (size, mask) in [
        (4, 0xFFFF_FFFF),
        (2, 0xFFFF_0000_FFFF),
        (1, 0xFF_00FF_00FF_00FF),
    ] {
        for pair in 0..4 {
            let upper = pair / size * 2 * size + pair % size;
            let change = (rows[upper] >> (8 * size) ^ rows[upper + size]) & mask;
            rows[upper + size] ^= change;
            rows[upper] ^= change << (8 * size);
        }
    }
    rows
}
