//! Folds a candidate, and fits its period, acceleration and DM.

use std::collections::BTreeMap;

use anyhow::Result;
use pulsefold_core::job::{Filterbank, Input, Job, SPEED_OF_LIGHT};

use super::estimate::Estimate;
use super::fold::{Rows, Series, Spin, first_turn};
use super::folded::Folded;
use super::profile::{self, OffPulse, Pulse};
use super::samples::{Samples, Subbands};
use crate::cluster::{Cluster, Detection};
use crate::dispersion::delay_per_dm;

/// The fits and the plot use this many sub-integrations, or one for each turn if there are fewer
/// turns.
const SUBINTS: usize = 32;
/// The DM is fitted only over the range that smears the pulse by up to this many times the width of
/// the best peak's boxcar.
const DM_REACH: f64 = 5.0;

/// Whether the pulsar makes up over 1% of the variance of its series. The search counts that
/// variance as noise, so for such a pulsar the search S/N no longer shows which DM is best.
pub fn is_bright(job: &Job, peak: &Detection) -> bool {
    peak.snr * peak.snr > 0.01 * job.shape(peak.series).nsamples as f64
}

/// Folds the cluster's signal, and fits its period, acceleration and DM, starting from its best
/// peak.
pub fn refine(samples: &Samples, cluster: &Cluster) -> Result<Folded> {
    let (job, peak) = (samples.job, &cluster.best);
    let spin = Spin::of(peak, job.shape(peak.series).duration());
    let first = fit_series(samples, peak, peak.series, spin)?;
    match &job.input {
        Input::Filterbank(filterbank) => fit_filterbank(samples, filterbank, cluster, first),
        Input::Series(_) => fit_neighbours(samples, cluster, first),
    }
}

/// The number of phase bins to fold `peak` with: enough to resolve a pulse several times narrower
/// than its boxcar, as far as the sampling allows.
pub fn bins_for(job: &Job, peak: &Detection) -> usize {
    let samples = (peak.period / job.shape(peak.series).tsamp) as usize;
    let finest = (peak.bins as usize).max(samples.min(128));
    ((32.0 / peak.ducy()) as usize).min(finest).clamp(8, 4096)
}

/// Fits period and acceleration in one series, starting from `spin`.
fn fit_series(samples: &Samples, peak: &Detection, index: usize, spin: Spin) -> Result<Folded> {
    let job = samples.job;
    let series = samples.series(index)?;
    let spin = Spin {
        tobs: job.shape(index).duration(),
        span: job.shape(index).duration(),
        ..spin
    };
    let (bins, accelerated) = (bins_for(job, peak), job.accelerations.count > 1);
    Ok(fit(&series, peak, (index, spin), bins, accelerated))
}

/// Fits the period in `series`, which comes from the job's series `index`, starting from `spin`. If
/// `accelerated`, it fits the acceleration too.
pub fn fit(
    series: &Series,
    peak: &Detection,
    (index, mut spin): (usize, Spin),
    bins: usize,
    accelerated: bool,
) -> Folded {
    let mut acc = None;
    if accelerated {
        // The period is fitted first. Otherwise the drift from a wrong period would count as
        // scatter and inflate the acceleration's error.
        spin.period = fit_period(series, peak, spin, bins).value;
        acc = fit_acceleration(series, peak, spin, bins);
        spin.acc = acc.map_or(spin.acc, |fit| fit.value);
    }
    let period = fit_period(series, peak, spin, bins);
    spin.period = period.value;
    let subints = series.fold(spin, SUBINTS, bins);
    let off_pulse = OffPulse::measure(&subints);
    Folded {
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
        for_file: None,
    }
}

/// The time of the middle of each of `rows` sub-integrations, in seconds from mid-observation.
pub fn row_times(spin: Spin, rows: usize) -> impl Iterator<Item = f64> {
    let start = move |row| first_turn(row, rows, spin.turns()) as f64;
    (0..rows).map(move |row| spin.time((start(row) + start(row + 1)) / 2.0) - spin.span / 2.0)
}

