//! Known-answer cases: small searches of synthetic samples, on which two engines must agree in
//! every integer.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::job::Orbit;
use pulsefold_core::job::{
    Dereddening, Encoding, FfaSearch, Filterbank, FindPeaks, Input, Job, SearchRange, Series,
    Shape, ZapBand,
};
use pulsefold_core::plan::{Resampling, SeriesPlan, Transform};
use pulsefold_core::samples::{ChannelSource, SAMPLE_LIMIT};

use crate::arithmetic::digest;
use crate::planning::in_parallel;
use crate::screened::Screened;
use crate::stages::{Condition, Dedisperse, Fold, Normalise, Quartiles, Samples, Scores, Summary};

/// The first downsampling factor of the cases that stand for a job's ranges.
const FACTOR: f64 = 1.13;

/// Fills `out` with white noise that has room for a pulse on top.
pub fn noise(out: &mut [i32], seed: u32) {
    for (index, sample) in (0..).zip(out) {
        *sample = (digest(index, seed, 0) >> 8) as i32 % (SAMPLE_LIMIT / 4);
    }
}

/// One search of noise with a pulse train in it.
#[derive(Debug)]
pub struct Case {
    /// It has one range.
    pub plan: Arc<SeriesPlan>,
    pub seed: u32,
    pub resampling: Resampling,
    /// The runs of trial periods to score. Science 2 takes their whole transforms.
    pub chunks: Vec<Range<usize>>,
}

/// Everything that an engine gives for one chunk.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    summary: Summary,
    quartiles: Vec<Quartiles>,
    scores: Vec<i32>,
    screened: Vec<Screened>,
    profiles: Vec<i32>,
}

/// A transform of science 2, with what decides its kernels.
#[derive(Clone, Copy, Debug)]
pub struct Example {
    pub transform: Transform,
    /// The length of its downsampled series, the fewest bins that this is folded into, and the
    /// number of its requantisers.
    pub len: usize,
    pub fewest_bins: usize,
    pub depth: usize,
}

impl Answer {
    /// The first part that differs from `other`'s.
    pub fn difference(&self, other: &Answer) -> Option<&'static str> {
        let parts = [
            ("scores", self.scores != other.scores),
            ("digest and points", self.summary != other.summary),
            ("quartiles", self.quartiles != other.quartiles),
            ("screened transforms", self.screened != other.screened),
            ("32-bit profiles", self.profiles != other.profiles),
        ];
        parts
            .into_iter()
            .find_map(|(name, differs)| differs.then_some(name))
    }
}

/// The settings of a case. Times are in samples.
#[derive(Clone, Debug)]
pub struct Settings {
    pub science: Science,
    pub nsamples: usize,
    pub ffa: FfaSearch,
    pub dereddening: Dereddening,
    pub zap: bool,
    /// Samples by which resampling moves the middle of the series.
    pub bend: f64,
    pub seed: u32,
}

impl Case {
    /// A case that scores its whole range as one chunk.
    pub fn new(settings: &Settings) -> Case {
        let shape = Shape {
            nsamples: settings.nsamples,
            tsamp: 1.0,
        };
        let defaults = SearchRange::new(1.0, 2.0, 2, 2);
        // Low enough for noise to give points, or for about a third of its bundles to pass.
        let smin = match settings.science {
            Science::One => 3.5,
            Science::Two => 1.25 * libm::sqrt(2.0 * libm::log(2.5 * settings.ffa.bins_min as f64)),
        };
        let range = SearchRange {
            ffa: settings.ffa,
            peaks: FindPeaks {
                smin,
                ..defaults.peaks
            },
            ..defaults
        };
        let band = |low, high| ZapBand { low, high };
        let series = Series::unread(None, shape, Encoding::F32);
        let job = Job {
            science: settings.science,
            dereddening: settings.dereddening,
            zap: match settings.zap {
                true => vec![band(0.11, 0.13), band(0.4, 0.4)],
                false => Vec::new(),
            },
            ..Job::new(Input::Series(vec![series]), vec![range])
        };
        let plan = SeriesPlan::new(&job, shape, &in_parallel);
        let curvature = 4.0 * settings.bend / libm::pow(settings.nsamples as f64, 2.0);
        Case {
            chunks: std::iter::once(0..plan.ranges[0].rows)
                .filter(|rows| !rows.is_empty())
                .collect(),
            plan: Arc::new(plan),
            seed: settings.seed,
            resampling: Resampling {
                curvature: libm::ldexp(curvature, 64) as i64,
                ..Resampling::default()
            },
        }
    }

