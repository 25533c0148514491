//! Folds a candidate, and fits its period, acceleration and DM.

use std::collections::BTreeMap;

use anyhow::Result;
use pulsefold_core::job::{Filterbank, Input, Job, SPEED_OF_LIGHT};

use super::estimate::Estimate;
use super::fold::{Rows, Series, Spin, first_turn};
use super::folded::Folded;
use super::profile::{self, OffPulse, Pulse};
use super::samples::Samples;
use crate::cluster::{Cluster, Detection};
use crate::dispersion::delay_per_dm;

const SUBINTS: usize = 32;
/// The fitted DM smears the pulse by no more than this many of the best peak's widths.
const DM_REACH: f64 = 5.0;

/// Whether the pulsar makes up over 1% of its series' variance, which the search takes for noise.
/// The search S/N then no longer says which DM is best.
pub fn is_bright(job: &Job, peak: &Detection) -> bool {
    peak.snr * peak.snr > 0.01 * job.shape(peak.series).nsamples as f64
}

pub fn refine(samples: &Samples, cluster: &Cluster) -> Result<Folded> {
    let (job, peak) = (samples.job, &cluster.best);
    let spin = Spin::of(peak, job.shape(peak.series).duration());
    let first = fit_series(samples, peak, peak.series, spin)?;
    match &job.input {
        Input::Filterbank(filterbank) => fit_filterbank(samples, filterbank, cluster, first),
        Input::Series(_) => fit_neighbours(samples, cluster, first),
    }
}

/// Enough bins to resolve a pulse that is several times narrower than the peak's boxcar.
pub fn bins_for(job: &Job, peak: &Detection) -> usize {
    let samples = (peak.period / job.shape(peak.series).tsamp) as usize;
    let finest = (peak.bins as usize).max(samples.min(128));
    ((32.0 / peak.ducy()) as usize).min(finest).clamp(8, 4096)
}

/// Fits period and acceleration in one series, starting from `spin`.
fn fit_series(samples: &Samples, peak: &Detection, index: usize, spin: Spin) -> Result<Folded> {
    let job = samples.job;
    let series = samples.series(index)?;
    let bins = bins_for(job, peak);
    let mut spin = Spin {
        tobs: job.shape(index).duration(),
        ..spin
    };
    let mut acc = None;
    if job.accelerations.count > 1 {
        // First the period, or its drift would pass for scatter and swell the error.
        spin.period = fit_period(&series, peak, spin, bins).value;
        acc = fit_acceleration(&series, peak, spin, bins);
        spin.acc = acc.map_or(spin.acc, |fit| fit.value);
    }
    let period = fit_period(&series, peak, spin, bins);
    spin.period = period.value;
    let subints = series.fold(spin, SUBINTS, bins);
    let off_pulse = OffPulse::measure(&subints);
    Ok(Folded {
        snr: off_pulse.snr,
        period,
        dm: None,
        acceleration: acc,
        series: index,
        spin,
        subints,
        off_pulse,
        subbands: None,
        dm_curve: Vec::new(),
    })
}

/// The time of the middle of each of `rows` sub-integrations, in seconds from mid-observation.
fn row_times(spin: Spin, rows: usize) -> impl Iterator<Item = f64> {
    let start = move |row| first_turn(row, rows, spin.turns()) as f64;
    (0..rows).map(move |row| spin.time((start(row) + start(row + 1)) / 2.0) - spin.tobs / 2.0)
}

/// The bins by which each row lags if the period is a second longer than that of `spin`.
fn period_levers(spin: Spin, rows: &Rows) -> Vec<f64> {
    let lever = |time: f64| time / (spin.period * spin.period) * rows.bins as f64;
    row_times(spin, rows.len()).map(lever).collect()
}

/// The period near that of `spin` that lines the sub-integrations up best.
pub fn fit_period(series: &Series, peak: &Detection, spin: Spin, bins: usize) -> Estimate {
    let rows = series.fold(spin, SUBINTS, bins);
    let levers = period_levers(spin, &rows);
    // The change of period that moves the last pulse by the boxcar's width.
    let resolution = peak.duration() * spin.period / spin.tobs;
    let reach = (1.5 * resolution).min(spin.period / 4.0);
    let fit = profile::align(&rows, &levers, (-reach, reach));
    Estimate {
        value: spin.period + fit.map_or(0.0, |fit| fit.value),
        error: fit.map_or(resolution, |fit| fit.error),
    }
}

