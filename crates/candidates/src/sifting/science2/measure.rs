//! Folds candidates, and measures their persistence and DM.

use anyhow::Result;
use pulsefold_core::job::{Filterbank, Input, Job};
use pulsefold_engine::PowerSpectrum;
use rayon::prelude::*;

use super::doubts::Doubts;
use super::evidence::Dispersion;
use super::residual::Residual;
use super::signal::Signal;
use crate::cluster::{Cluster, Detection};
use crate::dispersion::delay_per_dm;
use crate::folding::fold::{Series, Spin};
use crate::folding::fourier::Waves;
use crate::folding::persistence::{contributions, persistence};
use crate::folding::profile::{self, Pulse};
use crate::folding::pulses::Pulses;
use crate::folding::raw::{Raw, RawReader};
use crate::folding::samples::Subbands;
use crate::folding::{Estimate, Folded, orbit, refine, subbands};

/// With fewer sub-bands than this, persistence is measured only in time.
const FEWEST_SUBBANDS: usize = 4;
/// The most DMs at which the sub-bands are tried before the fit.
const MAX_DMS: f64 = 400.0;
/// A candidate may be folded at a DM that smears its pulse by this share of its width.
const SMEAR: f64 = 0.15;
/// A fold for a candidate's file is kept if it has no more cells than this. A larger one is made
/// when the file is written.
const KEPT_CELLS: usize = 1 << 16;

/// A candidate as its series alone shows it.
type Fold = (Folded, Doubts);

/// What folding shows of one candidate.
#[derive(Clone)]
pub struct Measured {
    pub folded: Folded,
    /// The lesser of its persistence in time and in band.
    pub persistence: f64,
    pub dispersion: Option<Dispersion>,
    /// The share of the band in which it is seen.
    pub band_share: f64,
    pub doubts: Doubts,
}

/// Folds `peak` in `series`, which comes from the job's series `index`, and fits its rotation.
pub fn fold(job: &Job, series: &Series, index: usize, peak: &Detection, bins: usize) -> Folded {
    let mut spin = Spin::in_series(job, peak, index);
    if let Some(bank) = job
        .orbits
        .as_ref()
        .filter(|bank| bank.count > 1 && peak.orbit.is_some())
    {
        spin = orbit::fit(series, bank, spin, peak.duration());
    }
    refine::fit(
        series,
        peak,
        (index, spin),
        bins,
        job.accelerations.count > 1,
    )
}

/// Measures each of `peaks`, with its cluster, at its own DM and without `signals`.
pub fn all(
    reader: &RawReader,
    signals: &[Signal],
    peaks: &[(Detection, &Cluster)],
) -> Result<Vec<Measured>> {
    let (samples, job) = (reader.samples, reader.samples.job);
    let shared = shared_series(job, peaks);
    let mut indices = shared.clone();
    indices.sort_unstable();
    indices.dedup();
    let fold_series = |raw: &Raw| {
        let residual = Residual::capped(reader, raw, signals);
        let fold_peak = |(number, (peak, _)): (usize, &(Detection, &Cluster))| {
            samples.cancel.check()?;
            let (series, wanted) = (&residual.series, job.ranges[peak.range].fold);
            let mut folded = fold(job, series, raw.index, peak, refine::bins_for(job, peak));
            let rows = wanted
                .subints
                .unwrap_or(usize::MAX)
                .min(folded.spin.turns());
            if rows.saturating_mul(wanted.bins) <= KEPT_CELLS {
                folded.for_file = Some(series.fold_for_file(folded.spin, wanted));
            }
            let weights = weights(&folded, &residual.spectrum, signals);
            let doubts = Doubts::of(&folded, &residual);
            Ok((number, (folded, doubts), weights))
        };
        let here = peaks.par_iter().enumerate();
        here.filter(|&(number, _)| shared[number] == raw.index)
            .map(fold_peak)
            .collect::<Result<Vec<_>>>()
    };
    let folds = reader.map(&indices, fold_series)?.concat();

    let mut measured: Vec<(usize, Measured)> = match dispersed(job) {
        Some(filterbank) => {
            let list: Vec<&Folded> = folds.iter().map(|(_, fold, _)| &fold.0).collect();
            let bands = subbands::fold_all(samples, filterbank, &list, &Pulses::default())?;
            let pairs: Vec<_> = folds.into_iter().zip(bands).collect();
            let measure = |((number, fold, weights), bands): ((usize, Fold, Vec<f64>), _)| {
                samples.cancel.check()?;
                let bounds = nearby_dms(job, filterbank, &fold.0, &peaks[number].0);
                Ok((number, in_subbands(job, fold, bands, &weights, bounds)))
            };
            pairs.into_par_iter().map(measure).collect::<Result<_>>()?
        }
        None => {
            let measure = |(number, fold, _): (usize, Fold, _)| {
                (number, in_series(job, fold, &search_curve(peaks[number].1)))
            };
            folds.into_iter().map(measure).collect()
        }
    };
    measured.sort_by_key(|(number, _)| *number);
    Ok(measured.into_iter().map(|(_, one)| one).collect())
}