    /// A case of science 2 with the widths of `range`, which screens a transform like `example`.
    pub fn of_example(range: &SearchRange, example: &Example) -> Case {
        let bins = example.transform.bins;
        // A profile has fewer bins than the range's only where the series is not downsampled.
        let (factor, fewest) = match bins < range.ffa.bins_min {
            true => (1.0, example.fewest_bins),
            false => (FACTOR, range.ffa.bins_min),
        };
        let mut case = Case::new(&Settings {
            science: Science::Two,
            nsamples: libm::ceil(factor * example.len as f64 + 0.05 * (factor - 1.0)) as usize,
            ffa: FfaSearch {
                period_min: factor * fewest as f64,
                period_max: factor * (bins + 1) as f64,
                ..range.ffa
            },
            dereddening: Dereddening::default(),
            zap: true,
            bend: 2.5,
            seed: 1,
        });
        let like = case.plan.ranges[0]
            .transforms
            .iter()
            .find(|t| t.bins == bins);
        case.chunks = Vec::from_iter(like.map(|t| t.first_row..t.first_row + t.scored));
        case
    }

    /// A case of science 1 with the bins and widths of `range`, so that it needs kernels of the same sizes. It
    /// scores the first `transforms` transforms, which have at most `rows` rows, and then one with
    /// the most bins.
    pub fn like(range: &SearchRange, rows: usize, transforms: usize, zap: bool) -> Case {
        let (fewest, most) = (range.ffa.bins_min, range.ffa.bins_max);
        let period_min = FACTOR * fewest as f64;
        let mut case = Case::new(&Settings {
            science: Science::One,
            nsamples: (period_min * (rows as f64 + 0.9)) as usize,
            ffa: FfaSearch {
                period_min,
                period_max: FACTOR * (most + transforms) as f64,
                ..range.ffa
            },
            dereddening: Dereddening {
                rmed_width: 3.0 * period_min,
                rmed_minpts: 11,
            },
            zap,
            bend: 2.5,
            seed: 1,
        });
        let plan = &case.plan.ranges[0];
        let widest = plan
            .transforms
            .iter()
            .skip(transforms)
            .filter(|t| t.bins == most)
            .take(1);
        let start = plan
            .transforms
            .get(transforms)
            .map_or(plan.rows, |t| t.first_row);
        case.chunks = std::iter::once(0..start)
            .chain(widest.map(|t| t.first_row..t.first_row + t.scored))
            .collect();
        case
    }

    /// Runs the case on `engine`, and returns an answer for each chunk.
    pub fn answer(&self, engine: &mut impl Condition) -> Result<Vec<Answer>> {
        let period = self.plan.ranges[0].search.period_min * 1.003;
        let samples = |_, out: &mut [i32]| {
            noise(out, self.seed);
            let pulses = (0..).map(|turn| (f64::from(turn) * period) as usize);
            let len = out.len();
            // A birdie, and a slow wave that stands for red noise.
            for (index, sample) in out.iter_mut().enumerate() {
                *sample += [1, 0, -1][index % 3] * (SAMPLE_LIMIT / 16);
                *sample += (index % 4096).abs_diff(2048) as i32 * (SAMPLE_LIMIT >> 14);
            }
            pulses
                .take_while(|&place| place < len)
                .for_each(|place| out[place] += SAMPLE_LIMIT / 2);
            Ok(())
        };
        let together = engine.folded_together(self.plan.science());
        let mut series = engine.condition(&self.plan, 1, Samples::Stored(&samples))?;
        match self.plan.science() {
            Science::One => self.score(&mut series.normalise(&[self.resampling])?),
            Science::Two => {
                // An orbit gives the two halves of a pair different work.
                let shape = self.plan.searched();
                let orbit = Orbit {
                    period: 0.7 * shape.duration(),
                    radius: (1e-3 * shape.duration()).min(4.0 * shape.tsamp),
                    phase: f64::from(self.seed % 8) / 8.0,
                };
                let mut answers = Vec::new();
                for some in [self.resampling, Resampling::of_orbit(orbit, shape)].chunks(together) {
                    answers.extend(self.screen(&mut series.normalise(some)?)?);
                }
                Ok(answers)
            }
        }
    }

