//! Folding at one period, and the rows of phase bins that come of it.

use pulsefold_core::job::SPEED_OF_LIGHT;

use crate::cluster::Detection;

/// A pulsar's rotation over an observation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spin {
    /// Seconds, at mid-observation.
    pub period: f64,
    /// m/s^2, positive away from us.
    pub acc: f64,
    /// Seconds.
    pub tobs: f64,
}

impl Spin {
    pub fn of(peak: &Detection, tobs: f64) -> Spin {
        Spin {
            period: peak.period,
            acc: peak.acc,
            tobs,
        }
    }

    /// Whole turns; the rest of the observation is not folded.
    pub fn turns(&self) -> usize {
        ((self.tobs / self.period) as usize).max(1)
    }

    /// The phase in turns at `time` seconds from the start, where it is 0.
    pub fn phase(&self, time: f64) -> f64 {
        let curve = self.acc / (2.0 * SPEED_OF_LIGHT);
        time * (1.0 - curve * (time - self.tobs)) / self.period
    }

    /// The inverse of `phase`, to first order in v / c.
    pub fn time(&self, phase: f64) -> f64 {
        let steady = phase * self.period;
        steady * (1.0 + self.acc / (2.0 * SPEED_OF_LIGHT) * (steady - self.tobs))
    }
}

/// Profiles of equal length: sub-integrations or sub-bands.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    pub bins: usize,
    pub cells: Vec<f64>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.cells.len() / self.bins
    }

    pub fn iter(&self) -> std::slice::ChunksExact<'_, f64> {
        self.cells.chunks_exact(self.bins)
    }

    pub fn sum(&self) -> Vec<f64> {
        let mut total = vec![0.0; self.bins];
        for row in self.iter() {
            total.iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
        }
        total
    }

    /// Each row as `change` makes it from its number and its cells.
    pub fn map(&self, change: impl Fn(usize, &[f64]) -> Vec<f64>) -> Rows {
        let rows = self.iter().enumerate();
        Rows {
            bins: self.bins,
            cells: rows.flat_map(|(index, row)| change(index, row)).collect(),
        }
    }
}

/// The first turn of sub-integration `row` of `rows`.
pub fn first_turn(row: usize, rows: usize, turns: usize) -> usize {
    (row as u64 * turns as u64).div_ceil(rows as u64) as usize
}

/// Folds a series that arrives in pieces. A sample is shared by weight between the bins it covers.
pub struct Folder {
    spin: Spin,
    per_second: f64,
    rows: Rows,
    turn: usize,
    bin: usize,
    /// Samples taken so far.
    taken: usize,
    /// What the current cell holds from earlier pieces.
    carried: f64,
}

impl Folder {
    /// Makes `rows` sub-integrations of whole turns, or one for each turn if there are fewer.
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

    /// Takes the next piece as its running sum, which starts with 0.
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
    /// Sums of the first 0, 1, 2... samples.
    pub running: Vec<f64>,
    /// Seconds.
    pub tsamp: f64,
    /// The variance of a sum over one second, were the series white noise.
    pub variance_rate: f64,
}

impl Series {
    /// Adds `samples`, which have unit variance, `factor` at a time.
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

    pub fn fold(&self, spin: Spin, rows: usize, bins: usize) -> Rows {
        let mut folder = Folder::new(spin, self.tsamp, rows, bins);
        folder.take(&self.running);
        folder.finish()
    }
}

/// The sums of the first 0, 1, 2... of `values`.
pub fn running_sum(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut total = 0.0;
    let mut sums = Vec::with_capacity(values.size_hint().0 + 1);
    pulsefold_engine::pages::prefer_huge(sums.spare_capacity_mut());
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
            tobs: 600.0,
        };
        for time in [0.0, 77.7, 300.0, 600.0] {
            assert!((spin.time(spin.phase(time)) - time).abs() < 1e-5);
        }
        // Moving away ever faster, the pulsar turns less in the second half.
        assert!(spin.phase(300.0) > spin.phase(600.0) / 2.0 + 1.0);
    }

    #[test]
    fn pieces_of_any_size_fold_as_the_whole_does() {
        let samples: Vec<f32> = (0..1000u32).map(|i| (i * i % 17) as f32).collect();
        for period in [0.37, 2.5, 10.0] {
            let spin = Spin {
                period,
                acc: 1e4,
                tobs: 10.0,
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
