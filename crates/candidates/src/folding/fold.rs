//! Folds a time series at one period, and one acceleration or orbit, into rows of phase bins.

use pulsefold_core::job::{Folding, Job, Orbit, OrbitDelay, SPEED_OF_LIGHT, Shape};

use crate::cluster::{Detection, span};

/// The most bins that all sub-integrations of a candidate's file may have together. Above it,
/// sub-integrations are merged.
const MAX_CELLS: usize = 1 << 22;

/// A pulsar's rotation over an observation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spin {
    /// The period in seconds, at the middle of `span`. In an orbit it is the mean over that.
    pub period: f64,
    /// The acceleration in m/s^2, positive away from the observer.
    pub acc: f64,
    /// The delays of an orbit over `span`, which take the place of `acc`.
    pub delay: Option<OrbitDelay>,
    /// The seconds that are folded, and those of the series by which periods are given.
    pub tobs: f64,
    pub span: f64,
}

impl Spin {
    /// The rotation that the search found for `peak`, in an observation of `tobs` seconds.
    pub fn of(peak: &Detection, tobs: f64) -> Spin {
        Spin {
            period: peak.period,
            acc: peak.acc,
            delay: peak.orbit.map(|orbit| orbit.over(tobs)),
            tobs,
            span: tobs,
        }
    }

    /// The same in series number `series` of `job`.
    pub fn in_series(job: &Job, peak: &Detection, series: usize) -> Spin {
        Spin {
            tobs: job.shape(series).duration(),
            ..Spin::of(peak, span(job, series))
        }
    }

    pub fn orbit(&self) -> Option<Orbit> {
        self.delay.map(|delay| delay.orbit)
    }

    /// The same mean period in another orbit, or at rest.
    pub fn in_orbit(self, orbit: Option<Orbit>) -> Spin {
        let delay = orbit.map(|orbit| orbit.over(self.span));
        let acc = delay.map_or(0.0, |delay| delay.mean_acceleration());
        Spin { acc, delay, ..self }
    }

    /// The number of whole turns in the observation, and at least 1. The part of a turn that is
    /// left over is not folded.
    pub fn turns(&self) -> usize {
        ((self.tobs / self.period) as usize).max(1)
    }

    /// The phase in turns, `time` seconds after the start of the observation. It is 0 at the start.
    pub fn phase(&self, time: f64) -> f64 {
        if let Some(delay) = &self.delay {
            return delay.steady(time) / self.period;
        }
        let curve = self.acc / (2.0 * SPEED_OF_LIGHT);
        time * (1.0 - curve * (time - self.span)) / self.period
    }

    /// The inverse of `phase`, for an acceleration to first order in v / c.
    pub fn time(&self, phase: f64) -> f64 {
        let steady = phase * self.period;
        if let Some(delay) = &self.delay {
            return steady + delay.at(steady);
        }
        steady * (1.0 + self.acc / (2.0 * SPEED_OF_LIGHT) * (steady - self.span))
    }
}

/// Profiles of equal length: sub-integrations or sub-bands.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// The number of phase bins in each row.
    pub bins: usize,
    /// The rows, one after another.
    pub cells: Vec<f64>,
}

impl Rows {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.cells.len() / self.bins
    }

    /// The rows in order.
    pub fn iter(&self) -> std::slice::ChunksExact<'_, f64> {
        self.cells.chunks_exact(self.bins)
    }

    /// The profile that all the rows add up to.
    pub fn sum(&self) -> Vec<f64> {
        let mut total = vec![0.0; self.bins];
        for row in self.iter() {
            total.iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
        }
        total
    }

    /// Replaces each row by what `change` returns for the row's index and cells.
    pub fn map(&self, change: impl Fn(usize, &[f64]) -> Vec<f64>) -> Rows {
        let rows = self.iter().enumerate();
        Rows {
            bins: self.bins,
            cells: rows.flat_map(|(index, row)| change(index, row)).collect(),
        }
    }
}

/// The first turn in sub-integration `row`, when `turns` turns are divided among `rows`
/// sub-integrations.
pub fn first_turn(row: usize, rows: usize, turns: usize) -> usize {
    (row as u64 * turns as u64).div_ceil(rows as u64) as usize
}

/// Folds a series that arrives in pieces. A sample that overlaps several phase bins is shared among
/// them in proportion to the overlap.
pub struct Folder {
    spin: Spin,
    /// The number of samples in a second.
    per_second: f64,
    rows: Rows,
    /// The turn that is being filled.
    turn: usize,
    /// The phase bin that is being filled.
    bin: usize,
    /// The number of samples in the pieces so far.
    taken: usize,
    /// The sum of the samples from earlier pieces that belong to the bin being filled.
    carried: f64,
}

impl Folder {
    /// Starts a fold into `rows` sub-integrations of whole turns, or into one for each turn if
    /// there are fewer turns than that.
    pub fn new(spin: Spin, tsamp: f64, rows: usize, bins: usize) -> Folder {
        Folder {
            spin,
            per_second: 1.0 / tsamp,
            rows: Rows {
                bins,
                cells: vec![0.0; rows.clamp(1, spin.turns()) * bins],
            },
            turn: 0,
            bin: 0,
            taken: 0,
            carried: 0.0,
        }
    }

