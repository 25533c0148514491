//! The ways in which SIGPROC and PSRFITS store spectra, and say where they lie in time.

use std::ops::Range;

use anyhow::{Result, ensure};
use pulsefold_support::bounds::within;

/// The most channels that a file may have.
pub const MAX_CHANNELS: usize = 1 << 16;

/// How one sample is stored: its type and, where that matters, its byte order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    /// Several samples of 1, 2 or 4 bits to a byte. SIGPROC puts the first sample in the lowest
    /// bits, and PSRFITS in the highest.
    Packed {
        bits: usize,
        high_first: bool,
        signed: bool,
    },
    U8,
    I8,
    U16Little,
    I16Little,
    I16Big,
    U16Big,
    F32Little,
    F32Big,
    I32Little,
    I32Big,
}

impl Packing {
    /// Samples of `bits` bits, if there are such. Those of 32 bits are floats. Packed samples are
    /// `big_endian` if the first is in the highest bits of its byte.
    pub fn new(bits: usize, signed: bool, big_endian: bool) -> Option<Packing> {
        Some(match (bits, signed, big_endian) {
            (1 | 2 | 4, ..) => Packing::Packed {
                bits,
                high_first: big_endian,
                signed: signed && bits > 1,
            },
            (8, false, _) => Packing::U8,
            (8, true, _) => Packing::I8,
            (16, false, false) => Packing::U16Little,
            (16, true, false) => Packing::I16Little,
            (16, false, true) => Packing::U16Big,
            (16, true, true) => Packing::I16Big,
            (32, _, false) => Packing::F32Little,
            (32, _, true) => Packing::F32Big,
            _ => return None,
        })
    }

    /// Samples of the same width with this sign and order, as far as they can have either.
    pub fn read_as(self, signed: bool, big_endian: bool) -> Packing {
        match self {
            Packing::I32Little | Packing::I32Big if big_endian => Packing::I32Big,
            Packing::I32Little | Packing::I32Big => Packing::I32Little,
            _ => Packing::new(self.bits(), signed, big_endian).unwrap_or(self),
        }
    }

    /// Whether the samples are signed integers.
    pub fn is_signed(self) -> bool {
        use Packing::{I8, I16Big, I16Little, I32Big, I32Little, Packed};
        matches!(
            self,
            Packed { signed: true, .. } | I8 | I16Little | I16Big | I32Little | I32Big
        )
    }

    /// Whether the highest byte of a sample comes first, or the highest bits of a packed byte.
    pub fn is_big_endian(self) -> bool {
        match self {
            Packing::Packed { high_first, .. } => high_first,
            Packing::U16Big | Packing::I16Big | Packing::F32Big | Packing::I32Big => true,
            _ => false,
        }
    }

    /// The number of bits in a sample.
    pub fn bits(self) -> usize {
        match self {
            Packing::Packed { bits, .. } => bits,
            Packing::U8 | Packing::I8 => 8,
            Packing::U16Little | Packing::I16Little | Packing::I16Big | Packing::U16Big => 16,
            Packing::F32Little | Packing::F32Big | Packing::I32Little | Packing::I32Big => 32,
        }
    }
}

/// The layout of one stored spectrum: every channel of the first IF or polarisation, then every
/// channel of the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub packing: Packing,
    pub nchans: usize,
    /// The number of IFs or polarisations.
    pub nifs: usize,
}

impl Layout {
    /// Refuses counts that are out of bounds, and a spectrum that does not fill whole bytes.
    pub fn new(packing: Packing, nchans: usize, nifs: usize) -> Result<Layout> {
        within("the number of channels", nchans, 1..=MAX_CHANNELS)?;
        within("the number of IFs or polarisations", nifs, 1..=8)?;
        ensure!(
            (nchans * nifs * packing.bits()).is_multiple_of(8),
            "a spectrum of {nchans} channels of {} bits does not fill whole bytes",
            packing.bits()
        );
        Ok(Layout {
            packing,
            nchans,
            nifs,
        })
    }

    /// The size of one spectrum in bytes.
    pub fn bytes(self) -> usize {
        self.nchans * self.nifs * self.packing.bits() / 8
    }
}

