//! How many candidates noise alone would give in science 2.
//!
//! Every score is a standard normal number, but neighbouring ones are alike. At an S/N of u, scores
//! stay alike over about width / u^2 of drift, so each axis of the search counts for fewer trials
//! than it has. `docs/mathematics.md` gives the formula.

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use crate::job::{DISPERSION_CONSTANT, Input, Job, Orbit, SPEED_OF_LIGHT, Shape};
use crate::plan::metric::Residuals;
use crate::plan::science1::Transform;
use crate::plan::series::{coarseness, range_plans, searched_shape};

/// How far a pulse must move to give an independent score, in widths over u^2: as a whole, and at
/// the end of the observation or the edge of the band.
const SHIFT: f64 = 2.0;
const DRIFT: f64 = 8.0;
/// The same for the root mean square of the smear between two orbits, along each of their three axes.
const SMEAR: f64 = 1.2;
/// This many orbits stand for all those whose place in a bank is in one octave.
const SAMPLED_ORBITS: usize = 12;
/// The ratio of the false alarms that searches of noise gave to those of the bare formula.
const CALIBRATION: f64 = 1.7;
/// Series count as alike if their lengths and resolutions agree to one part in this many.
const LIKE: f64 = 32.0;

/// The relation between S/N and false alarms for one whole search.
#[derive(Clone, Debug)]
pub struct Significance {
    parts: Vec<Part>,
    orbits: OrbitSteps,
}

/// The series of about one length and resolution, such as those of one stretch of DMs.
#[derive(Clone, Debug)]
struct Part {
    boxcars: Vec<Boxcars>,
    dms: Axis,
    accelerations: Axis,
}

/// The boxcars of one width in one downsampled series.
#[derive(Clone, Copy, Debug)]
struct Boxcars {
    /// Their number: trial periods times phases.
    count: f64,
    /// Their width in bins, and in seconds.
    bins: f64,
    seconds: f64,
}

/// The steps that lead to each trial: each size, as the seconds by which it smears a pulse, and how
/// many steps have about that size. The step to the first trial is infinite.
#[derive(Clone, Debug)]
struct Axis(Vec<(f64, f64)>);

impl Axis {
    fn new(steps: impl Iterator<Item = f64>) -> Axis {
        let mut octaves: BTreeMap<i32, (f64, f64)> = BTreeMap::new();
        for step in steps.filter(|&step| step > 0.0) {
            let (sum, count) = octaves.entry(libm::ilogb(step)).or_default();
            (*sum, *count) = (*sum + step, *count + 1.0);
        }
        let means = octaves.into_values().map(|(sum, n)| (sum / n, n));
        Axis(means.collect())
    }

    /// The number of independent trials, if scores stay alike over a smear of `alike` seconds.
    fn trials(&self, alike: f64) -> f64 {
        let each = self.0.iter().map(|(step, n)| n / (1.0 + alike / step));
        each.sum()
    }
}

/// When the orbits of a bank are taken in a scattered order, the distance in seconds from each to the nearest
/// before it. Each distance comes with the number of orbits that it stands for.
#[derive(Clone, Debug)]
struct OrbitSteps(Vec<(f64, f64)>);

