//! The samples around one pulse, as frequency against time. Times here are in stored samples.

use std::ops::Range;

use anyhow::{Result, bail};
use pulsefold_core::job::{Job, PulseFilterbank, PulseInput};
use pulsefold_input::picture::subbands;
use pulsefold_input::{Channels, Data};

use super::event::Event;

/// The highest S/N of an event that is subtracted.
const FAINT: f64 = 20.0;
/// A value further than this from the level, in standard deviations, is not taken for noise.
const CLIP: f32 = 4.5;

/// The open filterbank of a search for single pulses.
pub struct Reader<'a> {
    pub filterbank: &'a PulseFilterbank,
    pub channels: Channels,
    pub lags: Vec<f64>,
    pub pivot: f64,
    /// The most samples in a boxcar.
    pub widest: usize,
}

impl<'a> Reader<'a> {
    pub fn new(job: &'a Job, data: &Data) -> Result<Reader<'a>> {
        let search = job.pulses.as_ref().map(|own| (own, &own.input));
        let Some((search, PulseInput::Filterbank(filterbank))) = search else {
            bail!("the job has no filterbank for single pulses");
        };
        Ok(Reader {
            filterbank,
            channels: data.pulse_channels(job)?,
            lags: filterbank.lags(),
            pivot: filterbank.pivot(),
            widest: search.widest(filterbank.shape),
        })
    }

    /// The samples by which a pulse of DM 1 crosses the stored channels.
    pub fn sweep(&self) -> f64 {
        self.lags[self.lags.len() - 1] - self.lags[0]
    }
}

/// Every channel, dedispersed at one DM and summed into columns. A row's level is 0, and so is what
/// lies outside the data.
pub struct Cutout<'a> {
    reader: &'a Reader<'a>,
    pub dm: f64,
    /// The first column's first sample at the top of the band, and the samples in a column.
    first: i64,
    pub step: usize,
    pub columns: usize,
    rows: Vec<f32>,
    /// The variance of a column's sum over the channels, in white noise.
    variance: f64,
}

/// The sum over the channels of a cutout, at some DM.
pub struct Profile {
    /// In standard deviations of white noise.
    pub values: Vec<f64>,
    /// The first column's first sample at the top of the band.
    pub first: i64,
}

impl<'a> Cutout<'a> {
    /// `columns` columns of `step` samples around `centre`. A quarter of them is left to the pulse, and
    /// the rest give the levels and the noise.
    pub fn read(
        reader: &'a Reader,
        dm: f64,
        centre: f64,
        step: usize,
        columns: usize,
    ) -> Result<Self> {
        let first = libm::round(centre - (columns * step) as f64 / 2.0) as i64;
        let mut cutout = Cutout {
            reader,
            dm,
            first,
            step,
            columns,
            rows: vec![0.0; reader.lags.len() * columns],
            variance: 0.0,
        };
        let usual = f64::from(PulseFilterbank::NOISE.pow(2)) * step as f64;
        let limit = CLIP * usual.sqrt() as f32;
        let (mut bytes, len) = (Vec::new(), reader.filterbank.shape.nsamples as i64);
        for (channel, row) in cutout.rows.chunks_mut(columns).enumerate() {
            let start = first + libm::round(dm * reader.lags[channel]) as i64;
            let column = |at: i64| at.div_euclid(step as i64).clamp(0, columns as i64) as usize;
            let real = column(step as i64 - 1 - start)..column(len - start);
            if real.is_empty() {
                cutout.variance += usual;
                continue;
            }
            bytes.resize(real.len() * step, 0);
            let from = (start + (real.start * step) as i64) as usize;
            reader.channels.read(channel, from, &mut bytes)?;
            let level = (PulseFilterbank::LEVEL * step as u32) as f32;
            for (value, run) in row[real.clone()].iter_mut().zip(bytes.chunks(step)) {
                *value = run.iter().map(|&byte| u32::from(byte)).sum::<u32>() as f32 - level;
            }
            let on_pulse = 3 * columns / 8..5 * columns / 8;
            let off = real.clone().filter(|at| !on_pulse.contains(at));
            let (mean, variance) =
                moments(off.map(|at| row[at]).filter(|x| x.abs() < limit)).unwrap_or((0.0, usual));
            row[real.clone()]
                .iter_mut()
                .for_each(|value| *value -= mean as f32);
            cutout.variance += variance;
        }
        cutout.variance = cutout.variance.max(1.0);
        Ok(cutout)
    }

