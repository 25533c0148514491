//! The slow, obvious engine that the others are compared with.

mod padded;
pub mod pulses;
mod rows;
mod whiten;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::job::Filterbank;
use pulsefold_core::plan::{
    self, Baseline, Conditioning, Factor, Normalisation, Notch, Resampling, SeriesPlan,
};
use pulsefold_core::samples::ChannelSource;

use self::rows::{downsample, fold, highest_sum};
use crate::arithmetic::{dedispersed_sample, digest, quartile_ranks};
use crate::screened::Screened;
use crate::stages::{
    Condition, Dedisperse, Engine, Fold, Normalise, Point, Quartiles, Samples, Scores, Summary,
};
use crate::timings::Timings;

/// The reference engine. It keeps nothing: each stage returns a new value.
pub struct Reference;

impl Engine for Reference {
    fn timings(&mut self) -> Result<Timings> {
        Ok(Timings::new())
    }
}

impl Dedisperse for Reference {
    type DmGroup = Vec<Vec<i32>>;

    fn dm_group_capacity(&self, _: usize) -> usize {
        1
    }

    fn dedisperse(
        &mut self,
        filterbank: &Filterbank,
        channels: &dyn ChannelSource,
        dms: &[f64],
    ) -> Result<Self::DmGroup> {
        dms.iter()
            .map(|&dm| dedisperse(filterbank, channels, dm, 0..filterbank.len_at(dm)))
            .collect()
    }

    fn read_back(&mut self, group: &Self::DmGroup, index: usize) -> Result<Vec<i32>> {
        Ok(group[index].clone())
    }
}

impl Condition for Reference {
    type Series<'e> = Conditioned<'e>;

    fn condition<'e>(
        &'e mut self,
        plan: &'e Arc<SeriesPlan>,
        _: usize,
        samples: Samples<Self::DmGroup>,
    ) -> Result<Conditioned<'e>> {
        let mut series = vec![0; samples.len(plan)];
        match samples {
            Samples::Stored(read) | Samples::Reduced(read) => read(0, &mut series)?,
            Samples::Conditioned(read) => {
                return read(0, &mut series).map(|()| Conditioned { plan, series });
            }
            Samples::Dedispersed(group, index) => series.clone_from(&group[index]),
        }
        match &plan.conditioning {
            Conditioning::Median(baseline, notch) => {
                remove_baseline(&mut series, *baseline);
                if let Some(notch) = notch {
                    zap(&mut series, notch);
                }
            }
            Conditioning::Whitening(whitening) => {
                series = whiten::whiten(&series, samples.reduction(whitening), whitening);
            }
        }
        Ok(Conditioned { plan, series })
    }
}

/// One conditioned series.
pub struct Conditioned<'e> {
    plan: &'e SeriesPlan,
    series: Vec<i32>,
}

impl Normalise for Conditioned<'_> {
    fn normalise(&mut self, resamplings: &[Resampling]) -> Result<impl Fold> {
        let (len, resampling) = (self.series.len(), resamplings[0]);
        let samples: Vec<i64> = (0..len)
            .map(|i| i64::from(self.series[resampling.source(i, len)]))
            .collect();
        let squares = samples.iter().map(|&x| (x * x) as u128).sum();
        let normalisation = Normalisation::new(len, samples.iter().sum(), squares);
        let mut sum = vec![0];
        let mut total = 0;
        for (index, sample) in samples.iter().enumerate() {
            total += sample;
            sum.push(Normalisation::round(normalisation.scale(total, index + 1)));
        }
        Ok(RunningSum {
            plan: self.plan,
            sum,
        })
    }
}

struct RunningSum<'e> {
    plan: &'e SeriesPlan,
    sum: Vec<i32>,
}

impl Fold for RunningSum<'_> {
    fn score_capacity(&self) -> usize {
        crate::memory::HOST_SCORES
    }

    fn score(&mut self, range: usize, rows: Range<usize>) -> Result<(Vec<Summary>, impl Scores)> {
        let plan = &self.plan.ranges[range];
        let mut columns = vec![Vec::new(); plan.widths.len()];
        for index in plan.transforms_of(&rows) {
            let transform = &plan.transforms[index];
            let samples = downsample(plan, transform, &self.sum);
            for profile in &fold(&samples, transform.bins)[transform.rows_within(&rows)] {
                let scores = score_profile(profile, &plan.widths, plan.factors_of(index));
                columns
                    .iter_mut()
                    .zip(scores)
                    .for_each(|(column, score)| column.push(score));
            }
        }
        let mut summary = Summary::default();
        for (width, column) in (0..).zip(&columns) {
            let points = (rows.start as u32..)
                .zip(column)
                .map(|(row, &score)| Point(row, score));
            for Point(row, score) in points.clone() {
                summary.digest = summary.digest.wrapping_add(digest(row, width, score));
            }
            summary
                .points
                .push(points.filter(|point| point.1 > plan.floor()).collect());
        }
        Ok((vec![summary], Columns(columns)))
    }

    fn screen(&mut self, range: usize, transforms: Range<usize>) -> Result<Vec<Vec<Screened>>> {
        let screen = |index| padded::screen(&self.plan.ranges[range], index, &self.sum);
        Ok(vec![transforms.map(screen).collect()])
    }

    fn wide_profiles(&mut self, _: usize, range: usize, rows: Range<usize>) -> Result<Vec<i32>> {
        let plan = &self.plan.ranges[range];
        let transform = &plan.transforms[plan.transform_of(rows.start)];
        let all = padded::fold(&downsample(plan, transform, &self.sum), transform, None);
        Ok(all[transform.rows_within(&rows)].concat())
    }
}