fn fit_acceleration(
    series: &Series,
    peak: &Detection,
    spin: Spin,
    bins: usize,
) -> Option<Estimate> {
    let rows = series.fold(spin, SUBINTS, bins);
    let delay = |time: f64| time * time / (2.0 * SPEED_OF_LIGHT);
    let lever = |time| delay(time) / spin.period * bins as f64;
    let levers: Vec<f64> = row_times(spin, rows.len()).map(lever).collect();
    // Past a thousandth of the speed of light, the phase model would not hold.
    let reach = (peak.duration() / delay(spin.tobs / 2.0)).min(1e-3 * SPEED_OF_LIGHT / spin.tobs);
    let fit = profile::align(&rows, &levers, (-reach, reach)).filter(|_| rows.len() > 2)?;
    // A fit that the data do not constrain would only add its noise to the fold.
    (fit.error < reach / 2.0).then_some(Estimate {
        value: spin.acc + fit.value,
        error: fit.error,
    })
}

/// Fits the DM by shifting sub-bands, then the period again in the series nearest to that DM.
fn fit_filterbank(
    samples: &Samples,
    filterbank: &Filterbank,
    cluster: &Cluster,
    mut folded: Folded,
) -> Result<Folded> {
    let Some(sweep) = delay_per_dm(samples.job) else {
        return Ok(folded);
    };
    let highest_dm = 2.0 * filterbank.dms[filterbank.dms.len() - 1] + 100.0;
    let around = |dm: f64, width: f64| {
        let reach = DM_REACH * width / sweep;
        ((dm - reach).max(0.0), (dm + reach).min(highest_dm))
    };
    // Where the cluster ends short of the searched DMs, what lies beyond may be another pulsar.
    let (peak, (first, last)) = (&cluster.best, cluster.series_span());
    let margin = peak.duration() / sweep;
    let floor = first
        .checked_sub(1)
        .map_or(0.0, |below| filterbank.dms[below] - margin);
    let ceiling = filterbank
        .dms
        .get(last + 1)
        .map_or(highest_dm, |above| above + margin);
    let mut passes = 0;
    let (mut bands, levers, dm) = loop {
        let (spin, bins) = (folded.spin, folded.subints.bins);
        let bands = samples.subbands(filterbank, folded.series, spin, bins)?;
        let per_second = bins as f64 / spin.period;
        let levers: Vec<f64> = bands
            .delays
            .iter()
            .map(|delay| delay * per_second)
            .collect();
        let (low, high) = around(bands.dm, peak.duration());
        let (low, high) = (low.max(floor), high.min(ceiling));
        let Some(fit) = profile::align(&bands.rows, &levers, (low - bands.dm, high - bands.dm))
        else {
            return Ok(folded);
        };
        let dm = Estimate {
            value: (bands.dm + fit.value).max(0.0),
            ..fit
        };
        let nearest =
            profile::highest(filterbank.dms.iter().map(|trial| -(trial - dm.value).abs())).0;
        if nearest != folded.series {
            folded = fit_series(samples, peak, nearest, spin)?;
        }
        // Fold again only if the first DM or period was wrong enough to have blurred the pulse.
        let width = folded.off_pulse.pulse.width as f64 / per_second;
        let within_band = (filterbank.dms[nearest] - bands.dm).abs() * sweep / levers.len() as f64;
        let drift = (folded.spin.period / spin.period - 1.0).abs() * spin.tobs;
        passes += 1;
        if passes == 2 || within_band.max(drift) < width / 2.0 {
            break (bands, levers, dm);
        }
    };

    let strength = |trial: f64| {
        Pulse::find(&profile::sheared_sum(
            &bands.rows,
            &levers,
            trial - bands.dm,
        ))
        .strength
    };
    let scale = folded.snr / strength(filterbank.dms[folded.series]).max(1e-30);
    let width =
        folded.off_pulse.pulse.width as f64 / folded.subints.bins as f64 * folded.spin.period;
    let (low, high) = around(dm.value, 1.5 * width);
    let trials = (0..=100).map(|step| low + (high - low) * f64::from(step) / 100.0);
    folded.dm_curve = trials
        .map(|trial| (trial, scale * strength(trial)))
        .collect();
    bands.rows = bands
        .rows
        .map(|index, row| profile::shifted(row, (dm.value - bands.dm) * levers[index]));
    bands.dm = dm.value;
    folded.subbands = Some(bands);
    folded.dm = Some(dm);
    Ok(folded)
}

