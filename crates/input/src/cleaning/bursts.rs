//! What was removed from undispersed bursts.

use std::ops::Range;

/// What was removed from one short stretch of the stored samples. Sample `first + i` of a stored
/// channel lost `heights[i]` times that channel's coupling.
#[derive(Clone, Debug, PartialEq)]
pub struct Burst {
    /// The number of the first stored sample.
    pub first: usize,
    /// The stored counts that were removed from the average channel, sample by sample.
    pub heights: Vec<f32>,
    /// The number of neighbouring stored channels that share a coupling. It is 1 unless the record
    /// had to be made smaller.
    pub(crate) band_channels: usize,
    pub(crate) couplings: Vec<f32>,
}

impl Burst {
    /// The numbers of the stored samples.
    pub fn samples(&self) -> Range<usize> {
        self.first..self.first + self.heights.len()
    }

    /// How strongly the stored channel `channel` had the burst. The mean over the band is about 1.
    pub fn coupling(&self, channel: usize) -> f32 {
        self.couplings[channel / self.band_channels]
    }
}

/// The most numbers that the bursts of one observation may take, which is 32 MiB.
const MOST_NUMBERS: usize = 1 << 23;
/// The number of couplings down to which a burst may be made coarser.
const FEWEST_BANDS: usize = 16;

impl Burst {
    /// About the memory that it takes, in numbers of 4 bytes.
    fn size(&self) -> usize {
        24 + self.heights.len() + self.couplings.len()
    }

    /// Lets twice as many channels share each coupling.
    fn coarsen(&mut self) {
        let mean = |pair: &[f32]| pair.iter().sum::<f32>() / pair.len() as f32;
        self.couplings = self.couplings.chunks(2).map(mean).collect();
        self.band_channels *= 2;
    }

    fn energy(&self) -> f32 {
        self.heights.iter().map(|height| height * height).sum()
    }
}

/// A list of bursts that stays within a size. When it outgrows that, neighbouring channels share
/// their couplings. If that is not enough, the weakest bursts are forgotten.
pub struct BurstList {
    bursts: Vec<Burst>,
    size: usize,
    most: usize,
    band_channels: usize,
    /// Bursts with no more than this energy are not kept.
    too_weak: f32,
}

impl Default for BurstList {
    fn default() -> BurstList {
        BurstList {
            bursts: Vec::new(),
            size: 0,
            most: MOST_NUMBERS,
            band_channels: 1,
            too_weak: 0.0,
        }
    }
}

impl BurstList {
    /// Adds the next burst.
    pub fn push(&mut self, mut burst: Burst) {
        if burst.energy() <= self.too_weak {
            return;
        }
        while burst.band_channels < self.band_channels {
            burst.coarsen();
        }
        self.size += burst.size();
        self.bursts.push(burst);
        while self.size > self.most {
            if self.bursts[0].couplings.len() >= 2 * FEWEST_BANDS {
                self.bursts.iter_mut().for_each(Burst::coarsen);
                self.band_channels *= 2;
            } else {
                let mut energies: Vec<f32> = self.bursts.iter().map(Burst::energy).collect();
                energies.sort_unstable_by(f32::total_cmp);
                self.too_weak = energies[energies.len() / 4];
                self.bursts.retain(|burst| burst.energy() > self.too_weak);
            }
            self.size = self.bursts.iter().map(Burst::size).sum();
        }
    }

    /// Keeps the bursts out of the stored channel `channel`, if it has couplings of its own.
    pub fn blank(&mut self, channel: usize) {
        if self.band_channels == 1 {
            for burst in &mut self.bursts {
                burst.couplings[channel] = 0.0;
            }
        }
    }

    pub fn into_vec(self) -> Vec<Burst> {
        self.bursts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_first_shares_couplings_and_then_forgets_the_weakest() {
        let fill = |count: usize| {
            let mut list = BurstList {
                most: 10_000,
                ..BurstList::default()
            };
            for first in 0..count {
                list.push(Burst {
                    first,
                    heights: vec![(first * 37 % 1000 + 1) as f32],
                    band_channels: 1,
                    couplings: (0..256).map(|channel| (channel / 128) as f32).collect(),
                });
            }
            assert!(list.bursts.iter().map(Burst::size).sum::<usize>() <= 10_000);
            list.into_vec()
        };
        let (some, many) = (fill(100), fill(1000));
        assert_eq!((some.len(), some[0].band_channels), (100, 4));
        let strong = many.iter().filter(|burst| burst.heights[0] > 900.0);
        assert_eq!((strong.count(), many[0].band_channels), (100, 16));
        for burst in some.iter().chain(&many) {
            assert_eq!([127, 128].map(|c| burst.coupling(c)), [0.0, 1.0]);
        }
    }
}