/// The series in which each of `peaks` is folded. A filterbank's series are costly to make, so a
/// peak takes that of an earlier one if the other DM hardly smears its pulse.
fn shared_series(job: &Job, peaks: &[(Detection, &Cluster)]) -> Vec<usize> {
    let mut shared: Vec<usize> = Vec::new();
    for (peak, _) in peaks {
        let smear = |series: usize| {
            let dms = &dispersed(job)?.dms;
            Some((dms[series] - dms[peak.series]).abs() * delay_per_dm(job)?)
        };
        let is_close = |&series: &usize| smear(series).is_some_and(|s| s < SMEAR * peak.duration());
        shared.push(shared.iter().copied().find(is_close).unwrap_or(peak.series));
    }
    shared
}

/// The job's filterbank, if it has one whose band has a width.
pub fn dispersed(job: &Job) -> Option<&Filterbank> {
    match &job.input {
        Input::Filterbank(filterbank) => delay_per_dm(job).and(Some(filterbank)),
        Input::Series(_) => None,
    }
}

/// The series of `filterbank` whose DM is nearest to `dm`.
pub fn nearest_series(filterbank: &Filterbank, dm: f64) -> usize {
    profile::highest(filterbank.dms.iter().map(|x| -(x - dm).abs())).0
}

/// The search's S/N in each series in which it found `cluster`.
pub fn search_curve(cluster: &Cluster) -> Vec<(usize, f64)> {
    let peaks = cluster.best_by_series();
    peaks.map(|peak| (peak.series, peak.snr)).collect()
}

/// Completes `folded` where there are no sub-bands, from its S/N in the series of `curve`.
pub fn in_series(job: &Job, (mut folded, doubts): Fold, curve: &[(usize, f64)]) -> Measured {
    let by_dm = curve.iter().filter_map(|&(i, snr)| Some((job.dm(i)?, snr)));
    folded.dm = refine::fit_curve(job, &by_dm.collect::<Vec<_>>(), &folded);
    Measured {
        persistence: persistence(&folded.subints, folded.off_pulse.pulse),
        dispersion: Dispersion::of_curve(job, curve),
        band_share: 1.0,
        doubts,
        folded,
    }
}

/// The DMs that smear the pulse by up to a few widths. They go below 0, so that the fit to
/// undispersed RFI has room on both sides.
pub fn nearby_dms(
    job: &Job,
    filterbank: &Filterbank,
    folded: &Folded,
    peak: &Detection,
) -> (f64, f64) {
    let width = peak.duration().max(folded.width()).min(peak.period / 6.0);
    let reach = 3.0 * width.max(filterbank.tsamp) / delay_per_dm(job).unwrap_or(1.0);
    let (dm, most) = (
        filterbank.dms[folded.series],
        refine::highest_dm(filterbank),
    );
    ((dm - reach).max(-most), (dm + reach).min(most))
}