/// For each row, the number of bins by which its pulse lags for each second that the true period
/// exceeds that of `spin`.
pub fn period_levers(spin: Spin, rows: &Rows) -> Vec<f64> {
    let lever = |time: f64| time / (spin.period * spin.period) * rows.bins as f64;
    row_times(spin, rows.len()).map(lever).collect()
}

/// Fits the period that lines the sub-integrations up best, near the period of `spin`.
pub fn fit_period(series: &Series, peak: &Detection, spin: Spin, bins: usize) -> Estimate {
    let rows = series.fold(spin, SUBINTS, bins);
    let levers = period_levers(spin, &rows);
    // This change of period moves the last pulse by the width of the boxcar.
    let resolution = peak.duration() * spin.period / spin.tobs;
    let reach = (1.5 * resolution).min(spin.period / 4.0);
    let fit = profile::align(&rows, &levers, (-reach, reach));
    Estimate {
        value: spin.period + fit.map_or(0.0, |fit| fit.value),
        error: fit.map_or(resolution, |fit| fit.error),
    }
}

/// Fits the acceleration that lines the sub-integrations up best, near that of `spin`. It is `None`
/// if the data do not constrain it.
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
    // The change in velocity is limited to a thousandth of the speed of light, because the phase
    // model is only of first order in v / c.
    let reach = (peak.duration() / delay(spin.tobs / 2.0)).min(1e-3 * SPEED_OF_LIGHT / spin.tobs);
    let fit = profile::align(&rows, &levers, (-reach, reach)).filter(|_| rows.len() > 2)?;
    // A fit that the data do not constrain would only add its noise to the fold.
    (fit.error < reach / 2.0).then_some(Estimate {
        value: spin.acc + fit.value,
        error: fit.error,
    })
}

/// Fits the DM by shifting the sub-bands against each other, and then fits the period again in the
/// series nearest to that DM.
fn fit_filterbank(
    samples: &Samples,
    filterbank: &Filterbank,
    cluster: &Cluster,
    mut folded: Folded,
) -> Result<Folded> {
    let Some(band_delay) = delay_per_dm(samples.job) else {
        return Ok(folded);
    };
    let highest_dm = highest_dm(filterbank);
    // The fit stays near the DMs at which the cluster was found, because a signal at the other
    // searched DMs may be a different pulsar.
    let (peak, (first, last)) = (&cluster.best, cluster.series_span());
    let margin = peak.duration() / band_delay;
    let floor = first
        .checked_sub(1)
        .map_or(0.0, |below| filterbank.dms[below] - margin);
    let ceiling = filterbank
        .dms
        .get(last + 1)
        .map_or(highest_dm, |above| above + margin);
    let mut passes = 0;
    let (bands, levers, dm) = loop {
        let (spin, bins) = (folded.spin, folded.subints.bins);
        let bands = samples.subbands(filterbank, folded.series, spin, bins)?;
        let per_second = bins as f64 / spin.period;
        let levers: Vec<f64> = bands
            .delays
            .iter()
            .map(|delay| delay * per_second)
            .collect();
        let (low, high) = dms_around(filterbank, band_delay, bands.dm, peak.duration());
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
        // The filterbank is folded a second time only if the first DM or period was wrong enough to
        // blur the pulse.
        let width = folded.off_pulse.pulse.width as f64 / per_second;
        let within_band =
            (filterbank.dms[nearest] - bands.dm).abs() * band_delay / levers.len() as f64;
        let drift = (folded.spin.period / spin.period - 1.0).abs() * spin.tobs;
        passes += 1;
        if passes == 2 || within_band.max(drift) < width / 2.0 {
            break (bands, levers, dm);
        }
    };
    add_subbands(samples.job, &mut folded, bands, &levers, dm.value);
    folded.dm = Some(dm);
    Ok(folded)
}

/// No fit goes above this DM.
pub fn highest_dm(filterbank: &Filterbank) -> f64 {
    2.0 * filterbank.dms[filterbank.dms.len() - 1] + 100.0
}

