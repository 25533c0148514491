//! Taking what is undispersed out of the stored samples, in place.

use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::PulseFilterbank;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::CannotWrite;
use rayon::prelude::*;

use super::bursts::Burst;
use crate::data::DATA_MAGIC;
use crate::hashed_noise::even;
use crate::store::{PIECE, fill_at, write_at};

const NOISE: f32 = PulseFilterbank::NOISE as f32;

/// A complete spool, and the mean over its channels at each sample.
pub struct Stored<'a> {
    count: usize,
    means: Vec<f32>,
    file: File,
    path: &'a Path,
}

impl<'a> Stored<'a> {
    /// Opens the file `path`, whose `count` channels add up to `sums`.
    pub fn open(path: &'a Path, count: usize, sums: &[u32]) -> Result<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path);
        Ok(Stored {
            count,
            means: sums.iter().map(|&sum| sum as f32 / count as f32).collect(),
            file: file.with_context(|| CannotWrite(path.to_owned()))?,
            path,
        })
    }

    /// Takes out what is undispersed in each of `bursts`.
    ///
    /// Each channel loses the multiple of the band's mean that fits it best, which leaves a dispersed
    /// pulse that crosses. If an undispersed burst leaves more than noise, noise replaces that channel.
    pub fn take_out(&mut self, bursts: &[Burst], cancel: &CancelFlag) -> Result<()> {
        let shapes = bursts
            .iter()
            .map(|own| centred(&self.means[own.blank.samples.clone()]));
        let shapes = Vec::from_iter(shapes);
        (0..self.count).into_par_iter().try_for_each(|channel| {
            cancel.check()?;
            (bursts.iter().zip(&shapes)).try_for_each(|(burst, shape)| {
                let samples = &burst.blank.samples;
                let mut values = centred(&self.read(channel, samples)?);
                let height = (dot(&values, shape) / dot(shape, shape).max(1e-9)) as f32;
                (values.iter_mut().zip(shape)).for_each(|(value, own)| *value -= height * own);
                let len = values.len() as f64;
                let most = len * f64::from(NOISE * NOISE) * (1.3 + (18.0 / len).sqrt());
                if burst.is_undispersed && dot(&values, &values) > most {
                    for (value, sample) in values.iter_mut().zip(samples.clone()) {
                        *value = even(sample, channel + self.count) * NOISE * 12.0_f32.sqrt();
                    }
                }
                self.write(
                    channel,
                    samples.start,
                    values.iter().map(|x| x + burst.level),
                )
            })
        })?;
        for burst in bursts {
            self.means[burst.blank.samples.clone()].fill(burst.level);
        }
        Ok(())
    }

    /// Subtracts the mean of each spectrum.
    pub fn zero_dm(&self, cancel: &CancelFlag) -> Result<()> {
        (0..self.count).into_par_iter().try_for_each(|channel| {
            let mut pieces = (0..).step_by(PIECE).zip(self.means.chunks(PIECE));
            pieces.try_for_each(|(first, means)| {
                cancel.check()?;
                let values = self.read(channel, &(first..first + means.len()))?;
                let less = |(value, mean)| value - mean + PulseFilterbank::LEVEL as f32;
                self.write(channel, first, values.iter().zip(means).map(less))
            })
        })
    }

    /// Where a sample lies in the file.
    fn byte(&self, channel: usize, sample: usize) -> u64 {
        (DATA_MAGIC.len() + sample) as u64 + channel as u64 * self.means.len() as u64
    }

    fn read(&self, channel: usize, samples: &Range<usize>) -> Result<Vec<f32>> {
        let mut bytes = vec![0; samples.len()];
        let is_whole = fill_at(&self.file, self.byte(channel, samples.start), &mut bytes)?;
        ensure!(is_whole, "{} was cut short", self.path.display());
        Ok(bytes.into_iter().map(f32::from).collect())
    }

    /// Stores `values` from sample `first` on. Rounding is dithered, since they differ from whole
    /// numbers by much the same in every channel.
    fn write(&self, channel: usize, first: usize, values: impl Iterator<Item = f32>) -> Result<()> {
        let round = |(sample, value): (usize, f32)| {
            (value + 0.5 + even(sample, channel + 2 * self.count)) as u8
        };
        let bytes = Vec::from_iter((first..).zip(values).map(round));
        write_at(&self.file, self.byte(channel, first), &bytes)
            .with_context(|| CannotWrite(self.path.to_owned()))
    }
}

fn centred(values: &[f32]) -> Vec<f32> {
    let mean = values.iter().map(|&x| f64::from(x)).sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean as f32).collect()
}

fn dot(one: &[f32], other: &[f32]) -> f64 {
    one.iter().zip(other).map(|(a, b)| f64::from(a * b)).sum()
}