/// The scores of a chunk at each width.
struct Columns(Vec<Vec<i32>>);

impl Scores for Columns {
    fn quartiles(&mut self, widths: &[usize], len: usize, count: usize) -> Result<Vec<Quartiles>> {
        let segments = widths
            .iter()
            .flat_map(|&width| self.0[width].chunks(len).take(count));
        let quartiles = segments.map(|segment| {
            let mut sorted = segment.to_vec();
            sorted.sort_unstable();
            quartile_ranks(len).map(|rank| [sorted[rank], sorted[(rank + 1).min(len - 1)]])
        });
        Ok(quartiles.collect())
    }

    fn read_back(&mut self) -> Result<Vec<i32>> {
        Ok(self.0.concat())
    }
}

/// The samples `part` of the series at `dm`.
pub fn dedisperse(
    filterbank: &Filterbank,
    channels: &dyn ChannelSource,
    dm: f64,
    part: Range<usize>,
) -> Result<Vec<i32>> {
    let mut sums = vec![0; part.len()];
    let mut samples = vec![0; part.len()];
    for channel in 0..filterbank.freqs.len() {
        channels.read(
            channel,
            part.start + filterbank.delay(dm, channel),
            &mut samples,
        )?;
        sums.iter_mut()
            .zip(&samples)
            .for_each(|(sum, &sample)| *sum += u32::from(sample));
    }
    let shift = plan::dedispersed_shift(filterbank.freqs.len());
    Ok(sums
        .into_iter()
        .map(|sum| dedispersed_sample(sum, shift))
        .collect())
}

/// Subtracts the running median of the block means, interpolated between the blocks' centres.
fn remove_baseline(series: &mut [i32], baseline: Baseline) {
    let means: Vec<i32> = series
        .chunks_exact(baseline.block)
        .map(|block| baseline.mean(block.iter().map(|&x| i64::from(x)).sum()))
        .collect();
    let (half, last) = (baseline.window / 2, means.len() - 1);
    let medians: Vec<i32> = (0..=last)
        .map(|centre| {
            let places =
                (centre..centre + baseline.window).map(|i| i.saturating_sub(half).min(last));
            let mut window: Vec<i32> = places.map(|place| means[place]).collect();
            window.sort_unstable();
            window[half]
        })
        .collect();
    for (index, sample) in series.iter_mut().enumerate() {
        let (left, halves) = baseline.locate(index);
        *sample -= baseline.between(medians[left], medians[(left + 1).min(last)], halves);
    }
}

/// Transforms the series, keeps only the zapped frequencies, transforms back and subtracts.
fn zap(series: &mut [i32], notch: &Notch) {
    type Butterfly = fn([i32; 2], [i32; 2], [i32; 2]) -> [[i32; 2]; 2];
    let pass = |points: &mut [[i32; 2]], level: u32, butterfly: Butterfly| {
        let half = 1 << level;
        for low in (0..notch.len).filter(|place| place & half == 0) {
            let twiddle = notch.twiddles[low / (2 * half)];
            [points[low], points[low + half]] = butterfly(points[low], points[low + half], twiddle);
        }
    };
    let mut points: Vec<[i32; 2]> = series.iter().map(|&x| [x << Notch::HEADROOM, 0]).collect();
    points.resize(notch.len, [0, 0]);
    let levels = 0..notch.len.trailing_zeros();
    levels
        .clone()
        .rev()
        .for_each(|level| pass(&mut points, level, Notch::forward));
    for place in (0..notch.len).filter(|&place| !notch.is_zapped(place)) {
        points[place] = [0, 0];
    }
    levels.for_each(|level| pass(&mut points, level, Notch::inverse));
    series
        .iter_mut()
        .zip(points)
        .for_each(|(sample, [zapped, _])| *sample = Notch::subtract(*sample, zapped));
}

/// A profile's score at each width.
pub fn score_profile(profile: &[i32], widths: &[u32], factors: &[Factor]) -> Vec<i32> {
    let total = profile.iter().fold(0, |sum: i32, &x| sum.wrapping_add(x));
    widths
        .iter()
        .zip(factors)
        .map(|(&width, factor)| factor.score(highest_sum(profile, width as usize), total))
        .collect()
}