/// The lowest and the highest DM within `DM_REACH` of `dm`, for a pulse of `width` seconds.
fn dms_around(filterbank: &Filterbank, band_delay: f64, dm: f64, width: f64) -> (f64, f64) {
    let reach = DM_REACH * width / band_delay;
    (
        (dm - reach).max(0.0),
        (dm + reach).min(highest_dm(filterbank)),
    )
}

/// Gives `folded` its sub-bands, aligned at `dm`, and its S/N against DM. `levers` are the
/// sub-bands' shifts in bins for a change of 1 in DM.
pub fn add_subbands(job: &Job, folded: &mut Folded, mut bands: Subbands, levers: &[f64], dm: f64) {
    let (Input::Filterbank(filterbank), Some(band_delay)) = (&job.input, delay_per_dm(job)) else {
        return;
    };
    // The curve for the plot comes from the same sub-bands. It is scaled to agree with the
    // off-pulse S/N at the DM of the folded series.
    let strength = |trial: f64| {
        Pulse::find(&profile::sheared_sum(&bands.rows, levers, trial - bands.dm)).strength
    };
    let scale = folded.snr / strength(filterbank.dms[folded.series]).max(1e-30);
    let (low, high) = dms_around(filterbank, band_delay, dm, 1.5 * folded.width());
    let trials = (0..=100).map(|step| low + (high - low) * f64::from(step) / 100.0);
    folded.dm_curve = trials
        .map(|trial| (trial, scale * strength(trial)))
        .collect();
    bands.rows = bands
        .rows
        .map(|index, row| profile::shifted(row, (dm - bands.dm) * levers[index]));
    bands.dm = dm;
    folded.subbands = Some(bands);
}

/// Fits the DM when the input is a set of time series, from the S/N in each. For a bright pulsar it
/// also moves to the series with the best off-pulse S/N.
fn fit_neighbours(samples: &Samples, cluster: &Cluster, mut folded: Folded) -> Result<Folded> {
    let (job, peak) = (samples.job, &cluster.best);
    if job.series_count() == 1 {
        return Ok(folded);
    }
    let mut snrs = BTreeMap::new();
    if is_bright(job, peak) {
        // Each series has to be read and conditioned, so a few spread over the cluster are tried
        // first, and then ever closer neighbours of the best.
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
        // For a faint pulsar the search S/N is proportional to the off-pulse S/N, and the search
        // has already measured it in every series.
        snrs.extend(cluster.best_by_series().map(|peak| (peak.series, peak.snr)));
    }
    let curve = snrs
        .iter()
        .filter_map(|(&series, &snr)| Some((job.dm(series)?, snr)));
    let curve: Vec<(f64, f64)> = curve.collect();
    folded.dm = fit_curve(job, &curve, &folded);
    Ok(folded)
}

/// Estimates the DM as the centre of the peak in `curve`, which holds pairs of DM and S/N. The
/// curve may lack the DMs at which the S/N is low.
pub fn fit_curve(job: &Job, curve: &[(f64, f64)], folded: &Folded) -> Option<Estimate> {
    let series = folded.series;
    let dm = job.dm(series)?;
    let below = job.dm(series.saturating_sub(1))?;
    let above = job.dm((series + 1).min(job.series_count() - 1))?;
    let step = (dm - below).max(above - dm);
    if step <= 0.0 {
        return None;
    }
    // The log-likelihood of a DM is S/N^2 / 2, and the spread of that likelihood gives the error.
    // For the mean, the likelihood is broadened by a temperature, so that enough points take part
    // to average out the jitter from the discrete boxcar widths and trial periods.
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
    // If the DM grid is too coarse for the pulse, the DM may lie anywhere within one step.
    let from_grid = (step * step / 12.0 - variance).max(0.0);
    let error = (from_noise + from_grid).sqrt();
    (value.is_finite() && error.is_finite()).then_some(Estimate { value, error })
}

/// Pairs of an offset from the fitted period, in seconds, and the off-pulse S/N at that offset. The
/// offsets go as far each way as makes the pulse drift by four times its width.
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
