//! A seeded search for single pulses, on which engines are compared.

use anyhow::Result;
use pulsefold_core::job::{PulseFilterbank, Shape, Tier};
use pulsefold_core::plan::pulses::{Blocks, Delays, Scan};
use pulsefold_core::samples::ChannelSource;

use super::block::Block;
use super::stage::PulseEngine;
use crate::arithmetic::digest;
use crate::stages::Summary;

/// The size of an example.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub channels: usize,
    pub samples: usize,
    pub dms: usize,
    pub group: usize,
    pub factor: usize,
    pub widest: usize,
}

impl Size {
    /// A small one that has every level, an incomplete group and an incomplete sub-band.
    pub const QUICK: Size = Size {
        channels: 21,
        samples: 1500,
        dms: 11,
        group: 4,
        factor: 1,
        widest: 230,
    };
}

/// Noise with loud stretches and saturated samples in it.
pub struct Example {
    filterbank: PulseFilterbank,
    seed: u32,
}

impl ChannelSource for Example {
    fn read(&self, channel: usize, first: usize, out: &mut [u8]) -> Result<()> {
        for (sample, out) in (first as u32..).zip(out) {
            let noise = (digest(sample, channel as u32, self.seed as i32) >> 20) as u8;
            *out = match digest(sample / 8, self.seed, 0) >> 20 & 63 {
                0 => u8::MAX,
                1 => noise,
                _ => 25 + noise / 16,
            };
        }
        Ok(())
    }
}

impl Example {
    pub fn new(size: Size, seed: u32) -> Example {
        let step = 400.0 / size.channels as f64;
        let tier = Tier {
            factor: size.factor,
            widths: 1..=size.widest,
            group: size.group,
            dms: Vec::from_iter((0..size.dms).map(|index| 1.7 * (index * size.factor) as f64)),
        };
        let filterbank = PulseFilterbank {
            freqs: Vec::from_iter((0..size.channels).map(|index| 1500.0 - step * index as f64)),
            top: 1500.0,
            channel_width: step,
            shape: Shape {
                nsamples: size.samples,
                tsamp: 1e-3,
            },
            spectra: 1,
            hash: [0; 32],
            tiers: vec![tier],
            blanks: Vec::new(),
        };
        Example { filterbank, seed }
    }

    /// Every key that `engine` finds in the last block, from its second DM on, and in two spans of a
    /// series that leaps between the lowest sample and the highest.
    pub fn answer(&self, engine: &mut impl PulseEngine) -> Result<Vec<Summary>> {
        let (filterbank, tier) = (&self.filterbank, &self.filterbank.tiers[0]);
        let blocks = &Blocks::of_tier(filterbank, tier);
        let block = Block {
            channels: self,
            nsamples: filterbank.shape.nsamples,
            blocks,
            delays: &Delays::new(filterbank, tier),
            number: blocks.count - 1,
        };
        engine.load(&block)?;
        let mut all = engine.search(&block, 1..tier.dms.len(), -1)?;
        let sample = |index: usize| match (digest(index as u32 / 19, self.seed, 1) >> 20) % 5 {
            _ if index < blocks.scan.span() / 2 => 0,
            0 => 0,
            1 => Scan::HIGHEST,
            _ => digest(index as u32, self.seed, 2) as i32 & Scan::HIGHEST,
        };
        let samples = Vec::from_iter((0..2 * blocks.scan.span()).map(sample));
        all.extend(engine.scan(&blocks.scan, &samples, -1)?);
        Ok(all)
    }
}