impl OrbitSteps {
    fn new(orbits: &[Orbit], seconds: f64) -> OrbitSteps {
        let mut order: Vec<usize> = (0..orbits.len()).collect();
        order.sort_by_key(|&index| (index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let residuals = |place: usize| Residuals::new(orbits[order[place]], seconds);
        let (mut places, mut steps) = (Vec::new(), Vec::new());
        let octaves = (0..)
            .map(|bit| 1 << bit)
            .take_while(|&first| first < orbits.len());
        for first in octaves {
            let len = first.min(orbits.len() - first);
            let count = len.min(SAMPLED_ORBITS);
            for place in (0..count).map(|sample| first + (2 * sample + 1) * len / (2 * count)) {
                places.push((place, residuals(place)));
                steps.push((f64::INFINITY, len as f64 / count as f64));
            }
        }
        for place in 0..orbits.len() {
            let (own, later) = (
                residuals(place),
                places.partition_point(|one| one.0 <= place),
            );
            for ((_, other), (step, _)) in places[later..].iter().zip(&mut steps[later..]) {
                *step = step.min(own.distance(other));
            }
        }
        OrbitSteps(steps)
    }

    /// The number of independent orbits, if scores stay alike over a smear of `alike` seconds.
    fn trials(&self, alike: f64) -> f64 {
        let each = self.0.iter().map(|(step, count)| {
            let share = step / (step + alike);
            count * share * share * share
        });
        1.0 + each.sum::<f64>()
    }
}

impl Part {
    /// For series that count as having `shape`, with these steps in DM to them.
    fn new(job: &Job, shape: Shape, dm_steps: Vec<f64>) -> Part {
        let mut boxcars = Vec::new();
        for plan in range_plans(job, shape) {
            for run in (plan.transforms).chunk_by(|a, b| a.downsampling == b.downsampling) {
                let count = run.iter().map(Transform::profile_bins).sum();
                let tau = plan.downsamplings[run[0].downsampling].tau;
                boxcars.extend(plan.widths_of(&run[0]).iter().map(|&width| Boxcars {
                    count,
                    bins: f64::from(width),
                    seconds: f64::from(width) * tau,
                }));
            }
        }
        let (grid, duration) = (job.accelerations, shape.duration());
        let bend = grid.step * duration * duration / (8.0 * SPEED_OF_LIGHT);
        let bends = std::iter::repeat_n(bend, grid.count - 1).chain([f64::INFINITY]);
        Part {
            boxcars,
            dms: Axis::new(dm_steps.into_iter()),
            accelerations: Axis::new(bends),
        }
    }

    /// The number of its scores that count as independent at this `snr`.
    fn independent(&self, snr: f64, orbits: &OrbitSteps) -> f64 {
        let independent = |boxcars: &Boxcars| {
            let (bins, seconds) = (boxcars.bins / (snr * snr), boxcars.seconds / (snr * snr));
            boxcars.count / ((1.0 + SHIFT * bins) * (1.0 + DRIFT * bins))
                * self.dms.trials(DRIFT * seconds)
                * self.accelerations.trials(DRIFT * seconds)
                * orbits.trials(SMEAR * seconds)
        };
        self.boxcars.iter().map(independent).sum()
    }
}

impl Significance {
    /// The relation for a checked job with all its trials.
    pub fn new(job: &Job) -> Significance {
        let longest = job.shapes().map(Shape::duration).fold(0.0, f64::max);
        let mut parts: BTreeMap<[i32; 2], (Shape, Vec<f64>)> = BTreeMap::new();
        for (series, step) in dm_steps(job).enumerate() {
            let shape = job.shape(series);
            let finest = searched_shape(job, shape).tsamp * coarseness(job, shape) as f64;
            let key = [libm::log2(finest), shape.duration() / longest];
            let part = parts.entry(key.map(|value| libm::round(LIKE * value) as i32));
            part.or_insert((shape, Vec::new())).1.push(step);
        }
        let part = |(shape, steps)| Part::new(job, shape, steps);
        let orbits = job.orbits.as_ref().map_or(&[][..], |bank| &bank.held);
        Significance {
            parts: parts.into_values().map(part).collect(),
            orbits: OrbitSteps::new(orbits, longest),
        }
    }

    /// The number of candidates of at least `snr` that noise would give in the whole search. An S/N
    /// below 3 counts as 3, where the formula ends.
    pub fn false_alarms(&self, snr: f64) -> f64 {
        let snr = snr.max(3.0);
        let each = self
            .parts
            .iter()
            .map(|part| part.independent(snr, &self.orbits));
        let independent: f64 = each.sum();
        CALIBRATION * independent * normal_tail(snr)
    }

    /// The S/N, from 3 to 40, at which noise would give `false_alarms` candidates.
    pub fn threshold(&self, false_alarms: f64) -> f64 {
        snr_for(false_alarms, |snr| self.false_alarms(snr))
    }
}

/// The chance that a normal deviate is above `snr`.
pub(super) fn normal_tail(snr: f64) -> f64 {
    libm::erfc(snr / SQRT_2) / 2.0
}

/// The S/N, from 3 to 40, at which the falling function `count` reaches `false_alarms`.
pub(super) fn snr_for(false_alarms: f64, count: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = (3.0, 40.0);
    for _ in 0..24 {
        let middle = (low + high) / 2.0;
        match count(middle) > false_alarms {
            true => low = middle,
            false => high = middle,
        }
    }
    high
}

/// The step in DM to each series. Those whose DMs or band are not known count as independent.
fn dm_steps(job: &Job) -> impl Iterator<Item = f64> {
    let band = match &job.input {
        Input::Filterbank(all) => Some((all.freqs[all.freqs.len() - 1], all.freqs[0])),
        Input::Series(_) => job.observation.band,
    };
    let sweep = band.map(|(low, high)| 1.0 / (low * low) - 1.0 / (high * high));
    let step = move |series: usize| {
        let dm_step = (job.dm(series)? - job.dm(series.checked_sub(1)?)?).abs();
        // Two series of one DM are not the same data, or one of them would not have been given.
        let is_apart = dm_step > 0.0 && sweep? > 0.0;
        is_apart.then_some(DISPERSION_CONSTANT * dm_step * sweep?)
    };
    (0..job.series_count()).map(move |series| step(series).unwrap_or(f64::INFINITY))
}