/// For each harmonic of `folded` from the first, the weight that whitens a fold of raw channels.
/// What leaks in from `signals` counts as noise.
pub fn weights(folded: &Folded, spectrum: &PowerSpectrum, signals: &[Signal]) -> Vec<f64> {
    let weight = |number: usize| {
        let freq = number as f64 / folded.spin.period;
        let leaks = signals.iter().map(|signal| signal.leak(freq));
        let power = spectrum.continuum(freq) + leaks.map(|snr| snr * snr / 2.0).sum::<f64>();
        f64::from(!spectrum.is_notched(freq)) / power.max(1.0).sqrt()
    };
    (1..folded.subints.bins.div_ceil(2)).map(weight).collect()
}

/// Completes `folded` from its sub-bands, with a DM between the two `bounds`.
pub fn in_subbands(
    job: &Job,
    (mut folded, doubts): Fold,
    mut bands: Subbands,
    weights: &[f64],
    (low, high): (f64, f64),
) -> Measured {
    let waves = Waves::new(bands.rows.bins);
    let lowered = waves.numbers().zip(weights.iter().copied());
    waves.weigh(&mut bands.rows, lowered.filter(|pair| pair.1 < 0.9));
    let per_second = bands.rows.bins as f64 / folded.spin.period;
    let levers: Vec<f64> = bands.delays.iter().map(|d| d * per_second).collect();
    let fit = fit_dm(&bands, &levers, (low, high));
    // A fit has run away if it ends on a bound, or could lie anywhere between the two.
    let margin = 0.002 * (high - low);
    let held = fit.filter(|dm| {
        (low + margin..high - margin).contains(&dm.value) && dm.error < (high - low) / 4.0
    });
    // Far below 0, the fit has found no dispersed pulse either.
    folded.dm = held
        .filter(|dm| dm.value > -4.0 * dm.error - 1.0)
        .map(|dm| Estimate {
            value: dm.value.max(0.0),
            ..dm
        });
    let dm = held.map_or(bands.dm, |dm| dm.value);
    let unknown = Estimate {
        value: dm,
        error: (high - low) / 4.0,
    };
    refine::add_subbands(job, &mut folded, bands, &levers, dm.max(0.0));

    let rows = folded.subbands.as_ref().map(|bands| &bands.rows);
    let rows = rows.filter(|rows| rows.len() >= FEWEST_SUBBANDS);
    let (in_band, band_share) = rows.map_or((1.0, 1.0), |rows| {
        let pulse = Pulse::find(&rows.sum());
        let each = contributions(rows, pulse);
        let (sum, squares) = (each.iter()).fold((0.0, 0.0), |(s, q), x| (s + x, q + x * x));
        let share = sum * sum / (squares * each.len() as f64).max(1e-300);
        (persistence(rows, pulse), share)
    });
    Measured {
        persistence: in_band.min(persistence(&folded.subints, folded.off_pulse.pulse)),
        dispersion: Some(Dispersion::of_fit(held.unwrap_or(unknown))),
        band_share,
        doubts,
        folded,
    }
}

/// The DM from `low` to `high` at which the sub-bands line up best.
fn fit_dm(bands: &Subbands, levers: &[f64], (low, high): (f64, f64)) -> Option<Estimate> {
    let (mut low, mut high) = (low - bands.dm, high - bands.dm);
    let pulse_at = |change| Pulse::find(&profile::sheared_sum(&bands.rows, levers, change));
    let bins_per_dm = levers[levers.len() - 1] - levers[0];
    // The fit's own grid is coarse, so a wide span is first narrowed to the best few widths.
    let widths = (high - low) * bins_per_dm / pulse_at(0.0).width as f64;
    if widths > 16.0 {
        let steps = (4.0 * widths).min(MAX_DMS).ceil();
        let change = |step: usize| low + (high - low) * step as f64 / steps;
        let tried = (0..=steps as usize).map(|step| pulse_at(change(step)).strength);
        let best = change(profile::highest(tried).0);
        let reach = 3.0 * pulse_at(best).width as f64 / bins_per_dm;
        let reach = reach.max(2.0 * (high - low) / steps);
        (low, high) = (low.max(best - reach), high.min(best + reach));
    }
    let fit = profile::align(&bands.rows, levers, (low, high))?;
    Some(Estimate {
        value: bands.dm + fit.value,
        ..fit
    })
}