/// What a header says about the time of its file's first spectrum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Start {
    /// An MJD.
    pub day: f64,
    /// The seconds from `day` to the start of the observation, or to that of this file.
    pub seconds: f64,
    /// The seconds from then to the first spectrum.
    pub lead_in: f64,
    /// The seconds in earlier files of the observation, if `lead_in` leaves them out.
    pub uncounted: f64,
}

/// Spectra of one file that follow each other without a gap in time.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The number of spectra that the file stores before them.
    pub first: usize,
    /// Their numbers in a count that includes lost spectra.
    pub spectra: Range<usize>,
}

impl Run {
    /// All `count` spectra of a file.
    pub fn whole(count: usize) -> Run {
        Run {
            first: 0,
            spectra: 0..count,
        }
    }

    /// Leaves out the spectra before number `start`, and returns how many those were.
    pub fn skip_to(&mut self, start: usize) -> usize {
        let skipped = start.clamp(self.spectra.start, self.spectra.end) - self.spectra.start;
        self.first += skipped;
        self.spectra.start += skipped;
        skipped
    }

    /// Whether `next` follows these spectra both in the file and in time.
    pub fn is_continued_by(&self, next: &Run) -> bool {
        (next.first, next.spectra.start) == (self.first + self.spectra.len(), self.spectra.end)
    }
}

/// Turns stored samples into floats.
#[derive(Clone, Debug)]
pub struct Unpacker {
    packing: Packing,
    /// For packed samples, the values that each of the 256 possible bytes holds.
    table: Box<[[f32; 8]; 256]>,
}

impl Unpacker {
    /// An unpacker for samples that are stored as `packing` says.
    pub fn new(packing: Packing) -> Unpacker {
        let mut table = Box::new([[0.0; 8]; 256]);
        if let Packing::Packed {
            bits,
            high_first,
            signed,
        } = packing
        {
            for (byte, samples) in (0..=u8::MAX).zip(table.iter_mut()) {
                for (index, sample) in samples[..8 / bits].iter_mut().enumerate() {
                    let top = byte
                        << if high_first {
                            index * bits
                        } else {
                            8 - (index + 1) * bits
                        };
                    *sample = match signed {
                        true => f32::from(top as i8 >> (8 - bits)),
                        false => f32::from(top >> (8 - bits)),
                    };
                }
            }
        }
        Unpacker { packing, table }
    }

    /// Fills `out` with the samples in `bytes`. A byte is unpacked only if all its samples fit.
    #[inline(always)]
    pub fn unpack(&self, bytes: &[u8], out: &mut [f32]) {
        match self.packing {
            Packing::Packed { bits: 1, .. } => self.look_up::<8>(bytes, out),
            Packing::Packed { bits: 2, .. } => self.look_up::<4>(bytes, out),
            Packing::Packed { .. } => self.look_up::<2>(bytes, out),
            Packing::U8 => convert(bytes, out, |[x]| x.into()),
            Packing::I8 => convert(bytes, out, |x| i8::from_le_bytes(x).into()),
            Packing::U16Little => convert(bytes, out, |x| u16::from_le_bytes(x).into()),
            Packing::I16Little => convert(bytes, out, |x| i16::from_le_bytes(x).into()),
            Packing::U16Big => convert(bytes, out, |x| u16::from_be_bytes(x).into()),
            Packing::I16Big => convert(bytes, out, |x| i16::from_be_bytes(x).into()),
            Packing::F32Little => convert(bytes, out, f32::from_le_bytes),
            Packing::F32Big => convert(bytes, out, f32::from_be_bytes),
            Packing::I32Little => convert(bytes, out, |x| i32::from_le_bytes(x) as f32),
            Packing::I32Big => convert(bytes, out, |x| i32::from_be_bytes(x) as f32),
        }
    }

    #[inline(always)]
    fn look_up<const N: usize>(&self, bytes: &[u8], out: &mut [f32]) {
        for (samples, &byte) in out.as_chunks_mut::<N>().0.iter_mut().zip(bytes) {
            samples.copy_from_slice(&self.table[usize::from(byte)][..N]);
        }
    }
}

#[inline(always)]
fn convert<const N: usize>(bytes: &[u8], out: &mut [f32], value: impl Fn([u8; N]) -> f32) {
    for (out, &stored) in out.iter_mut().zip(bytes.as_chunks().0) {
        *out = value(stored);
    }
}
