//! Where a recording jumps in level or in gain: between files, between the rows of a table, or
//! anywhere else that the probes show.

use std::fmt;
use std::ops::Range;

use anyhow::Result;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::share::share;
use rayon::prelude::*;

use super::plan::FilterbankPlan;
use crate::jump::{self, LEAST_GAIN, Noise, Rule, Sides};
use crate::median::median;

/// The most stored samples in each of the four stretches that are compared at a seam, which is
/// where two files or two rows meet.
const STRETCH: usize = 64;
/// The most seams between rows that are examined.
const MOST_ROWS: usize = 32;
/// The probes are compared in the whole band, and in this many parts of it.
const BANDS: usize = 8;

/// The noise of each channel in single spectra, over `stretches` of them.
pub fn measure(
    plan: &FilterbankPlan,
    stretches: impl IntoIterator<Item = Range<usize>>,
    cancel: &CancelFlag,
) -> Result<Vec<Noise>> {
    let mut sums = vec![[0.0_f64; 4]; plan.wanted.len()];
    for stretch in stretches {
        let mut reader = plan.spectra(stretch.clone(), cancel);
        let mut previous = vec![f32::NAN; sums.len()];
        for _ in stretch {
            let samples = previous.iter_mut().zip(reader.spectrum()?);
            for ([total, count, squares, pairs], (before, &x)) in sums.iter_mut().zip(samples) {
                if x.is_finite() {
                    (*total, *count) = (*total + f64::from(x), *count + 1.0);
                    let change = f64::from(x) - f64::from(std::mem::replace(before, x));
                    if change.is_finite() {
                        (*squares, *pairs) = (*squares + change * change, *pairs + 1.0);
                    }
                }
            }
        }
    }
    let noise = |([total, count, squares, pairs], &wanted): ([f64; 4], &bool)| Noise {
        level: (total / count) as f32,
        deviation: match wanted && squares > 0.0 && pairs >= 7.0 {
            true => (squares / pairs / 2.0).sqrt() as f32,
            false => f32::NAN,
        },
    };
    Ok(sums.into_iter().zip(&plan.wanted).map(noise).collect())
}

/// How far two stretches of `length` spectra differ, over what a jump needs: in the mean over the
/// band, in the channels' own levels, and in gain.
fn differences(one: &[Noise], other: &[Noise], length: usize) -> [f32; 3] {
    let pairs = one.iter().zip(other);
    let pairs = pairs.filter(|(a, b)| (a.deviation + b.deviation).is_finite());
    let error = (2.0 / length as f32).sqrt();
    let change = |(a, b): (&Noise, &Noise)| {
        let level = (b.level - a.level) / a.deviation.max(b.deviation) / error;
        (level, libm::logf(b.deviation / a.deviation))
    };
    let (levels, gains): (Vec<f32>, Vec<f32>) = pairs.map(change).unzip();
    let root = (levels.len().max(1) as f32).sqrt();
    let spread = 1.4826 * median(levels.iter().map(|x| x.abs())).unwrap_or(0.0);
    let gain = median(gains.into_iter()).unwrap_or(0.0);
    [
        levels.iter().sum::<f32>().abs() / root / 5.0,
        spread / (1.5 + 6.0 / root),
        gain.abs() / LEAST_GAIN.max(6.0 * error / root),
    ]
}

/// Whether the spectra jump from the end of `before` to the start of `after`. The change must be
/// far more than that just before and just after, which a pulse or red noise would also have.
fn is_jump(
    plan: &FilterbankPlan,
    [before, after]: &[Range<usize>; 2],
    cancel: &CancelFlag,
) -> Result<bool> {
    let length = (STRETCH * plan.factor).min(before.len().min(after.len()) / 2);
    let (end, start) = (before.end, after.start);
    let starts = [end - 2 * length, end - length, start, start + length];
    let stretch = |start: usize| measure(plan, std::iter::once(start..start + length), cancel);
    let noises: Vec<_> = starts.into_iter().map(stretch).collect::<Result<_>>()?;
    let [earlier, at, later] = [0, 1, 2].map(|i| differences(&noises[i], &noises[i + 1], length));
    Ok((0..3).any(|i| at[i] > f32::max(1.0, 2.5 * earlier[i].max(later[i]))))
}

/// The first spectrum after each of `seams` at which the spectra jump.
fn at_seams(
    plan: &FilterbankPlan,
    seams: &[[Range<usize>; 2]],
    cancel: &CancelFlag,
) -> Result<Vec<usize>> {
    let start =
        |seam: &[Range<usize>; 2]| Ok(is_jump(plan, seam, cancel)?.then_some(seam[1].start));
    let starts: Vec<Option<usize>> = seams.par_iter().map(start).collect::<Result<_>>()?;
    Ok(starts.into_iter().flatten().collect())
}