    /// Folds the next piece, which is given as its [`running_sum`].
    pub fn take(&mut self, running: &[f64]) {
        let len = running.len() - 1;
        let (rows, bins, turns) = (self.rows.len(), self.rows.bins, self.spin.turns());
        let mut before = -self.carried;
        'turns: while self.turn < turns {
            let row = (self.turn as u64 * rows as u64 / turns as u64) as usize;
            let cells = &mut self.rows.cells[row * bins..][..bins];
            let sample_at = |turn: usize| self.spin.time(turn as f64) * self.per_second;
            let step = (sample_at(self.turn + 1) - sample_at(self.turn)) / bins as f64;
            let start = sample_at(self.turn) - self.taken as f64;
            for (bin, cell) in cells.iter_mut().enumerate().skip(self.bin) {
                let edge = start + step * f64::from(bin as u32 + 1);
                let whole = edge as u32;
                if whole as usize >= len {
                    self.bin = bin;
                    break 'turns;
                }
                let (low, high) = (running[whole as usize], running[whole as usize + 1]);
                let upto = low + (edge - f64::from(whole)) * (high - low);
                *cell += upto - before;
                before = upto;
            }
            self.bin = 0;
            self.turn += 1;
        }
        self.carried = running[len] - before;
        self.taken += len;
    }

    /// The folded rows. If the samples ended within a bin, that bin gets what there was.
    pub fn finish(mut self) -> Rows {
        if self.turn < self.spin.turns() {
            let last_row = self.rows.cells.len() - self.rows.bins;
            self.rows.cells[last_row + self.bin] += self.carried;
        }
        self.rows
    }
}

/// A whole series, ready to be folded many times.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// The [`running_sum`] of the samples, from which any phase bin is one subtraction.
    pub running: Vec<f64>,
    /// The sampling time in seconds.
    pub tsamp: f64,
    /// The variance that the sum over one second would have if the series were white noise.
    pub variance_rate: f64,
}

impl Series {
    /// Downsamples `samples` by adding each `factor` of them. They must have a variance of 1, and
    /// be `tsamp` seconds apart.
    pub fn new(samples: &[f32], tsamp: f64, factor: usize) -> Series {
        let sums = samples
            .chunks(factor)
            .map(|chunk| f64::from(chunk.iter().sum::<f32>()));
        Series {
            running: running_sum(sums),
            tsamp: tsamp * factor as f64,
            variance_rate: 1.0 / tsamp,
        }
    }

    /// Folds the series into at most `rows` sub-integrations of `bins` phase bins.
    pub fn fold(&self, spin: Spin, rows: usize, bins: usize) -> Rows {
        let mut folder = Folder::new(spin, self.tsamp, rows, bins);
        folder.take(&self.running);
        folder.finish()
    }

    /// The fold for a candidate's JSON file. As in riptide, the bins of the summed profile have unit
    /// variance in white noise.
    pub fn fold_for_file(&self, spin: Spin, wanted: Folding) -> Rows {
        let bins = wanted.bins.clamp(1, MAX_CELLS);
        let rows = wanted.subints.unwrap_or(usize::MAX).min(MAX_CELLS / bins);
        let (mut rows, scale) = (self.fold(spin, rows, bins), 1.0 / self.noise(spin, bins));
        rows.cells.iter_mut().for_each(|cell| *cell *= scale);
        rows
    }

    /// The standard deviation that white noise gives to one of the `bins` bins of a profile.
    pub fn noise(&self, spin: Spin, bins: usize) -> f64 {
        let seconds = spin.period * spin.turns() as f64 / bins as f64;
        (self.variance_rate * seconds).sqrt()
    }

    /// The number of samples and their sampling time.
    pub fn shape(&self) -> Shape {
        Shape {
            nsamples: self.running.len() - 1,
            tsamp: self.tsamp,
        }
    }
}

/// The cumulative sums of `values`, starting with 0: element i is the sum of the first i values.
pub fn running_sum(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut total = 0.0;
    let mut sums = Vec::with_capacity(values.size_hint().0 + 1);
    pulsefold_support::pages::prefer_huge(sums.spare_capacity_mut());
    sums.push(total);
    sums.extend(values.map(|value| {
        total += value;
        total
    }));
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_inverts_phase() {
        let spin = Spin {
            period: 0.01,
            acc: 100.0,
            delay: None,
            tobs: 600.0,
            span: 600.0,
        };
        for time in [0.0, 77.7, 300.0, 600.0] {
            assert!((spin.time(spin.phase(time)) - time).abs() < 1e-5);
        }
        // A pulsar that accelerates away from the observer makes fewer turns in the second half.
        assert!(spin.phase(300.0) > spin.phase(600.0) / 2.0 + 1.0);
    }

    #[test]
    fn pieces_of_any_size_fold_as_the_whole_does() {
        let samples: Vec<f32> = (0..1000u32).map(|i| (i * i % 17) as f32).collect();
        for period in [0.37, 2.5, 10.0] {
            let spin = Spin {
                period,
                acc: 1e4,
                delay: None,
                tobs: 10.0,
                span: 10.0,
            };
            let whole = Series::new(&samples, 0.01, 1).fold(spin, 3, 50);
            if period != 0.37 {
                let total = f64::from(samples.iter().sum::<f32>());
                assert!((whole.cells.iter().sum::<f64>() - total).abs() < 1e-6);
            }
            for size in [1, 7, 999] {
                let mut folder = Folder::new(spin, 0.01, 3, 50);
                for piece in samples.chunks(size) {
                    folder.take(&running_sum(piece.iter().map(|&x| f64::from(x))));
                }
                let pieces = folder.finish();
                let close = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-6;
                assert!(whole.cells.iter().zip(&pieces.cells).all(close));
            }
        }
    }
}
