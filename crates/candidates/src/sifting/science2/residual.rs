//! What is left of a time series once the strong signals are taken out.

use pulsefold_core::job::Job;
use pulsefold_core::plan::Lines;
use pulsefold_engine::{PowerSpectrum, Whitened};

use super::signal::Signal;
use crate::folding::fold::{Series, Spin};
use crate::folding::raw::{Raw, RawReader, against_white_noise};

/// The variance is compared among this many bins of a signal's phase.
const PHASES: usize = 64;
/// A phase is weighted down if its variance is over this many times the median.
const NOISY: f64 = 2.0;
/// That is done only for a signal above this S/N. A fainter one's noisy phase is an unrelated burst.
const VARYING: f64 = 8.0;
/// The level at each end of a series is the median of one part in this many.
const ENDS: usize = 32;

/// A whitened series without some signals.
pub struct Residual {
    pub series: Series,
    /// The spectrum that the series had before it was whitened.
    pub spectrum: PowerSpectrum,
}

impl Residual {
    /// With its lines at their full height, so that a bright pulsar can be measured.
    pub fn uncapped(reader: &RawReader, raw: &Raw, signals: &[Signal]) -> Residual {
        Residual::of(reader, raw.index, &reader.uncapped(raw), signals)
    }

    /// The same for a series that differs from the job's own, because its bursts were put back.
    pub fn restored(reader: &RawReader, raw: &Raw, signals: &[Signal]) -> Residual {
        let whitened = reader.whiten(raw.shape, &raw.samples, Lines::Kept);
        Residual::of(reader, raw.index, &whitened, signals)
    }

    fn of(reader: &RawReader, index: usize, whitened: &Whitened, signals: &[Signal]) -> Residual {
        let all = against_white_noise(&whitened.samples, whitened.shape.tsamp);
        Residual {
            series: without(reader.samples.job, index, all, signals.iter()),
            spectrum: whitened.spectrum.clone(),
        }
    }

    /// As the search would have seen it had the signals not been there.
    pub fn capped(reader: &RawReader, raw: &Raw, signals: &[Signal]) -> Residual {
        if signals.is_empty() {
            let whitened = reader.whiten(raw.shape, &raw.samples, Lines::Capped);
            return Residual {
                series: Series::new(&whitened.samples, whitened.shape.tsamp, 1),
                spectrum: whitened.spectrum,
            };
        }
        Residual::uncapped(reader, raw, signals).cap(reader, signals)
    }

    /// The capped and the uncapped one.
    pub fn both(reader: &RawReader, raw: &Raw, signals: &[Signal]) -> (Residual, Residual) {
        let uncapped = || Residual::uncapped(reader, raw, signals);
        if signals.is_empty() {
            return rayon::join(|| Residual::capped(reader, raw, signals), uncapped);
        }
        let uncapped = uncapped();
        (uncapped.cap(reader, signals), uncapped)
    }

    /// Caps the lines of this one, from which `signals` have been taken.
    fn cap(&self, reader: &RawReader, signals: &[Signal]) -> Residual {
        let (series, spectrum) = (&self.series, self.spectrum.clone());
        let sums = series.running.windows(2);
        let samples: Vec<f32> = sums.map(|pair| (pair[1] - pair[0]) as f32).collect();
        let mut whitened = reader.whiten(series.shape(), &samples, Lines::Capped);
        for signal in signals.iter().filter(|signal| signal.snr > VARYING) {
            quieten(&mut whitened.samples, whitened.shape.tsamp, signal.spin);
        }
        Residual {
            series: Series::new(&whitened.samples, whitened.shape.tsamp, 1),
            spectrum,
        }
    }
}

/// `raw` without `signals`, and not whitened. Its ends are levelled, because a drift would fold into
/// a slope that is the same in every turn.
pub fn untouched(job: &Job, raw: &Raw, signals: &[Signal]) -> Series {
    let (len, end) = (raw.samples.len(), raw.samples.len().div_ceil(ENDS));
    let median = |part: &[f32]| {
        f64::from(
            *part
                .to_vec()
                .select_nth_unstable_by(end / 2, f32::total_cmp)
                .1,
        )
    };
    let rise = median(&raw.samples[len - end..]) - median(&raw.samples[..end]);
    let slope = rise / (len - end).max(1) as f64;
    let level = |(index, &x): (usize, &f32)| x - (slope * (index as f64 - len as f64 / 2.0)) as f32;
    let levelled: Vec<f32> = raw.samples.iter().enumerate().map(level).collect();
    let all = against_white_noise(&levelled, raw.shape.tsamp);
    let modelled = signals.iter().filter(|signal| !signal.is_blanked());
    without(job, raw.index, all, modelled)
}

/// `series`, which comes from the job's series `index`, less `signals`.
fn without<'a>(
    job: &Job,
    index: usize,
    series: Series,
    signals: impl Iterator<Item = &'a Signal>,
) -> Series {
    let subtract = |rest: Series, signal: &Signal| signal.subtract(job, index, &rest);
    signals.fold(series, subtract)
}

/// Weights down the phases of `spin` at which `samples` vary most. A bright pulsar's pulses differ
/// from each other by far more than the noise, and no model takes that out.
fn quieten(samples: &mut [f32], tsamp: f64, spin: Spin) {
    let phase = |index: usize| {
        let turns = spin.phase((index as f64 + 0.5) * tsamp);
        (turns * PHASES as f64) as usize % PHASES
    };
    let mut squares = [(0.0, 0.0_f64); PHASES];
    for (index, &x) in samples.iter().enumerate() {
        let (sum, count) = &mut squares[phase(index)];
        (*sum, *count) = (*sum + f64::from(x * x), *count + 1.0);
    }
    let variances = squares.map(|(sum, count)| sum / count.max(1.0));
    let mut sorted = variances;
    sorted.sort_by(f64::total_cmp);
    let median = sorted[PHASES / 2];
    if median > 0.0 && sorted[PHASES - 1] > NOISY * median {
        let weight = |variance: f64| match variance > NOISY * median {
            true => (median / variance) as f32,
            false => 1.0,
        };
        let weights = variances.map(weight);
        for (index, x) in samples.iter_mut().enumerate() {
            *x *= weights[phase(index)];
        }
    }
}