    /// An answer for each member and then each chunk.
    fn screen(&self, sums: &mut impl Fold) -> Result<Vec<Answer>> {
        let (plan, mut answers) = (&self.plan.ranges[0], Vec::new());
        for rows in &self.chunks {
            let first = &plan.transforms[plan.transform_of(rows.start)];
            let end = (first.first_row + first.scored).min(rows.end);
            for (member, screened) in sums
                .screen(0, plan.transforms_of(rows))?
                .into_iter()
                .enumerate()
            {
                let profiles =
                    sums.wide_profiles(member, 0, end.saturating_sub(2).max(rows.start)..end)?;
                answers.push((
                    member,
                    Answer {
                        screened,
                        profiles,
                        ..Answer::default()
                    },
                ));
            }
        }
        answers.sort_by_key(|(member, _)| *member);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    fn score(&self, sum: &mut impl Fold) -> Result<Vec<Answer>> {
        let widths: Vec<usize> = (0..self.plan.ranges[0].widths.len())
            .rev()
            .step_by(3)
            .collect();
        let answer = |rows: &Range<usize>| {
            let (mut summaries, mut scores) = sum.score(0, rows.clone())?;
            let len = (rows.len() / 3).max(1);
            let quartiles = scores.quartiles(&widths, len, rows.len() / len)?;
            Ok(Answer {
                summary: summaries.remove(0),
                quartiles,
                scores: scores.read_back()?,
                ..Answer::default()
            })
        };
        self.chunks.iter().map(answer).collect()
    }
}

/// Samples in each channel of the filterbank that `dedispersion` makes.
const CHANNEL_LEN: usize = 701;

/// That filterbank's samples, one channel after another.
struct Channels(Vec<u8>);

impl ChannelSource for Channels {
    fn read(&self, channel: usize, first: usize, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(&self.0[channel * CHANNEL_LEN + first..][..out.len()]);
        Ok(())
    }
}

/// Dedisperses a small filterbank of noise, with so many channels that their sum needs more than 16
/// bits.
pub fn dedispersion(engine: &mut impl Dedisperse) -> Result<Vec<Vec<i32>>> {
    const CHANNELS: usize = 261;
    let mut samples = vec![0; CHANNELS * CHANNEL_LEN];
    noise(&mut samples, 2);
    let freqs = (0..CHANNELS)
        .map(|channel| 1500.0 - channel as f64)
        .collect();
    let samples = samples
        .into_iter()
        .map(|sample| sample as u8 | 0xC0)
        .collect();
    let mut filterbank = Filterbank {
        freqs,
        tsamp: 1e-3,
        nsamples: CHANNEL_LEN,
        nbits: 8,
        hash: [0; 32],
        cleaning: None,
        dms: vec![0.0, 3.0, 40.0, 41.0, 99.0],
        series_len: 0,
        stretches: Vec::new(),
    };
    filterbank.series_len = CHANNEL_LEN - filterbank.delay(99.0, CHANNELS - 1);
    let group = engine.dedisperse(&filterbank, &Channels(samples), &filterbank.dms)?;
    (0..filterbank.dms.len())
        .map(|index| engine.read_back(&group, index))
        .collect()
}