/// Chooses among a set of series by off-pulse S/N, and fits the DM to the S/N of the neighbours.
fn fit_neighbours(samples: &Samples, cluster: &Cluster, mut folded: Folded) -> Result<Folded> {
    let (job, peak) = (samples.job, &cluster.best);
    if job.series_count() == 1 {
        return Ok(folded);
    }
    let mut snrs = BTreeMap::new();
    if is_bright(job, peak) {
        // From coarse to fine, since each series has to be read and conditioned.
        snrs.insert(peak.series, folded.snr);
        let (first, last) = cluster.series_span();
        let mut stride = (last - first).div_ceil(6).max(1);
        let mut wanted: Vec<usize> = (first..=last).step_by(stride).collect();
        loop {
            wanted.retain(|series| !snrs.contains_key(series) && *series < job.series_count());
            for &series in &wanted {
                let start = Spin::of(cluster.best_near(series), folded.spin.tobs);
                let other = fit_series(samples, peak, series, start)?;
                snrs.insert(series, other.snr);
                if other.snr > folded.snr {
                    folded = other;
                }
            }
            if stride == 1 && wanted.is_empty() {
                break;
            }
            stride = stride.div_ceil(2);
            let best = folded.series;
            wanted = vec![best.saturating_sub(stride), best + stride];
        }
        let points = snrs
            .iter()
            .filter_map(|(&series, &snr)| Some((job.dm(series)?, snr)));
        folded.dm_curve = points.collect();
    } else {
        // The two S/Ns are in proportion, and the search has measured its own everywhere.
        snrs.extend(cluster.best_by_series().map(|peak| (peak.series, peak.snr)));
    }
    let curve = snrs
        .iter()
        .filter_map(|(&series, &snr)| Some((job.dm(series)?, snr)));
    let curve: Vec<(f64, f64)> = curve.collect();
    folded.dm = fit_curve(job, &curve, &folded);
    Ok(folded)
}

/// The centre of the top of S/N against DM. `curve` may lack the DMs where the S/N is low.
fn fit_curve(job: &Job, curve: &[(f64, f64)], folded: &Folded) -> Option<Estimate> {
    let series = folded.series;
    let dm = job.dm(series)?;
    let below = job.dm(series.saturating_sub(1))?;
    let above = job.dm((series + 1).min(job.series_count() - 1))?;
    let step = (dm - below).max(above - dm);
    if step <= 0.0 {
        return None;
    }
    // The log-likelihood is S/N^2 / 2. Its spread is the error; tempered, its mean uses enough
    // of the curve to average out the jitter that boxcars and the period grid add.
    let top = profile::highest(curve.iter().map(|point| point.1)).1;
    let temperature = (0.1 * top * top).max(2.0);
    let weight = |snr: f64| libm::exp((snr * snr - top * top) / temperature);
    let cell = |index: usize| {
        let (before, after) = (index.saturating_sub(1), (index + 1).min(curve.len() - 1));
        ((curve[after].0 - curve[before].0) / 2.0).max(step / 2.0)
    };
    let mean = |of: &dyn Fn(f64) -> f64| {
        let points = curve.iter().enumerate();
        let weighted = points.map(|(index, &(dm, snr))| (cell(index) * weight(snr), of(dm)));
        let (total, sum) = weighted.fold((0.0, 0.0), |(t, s), (w, x)| (t + w, s + w * x));
        sum / total
    };
    let value = mean(&|dm| dm);
    let variance = mean(&|dm| (dm - value) * (dm - value));
    let from_noise = variance * (2.0 / temperature).max(0.1);
    // What a grid too coarse for the pulse leaves unknown.
    let from_grid = (step * step / 12.0 - variance).max(0.0);
    let error = (from_noise + from_grid).sqrt();
    (value.is_finite() && error.is_finite()).then_some(Estimate { value, error })
}

/// Off-pulse S/N against the change of period in seconds, four pulse widths of drift each way.
pub fn period_curve(folded: &Folded) -> Vec<(f64, f64)> {
    let (rows, spin, pulse) = (&folded.subints, folded.spin, folded.off_pulse.pulse);
    let levers = period_levers(spin, rows);
    let drift = (4.0 * pulse.width as f64 / rows.bins as f64).min(1.0);
    let reach = drift * spin.period * spin.period / spin.tobs;
    let scale = folded.snr / pulse.strength.max(1e-30);
    let snr = |change| scale * Pulse::find(&profile::sheared_sum(rows, &levers, change)).strength;
    let changes = (-30..=30).map(|step| reach * f64::from(step) / 30.0);
    changes.map(|change| (change, snr(change))).collect()
}