/// The numbers of the probes in which the gain jumps, and of those in which the level does.
/// `measured` has each channel's noise in each probe of `length` samples.
fn in_probes(measured: &[Vec<Noise>], length: usize) -> [Vec<usize>; 2] {
    let nchans = measured[0].len();
    let usual = |channel: usize| {
        let of = |value: fn(Noise) -> f32| median(measured.iter().map(|all| value(all[channel])));
        Noise {
            level: of(|noise| noise.level).unwrap_or(f32::NAN),
            deviation: of(|noise| noise.deviation).unwrap_or(f32::NAN),
        }
    };
    let usual: Vec<Noise> = (0..nchans).map(usual).collect();
    let gain: fn(Noise, Noise) -> f32 = |own, usual| libm::logf(own.deviation / usual.deviation);
    let level: fn(Noise, Noise) -> f32 = |own, usual| (own.level - usual.level) / usual.deviation;
    let parts = (0..BANDS).map(|part| nchans * part / BANDS..nchans * (part + 1) / BANDS);
    let bands = parts.chain(std::iter::once(0..nchans));
    let whole_root = (nchans as f32).sqrt();
    [(gain, LEAST_GAIN), (level, 4.0 / whole_root)].map(|(change, least)| {
        let find = |band: Range<usize>| {
            let rule = Rule {
                near: 3,
                lasting: 4,
                least,
                error: 1.25 / ((length * band.len()) as f32).sqrt(),
            };
            let typical = |all: &Vec<Noise>| median(band.clone().map(|c| change(all[c], usual[c])));
            let typical = measured.iter().map(|all| typical(all).unwrap_or(f32::NAN));
            rule.find(&typical.collect::<Vec<_>>())
        };
        let mut found: Vec<usize> = bands.clone().flat_map(find).collect();
        found.sort_unstable();
        found.dedup_by(|next, kept| *next <= *kept + 1);
        found
    })
}

/// The first spectrum after a jump that lies between the spectra `before` and `after`.
fn place(
    plan: &FilterbankPlan,
    [before, after]: [Range<usize>; 2],
    cancel: &CancelFlag,
) -> Result<usize> {
    let between = before.start..after.end;
    let [before, after] = [before, after].map(|side| measure(plan, [side], cancel));
    let sides = before?.into_iter().zip(after?);
    let sides: Vec<Sides> = sides.map(|(a, b)| Sides::new(a, b)).collect();
    let mut reader = plan.spectra(between.clone(), cancel);
    let evidence = |_| {
        let samples = sides.iter().zip(reader.spectrum()?);
        Ok(samples.map(|(sides, &x)| sides.evidence(x)).sum())
    };
    let evidence: Vec<f32> = between.clone().map(evidence).collect::<Result<_>>()?;
    Ok(between.start + jump::place(evidence))
}

/// The jumps of a recording. It displays as the start of a message.
#[derive(Debug, Default)]
pub struct Jumps {
    /// The first spectrum after each, in order.
    pub starts: Vec<usize>,
    /// Whether the spectra also jump from one row of a table to the next, as a rule.
    pub between_rows: bool,
    tsamp: f64,
}

impl Jumps {
    /// Finds the jumps, on the current rayon pool. `measured` has each channel's noise in each of
    /// the `probes`, which are ranges of stored samples.
    pub fn find(
        plan: &FilterbankPlan,
        probes: &[Range<usize>],
        measured: &[Vec<Noise>],
        cancel: &CancelFlag,
    ) -> Result<Jumps> {
        if plan.is_sparse() {
            return Ok(Jumps::default());
        }
        let recording = plan.recording();
        let files = recording.runs.chunk_by(|a, b| a.file == b.file);
        let files = files.map(|runs| runs[0].spectra.start..runs[runs.len() - 1].spectra.end);
        let files: Vec<Range<usize>> = files.collect();
        let seam = |pair: &[Range<usize>]| [pair[0].clone(), pair[1].clone()];
        let mut starts = at_seams(
            plan,
            &files.windows(2).map(seam).collect::<Vec<_>>(),
            cancel,
        )?;

        let seam = |index: usize| {
            let row = recording.row_of(share(recording.nspectra, index, MOST_ROWS))?;
            Some([row.clone(), recording.row_of(row.end)?])
        };
        let mut rows: Vec<_> = (0..MOST_ROWS).filter_map(seam).collect();
        rows.dedup();
        let count = at_seams(plan, &rows, cancel)?.len();
        let between_rows = count >= 2 && 8 * count >= rows.len();

        let spectra = |probe: usize| {
            let samples = &probes[probe.min(probes.len() - 1)];
            samples.start * plan.factor..samples.end * plan.factor
        };
        let found = in_probes(measured, probes[0].len()).concat();
        for probe in found.into_iter().filter(|_| !between_rows) {
            let sides = [spectra(probe - 1), spectra(probe + 2)];
            let between = sides[0].start..sides[1].end;
            if !starts.iter().any(|start| between.contains(start)) {
                starts.push(place(plan, sides, cancel)?);
            }
        }
        starts.sort_unstable();
        Ok(Jumps {
            starts,
            between_rows,
            tsamp: recording.tsamp(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty() && !self.between_rows
    }

    /// Warns that the jumps, if there are any, stay in the data.
    pub fn warn(&self) {
        if !self.is_empty() {
            log::warn!(
                "{self}, which may lower a pulsar's S/N and shift its DM; science 2's cleaning removes jumps"
            );
        }
    }
}

impl fmt::Display for Jumps {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.between_rows {
            return write!(out, "the level or the gain jumps from row to row");
        }
        let first = self
            .starts
            .first()
            .map_or(0.0, |&at| at as f64 * self.tsamp);
        write!(out, "{}", jump::describe(self.starts.len(), first))
    }
}
