//! Reading the channels of a prepared filterbank.

use anyhow::{Result, ensure};
use pulsefold_core::job::Filterbank;
use pulsefold_core::samples::ChannelSource;

use crate::store::Store;

/// An open prepared filterbank, which threads can share.
pub struct Channels {
    store: Store,
    nsamples: usize,
    nbits: usize,
    /// The number of bytes from the start of one channel to the next.
    stride: u64,
}

impl Channels {
    pub(crate) fn new(store: Store, filterbank: &Filterbank) -> Channels {
        Channels {
            store,
            nsamples: filterbank.nsamples,
            nbits: filterbank.nbits as usize,
            stride: filterbank.channel_bytes(),
        }
    }

    /// Channels of `nsamples` bytes each.
    pub(crate) fn of_bytes(store: Store, nsamples: usize) -> Channels {
        Channels {
            store,
            nsamples,
            nbits: 8,
            stride: nsamples as u64,
        }
    }

    /// Fills `out` with the samples of `channel` from number `first` on, one to a byte.
    pub fn read(&self, channel: usize, first: usize, out: &mut [u8]) -> Result<()> {
        ensure!(
            first + out.len() <= self.nsamples,
            "a read reaches past the end of a channel"
        );
        let start = channel as u64 * self.stride;
        match self.nbits {
            1 => self.unpack::<8>(start, first, out),
            2 => self.unpack::<4>(start, first, out),
            4 => self.unpack::<2>(start, first, out),
            _ => self.store.read(start + first as u64, out),
        }
    }

    /// Reads a channel that starts at byte `start` and has `N` samples to a byte, of which the
    /// first is in the lowest bits.
    fn unpack<const N: usize>(&self, start: u64, first: usize, out: &mut [u8]) -> Result<()> {
        let skipped = first % N;
        let mut packed = vec![0; (skipped + out.len()).div_ceil(N)];
        self.store.read(start + (first / N) as u64, &mut packed)?;
        let spread =
            |byte: &u8| std::array::from_fn(|i| (byte >> (i * 8 / N)) & ((1 << (8 / N)) - 1));
        let samples: Vec<[u8; N]> = packed.iter().map(spread).collect();
        out.copy_from_slice(&samples.as_flattened()[skipped..skipped + out.len()]);
        Ok(())
    }
}

impl ChannelSource for Channels {
    fn read(&self, channel: usize, first: usize, out: &mut [u8]) -> Result<()> {
        Channels::read(self, channel, first, out)
    }
}
