//! The file in which a split keeps the record for `merge`. The writer stands next to the reader.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{Filterbank, Hash};
use pulsefold_support::text::read_bounded;

use super::bursts::Burst;
use super::record::{ChannelRecord, Cleaning, MaskMap};

/// The first bytes of the file, which include its version.
const MAGIC: &[u8] = b"pulsefold cleaning1\n";
/// More than the largest record takes.
const MOST_BYTES: u64 = 64 << 20;

impl Cleaning {
    /// The contents of the record's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Writer(MAGIC.to_vec());
        out.count(self.automatic.into());
        out.double(self.masked_share);
        out.double(self.limited_share);
        out.count(self.bandpass.len());
        for channel in &self.bandpass {
            out.double(channel.freq);
            out.floats(&[channel.level, channel.noise, channel.masked_share]);
        }
        out.double(self.mask.step_seconds);
        out.count(self.mask.band_channels);
        out.count(self.mask.limited.len());
        out.floats(&self.mask.limited);
        self.mask.masked.iter().for_each(|step| out.floats(step));
        out.count(self.bursts.len());
        for burst in &self.bursts {
            out.count(burst.first);
            out.count(burst.heights.len());
            out.count(burst.band_channels);
            out.floats(&burst.heights);
            out.floats(&burst.couplings);
        }
        out.0
    }

    /// The hash by which a job names its record: BLAKE3 of the file.
    pub(crate) fn hash(&self) -> Hash {
        blake3::hash(&self.to_bytes()).into()
    }

    /// Reads the record of `filterbank` from its file.
    pub(crate) fn read(path: &Path, filterbank: &Filterbank) -> Result<Cleaning> {
        let bytes = read_bounded(path, MOST_BYTES)?;
        ensure!(
            filterbank.cleaning == Some(blake3::hash(&bytes).into()),
            "it does not match the job's hash: it is damaged, or belongs to another split"
        );
        let body = bytes.strip_prefix(MAGIC);
        let body = body.context("it is not a record of this version of pulsefold")?;
        Cleaning::parse(&mut Parser(body), filterbank).context("it does not fit the job")
    }

    fn parse(from: &mut Parser, filterbank: &Filterbank) -> Option<Cleaning> {
        let automatic = from.count()? != 0;
        let (masked_share, limited_share) = (from.double()?, from.double()?);
        let bandpass = from.list(|from| {
            Some(ChannelRecord {
                freq: from.double()?,
                level: from.float()?,
                noise: from.float()?,
                masked_share: from.float()?,
            })
        })?;
        let (step_seconds, band_channels) = (from.double()?, from.positive()?);
        let limited = from.list(Parser::float)?;
        let bands = bandpass.len().div_ceil(band_channels);
        let masked = limited.iter().map(|_| from.floats(bands));
        let masked = masked.collect::<Option<_>>()?;
        let mut reached = 0;
        let bursts = from.list(|from| {
            let (first, length) = (from.count()?, from.positive()?);
            let (band_channels, end) = (from.positive()?, first.checked_add(length)?);
            (std::mem::replace(&mut reached, end) <= first && end <= filterbank.nsamples)
                .then_some(())?;
            Some(Burst {
                first,
                heights: from.floats(length)?,
                band_channels,
                couplings: from.floats(filterbank.freqs.len().div_ceil(band_channels))?,
            })
        })?;
        (from.0.is_empty() && bands > 0 && !limited.is_empty()).then_some(Cleaning {
            automatic,
            bandpass,
            mask: MaskMap {
                step_seconds,
                band_channels,
                masked,
                limited,
            },
            masked_share,
            limited_share,
            bursts,
        })
    }
}

/// Appends little-endian numbers.
struct Writer(Vec<u8>);

impl Writer {
    fn count(&mut self, count: usize) {
        self.0.extend((count as u64).to_le_bytes());
    }

    fn double(&mut self, value: f64) {
        self.0.extend(value.to_le_bytes());
    }

    fn floats(&mut self, values: &[f32]) {
        self.0.extend(values.iter().flat_map(|x| x.to_le_bytes()));
    }
}

/// Takes little-endian numbers. It gives `None` at the end, and for a float that is not finite.
struct Parser<'a>(&'a [u8]);

impl Parser<'_> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*bytes)
    }

    fn count(&mut self) -> Option<usize> {
        u64::from_le_bytes(self.bytes()?).try_into().ok()
    }

    fn positive(&mut self) -> Option<usize> {
        self.count().filter(|&count| count > 0)
    }

    fn double(&mut self) -> Option<f64> {
        Some(f64::from_le_bytes(self.bytes()?)).filter(|x| x.is_finite())
    }

    fn float(&mut self) -> Option<f32> {
        Some(f32::from_le_bytes(self.bytes()?)).filter(|x| x.is_finite())
    }

    fn floats(&mut self, count: usize) -> Option<Vec<f32>> {
        (0..count).map(|_| self.float()).collect()
    }

    /// A count, and then that many items. Memory is taken only for items that are there.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }
}