    /// Each channel's columns, from the highest frequency down.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.rows.chunks_exact(self.columns)
    }

    /// Takes `event` out. A faint one is subtracted, which leaves whatever crosses it. No model is good
    /// enough for a bright one, whose samples are set to the level.
    pub fn erase(&mut self, event: &Event) {
        let Reader {
            filterbank, lags, ..
        } = self.reader;
        let (tsamp, dm) = (filterbank.shape.tsamp, event.dm_or_zero());
        let later = (dm - self.dm) * lags[lags.len() - 1];
        let (first, len) = (self.first as f64, (self.columns * self.step) as f64);
        if event.extent.0 / tsamp + later.min(0.0) > first + len
            || event.extent.1 / tsamp + later.max(0.0) < first
        {
            return;
        }
        if event.snr < FAINT {
            return self.subtract(event);
        }
        for ((row, lag), &mhz) in self
            .rows
            .chunks_mut(self.columns)
            .zip(lags)
            .zip(&filterbank.freqs)
        {
            let smear =
                dm * (filterbank.lag_at(mhz - filterbank.channel_width.min(mhz) / 2.0) - lag);
            let origin = self.first as f64 + (self.dm - dm) * lag;
            let column =
                |seconds: f64, more: f64| (seconds / tsamp + more - origin) / self.step as f64;
            let from = libm::floor(column(event.extent.0, -smear - 1.0)).max(0.0) as usize;
            let to = libm::ceil(column(event.extent.1, smear + 1.0)).max(0.0) as usize;
            row[from.min(self.columns)..to.min(self.columns)].fill(0.0);
        }
    }

    /// Takes the boxcar of `event` from each channel, at the height that it has in that sub-band.
    fn subtract(&mut self, event: &Event) {
        let (lags, tsamp) = (&self.reader.lags, self.reader.filterbank.shape.tsamp);
        let (step, later) = (self.step as f64, event.dm_or_zero() - self.dm);
        for (channels, height) in subbands(lags.len()).zip(&event.heights) {
            for channel in channels {
                let from = (event.start / tsamp + later * lags[channel] - self.first as f64) / step;
                let to = from + event.width / tsamp / step;
                let row = &mut self.rows[channel * self.columns..][..self.columns];
                for (at, value) in (0..libm::ceil(to) as usize).zip(row).skip(from as usize) {
                    let overlap = to.min(at as f64 + 1.0) - from.max(at as f64);
                    *value -= (height * step * overlap) as f32;
                }
            }
        }
    }

    /// The stored counts that an S/N of 1 in `columns` stands for, in each of their samples.
    pub fn counts(&self, columns: usize) -> f64 {
        (self.variance / columns as f64).sqrt() / self.step as f64
    }

    /// The sum over the band at `dm`. A pulse keeps its column at any DM.
    pub fn profile(&self, dm: f64) -> Profile {
        self.profile_of(dm, 0..self.reader.lags.len())
    }

    /// What the `channels` add to that.
    pub fn profile_of(&self, dm: f64, channels: Range<usize>) -> Profile {
        let step = self.step as f64;
        let earlier = libm::round((dm - self.dm) * self.reader.pivot / step);
        let mut sums = vec![0.0_f32; self.columns];
        let rows = self.rows().zip(&self.reader.lags).take(channels.end);
        for (row, lag) in rows.skip(channels.start) {
            let later = (dm * lag).round() - (self.dm * lag).round();
            let shift = (later / step - earlier).round();
            let skipped = (shift.abs() as usize).min(self.columns);
            let (sums, row) = match shift < 0.0 {
                true => (&mut sums[skipped..], row),
                false => (&mut sums[..], &row[skipped..]),
            };
            sums.iter_mut()
                .zip(row)
                .for_each(|(sum, value)| *sum += value);
        }
        let noise = self.variance.sqrt();
        Profile {
            values: sums.into_iter().map(|sum| f64::from(sum) / noise).collect(),
            first: self.first - earlier as i64 * self.step as i64,
        }
    }
}

/// The mean and the variance of `values`, unless they are too few.
fn moments(values: impl Iterator<Item = f32>) -> Option<(f64, f64)> {
    let add =
        |(count, sum, squares): (f64, f64, f64), x: f64| (count + 1.0, sum + x, squares + x * x);
    let (count, sum, squares) = values.map(f64::from).fold((0.0, 0.0, 0.0), add);
    (count >= 16.0).then(|| (sum / count, (squares - sum * sum / count) / (count - 1.0)))
}

/// A run of a profile's columns, and its S/N.
#[derive(Clone, Copy, Debug)]
pub struct Boxcar {
    pub snr: f64,
    pub start: usize,
    pub width: usize,
}

impl Profile {
    /// The best boxcar of any of `widths` whose middle is within `reach` columns of the profile's.
    pub fn best(&self, widths: impl Iterator<Item = usize>, reach: usize) -> Boxcar {
        let (len, mut sums) = (self.values.len(), vec![0.0]);
        for value in &self.values {
            sums.push(sums[sums.len() - 1] + value);
        }
        let mut best = Boxcar {
            snr: f64::MIN,
            start: len / 2,
            width: 1,
        };
        for width in widths {
            let (centred, scale) = ((len - width) / 2, (width as f64).sqrt());
            for start in centred.saturating_sub(reach)..=(centred + reach).min(len - width) {
                let snr = (sums[start + width] - sums[start]) / scale;
                if snr > best.snr {
                    best = Boxcar { snr, start, width };
                }
            }
        }
        best
    }

    /// The S/N of the columns `run`.
    pub fn snr(&self, run: Range<usize>) -> f64 {
        self.values[run.clone()].iter().sum::<f64>() / (run.len() as f64).sqrt()
    }
}
